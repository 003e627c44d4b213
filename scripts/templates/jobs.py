"""The job that each client is given. It brings out every kind of message and tool that the client has."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scripts.clients.catalog import CLIENTS
from scripts.clients.model import Said
from scripts.clients.project import NUDGE, RULE, TASK, module
from scripts.clients.recipe import MODEL

READS, LINES = 16, 65
EDITED, OLD, NEW = "tariff.py", "TARIFF = 1", "TARIFF = 2"
LOOKED_UP = "The rate there is 4711."

_MCP = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
_LOOK_UP = Said("Now the rate.", "look_up", {"zone": "north"})
_STOP = Said("That is all so far.")


@dataclass(frozen=True)
class Job:
    sittings: tuple[tuple[str, ...], ...]
    """The client's arguments, for each time that it is started. Later sittings resume the first."""
    opening: Callable[[Path], list[Said]]
    """What the model does before it reads the modules: an edit, and a call to the MCP tool."""
    files: dict[str, str]


def replies(name: str, work: Path) -> list[Said]:
    reads = [CLIENTS[name].reply(step, work) for step in range(READS)]
    return [*JOBS[name].opening(work / EDITED), *reads[:2], _STOP, *reads[2:-2], _STOP, *reads[-2:], _STOP]


def write_project(work: Path) -> None:
    (work / EDITED).write_text(f"{OLD}\n")
    for step in range(READS):
        lines = (f"zone_{step}_{line} = rate(parcel, {step * line})\n" for line in range(LINES))
        (work / module(step)).write_text("".join(lines))


# Codex offers `apply_patch` as a custom tool only to a model that it has a card for.
_CODEX_CARD = {
    "slug": MODEL,
    "display_name": MODEL,
    "base_instructions": "You are a coding agent.",
    "apply_patch_tool_type": "freeform",
    "shell_type": "unified_exec",
    "visibility": "list",
    "supported_in_api": True,
    "priority": 1,
    "supported_reasoning_levels": [],
    "support_verbosity": False,
    "truncation_policy": {"mode": "tokens", "limit": 10_000},
    "experimental_supported_tools": [],
}
_CODEX_CONFIG = f"""model_catalog_json = "models.json"
mcp_servers.depot = {{ command = "{_MCP[0]}", args = ["{_MCP[1]}"], required = true }}
"""
_CODEX = ("exec", "--skip-git-repo-check", "--sandbox")
_PATCH = f"*** Begin Patch\n*** Update File: {EDITED}\n@@\n-{OLD}\n+{NEW}\n*** End Patch\n"
_CLAUDE = ("--mcp-config=.mcp.json", "--allowedTools=Edit,mcp__depot", "--print")

# A change of mode or of sandbox makes Claude Code and Codex add a system message in mid-conversation.
JOBS = {
    "claude-code": Job(
        (
            (*_CLAUDE, TASK),
            (*_CLAUDE, "--continue", "--permission-mode=plan", RULE),
            (*_CLAUDE, "--continue", "--permission-mode=acceptEdits", NUDGE),
        ),
        lambda path: [
            Said("First the file.", "Read", {"file_path": str(path)}),
            Said("Now the edit.", "Edit", {"file_path": str(path), "old_string": OLD, "new_string": NEW}),
            Said("I need a tool.", "ToolSearch", {"query": "select:mcp__depot__look_up"}),
            _LOOK_UP,
        ],
        {".mcp.json": json.dumps({"mcpServers": {"depot": {"command": _MCP[0], "args": _MCP[1:]}}})},
    ),
    "codex": Job(
        (
            (*_CODEX, "workspace-write", TASK),
            (*_CODEX, "read-only", "resume", "--last", RULE),
            (*_CODEX, "read-only", "resume", "--last", NUDGE),
        ),
        lambda _: [Said("First the edit.", "apply_patch", {"input": _PATCH}), _LOOK_UP],
        {
            "~/.codex/config.toml": _CODEX_CONFIG,
            "~/.codex/models.json": json.dumps({"models": [_CODEX_CARD]}),
        },
    ),
    "opencode": Job(
        CLIENTS["opencode"].sittings,
        lambda path: [
            Said("First the file.", "read", {"filePath": str(path)}),
            Said("Now the edit.", "edit", {"filePath": str(path), "oldString": OLD, "newString": NEW}),
            _LOOK_UP,
        ],
        {"opencode.json": json.dumps({"mcp": {"depot": {"type": "local", "command": _MCP}}})},
    ),
}
