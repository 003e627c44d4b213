"""One conversation written in each dialect, and read back without the code under test."""

import json
from dataclasses import replace
from typing import NamedTuple

from hstar.dialects.framing import Splitter
from hstar.dialects.registry import CHAT, MESSAGES, OLLAMA, RESPONSES
from hstar.dialects.transcript import Transcript, read_transcript, shared_messages
from hstar.sanitize.first_sight import FirstSight

SYSTEM = "You are a careful engineer."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
FUNCTION = {"name": "read", "parameters": SCHEMA}
JSON_FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    "responses": {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "ollama": {"format": SCHEMA},
}
PICTURE = "iVBORw0KGgo="


class Line(NamedTuple):
    kind: str  # system, user, assistant, thought, call or result
    text: str
    id: str = ""


def text_of(content):
    return content if isinstance(content, str) else "\n".join(p["text"] for p in content or () if "text" in p)


class ChatWire:
    dialect = CHAT

    def body(self, messages):
        system = {"role": "system", "content": SYSTEM}
        tools = [{"type": "function", "function": FUNCTION}]
        return {"model": "m", "messages": [system, *messages], "tools": tools}

    def user(self, text, picture=False):
        parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": PICTURE}}]
        return [{"role": "user", "content": parts if picture else text}]

    def turn(self, text, calls=(), thought="", signed=False):
        message = {"role": "assistant", "content": text or None}
        if thought:
            message["reasoning_content"] = thought
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
                for id, name, arguments in calls
            ]
        return [message]

    def results(self, results, then=""):
        messages = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
        return messages + (self.user(then) if then else [])

    def lines(self, messages):
        for message in messages:
            if thought := message.get("reasoning_content") or message.get("thinking"):
                yield Line("thought", thought)
            if message["role"] == "tool":
                yield Line("result", text_of(message["content"]), message.get("tool_call_id", ""))
            elif message["content"]:
                yield Line(message["role"], text_of(message["content"]))
            for call in message.get("tool_calls", ()):
                yield Line("call", self.arguments(call["function"]["arguments"]), call.get("id", ""))

    def arguments(self, sent):
        return json.dumps(dict(json.loads(sent)), sort_keys=True)


class OllamaWire(ChatWire):
    dialect = OLLAMA

    def user(self, text, picture=False):
        return [{"role": "user", "content": text} | ({"images": [PICTURE]} if picture else {})]

    def turn(self, text, calls=(), thought="", signed=False):
        message = {"role": "assistant", "content": text} | ({"thinking": thought} if thought else {})
        if calls:
            message["tool_calls"] = [{"function": {"name": n, "arguments": sent}} for _, n, sent in calls]
        return [message]

    def results(self, results, then=""):
        messages = [{"role": "tool", "tool_name": "read", "content": text} for _, text in results]
        return messages + (self.user(then) if then else [])

    def arguments(self, sent):
        return json.dumps({**sent}, sort_keys=True)


class MessagesWire:
    dialect = MESSAGES

    def body(self, messages):
        tools = [{"name": "read", "input_schema": SCHEMA}]
        return {"model": "m", "max_tokens": 4096, "system": SYSTEM, "messages": messages, "tools": tools}

    def user(self, text, picture=False):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}}
        return [{"role": "user", "content": [image, {"type": "text", "text": text}] if picture else text}]

    def turn(self, text, calls=(), thought="", signed=False):
        blocks = [{"type": "thinking", "thinking": thought, "signature": "c2ln" * signed}] if thought else []
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": sent} for id, name, sent in calls]
        return [{"role": "assistant", "content": blocks}]

    def results(self, results, then=""):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results]
        return [{"role": "user", "content": blocks + ([{"type": "text", "text": then}] if then else [])}]

    def lines(self, messages):
        for message in messages:
            content = message["content"]
            assert content, "servers refuse an empty message"
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "text":
                    yield Line(message["role"], block["text"])
                elif block["type"] == "thinking":
                    yield Line("thought", block["thinking"])
                elif block["type"] == "tool_use":
                    yield Line("call", json.dumps({**block["input"]}, sort_keys=True), block["id"])
                elif block["type"] == "tool_result":
                    yield Line("result", text_of(block["content"]), block["tool_use_id"])


class ResponsesWire:
    dialect = RESPONSES

    def body(self, messages):
        tools = [{"type": "function", **FUNCTION}]
        return {"model": "m", "instructions": SYSTEM, "input": messages, "tools": tools, "store": False}

    def user(self, text, picture=False):
        parts = [{"type": "input_text", "text": text}]
        parts += [{"type": "input_image", "image_url": PICTURE}] if picture else []
        return [{"type": "message", "role": "user", "content": parts}]

    def turn(self, text, calls=(), thought="", signed=False):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        reasoning = {"type": "reasoning", "summary": [{"type": "summary_text", "text": thought}]}
        called = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
            for id, name, arguments in calls
        ]
        return ([reasoning] if thought else []) + ([said] if text else []) + called

    def results(self, results, then=""):
        entries = [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results]
        return entries + (self.user(then) if then else [])

    def lines(self, messages):
        for entry in messages:
            if entry["type"] == "message":
                yield Line(entry["role"], text_of(entry["content"]))
            elif entry["type"] == "reasoning":
                yield Line("thought", text_of(entry["summary"]))
            elif entry["type"] == "function_call":
                arguments = json.dumps(dict(json.loads(entry["arguments"])), sort_keys=True)
                yield Line("call", arguments, entry["call_id"])
            else:
                yield Line("result", text_of(entry["output"]), entry["call_id"])


WIRES = {wire.dialect.name: wire for wire in (ChatWire(), ResponsesWire(), MessagesWire(), OllamaWire())}


def prose(rng, lines):
    words = ("parse", "src/app.py", "KeyError", "naïve", "日本語", "🙂", '"quoted"', "a\\b", "42", "return")
    return "\n".join(" ".join(rng.choices(words, k=8)) for _ in range(lines))


def steps(wire, rng):
    """An endless agent's session after its task, as the messages that each request adds."""
    number = 0
    while True:
        number += 1
        thought = {"thought": prose(rng, rng.choice((0, 0, 1, 12))), "signed": rng.random() < 0.4}
        request = f"Request {number}: {prose(rng, 1)}"
        if rng.random() < 0.15:
            said = f"Reply {number}: {prose(rng, rng.choice((1, 20)))}"
            yield wire.turn(said, **thought) + wire.user(request, picture=rng.random() < 0.1)
            continue
        calls = []
        for index in range(rng.choice((1, 1, 2, 3))):
            path = {"path": f"src/file{rng.randrange(6)}.py"}
            written = path | {"content": prose(rng, 25), "mode": 420}
            calls.append((f"call_{number}_{index}", *rng.choice((("read", path), ("write", written)))))
        results = [(id, f"Result of {id}\n{prose(rng, rng.choice((0, 3, 40)))}") for id, _, _ in calls]
        then = request if rng.random() < 0.1 else ""
        yield wire.turn(prose(rng, rng.choice((0, 1))), calls, **thought) + wire.results(results, then)


def transcript_of(dialect, body, known=None, rules=None):
    request, known = dialect.read(body), known or Transcript()
    return read_transcript(dialect, request, rules or FirstSight(), known, shared_messages(request, known))


def assemble(dialect, chunks):
    """The assembler after a stream, and the signal that each event gave."""
    splitter, assembler = Splitter(dialect.framing), dialect.assembler()
    events = [dialect.framing.decode(frame) for chunk in chunks for frame in splitter.feed(chunk)]
    return assembler, [assembler.feed(event) for event in events if event is not None]


def stream_of(dialect, events):
    return b"".join(map(dialect.frame, events)) + dialect.end_frame


def edited(dialect, message, *changes):
    """The message after each of its items was changed by its keywords, or dropped for None."""
    before = dialect.items_of(message, "messages[0]")
    pairs = zip(before, changes, strict=True)
    return dialect.edit(message, before, [None if new is None else replace(old, **new) for old, new in pairs])
