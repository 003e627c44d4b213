"""A simulated inference server: a `Machine` behind the routes of llama.cpp, Ollama or vLLM.

Only the llama.cpp flavour reports timings and cached counts. The other two give `usage` alone, so
their speed shows only in how long they take, which needs a machine whose `speed` is above 0.
"""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus

import orjson
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from hstar.jsonio import Json, loads
from hstar.simulator.listening import listening
from hstar.simulator.machine import Cache, Machine, Served, TooLong, reply_tokens
from hstar.simulator.pacing import Batched, OneAtATime, Progress

__all__ = ["Backend", "Machine", "Served", "simulated"]

SERVED_LIMIT = 2000
CHUNKS_PER_REPLY = 4
_OWNERS = {"llama.cpp": "llamacpp", "ollama": "library", "vllm": "vllm"}


class Backend:
    def __init__(self, machine: Machine, remember: int) -> None:
        self.machine = machine
        self.url = ""
        self.served: deque[Served] = deque(maxlen=remember)
        self.pacing = Batched(machine) if machine.slots > 1 else OneAtATime(machine)
        self._cache = Cache()

    @asynccontextmanager
    async def handle(self, request: Request) -> AsyncIterator[Response]:
        path = request.url.path
        if (request.method, path) == ("POST", "/v1/chat/completions"):
            async with self.pacing.slot, AsyncExitStack() as work:
                yield await self._chat(await request.body(), work)
        elif page := _pages(self.machine).get(path):
            yield _json(page)
        else:
            yield _error(HTTPStatus.NOT_FOUND, f"no route {path}")

    async def _chat(self, data: bytes, work: AsyncExitStack) -> Response:
        machine = self.machine
        try:
            body = loads(data)
            cap = body.get("max_tokens") or body.get("max_completion_tokens")
            served = self._cache.serve(machine, body["messages"], body.get("tools"), cap)
        except TooLong as refusal:
            return _overflow(machine, refusal)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return _error(HTTPStatus.BAD_REQUEST, f"not a chat request: {error!r}")
        self.served.append(served)
        written = await work.enter_async_context(self.pacing.working_on(served))
        await written(1)
        if body.get("stream"):
            wants_usage = bool((body.get("stream_options") or {}).get("include_usage"))
            headers = {"Content-Type": "text/event-stream"}
            return StreamingResponse(_stream(machine, served, wants_usage, written), headers=headers)
        await written(served.output_tokens)
        message = {"role": "assistant", "content": "".join(reply_tokens(served.output_tokens))}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        reply = _envelope(machine, "chat.completion", choices)
        return _json(reply | _usage(machine, served) | _timings(machine, served))


@asynccontextmanager
async def simulated(
    machine: Machine, host: str = "127.0.0.1", port: int = 0, remember: int = SERVED_LIMIT
) -> AsyncIterator[Backend]:
    """`served` holds the last `remember` requests, prompts and all."""
    backend = Backend(machine, remember)
    async with listening(backend.handle, host, port) as backend.url:
        yield backend


def _pages(machine: Machine) -> dict[str, Json]:
    """What each flavour tells about itself, by route."""
    card: Json = {"id": machine.model, "object": "model", "owned_by": _OWNERS[machine.flavour]}
    pages: dict[str, Json] = {"/v1/models": {"object": "list", "data": [card]}, "/health": {"status": "ok"}}
    match machine.flavour:
        case "llama.cpp":
            settings = {"n_ctx": machine.window}
            pages["/props"] = {"default_generation_settings": settings, "total_slots": machine.slots}
        case "vllm":
            card["max_model_len"] = machine.window
        case "ollama":
            details = {"details": {"family": "simulated"}}
            loaded = {"name": machine.model, "context_length": machine.window} | details
            pages["/api/version"] = {"version": "0.0.0"}
            pages["/api/ps"] = {"models": [loaded]}
            pages["/api/show"] = details
            pages["/api/chat"] = {"done": True, "done_reason": "load"}
    return pages


async def _stream(
    machine: Machine, served: Served, wants_usage: bool, written: Progress
) -> AsyncIterator[bytes]:
    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return _envelope(machine, "chat.completion.chunk", choices)

    first, *rest = reply_tokens(served.output_tokens)
    ending = [chunk({}, "stop")]
    if wants_usage:
        ending.append(_envelope(machine, "chat.completion.chunk", []) | _usage(machine, served))
    ending[-1] |= _timings(machine, served)

    yield _frame(chunk({"role": "assistant", "content": first}))
    step = len(rest) // CHUNKS_PER_REPLY + 1
    for start in range(0, len(rest), step):
        await written(1 + min(start + step, len(rest)))
        yield _frame(chunk({"content": "".join(rest[start : start + step])}))
    yield b"".join(map(_frame, ending)) + b"data: [DONE]\n\n"


def _envelope(machine: Machine, kind: str, choices: list[Json]) -> Json:
    return {"id": "chatcmpl-sim", "object": kind, "created": 0, "model": machine.model, "choices": choices}


def _usage(machine: Machine, served: Served) -> Json:
    usage: Json = {
        "prompt_tokens": served.prompt_tokens,
        "completion_tokens": served.output_tokens,
        "total_tokens": served.prompt_tokens + served.output_tokens,
    }
    if machine.flavour == "llama.cpp":
        usage["prompt_tokens_details"] = {"cached_tokens": served.cached_tokens}
    return {"usage": usage}


def _timings(machine: Machine, served: Served) -> Json:
    timings = {
        "cache_n": served.cached_tokens,
        "prompt_n": served.prompt_tokens - served.cached_tokens,
        "prompt_ms": served.prefill_seconds * 1000,
        "predicted_n": served.output_tokens,
        "predicted_ms": served.decode_seconds * 1000,
    }
    if served.drafts.drafted:
        timings |= {"draft_n": served.drafts.drafted, "draft_n_accepted": served.drafts.accepted}
    return {"timings": timings} if machine.flavour == "llama.cpp" else {}


def _overflow(machine: Machine, refusal: TooLong) -> Response:
    if machine.flavour == "vllm":
        message = (
            f"This model's maximum context length is {machine.window} tokens. "
            f"However, you requested {refusal.output_cap} output tokens "
            f"and your prompt contains {refusal.prompt_tokens} input tokens."
        )
        return _error(HTTPStatus.BAD_REQUEST, message, type="BadRequestError")
    return _error(
        HTTPStatus.BAD_REQUEST,
        "the request exceeds the available context size",
        type="exceed_context_size_error",
        n_prompt_tokens=refusal.prompt_tokens,
        n_ctx=machine.window,
    )


def _error(status: HTTPStatus, message: str, **details: str | int) -> Response:
    error = {"code": status.value, "message": message, "type": "invalid_request_error"} | details
    return _json({"error": error}, status)


def _json(page: Json, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(orjson.dumps(page), status, media_type="application/json")


def _frame(event: Json) -> bytes:
    return b"data: " + orjson.dumps(event) + b"\n\n"
