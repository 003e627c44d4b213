"""Servers for a pool, on real sockets, that have a window and can freeze, die and come back."""

import json
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

from tests.support.agent import Agent
from tests.support.backend import refuses, relaying, says
from tests.support.pools import agents
from tests.support.real import reserved_port


def tokens_in(messages):
    return len(json.dumps(messages)) // 4


class Member:
    def __init__(self, port, window, models=("m",), tells_window=True):
        self.port, self.url, self.window, self.models = port, f"http://127.0.0.1:{port}", window, models
        self._told = {"max_model_len": window} if tells_window else {}
        self.script, self.served, self.posts = [], [], 0
        """Steps for the next POSTs, the messages of each that succeeded, and how many came."""
        self.state = "dead"
        self._changed, self._life, self._connections = threading.Condition(), ExitStack(), set()

    def become(self, state):
        """up, dead, frozen (it answers nothing), stuck (it only lists its models) or busy (503)."""
        with self._changed:
            was, self.state = self.state, state
            self._changed.notify_all()
        if was == "dead" and state != "dead":
            self._life.enter_context(relaying(self._answer, self.port))
        elif state == "dead":
            self._life.close()
            for connection in list(self._connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _answer(self, wire):
        is_turn = wire.command == "POST" and wire.route.startswith("/v1/")
        self._connections.add(wire.connection)
        with self._changed:
            self.posts += is_turn
            self._changed.wait_for(lambda: self.state != "frozen" and not (is_turn and self.state == "stuck"))
        if self.state == "dead":
            return wire.reset()
        if wire.route == "/v1/models":
            return wire.send(200, {"data": [{"id": model} | self._told for model in self.models]})
        if not is_turn or wire.body["model"] not in self.models:
            return refuses(404, "not found")(wire)
        if self.script or self.state == "busy":
            return (self.script.pop(0) if self.script else refuses(503))(wire)
        tokens = tokens_in(wire.body["messages"])
        if tokens >= self.window:
            said = f"The maximum context length is {self.window}. The request has {tokens} input tokens."
            return refuses(400, said)(wire)
        self.served.append(wire.body["messages"])
        return says(self.url, usage={"prompt_tokens": tokens, "completion_tokens": 5})(wire)


@contextmanager
def member(window=65_536, **traits):
    with reserved_port() as port:
        server = Member(port, window, **traits)
        server.become("up")
        try:
            yield server
        finally:
            server.become("dead")


def urls_of(*members):
    return [each.url for each in members]


def agent_at(*members, **fields) -> Agent:
    """One whose home is the first of them."""
    return agents(1, urls_of(*members), **fields)[0]
