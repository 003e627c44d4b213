"""Sessions of a coding agent in each API, whose system text names the folder part of the way down."""

import json

import httpx

from tests.support.agent import source_file

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOL = {"name": "read", "description": "Read a file."}
BRIEF = "Look through the exporter and report which joins can drop rows."


def system_text(folder="one", lines=40, persona="careful"):
    rules = f"You are a {persona} engineer. Write code like this:\n{source_file(persona, lines)}\n"
    return f"{rules}Working directory: /home/{folder}\n{source_file(folder, lines // 2)}"


def first_request(system, task, api="chat"):
    """The route and the body. The task is long enough to put the server's own checkpoints out of reach."""
    said = [{"role": "user", "content": f"{task}\n{source_file(task[0], 35)}"}]
    if api == "messages":
        blocks = [{"type": "text", "text": part} for part in (system[:100], system[100:])]
        body = {"system": blocks, "messages": said, "tools": [TOOL | {"input_schema": SCHEMA}]}
        return "/v1/messages", body | {"model": "m", "max_tokens": 1, "temperature": 0}
    function = TOOL | {"parameters": SCHEMA}
    options = {"model": "m", "logit_bias": {"260": 100}}
    if api == "responses":
        body = {"instructions": system, "input": said, "tools": [{"type": "function"} | function]}
        return "/v1/responses", body | options | {"max_output_tokens": 1}
    body = {"messages": [{"role": "system", "content": system}, *said], "max_tokens": 1}
    return "/v1/chat/completions", body | options | {"tools": [{"type": "function", "function": function}]}


def tokens_read(url):
    """By a llama-server with --metrics, for whatever request."""
    lines = httpx.get(f"{url}/metrics", trust_env=False).text.splitlines()
    return int(float(next(x for x in lines if x.startswith("llamacpp:prompt_tokens_total")).split()[1]))


def tokens_of(url, body):
    """Of a chat body."""
    prompt = httpx.post(f"{url}/apply-template", json=body, trust_env=False).json()["prompt"]
    return httpx.post(f"{url}/tokenize", json={"content": prompt}, trust_env=False).json()["tokens"]


def prompt_size(reply):
    usage = reply["usage"]
    return usage.get("prompt_tokens") or usage["input_tokens"] + usage.get("cache_read_input_tokens", 0)


class Delegating(httpx.AsyncHTTPTransport):
    """The tiny models call no tools, so this adds a call that briefs a subagent to the parent's replies."""

    async def handle_async_request(self, request):
        body, response = await request.aread(), await super().handle_async_request(request)
        if request.url.path != "/v1/chat/completions" or b"Fix the export" not in body:
            return response
        reply = json.loads(await response.aread())
        function = {"name": "read", "arguments": json.dumps({"path": BRIEF})}
        call = {"id": f"call_{len(body)}", "type": "function", "function": function}
        reply["choices"][0]["message"] = {"role": "assistant", "content": "", "tool_calls": [call]}
        return httpx.Response(200, json=reply)


def delegate(hstar, parent, persona, lines=30):
    """One turn of the parent, whose reply it keeps, and one of its subagent. Gives the parent's reply."""
    reply = hstar.http.post("/v1/chat/completions", json=parent).json()
    said = reply["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": source_file("r", lines)}
    parent["messages"] += [said, result]
    route, child = first_request(system_text(persona=persona), "x")
    child["messages"][1]["content"] = BRIEF
    hstar.http.post(route, json=child).raise_for_status()
    return reply
