"""How much real opencode has a real llama-server read again, after each change of a working day.

    .venv/bin/python -m scripts.clients.day FOLDER [--hstar PROGRAM] [--model slim|hybrid] [--small]

FOLDER holds the clients. The replies are scripted, but the server reads every request, and the figures are
its own. It needs scripts/install-servers.
"""

import os
import subprocess
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import click
import httpx

from hstar.dialects.registry import CHAT
from scripts.clients.catalog import CLIENTS, installed
from scripts.clients.model import Said, answer, prompt_of
from scripts.clients.project import NUDGE, TASK, module
from scripts.clients.recipe import MODEL
from tests.support.backend import Wire, relaying
from tests.support.processes import started
from tests.support.proxy import HSTAR, eventually
from tests.support.real import free_port, llama_server

WINDOW = 32_768
BRIEF = "Read the modules that nobody has read yet, and report on them."
STOP = Said("That is all so far.")
WEST, EAST = "Etc/GMT+12", "Etc/GMT-14"
"""The date differs between these at any moment."""


@dataclass
class Model:
    server: str
    work: Path
    script: deque[Said] = field(default_factory=deque)
    turns: list[dict[str, float]] = field(default_factory=list)
    """The server's timings."""

    def __call__(self, wire: Wire) -> None:
        if wire.route != CHAT.route or not wire.body.get("stream"):
            wire.relay(self.server)
            return
        body = CHAT.with_output_cap(CHAT.unstreamed(wire.body), 1)
        whole = httpx.post(self.server + wire.route, json=body, timeout=None, trust_env=False).json()
        said = Said("Tariffs")
        if wire.body.get("tools") and (TASK in (prompt := prompt_of(wire.body)) or BRIEF in prompt):
            self.turns.append(whole["timings"])
            said = self.script.popleft()
        answer(wire, said, str(len(self.turns)), 1, usage=whole["usage"], timings=whole["timings"])

    def read(self, *steps: int) -> list[Said]:
        return [CLIENTS["opencode"].reply(step, self.work) for step in steps]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--hstar", "program", help="Another version's command.")
@click.option("--model", "weights", default="slim")
@click.option("--small", is_flag=True, help="Start the server with --cache-ram 0 and --slot-save-path.")
@click.option("--pause", default=10.0, help="The human's seconds before each message.")
def main(folder: Path, program: str | None, weights: str, small: bool, pause: float) -> None:
    client, prefix, port = CLIENTS["opencode"], installed("opencode", folder), free_port()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        work = _project(scratch / "work")
        extra = ("--alias", MODEL, *(("--cache-ram", 0, "--slot-save-path", scratch) if small else ()))
        model = Model(stack.enter_context(llama_server(weights, WINDOW, extra=extra)), work)
        hstar = [program] if program else HSTAR
        flags = ("--upstream", stack.enter_context(relaying(model)).url, "--state-dir", scratch / "state")
        stack.enter_context(started([*hstar, "serve", "--port", port, *flags], stderr=subprocess.DEVNULL))
        eventually(lambda: _answers(port))
        environment = {"HOME": str(scratch), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "TZ": WEST}

        def say(label: str, replies: list[Said], *arguments: str, turn: int = 0) -> None:
            time.sleep(pause * bool(model.turns))
            first = len(model.turns)
            model.script += replies
            resume = ("--continue", *arguments, NUDGE) if first else (TASK,)
            command = [*hstar, "run", "--port", str(port), "--", "opencode", "run", *resume]
            quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
            subprocess.run(command, cwd=work, env=environment | client.environment, **quiet)
            assert not model.script, f"opencode stopped early, at {label}"
            timings = model.turns[first:][turn]
            total = timings["prompt_n"] + timings["cache_n"]
            click.echo(
                f"| {label} | {timings['prompt_n']:,} of {total:,} | {timings['prompt_n'] / total:.1%} |"
            )

        say("An ordinary turn", [*model.read(0, 1, 2, 3), STOP], turn=-1)
        say("Tab, to plan", [*model.read(4), STOP], "--agent", "plan")
        say("Tab, back to build", [*model.read(5), STOP], "--agent", "build")
        (work / "AGENTS.md").write_text("Keep changes small.\nNever change the depot.\n")
        say("A line added to AGENTS.md", [STOP])
        environment["TZ"] = EAST
        say("A new day", [STOP])
        delegate = Said("", "task", {"description": "Read on", "prompt": BRIEF, "subagent_type": "general"})
        say("Back from a subagent", [delegate, *model.read(6), STOP, STOP], turn=-1)
        say("Back from a second one", [delegate, *model.read(7), STOP, STOP], turn=-1)


def _project(work: Path) -> Path:
    work.mkdir()
    (work / "AGENTS.md").write_text("Keep changes small.\n")
    for step in range(8):
        (work / module(step)).write_text("".join(f"zone_{step}_{n} = rate(parcel)\n" for n in range(40)))
    return work


def _answers(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


main()
