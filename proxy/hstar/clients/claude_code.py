"""Claude Code."""

import json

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


class ClaudeCode(LoggingClient):
    name = "Claude Code"
    programs = ("claude",)
    own_compaction = OwnCompaction(
        "claude-cli",
        "This session is being continued from a previous conversation that ran out of context",
        "set DISABLE_AUTO_COMPACT=1 and raise CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    )
    usual_head = 12_000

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
        return Overrides(["--settings", launch.files.write("settings.json", json.dumps(settings))], variables)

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
            case "attachment":
                notes = [note.get("content") for note in objects(record, "rendered")]
                if not notes and dig(record, str, "attachment", "type") == "queued_command":
                    notes = [record["attachment"].get("prompt")]
                to.items += [Item(Role.USER, text_of(note)) for note in notes]
            case "api-request-shape" if not to.system:
                to.system = texts_in(dig(record, list, "shape", "system"), "text")
                to.tools = objects(record, "shape", "tools")
