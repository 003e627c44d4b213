"""Upstreams on real sockets: the simulated server, and one that follows a test's script."""

import json
import select
import socket
import struct
import threading
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from hstar.simulator.backend import Machine, simulated
from tests.support.proxy import in_thread

DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def simulated_backend(port=0, **machine):
    """`machine` holds fields of Machine."""
    return in_thread(simulated(Machine(**machine), port=port))


def sse(event):
    return b"data: " + json.dumps(event, ensure_ascii=False).encode() + b"\n\n"


def chunk(delta, finish=None, **extra):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return sse({"id": "c1", "object": "chat.completion.chunk", "model": "m", "choices": choices} | extra)


def tool_call(arguments, name="write", call_id="call_1"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def says(content="Hi", finish="stop", usage=USAGE, **fields):
    """A step that gives this message, streamed or whole as it is asked."""
    message = {"role": "assistant", "content": content} | fields

    def step(wire):
        if not wire.body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return wire.send(
                200, {"id": "c1", "object": "chat.completion", "choices": [choice], "usage": usage}
            )
        delta = dict(message)
        if "tool_calls" in delta:
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
        counted = [sse({"choices": [], "usage": usage})] if wire.body.get("stream_options") else []
        return wire.stream(chunk(delta), chunk({}, finish), *counted, DONE)

    return step


def refuses(status, message="no", headers=None, **fields):
    return lambda wire: wire.send(status, {"error": {"message": message} | fields}, headers=headers)


def streams(*pieces):
    return lambda wire: wire.stream(*pieces)


def unparsed(wire):
    """As llama.cpp answers when the model has written half a character."""
    return wire.stream(sse({"error": {"code": 500, "message": "Failed to parse input at pos 40: \ufffd"}}))


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Wire(BaseHTTPRequestHandler):
    """What a step of the script is given."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def route(self):
        return self.path.partition("?")[0]

    def relay(self, url):
        """Have another server answer, and return its response."""
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        with httpx.Client(timeout=None, trust_env=False, verify=False) as http:
            response = http.request(self.command, url + self.path, headers=headers, content=self.raw)
        own = {name: value for name, value in response.headers.items() if name.startswith("x-hstar-")}
        self.send(response.status_code, response.content, response.headers.get("content-type", ""), own)
        return response

    def send(self, status, body, content_type="application/json", headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": content_type,
            "Content-Length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def begin(self, *pieces):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.write(*pieces)

    def write(self, *pieces):
        for piece in pieces:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def stream(self, *pieces):
        self.begin(*pieces, b"")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()

    def await_close(self, seconds=20):
        """Stall until the proxy closes the connection, and note that it did."""
        self.close_connection = True
        if select.select([self.connection], [], [], seconds)[0]:
            self.server.closed.set()

    def do_GET(self):
        raw = self.raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        received = Received(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        route, server = self.route, self.server
        server.everything.append(received)
        self.body = received.body if raw.startswith(b'{"') else {}
        if server.pages is None:
            return server.default(self)
        if route in server.pages:
            return self.send(200, server.pages[route])
        if self.command != "POST" or route == "/api/show":
            return self.send(404, {"error": "no such route"})
        server.requests.append(received)
        return (server.script.popleft() if server.script else server.default)(self)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Scripted(ThreadingHTTPServer):
    """Answers each POST with the next step of `script`, and then with `default`."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, port, script, default, pages):
        super().__init__(("127.0.0.1", port), Wire)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.default, self.pages = deque(script), default, pages
        self.requests, self.everything = [], []
        self.closed = threading.Event()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def handle_error(self, *_):
        """The proxy hangs up on purpose in many tests."""


def scripted(*script, default=None, pages=None, port=0):
    """A server of no known kind, unless `pages` (route to JSON) say otherwise."""
    listing = {"/v1/models": {"object": "list", "data": [{"id": "m", "object": "model"}]}}
    return _serving(Scripted(port, script, default or says(), listing | (pages or {})))


def relaying(step, port=0):
    """A server that gives every request to `step`, which may pass it on with `Wire.relay`."""
    return _serving(Scripted(port, (), step, None))


@contextmanager
def _serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
