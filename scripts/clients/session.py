"""One job: `hstar run -- CLIENT` against a scripted model on loopback, from an empty home folder."""

import os
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hstar.store.rows import LedgerRow
from scripts.clients.catalog import Client
from scripts.clients.model import Body, Said, answer, prompt_of
from scripts.clients.project import RULE_AT, STEPS, TASK, write_project
from scripts.clients.recipe import MODEL, WINDOW, read_recipe
from tests.support.backend import Wire, scripted
from tests.support.processes import started
from tests.support.proxy import HSTAR, stored_rows

THRESHOLD = "100%"
"""The latest that hstar would ever compact, which is when a client is likeliest to step in."""
PING_SECONDS = 1
SILENT_TURN = 3
"""The model is slow to begin this reply, so that the client meets a keep-alive ping."""
TIME_LIMIT_SECONDS = 300
OPENING_CHARS = 60
TURN_TOKENS, SIDE_TOKENS = 30, 3
"""The length of a reply, by which the ledger's rows tell turns from side requests."""
TURNS = STEPS + 3
STOPS = (RULE_AT, RULE_AT + 2, TURNS - 1)
"""The turns on which the model hands back: for the rule, for the nudge, and at the end."""


@dataclass
class Session:
    client: Client
    work: Path
    turns: list[Body] = field(default_factory=list)
    """As the model received them."""
    side_requests: list[Body] = field(default_factory=list)
    rows: list[LedgerRow] = field(default_factory=list)
    exit_statuses: list[int | None] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def turn_rows(self) -> list[LedgerRow]:
        return [row for row in self.rows if row.output_tokens == TURN_TOKENS]

    def answer(self, wire: Wire) -> None:
        if wire.route.endswith("count_tokens"):
            return wire.send(404, {"error": "no such route"})
        with self._lock:
            turn, is_turn = len(self.turns), self._is_turn(wire.body)
            (self.turns if is_turn else self.side_requests).append(wire.body)
        if not is_turn:
            return answer(wire, Said("Tariffs"), "side", SIDE_TOKENS)
        if turn == SILENT_TURN:
            time.sleep(1.5 * PING_SECONDS)
        step = turn - sum(stop < turn for stop in STOPS)
        stops = turn in STOPS or step >= STEPS
        said = self.client.stop if stops else self.client.reply(step, self.work)
        return answer(wire, said, str(turn), TURN_TOKENS)

    def _is_turn(self, body: Body) -> bool:
        """A side request comes without the task or the tools, or opens differently."""
        prompt = prompt_of(body)
        if self.turns:
            return prompt[:OPENING_CHARS] == prompt_of(self.turns[0])[:OPENING_CHARS]
        return TASK in prompt and (bool(body.get("tools")) or not self.client.uses_tools)


def run_session(client: Client, prefix: Path, scratch: Path, by_hand: bool, lean: bool) -> Session:
    """`by_hand` leaves the client to the files and the command in the docs, under a shell."""
    session, home, port = Session(client, scratch / "work"), scratch / "home", _free_port()
    program, files = client.program, client.files
    if by_hand:
        recipe = read_recipe(client.heading, f"http://127.0.0.1:{port}")
        unset = "unset ${!OPENAI_@} ${!ANTHROPIC_@}"
        program = ("bash", "-c", f'{unset}\n{recipe.command} "$@"', "bash")
        files = files | {name: files.get(name, "") + text for name, text in recipe.files.items()}
    home.mkdir()
    session.work.mkdir()
    write_project(session.work)
    for name, text in files.items():
        path = home / name.removeprefix("~/") if name.startswith("~/") else session.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    # It inherits nothing of the user's but PATH.
    environment = {"HOME": str(home), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"} | client.environment
    listing = {"/v1/models": {"object": "list", "data": [{"id": MODEL, "object": "model"}]}}
    with scripted(default=session.answer, pages=listing) as model, (scratch / "client.log").open("w") as log:
        flags = ("--upstream", model.url, "--port", port, "--state-dir", scratch / "state", "--no-prewarm")
        flags += ("--window", WINDOW, "--threshold", THRESHOLD, "--ping-interval", PING_SECONDS)
        flags += ("--lean-client",) * lean
        for arguments in client.sittings:
            command = [*HSTAR, "run", *flags, "--", *program, *arguments]
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            with started(command, cwd=session.work, env=environment, **streams) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(client.typed.encode(), TIME_LIMIT_SECONDS)
                session.exit_statuses.append(process.returncode)
    session.rows = stored_rows(scratch / "state")
    return session


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
