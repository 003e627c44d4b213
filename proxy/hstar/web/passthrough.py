"""Routes that hstar does not manage, relayed as they are."""

import logging
from contextlib import nullcontext

import orjson

from hstar.background.idle import IdleWork
from hstar.dialects.shapes import dig
from hstar.errors import RequestError, UpstreamError
from hstar.jsonio import loads
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.settings import Settings
from hstar.telemetry.metrics import Metrics
from hstar.upstream.link import Link, chunks_of, relayed_headers
from hstar.upstream.routing import Upstreams

log = logging.getLogger(__name__)

GENERATION_ROUTES = {
    "/v1/completions",
    "/completion",
    "/completions",
    "/infill",
    "/api/generate",
    "/generate",
    "/invocations",
}
_ALSO_BUSY = {"/v1/embeddings", "/embeddings", "/embedding", "/api/embed", "/api/embeddings", "/v1/rerank"}


class Passthrough:
    def __init__(self, settings: Settings, upstreams: Upstreams, idle: IdleWork, metrics: Metrics) -> None:
        self._settings, self._upstreams, self._idle, self._metrics = settings, upstreams, idle, metrics
        self._announced: set[str] = set()

    async def serve(self, exchange: Exchange, caller: Caller, body: bytes) -> None:
        method, path = exchange.scope["method"], exchange.scope["path"]
        generates = method == "POST" and path in GENERATION_ROUTES
        model = _model_in(body)
        if generates and caller.model and caller.model != model:
            model, body = caller.model, _with_model(body, caller.model)
        if model or generates:
            caller.require(model)
        if generates:
            self._announce(path)
        server = await self._upstreams.server_for(model or caller.model or self._settings.default_model or "")
        uses_model = generates or path in _ALSO_BUSY
        with exchange.until_hangup():
            if uses_model:
                await self._idle.make_way(server)
            with server.link.span() if uses_model else nullcontext():
                await _relay(server.link, exchange, caller.upstream_headers(exchange.headers), body)

    def _announce(self, path: str) -> None:
        self._metrics.unmanaged(path)
        if path not in self._announced:
            self._announced.add(path)
            log.warning(
                "Requests to %s are relayed as they are: hstar does not compact or learn from them.", path
            )


async def _relay(link: Link, exchange: Exchange, headers: dict[str, str], body: bytes) -> None:
    target = exchange.scope["raw_path"].decode("latin-1") + exchange.query
    try:
        async with link.send(exchange.scope["method"], target, headers, body) as response:
            await exchange.start(response.status_code, relayed_headers(response))
            async for chunk in chunks_of(response):
                await exchange.write(chunk)
    except UpstreamError as error:
        if exchange.status is None:
            raise
        # Left unfinished, the response is cut off for the client as it was for hstar.
        log.warning("%s", error.message)
    else:
        await exchange.write(b"", last=True)


def _model_in(body: bytes) -> str:
    try:
        return dig(loads(body), str, "model") or "" if body else ""
    except ValueError:
        return ""


def _with_model(body: bytes, model: str) -> bytes:
    try:
        return orjson.dumps(loads(body) | {"model": model})
    except (ValueError, TypeError):
        raise RequestError(400, "invalid_json", "The body must be a JSON object.") from None
