"""One job: client → recorder → hstar → scripted model → real server.

The model passes each request on to the real server, cut to one token, and gives the scripted reply only if
the server took it. Everything else, such as hstar's questions about the template, the server answers itself.
"""

import os
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import httpx

from hstar.dialects.registry import DIALECTS
from scripts.clients.catalog import CLIENTS
from scripts.clients.model import Body, Said, answer, prompt_of
from scripts.clients.project import TASK
from scripts.templates.jobs import JOBS, replies, write_project
from scripts.templates.servers import Server
from tests.support.backend import Wire, relaying
from tests.support.processes import started
from tests.support.proxy import HSTAR, serve_process

TIME_LIMIT_SECONDS = 900
UNREADABLE_REPLY = "Failed to parse input at pos"
"""llama.cpp took the request and ran it, but the tiny model's one token is not in gpt-oss's format."""
HSTAR_FLAGS = ("--threshold", "100%", "--no-prewarm")


@dataclass
class Turn:
    sent: Body
    """By the client."""
    forwarded: Body = field(default_factory=dict)
    prompt: str = ""
    """As the server rendered it."""
    status: int = 0
    action: str = ""
    adaptations: tuple[str, ...] = ()


@dataclass
class Sitting:
    name: str
    server: Server
    work: Path
    turns: list[Turn] = field(default_factory=list)
    statuses: list[int] = field(default_factory=list)
    """Of every request for a reply or a count, as the client saw it."""
    exit_statuses: list[int | None] = field(default_factory=list)
    hstar_url: str = ""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def record(self, wire: Wire) -> None:
        if wire.command != "POST":
            wire.relay(self.hstar_url)
            return
        with self._lock:  # or a request for a title could replace the prompt before it is read
            turn = Turn(wire.body)
            if is_turn := wire.route in DIALECTS and _is_turn(wire.body):
                self.turns.append(turn)
            response = wire.relay(self.hstar_url)
            self.statuses.append(response.status_code)
            if is_turn:
                turn.status, turn.action = response.status_code, response.headers.get("x-hstar-action", "")
                turn.adaptations = tuple(
                    filter(None, response.headers.get("x-hstar-adapted", "").split(", "))
                )

    def model(self, wire: Wire) -> None:
        dialect = DIALECTS.get(wire.route)
        if dialect is None or not wire.body.get("stream"):
            return wire.relay(self.server.url)
        body = dialect.with_output_cap(dialect.unstreamed(wire.body), 1)
        response = httpx.post(self.server.url + wire.route, json=body, timeout=None, trust_env=False)
        said, tokens = Said("Tariffs"), None
        if response.is_success:
            tokens = dialect.reply_of(response.json()).usage.prompt_tokens
        elif UNREADABLE_REPLY in response.text:
            prompt = {"content": self.server.last_prompt()}
            tokens = len(
                httpx.post(f"{self.server.url}/tokenize", json=prompt, trust_env=False).json()["tokens"]
            )
        else:
            return wire.send(response.status_code, response.content)
        if _is_turn(wire.body):
            self.turns[-1].forwarded, self.turns[-1].prompt = wire.body, self.server.last_prompt()
            script = replies(self.name, self.work)
            said = _as_offered(script[min(len(self.turns), len(script)) - 1], wire.body)
        return answer(wire, said, f"{len(self.turns):04}", 30, tokens)


def _is_turn(body: Body) -> bool:
    return bool(body.get("tools")) and TASK in prompt_of(body)


def _as_offered(said: Said, body: Body) -> Said:
    """Each client puts its own prefix before the name of an MCP tool."""
    names = (tool.get("function", tool).get("name", "") for tool in body["tools"])
    return replace(said, tool=next((name for name in names if name.endswith(f"_{said.tool}")), said.tool))


def run_job(name: str, prefix: Path, server: Server, scratch: Path, flags: tuple[str, ...]) -> Sitting:
    client, job, home = CLIENTS[name], JOBS[name], scratch / "home"
    sitting = Sitting(name, server, scratch / "work")
    sitting.work.mkdir()
    write_project(sitting.work)
    for file in {*client.files, *job.files}:
        path = home / file.removeprefix("~/") if file.startswith("~/") else sitting.work / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(client.files.get(file, "") + job.files.get(file, ""))
    home.mkdir(exist_ok=True)

    environment = {"HOME": str(home), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"} | client.environment
    environment["CLAUDE_CODE_MAX_RETRIES"] = "0"  # or a refusal takes minutes to end the job
    with (
        relaying(sitting.model) as model,
        serve_process(model.url, scratch / "state", *HSTAR_FLAGS, *flags) as hstar,
        relaying(sitting.record) as recorder,
        (scratch / "client.log").open("w") as log,
    ):
        sitting.hstar_url = hstar.url
        for arguments in job.sittings:
            command = [*HSTAR, "run", "--port", recorder.server_port, "--", *client.program, *arguments]
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            with started(command, cwd=sitting.work, env=environment, **streams) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(TIME_LIMIT_SECONDS)
                sitting.exit_statuses.append(process.returncode)
        (scratch / "hstar.log").write_text(hstar.log)
    return sitting
