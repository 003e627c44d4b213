"""Take real clients through a shell command and an edit, in their full-screen interfaces under tmux.

    .venv/bin/python -m scripts.clients.screens FOLDER [CLIENT...]

A client that is not yet in FOLDER is installed there, which needs Node.js 22.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import click

from scripts.clients.catalog import CLIENTS
from scripts.clients.model import Said, answer, prompt_of
from scripts.clients.recipe import MODEL, WINDOW, read_recipe
from tests.support.backend import Wire, scripted
from tests.support.proxy import HSTAR

TASK = "Work out the rate, and then raise the tariff."
DONE = "The tariff has been raised."
COMMAND = "python3 -c 'print(6 * 7)' > rate.txt"
"""No client takes this for a harmless one."""
EDITED, OLD, NEW = "tariff.py", "TARIFF = 1", "TARIFF = 2"
PATCH = f"*** Begin Patch\n*** Update File: {EDITED}\n@@\n-{OLD}\n+{NEW}\n*** End Patch"
SUMMARY = "compactions; the model took"
PATIENCE_SECONDS = 60
KEY_SECONDS = 1
"""Clients take keys that come at once for a paste, and ignore those that come just after a question."""


@dataclass(frozen=True)
class Interface:
    steps: Callable[[str], Sequence[Said]]
    """What the model says, given the path of the file to edit."""
    ready: str
    """On the screen once a task can be typed."""
    questions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The keys that a user would press at each."""


INTERFACES = {
    "claude-code": Interface(
        lambda path: (
            Said("First the rate.", "Bash", {"command": COMMAND}),
            Said("Now the file.", "Read", {"file_path": path}),
            Said("Now the edit.", "Edit", {"file_path": path, "old_string": OLD, "new_string": NEW}),
        ),
        "for shortcuts",
        {
            "Choose the text style": ("Enter",),
            "Security notes": ("Enter",),
            "Trust this folder?": ("Down", "Enter"),
            "Do you want to proceed?": ("Enter",),
            "Do you want to make this edit": ("Enter",),
        },
    ),
    "codex": Interface(
        lambda _: (
            Said("First the rate.", "exec_command", {"cmd": COMMAND}),
            Said("Now the edit.", "exec_command", {"cmd": f"apply_patch <<'END'\n{PATCH}\nEND"}),
        ),
        "for shortcuts",
    ),
    "opencode": Interface(
        lambda path: (
            Said("First the rate.", "bash", {"command": COMMAND, "description": "Work out the rate"}),
            Said("Now the file.", "read", {"filePath": path}),
            Said("Now the edit.", "edit", {"filePath": path, "oldString": OLD, "newString": NEW}),
        ),
        "Ask anything",
    ),
}


class Stuck(Exception):
    pass


@dataclass
class Terminal:
    socket: Path
    answered: list[str] = field(default_factory=list)

    def tmux(self, *arguments: object) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.socket, *arguments]
        return subprocess.check_output(list(map(str, command)), text=True)

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p", "-J").rstrip()

    def press(self, *keys: str) -> None:
        for key in keys:
            time.sleep(KEY_SECONDS)
            self.tmux("send-keys", key)

    def wait_for(self, text: str, questions: dict[str, tuple[str, ...]]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(KEY_SECONDS)
            screen = self.screen()
            if question := next((each for each in questions if each in screen), None):
                self.answered.append(question)
                self.press(*questions[question])
            elif text in screen:
                return
        raise Stuck(f"{text!r} never came:\n{self.screen()}")


@contextmanager
def on_screen(name: str, prefix: Path, scratch: Path, *arguments: str) -> Iterator[Terminal]:
    """`hstar run -- CLIENT` in `scratch`, from an empty home folder and with nothing inherited but PATH."""
    client, home, work = CLIENTS[name], scratch / "home", scratch / "work"
    files = {home / path.removeprefix("~/"): text for path, text in client.files.items()}
    for path, text in (files | {work / EDITED: f"{OLD}\n"}).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    for folder in home, scratch / "tmp":
        folder.mkdir(exist_ok=True)
    steps = iter(INTERFACES[name].steps(str(work / EDITED)))

    def reply(wire: Wire) -> None:
        if wire.path.partition("?")[0].endswith("count_tokens"):
            return wire.send(404, {"error": "no such route"})
        is_turn = wire.body.get("tools") and TASK in prompt_of(wire.body)
        said = next(steps, Said(DONE)) if is_turn else Said("Tariffs")
        return answer(wire, said, str(time.time_ns()), 30)

    variables = {"HOME": home, "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
    # Codex makes none of its helper programs in a home folder that is under the temporary one.
    variables |= {"TERM": "tmux-256color", "TMPDIR": scratch / "tmp", **client.environment}
    terminal = Terminal(scratch / "tmux")
    with scripted(default=reply, pages={"/v1/models": {"data": [{"id": MODEL}]}}) as model:
        flags = ("--upstream", model.url, "--port", 0, "--state-dir", scratch / "state", "--window", WINDOW)
        command = ("env", "-i", *(f"{name}={value}" for name, value in variables.items()), *HSTAR, "run")
        command += (*flags, "--", *client.program, *arguments)
        lingering = ("sh", "-c", '"$@"; read _', "sh")  # so that the closing line can be read
        terminal.tmux("new-session", "-d", "-x", 140, "-y", 50, "-c", work, *lingering, *command)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")


def _try(name: str, folder: Path, show: bool) -> bool:
    client, interface = CLIENTS[name], INTERFACES[name]
    version = read_recipe(client.heading).version
    prefix = folder / f"{name}-{version}"
    if not (prefix / "bin" / client.program[0]).exists():
        client.install(prefix, version)

    scratch = Path(tempfile.mkdtemp(prefix=f"hstar-{name}-")).resolve()
    try:
        with on_screen(name, prefix, scratch) as terminal:
            terminal.wait_for(interface.ready, interface.questions)
            terminal.press(TASK, "Enter")
            terminal.wait_for(DONE, interface.questions)
            last_screen = terminal.screen()
            terminal.press("/exit", "Enter")
            terminal.wait_for(SUMMARY, {})
        for file, text in {"rate.txt": "42\n", EDITED: f"{NEW}\n"}.items():
            path = scratch / "work" / file
            if not path.exists() or path.read_text() != text:
                raise Stuck(f"{file} does not hold {text!r}:\n{last_screen}")
    except Stuck as error:
        click.echo(f"FAIL {name} {version}, whose files are in {scratch}: {error}")
        return False
    click.echo(f"ok   {name} {version}: the command ran and the edit was made")
    for line in [*(f"     answered: {each}" for each in terminal.answered), *[last_screen] * show]:
        click.echo(line)
    shutil.rmtree(scratch, ignore_errors=True)
    return True


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(INTERFACES)))
@click.option("--show", is_flag=True, help="Print the last screen of clients that pass, too.")
def main(folder: Path, names: tuple[str, ...], show: bool) -> None:
    passed = [_try(name, folder, show) for name in names or INTERFACES]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
