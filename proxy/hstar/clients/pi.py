"""pi."""

import json
from collections.abc import Iterator

from hstar.clients.base import LoggingClient, OwnCompaction
from hstar.clients.setup import HUGE_WINDOW, KEY_VARIABLE, OUTPUT_CAP, Launch, Overrides
from hstar.clients.transcript import Gathered, call_of, joined, text_of, texts_in
from hstar.dialects.shapes import dig, objects
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

_NOT_RESENT = ("aborted", "error")


class Pi(LoggingClient):
    name = "pi"
    programs = ("pi",)
    own_compaction = OwnCompaction(
        "pi/",
        "The conversation history before this point was compacted into the following summary",
        "raise the model's contextWindow in models.json",
    )

    def set_up(self, launch: Launch) -> Overrides:
        free = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
        usual = {"input": ["text"], "cost": free, "contextWindow": HUGE_WINDOW, "maxTokens": OUTPUT_CAP}
        provider = {
            "baseUrl": launch.v1,
            "apiKey": f"${KEY_VARIABLE}",
            "api": "openai-completions",
            "models": [{"id": model, "name": model, "reasoning": False} | usual for model in launch.models],
        }
        extension = launch.files.write(
            "hstar.js", f'export default (pi) => pi.registerProvider("hstar", {json.dumps(provider)});'
        )
        return Overrides(["--extension", extension, "--provider", "hstar", "--model", launch.model])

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
                to.system = joined(map(text_of, [content, *sections]))
                to.tools = objects(message, "toolsAdded")
            case "user":
                to.items.append(Item(Role.USER, text_of(content)))
                to.note_typed([text_of(content)])
            case "toolResult":
                to.items.append(
                    Item(Role.TOOL, text_of(content), answers=dig(message, str, "toolCallId") or "")
                )
            case "assistant" if message.get("stopReason") not in _NOT_RESENT:
                calls = tuple(
                    call_of(dig(part, str, "id"), dig(part, str, "name"), part.get("arguments"))
                    for part in objects(content)
                    if part.get("type") == "toolCall"
                )
                reasoning = texts_in(content, "thinking", "thinking")
                to.items.append(Item(Role.ASSISTANT, texts_in(content, "text"), reasoning, calls))
