"""Clients that compact by themselves: how each shows it, and what stops it."""

from collections.abc import Sequence
from typing import NamedTuple

from hstar.messages.items import Item
from hstar.messages.steps import end_of_task

UNKNOWN_CLIENT = "unknown"


class _Client(NamedTuple):
    user_agent: str
    """How its User-Agent header begins."""
    wording: str
    """What it puts before or after its summary."""
    remedy: str


_CLIENTS = {
    "Claude Code": _Client(
        "claude-cli",
        "This session is being continued from a previous conversation that ran out of context",
        "set DISABLE_AUTO_COMPACT=1 and raise CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    ),
    "Codex": _Client(
        "codex",
        "Another language model started to solve this problem and produced a summary",
        "raise model_context_window and model_auto_compact_token_limit in config.toml",
    ),
    "opencode": _Client(
        "opencode",
        "What did we do so far?",
        "set compaction.auto and compaction.prune to false in opencode.json",
    ),
    "pi": _Client(
        "pi/",
        "The conversation history before this point was compacted into the following summary",
        "raise the model's contextWindow in models.json",
    ),
    "qwen-code": _Client(
        "qwencode",
        "Got it. Thanks for the additional context!",
        "raise model.generationConfig.contextWindowSize in settings.json",
    ),
    "aider": _Client(
        "aider", "I spoke to you previously about a number of things", "raise max-chat-history-tokens"
    ),
}


def summarised_by(items: Sequence[Item]) -> str | None:
    """The client whose summary this history opens with."""
    opening = items[: end_of_task(items) + 1]
    wrote = (
        name for name, client in _CLIENTS.items() if any(client.wording in item.text for item in opening)
    )
    return next(wrote, None)


def client_named(user_agent: str) -> str:
    known = (name for name, client in _CLIENTS.items() if user_agent.lower().startswith(client.user_agent))
    return next(known, UNKNOWN_CLIENT)


def complaint(client: str) -> str:
    who = client if client in _CLIENTS else "The client"
    return f"{who} compacted its own history, so hstar cannot keep or restore what it dropped."


def remedy(client: str) -> str:
    if client in _CLIENTS:
        return f"Start it with `hstar run`, or {_CLIENTS[client].remedy}."
    return "Turn off its compaction, or tell it that the context window is 10,000,000 tokens."
