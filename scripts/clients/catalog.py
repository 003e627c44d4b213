"""How each client is installed, and run unattended."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from scripts.clients.model import Said
from scripts.clients.project import NUDGE, RULE, RULE_AT, STEPS, TASK, module
from scripts.clients.recipe import read_recipe

Reply = Callable[[int, Path], Said]


@dataclass(frozen=True)
class Client:
    heading: str
    """Its section of the docs."""
    registry: Literal["pypi", "npm"]
    package: str
    program: tuple[str, ...]
    reply: Reply
    """What the model says at each step of the work."""
    sittings: tuple[tuple[str, ...], ...]
    """Its arguments, for each time that it is started. Later sittings resume the first."""
    environment: dict[str, str] = field(default_factory=dict)
    """Turns off whatever would reach beyond this machine."""
    files: dict[str, str] = field(default_factory=dict)
    typed: str = ""
    stop: Said = field(default_factory=lambda: Said("All of them so far do."))
    """How the model hands back to the user."""
    uses_tools: bool = True
    standing: tuple[str, ...] = ()
    """Text that the model needs on every turn, wherever it is."""

    def install(self, prefix: Path, version: str) -> None:
        if self.registry == "npm":
            package = f"{self.package}@{version}"
            subprocess.run(
                ["npm", "install", "--global", "--no-audit", "--prefix", prefix, package], check=True
            )
        else:
            subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
            subprocess.run(
                [prefix / "bin/pip", "install", "--quiet", f"{self.package}=={version}"], check=True
            )


def _reading(tool: str, path_key: str) -> Reply:
    return lambda step, work: Said(f"Next is step {step}.", tool, {path_key: str(work / module(step))})


def _printing(tool: str, command_key: str) -> Reply:
    return lambda step, _: Said(f"Next is step {step}.", tool, {command_key: f"cat {module(step)}"})


def _sittings(*first: str, again: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    return (*first, TASK), (*again, RULE), (*again, NUDGE)


NOTES, GUIDE = "notes.txt", "guide.txt"
EDIT_EVERY = 7
CHANGE_FILES_EVERY = 11
ADD_GUIDE_AT, DROP_GUIDE_AT = 36, 45
"""A read-only file goes before the whole history, task included."""


def _aider_reply(step: int, _: Path) -> Said:
    """After an edit, even on a dry run, aider moves the file contents to the end of the history."""
    edit = f"\n\n{NOTES}\n```\nRead up to step {step}.\n```\n" if step % EDIT_EVERY == EDIT_EVERY - 1 else ""
    return Said(f"The module of step {step} defines several tariffs.{edit}")


def _aider_session() -> str:
    lines = [TASK]
    for step in range(STEPS):
        if step == RULE_AT:
            lines += [RULE, NUDGE]
        if step % CHANGE_FILES_EVERY == CHANGE_FILES_EVERY - 1:
            lines.append(f"/run echo 'Checked before step {step}.' >> {NOTES}")
        if step in (ADD_GUIDE_AT, DROP_GUIDE_AT):
            lines.append(f"{'/read-only' if step == ADD_GUIDE_AT else '/drop'} {GUIDE}")
        lines += [f"/run cat {module(step)}", "yes", f"Does number {step} define one?"]
    return "\n".join([*lines, "/exit\n"])


_NO_PRICE_LIST = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
_OPENCODE_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")

_CODEX_EXEC = ("exec", "--skip-git-repo-check")
_CODEX_OFF = """check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
"""

CLIENTS = {
    "claude-code": Client(
        "Claude Code",
        "npm",
        "@anthropic-ai/claude-code",
        ("claude",),
        _reading("Read", "file_path"),
        _sittings("--print", again=("--print", "--continue")),
        environment={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
    ),
    "codex": Client(
        "Codex CLI",
        "npm",
        "@openai/codex",
        ("codex",),
        _printing("exec_command", "cmd"),
        _sittings(*_CODEX_EXEC, again=(*_CODEX_EXEC, "resume", "--last")),
        files={"~/.codex/config.toml": _CODEX_OFF},
    ),
    "opencode": Client(
        "opencode",
        "npm",
        "opencode-ai",
        ("opencode",),
        _reading("read", "filePath"),
        _sittings("run", again=("run", "--continue")),
        environment={f"OPENCODE_DISABLE_{feature}": "1" for feature in _OPENCODE_OFF}
        | {"OPENCODE_CONFIG_CONTENT": '{"share": "disabled"}', "npm_config_offline": "true"},
    ),
    "pi": Client(
        "pi",
        "npm",
        "@earendil-works/pi-coding-agent",
        ("pi",),
        _reading("read", "path"),
        _sittings("--print", again=("--print", "--continue")),
        environment={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
    ),
    "qwen-code": Client(
        "qwen-code",
        "npm",
        "@qwen-code/qwen-code",
        ("qwen",),
        _reading("read_file", "file_path"),
        _sittings("--prompt", again=("--continue", "--prompt")),
        environment={"QWEN_USAGE_STATISTICS_ENABLED": "0"},
        files={".qwen/settings.json": '{"general": {"enableAutoUpdate": false}}'},
    ),
    "aider": Client(
        "aider",
        "pypi",
        "aider-chat",
        ("aider",),
        _aider_reply,
        (
            (
                *("--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-detect-urls"),
                *("--no-git", "--no-pretty", "--no-fancy-input", "--dry-run", NOTES),
            ),
        ),
        environment=_NO_PRICE_LIST,
        files={NOTES: "Nothing yet.\n", GUIDE: "A tariff is a rate for a zone.\n"},
        typed=_aider_session(),
        uses_tools=False,
        standing=("Nothing yet.",),
    ),
    "mini-swe-agent": Client(
        "mini-swe-agent",
        "pypi",
        "mini-swe-agent",
        ("mini",),
        _printing("bash", "command"),
        (("--yolo", "--task", TASK),),
        environment=_NO_PRICE_LIST,
        typed=f"{RULE}\n{NUDGE}\n\n",
        stop=Said("Done.", "bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),
    ),
    "openai": Client(
        "openai SDK",
        "pypi",
        "openai",
        ("python", "agent.py"),
        _reading("read", "path"),
        ((TASK, RULE, NUDGE),),
        files={"agent.py": Path(__file__).with_name("sdk_agent.py").read_text()},
    ),
}


def installed(name: str, folder: Path) -> Path:
    """The folder of the version that the docs name, which is installed there if it is not yet."""
    client = CLIENTS[name]
    version = read_recipe(client.heading).version
    prefix = folder / f"{name}-{version}"
    if not (prefix / "installed").exists():
        client.install(prefix, version)
        (prefix / "installed").touch()
    return prefix
