"""Record a real server's replies, byte for byte except for local paths and long listings.

    python -m tests.recorded.record llamacpp
    python -m tests.recorded.record ollama
    python -m tests.recorded.record vllm URL

Each reply's body is a file, and `index.json` beside it has the route, status and content type.
The model is SmolLM2-135M-Instruct, named `smol`, with a window of 4096 tokens. Start vLLM yourself, as
docs/reference/servers.md describes.
"""

import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path

import httpx

from tests.support.real import llama_server, ollama_server

WINDOW = 4096
SUFFIXES = {"event-stream": ".sse", "x-ndjson": ".ndjson", "json": ".json", "plain": ".txt"}
KEPT_METRICS = re.compile(rb"vllm:(cache_config_info|num_requests_running)\b")
LOCAL_FOLDER = re.compile(rb"(?<![\w.<:/])/(?:tmp|root|home|Users|var)/(?:[\w.-]+/)*")
DISCOVERY = {
    "llamacpp": {"models": "/v1/models", "props": "/props"},
    "ollama": {"models": "/v1/models", "version": "/api/version", "ps": "/api/ps"},
    "vllm": {"models": "/v1/models", "version": "/version", "metrics": "/metrics"},
}
ROUTES = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "native": "/api/chat",
}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOL = {"name": "read", "description": "Read a file", "parameters": SCHEMA}


def body_for(dialect, messages, cap, tools=False):
    body = {"model": "smol", "temperature": 0}
    if dialect == "responses":
        body |= {"input": [{"type": "message", **message} for message in messages], "max_output_tokens": cap}
        return body | ({"tools": [{"type": "function", **TOOL}]} if tools else {})
    if dialect == "messages":
        body |= {"messages": messages, "max_tokens": cap}
        return body | ({"tools": [{"name": "read", "input_schema": SCHEMA}]} if tools else {})
    limit = (
        {"options": {"num_predict": cap, "temperature": 0}} if dialect == "native" else {"max_tokens": cap}
    )
    body |= {"messages": messages, **limit}
    return body | ({"tools": [{"type": "function", "function": TOOL}]} if tools else {})


def user(text):
    return {"role": "user", "content": text}


def lesson_in_calling():
    """So small a model calls a tool only by copying examples."""
    messages = []
    for name in ("setup", "util", "app", "test", "config", "cli", "views", "models"):
        call = json.dumps({"name": "read", "arguments": {"path": f"{name}.py"}})
        messages += [
            user(f"Read {name}.py"),
            {"role": "assistant", "content": f"<tool_call>\n{call}\n</tool_call>"},
        ]
    return [*messages, user("Read main.py")]


def requests_for(server):
    for dialect, path in ROUTES.items():
        if dialect == "native" and server != "ollama":
            continue
        text = body_for(dialect, [user("What is the capital of France?")], 16)
        call = body_for(dialect, lesson_in_calling(), 48, tools=True)
        usage = {"stream_options": {"include_usage": True}} if dialect == "chat" else {}
        yield f"{dialect}-whole", path, text | {"stream": False}
        yield f"{dialect}-stream", path, text | {"stream": True} | usage
        yield f"{dialect}-tool-whole", path, call | {"stream": False}
        yield f"{dialect}-tool-stream", path, call | {"stream": True} | usage
        if dialect == "chat":
            yield "chat-stream-no-usage", path, text | {"stream": True}
        if server != "ollama":
            yield f"{dialect}-overflow", path, body_for(dialect, [user("word " * (WINDOW + 900))], 16)
        if server == "vllm":
            yield f"{dialect}-overflow-cap", path, body_for(dialect, [user("Hello")], 2 * WINDOW)
    if server == "ollama":
        yield "show", "/api/show", {"model": "smol"}
    for name, path in DISCOVERY[server].items():
        yield name, path, None


def trimmed(name, body):
    if name == "metrics":
        body = b"".join(line for line in body.splitlines(keepends=True) if KEPT_METRICS.search(line))
    if name == "show":
        body = json.dumps(json.loads(body) | {"tensors": []}).encode()
    return LOCAL_FOLDER.sub(b"/models/", body)


def record(server, url):
    folder = Path(__file__).with_name(server)
    folder.mkdir(exist_ok=True)
    index = {}
    with httpx.Client(base_url=url, trust_env=False, timeout=300, headers={"Connection": "close"}) as client:
        for name, path, body in requests_for(server):
            reply = client.post(path, json=body) if body else client.get(path)
            content_type = reply.headers["Content-Type"]
            file = name + SUFFIXES[content_type.partition(";")[0].partition("/")[2]]
            (folder / file).write_bytes(trimmed(name, reply.content))
            index[name] = {"file": file, "path": path, "status": reply.status_code, "type": content_type}
    (folder / "index.json").write_text(json.dumps(index, indent=1) + "\n")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["llamacpp"]:
            running = llama_server("smol", WINDOW)
        case ["ollama"]:
            running = ollama_server(WINDOW)
        case ["vllm", address]:
            running = nullcontext(address)
        case _:
            sys.exit(__doc__)
    with running as base_url:
        record(sys.argv[1], base_url)
