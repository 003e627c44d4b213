"""The clients that hstar knows, and what to tell a user whose client has compacted by itself."""

from collections.abc import Sequence

from hstar.clients.aider import Aider
from hstar.clients.base import LoggingClient
from hstar.clients.claude_code import ClaudeCode
from hstar.clients.codex import Codex
from hstar.clients.mini_swe_agent import MiniSweAgent
from hstar.clients.opencode import Opencode
from hstar.clients.pi import Pi
from hstar.clients.qwen_code import QwenCode
from hstar.messages.items import Item
from hstar.messages.steps import end_of_task

UNKNOWN_CLIENT = "unknown"
LONGEST_NAME = 40
CLIENTS = (ClaudeCode(), Codex(), Opencode(), Pi(), QwenCode(), Aider(), MiniSweAgent())
BY_PROGRAM = {program: client for client in CLIENTS for program in client.programs}
LOGGING = [client for client in CLIENTS if isinstance(client, LoggingClient)]
PASSING_NOTES = [opening for client in CLIENTS for opening in client.passing_notes]
_COMPACTING = {client.name: client.own_compaction for client in CLIENTS if client.own_compaction}


def summarised_by(items: Sequence[Item]) -> str | None:
    """The client whose summary this history opens with."""
    opening = items[: end_of_task(items) + 1]
    wrote = (name for name, own in _COMPACTING.items() if any(own.wording in item.text for item in opening))
    return next(wrote, None)


def client_named(user_agent: str) -> str:
    known = (name for name, own in _COMPACTING.items() if user_agent.lower().startswith(own.user_agent))
    return next(known, UNKNOWN_CLIENT)


def name_in(user_agent: str) -> str | None:
    """A client that is not known goes by its product's name, which may be only its library's."""
    known = client_named(user_agent)
    return user_agent.partition("/")[0][:LONGEST_NAME] or None if known == UNKNOWN_CLIENT else known


def complaint(client: str) -> str:
    who = client if client in _COMPACTING else "The client"
    return f"{who} compacted its own history, so hstar cannot keep or restore what it dropped."


def remedy(client: str) -> str:
    if client in _COMPACTING:
        return f"Start it with `hstar run`, or {_COMPACTING[client].remedy}."
    return "Turn off its compaction, or tell it that the context window is 10,000,000 tokens."
