"""Codex."""

import json
import re

from hstar.clients.base import LoggingClient, OwnCompaction
from hstar.clients.setup import HUGE_WINDOW, KEY_VARIABLE, Launch, Overrides
from hstar.clients.transcript import Gathered
from hstar.dialects.registry import RESPONSES
from hstar.dialects.shapes import dig
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

_OWN_NOTE = re.compile(r"\s*+(?:<(?:[a-z]+_\w+|skill)>|# AGENTS\.md instructions)")
"""Codex sends these in the user's role, but they start no turn."""
_OFF_WHEN_LEAN = ("agents.enabled", "features.goals", "skills.include_instructions")


class Codex(LoggingClient):
    name = "Codex"
    programs = ("codex",)
    usual_head = 10_000
    widest_window = 250_000
    lean_loss = "subagents, goals and skills"
    own_compaction = OwnCompaction(
        "codex",
        "Another language model started to solve this problem and produced a summary",
        "raise model_context_window and model_auto_compact_token_limit in config.toml. "
        f"Keep hstar's window at or under {widest_window:,}, since Codex compacts at about 258,000 tokens "
        "whatever it is told",
    )

    def set_up(self, launch: Launch) -> Overrides:
        options = {
            "model": launch.model,
            "model_provider": "hstar",
            "model_providers.hstar.name": "hstar",
            "model_providers.hstar.base_url": launch.v1,
            "model_providers.hstar.wire_api": "responses",
            "model_providers.hstar.env_key": KEY_VARIABLE,
            "model_context_window": HUGE_WINDOW,
            "model_auto_compact_token_limit": HUGE_WINDOW,
            # Otherwise that limit is cut to 90% of the window, which for an unknown model is cut to 272,000.
            "model_auto_compact_token_limit_scope": "body_after_prefix",
            "web_search": "disabled",  # a tool that only OpenAI's servers have
        }
        if launch.lean:
            options |= dict.fromkeys(_OFF_WHEN_LEAN, False)
        return Overrides(
            [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items()]
        )

    def wrote(self, record: Json) -> bool:
        return record.get("type") in ("session_meta", "response_item") and "payload" in record

    def add(self, record: Json, to: Gathered) -> None:
        if record.get("type") == "response_item":
            to.items += RESPONSES.items_of(record.get("payload"), "payload")
        elif record.get("type") == "session_meta":
            to.system = dig(record, str, "payload", "base_instructions", "text") or ""
        elif dig(record, str, "payload", "type") == "thread_rolled_back":
            _roll_back(to.items, dig(record, int, "payload", "num_turns") or 0)
        elif dig(record, str, "payload", "type") == "user_message":
            to.note_typed([dig(record, str, "payload", "message") or ""])

    def read(self, records: list[Json]) -> tuple[Gathered, int]:
        gathered, broken = super().read(records)
        if "subagent" in (dig(records, dict, 0, "payload", "source") or {}):
            gathered.typed = []  # its user is another agent
        return gathered, broken


def _roll_back(items: list[Item], turns: int) -> None:
    starts = [
        at for at, item in enumerate(items) if item.role is Role.USER and not _OWN_NOTE.match(item.text)
    ]
    if starts and turns > 0:
        del items[starts[-turns:][0] :]
