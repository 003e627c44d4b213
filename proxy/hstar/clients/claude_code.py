"""Claude Code."""

import json
import re
from typing import Any

from hstar.clients.base import LoggingClient, OwnCompaction
from hstar.clients.claude_tree import live_records
from hstar.clients.setup import HUGE_WINDOW, Launch, Overrides
from hstar.clients.transcript import Gathered, text_of, texts_in
from hstar.dialects.registry import MESSAGES
from hstar.dialects.shapes import dig, objects
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

_TIERS = ("HAIKU", "SONNET", "OPUS", "FABLE")
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_NOT_TYPED = ("isMeta", "isSidechain", "planContent")
_OWN_TEXT = re.compile(
    r"\s*+(?:<(?:command-|local-command-|bash-|ide_|system-reminder|task-notification|teammate-message)"
    r"|\[Request interrupted by user)"
)
"""Claude Code writes these in the user's role, and older versions set no flag on them."""
_SLASH_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
# --tools takes every word that follows it, so it must not come last.
_LEAN_FLAGS = (
    "--tools=Bash,Read,Edit,Write",
    "--disable-slash-commands",
    "--exclude-dynamic-system-prompt-sections",
)


class ClaudeCode(LoggingClient):
    name = "Claude Code"
    programs = ("claude",)
    own_compaction = OwnCompaction(
        "claude-cli",
        "This session is being continued from a previous conversation that ran out of context",
        "set DISABLE_AUTO_COMPACT=1 and raise CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    )
    usual_head = 12_000
    lean_loss = "subagents, skills, slash commands, and its own tools other than Bash, Read, Edit and Write"

    def set_up(self, launch: Launch) -> Overrides:
        tiers = (f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in _TIERS)
        models = ("ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", *tiers)
        variables = {
            **dict.fromkeys(models, launch.model),
            **{f"CLAUDE_CODE_USE_{cloud}": "" for cloud in _CLOUDS},  # each would bypass hstar
            "ANTHROPIC_BASE_URL": launch.url,
            "ANTHROPIC_AUTH_TOKEN": launch.key,
            "ANTHROPIC_API_KEY": "",
            "DISABLE_AUTO_COMPACT": "1",
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(HUGE_WINDOW),
            "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",  # it opens the system prompt, and varies
        }
        # The `env` of the user's settings overrides variables, and only --settings overrides that.
        settings: Json = {"env": variables}
        # Auto mode, its default, has Anthropic's server judge each action. Without it, the user is asked.
        # Naming a mode instead would override a stricter one of theirs.
        if launch.value_of("--permission-mode") != "auto":
            settings["disableAutoMode"] = "disable"
        flags = ["--settings", launch.files.write("settings.json", json.dumps(settings))]
        return Overrides([*_LEAN_FLAGS, *flags] if launch.lean else flags, variables)

    def wrote(self, record: Json) -> bool:
        return "parentUuid" in record

    def thread(self, records: list[Json]) -> list[Json]:
        """A subagent's records count only in a file of their own. A resumed run may repeat records."""
        has_main = any(self.wrote(record) and not record.get("isSidechain") for record in records)
        unique: dict[str | int, Json] = {}
        for at, record in enumerate(records):
            if not (has_main and record.get("isSidechain")):
                unique.setdefault(dig(record, str, "uuid") or at, record)
        return live_records(list(unique.values()))

    def add(self, record: Json, to: Gathered) -> None:
        match record.get("type"):
            case "user" | "assistant" if not (
                record.get("isCompactSummary") or record.get("isApiErrorMessage")
            ):
                to.items += MESSAGES.items_of(record.get("message"), "message")
                if record["type"] == "user":
                    to.note_typed(_typed(record, record["message"].get("content")))
            case "attachment":
                notes = [note.get("content") for note in objects(record, "rendered")]
                if dig(record, str, "attachment", "type") == "queued_command":
                    queued = record["attachment"]
                    notes = notes or [queued.get("prompt")]
                    if queued.get("commandMode", "prompt") == "prompt":
                        to.note_typed(_typed(record | queued, queued.get("prompt")))
                to.items += [Item(Role.USER, text_of(note)) for note in notes]
            case "api-request-shape" if not to.system:
                to.system = texts_in(dig(record, list, "shape", "system"), "text")
                to.tools = objects(record, "shape", "tools")


def _typed(record: Json, content: Any) -> list[str]:
    """Raises BadShape."""
    if any(map(record.get, _NOT_TYPED)) or dig(record, str, "origin", "kind") not in (None, "human"):
        return []
    texts = [text_of([block]) for block in content] if isinstance(content, list) else [text_of(content)]
    return [_typed_in(text) for text in texts]


def _typed_in(text: str) -> str:
    if not _OWN_TEXT.match(text):
        return text
    arguments = text.lstrip().startswith("<command-") and _SLASH_ARGUMENTS.search(text)
    return arguments[1] if arguments else ""
