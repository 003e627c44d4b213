"""The transcripts that Claude Code, Codex and pi keep: one JSON record on each line.

A client's own summaries are left out, since with hstar in its place the history would have gone on.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from hstar.dialects.registry import MESSAGES, RESPONSES
from hstar.dialects.shapes import BadShape, dig, objects
from hstar.jsonio import Json
from hstar.messages.items import Item, Role
from hstar.recordings.gathered import Gathered, call_of, text_of, texts_in


class Client(ABC):
    @abstractmethod
    def wrote(self, record: Json) -> bool:
        """Is this a record that no other client writes?"""

    @abstractmethod
    def add(self, record: Json, to: Gathered) -> None:
        """Raises BadShape."""

    def thread(self, records: list[Json]) -> list[Json]:
        """The records that make up the conversation."""
        return records

    def read(self, records: list[Json]) -> tuple[Gathered, int]:
        """With the number of records that could not be read."""
        gathered, broken = Gathered(), 0
        for record in self.thread(records):
            try:
                self.add(record, gathered)
            except BadShape:
                broken += 1
        return gathered, broken


class ClaudeCode(Client):
    def wrote(self, record: Json) -> bool:
        return "parentUuid" in record

    def thread(self, records: list[Json]) -> list[Json]:
        """A subagent's records count only in a file of their own. A resumed run may repeat records."""
        has_main = any(self.wrote(record) and not record.get("isSidechain") for record in records)
        unique = {dig(record, str, "uuid") or at: record for at, record in enumerate(records)}
        return [record for record in unique.values() if not (has_main and record.get("isSidechain"))]

    def add(self, record: Json, to: Gathered) -> None:
        match record.get("type"):
            case "user" | "assistant" if not (
                record.get("isCompactSummary") or record.get("isApiErrorMessage")
            ):
                to.items += MESSAGES.items_of(record.get("message"), "message")
            case "attachment":
                notes = [note.get("content") for note in objects(record, "rendered")]
                if not notes and dig(record, str, "attachment", "type") == "queued_command":
                    notes = [record["attachment"].get("prompt")]
                to.items += [Item(Role.USER, text_of(note)) for note in notes]
            case "api-request-shape" if not to.system:
                to.system = texts_in(dig(record, list, "shape", "system"), "text")
                to.tools = objects(record, "shape", "tools")


class Codex(Client):
    def wrote(self, record: Json) -> bool:
        return record.get("type") in ("session_meta", "response_item") and "payload" in record

    def add(self, record: Json, to: Gathered) -> None:
        if record.get("type") == "response_item":
            to.items += RESPONSES.items_of(record.get("payload"), "payload")
        elif record.get("type") == "session_meta":
            to.system = dig(record, str, "payload", "base_instructions", "text") or ""


class Pi(Client):
    def wrote(self, record: Json) -> bool:
        return record.get("type") == "message" and dig(record, str, "message", "role") is not None

    def thread(self, records: list[Json]) -> list[Json]:
        """Records form a tree, and the last one ends the branch in use. Early versions kept a plain list."""
        return list(self._ancestry(records))[::-1]

    def _ancestry(self, records: list[Json]) -> Iterator[Json]:
        positions = {dig(record, str, "id") or "": at for at, record in enumerate(records)}
        at = len(records) - 1
        while at >= 0:
            yield (record := records[at])
            if record.get("parentId", "") is None:
                return
            parent = dig(record, str, "parentId")
            at = min(positions.get(parent, at) if parent else at, at - 1)

    def add(self, record: Json, to: Gathered) -> None:
        message = dig(record, dict, "message") or {}
        content = message.get("content")
        match message.get("role"):
            case "system" if not to.system:
                sections = (dig(message, dict, "sections") or {}).values()
                to.system = "\n\n".join(filter(None, map(text_of, [content, *sections])))
                to.tools = objects(message, "toolsAdded")
            case "user":
                to.items.append(Item(Role.USER, text_of(content)))
            case "toolResult":
                to.items.append(
                    Item(Role.TOOL, text_of(content), answers=dig(message, str, "toolCallId") or "")
                )
            case "assistant" if message.get("stopReason") not in (
                "aborted",
                "error",
            ):  # pi does not resend those
                calls = tuple(
                    call_of(dig(part, str, "id"), dig(part, str, "name"), part.get("arguments"))
                    for part in objects(content)
                    if part.get("type") == "toolCall"
                )
                reasoning = texts_in(content, "thinking", "thinking")
                to.items.append(Item(Role.ASSISTANT, texts_in(content, "text"), reasoning, calls))


CLIENTS = (ClaudeCode(), Codex(), Pi())
