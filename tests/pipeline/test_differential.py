"""For generated requests and servers, a client gets through hstar what it gets directly.

The servers have the faults of real ones: streams that differ from whole replies, numbers that are not
JSON, fields that they refuse. Each answers by the request alone, so both paths meet the same server.
"""

import json
import random
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice, pairwise
from math import inf

import httpx
import pytest

from tests.dialects.replies import REPLIES, TEXT
from tests.dialects.wire import WIRES, steps
from tests.support.backend import scripted
from tests.support.proxy import proxy

CASES = 60
ANSWERS = (
    "sound",
    "sound",
    "infinite",
    "infinite",
    "half a character",
    "fussy",
    "refuses",
    "refuses in text",
)
BROKEN_ANSWERS = ("busy", "fails", "html", "error with 200", "error in the stream", "unfinished")
EXTRAS = {
    "seed": 2**64 - 1,
    "temperature": 0.5,
    "novel": {"a": [None, 1e-7]},
    "logprobs": True,
    "stop": ["é"],
}


def a_request(wire, rng, malformed):
    history = wire.user("Fix the parser.", picture=rng.random() < 0.2)
    for step in islice(steps(wire, rng), rng.randrange(4)):
        history += step
    body = wire.body(history) | {"stream": rng.random() < 0.5}
    if rng.random() < 0.5:
        del body["tools"]
    if wire.dialect.name == "chat" and body["stream"] and rng.random() < 0.5:
        body["stream_options"] = {"include_usage": True}
    extras = {key: value for key, value in EXTRAS.items() if rng.random() < 0.2}
    if malformed:
        odd = [{"top_p": float("nan")}, {"tools": {}}, {wire.dialect.messages_key: [{"role": 7}]}]
        extras |= rng.choice(odd)
    return body | extras


def a_reply(dialect, body):
    if body.get("tools"):
        return deepcopy(REPLIES[dialect.name])
    return dialect.answer("m", TEXT, "1", 1e9)


@dataclass
class Server:
    dialect: object
    answer: str = "sound"
    seed: int = 0

    def __call__(self, wire):
        body, answer = wire.body, self.answer
        if answer == "refuses" or (answer == "fussy" and "stream_options" in body):
            return wire.send(400, {"error": {"message": "Extra inputs are not permitted"}})
        if answer == "refuses in text":
            return wire.send(404, b"no such model", "text/plain")
        if answer in ("busy", "fails"):
            return wire.send(429 if answer == "busy" else 500, {"error": "later"}, headers={"Retry-After": 0})
        if answer == "html":
            return wire.send(200, b"<p>Log in", "text/html")
        if answer == "error with 200":
            return wire.send(200, {"error": {"message": "No memory."}})
        whole = a_reply(self.dialect, body)
        if not body["stream"]:
            return wire.send(200, self.spelled(whole))
        return self.stream(wire, whole)

    def spelled(self, event):
        if TEXT not in json.dumps(event, ensure_ascii=False):
            return json.dumps(event).encode()
        odd = {"logprob": -inf} if self.answer == "infinite" else {}
        data = json.dumps(event | odd, ensure_ascii=False).encode()
        return data.replace("🙂".encode(), "🙂".encode()[:2]) if self.answer == "half a character" else data

    def stream(self, wire, whole):
        dialect, rng = self.dialect, random.Random(self.seed)
        events = dialect.events_of(whole, "stream_options" in wire.body)
        # A parser of tool calls that works otherwise in a stream.
        frames = [dialect.framing.template % self.spelled(event).replace(b"a.py", b"a.p") for event in events]
        frames.append(dialect.end_frame)
        if self.answer == "error in the stream":
            frames[1:] = [dialect.frame(dialect.error_event(500, "oom", "No memory.", {}))]
        if self.answer == "unfinished":
            frames[1:] = []
        data = b"".join(frames)
        cuts = sorted({0, len(data), *rng.choices(range(len(data)), k=rng.choice((0, 3, 30)))})
        wire.send_response(200)
        wire.send_header("Content-Type", dialect.framing.content_type)
        wire.send_header("Transfer-Encoding", "chunked")
        wire.end_headers()
        return wire.write(*(data[start:end] for start, end in pairwise(cuts)), b"")


def meaning(response):
    """A whole reply may be written anew. A stream may not."""
    if response.headers["content-type"] == "application/json":
        return json.loads(response.content.decode(errors="replace"))
    return response.content


@pytest.mark.parametrize("shadow", [False, True], ids=["enforced", "shadow"])
@pytest.mark.parametrize("name", WIRES)
def test_a_client_gets_through_hstar_what_it_gets_directly(name, shadow, tmp_path):
    wire, server = WIRES[name], Server(WIRES[name].dialect)
    # In the shadow, nothing that is asked for may show, however low the threshold.
    rules = {"threshold": 300, "keep": 200, "tool_result_chars": 10} if shadow else {}
    with (
        scripted(default=server) as backend,
        proxy(backend.url, tmp_path, shadow=shadow, **rules) as hstar,
        httpx.Client(base_url=backend.url, trust_env=False) as directly,
    ):
        for seed in range(CASES):
            rng = random.Random(f"{name} {seed}")
            server.answer, server.seed = rng.choice(ANSWERS + BROKEN_ANSWERS * shadow), seed
            body = a_request(wire, rng, malformed=shadow and rng.random() < 0.15)
            sent = json.dumps(body, ensure_ascii=False).encode()
            expected = directly.post(wire.dialect.route, content=sent)
            got = hstar.http.post(wire.dialect.route, content=sent)

            case, forwarded = (seed, server.answer), backend.requests[-1].body
            assert got.status_code == expected.status_code, case
            if shadow:
                assert got.content == expected.content, case
            elif server.answer == "refuses in text":
                assert expected.text in got.text, case
            else:
                assert meaning(got) == meaning(expected), case
            for_timing = dict.fromkeys(["stream_options"] if shadow else ["stream_options", "stream"])
            assert json.dumps(forwarded | for_timing, sort_keys=True) == json.dumps(
                body | for_timing, sort_keys=True
            ), case
