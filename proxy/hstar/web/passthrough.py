"""Routes that hstar does not manage, relayed as they are."""

import json
import logging
import re
from contextlib import nullcontext
from dataclasses import replace

from hstar.dialects.shapes import dig
from hstar.errors import UpstreamError
from hstar.idle.scheduler import Schedulers
from hstar.jsonio import loads
from hstar.pipeline.admit import wants_bypass
from hstar.pipeline.counting import COUNTING_ROUTES, Counting
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.policy.named_models import models_in_body, models_in_url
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
_ONLY_DESCRIBE = {"/tokenize", "/detokenize", "/apply-template", "/api/show", *COUNTING_ROUTES}
_UNPINNED = _ALSO_BUSY | _ONLY_DESCRIBE | {"/v1/audio/speech", "/v1/images/generations", "/v1/moderations"}
"""These write no text, so a workspace's own model does not stand in for the one that they name."""
_STORED_RESPONSE = re.compile(r"(?:/v1)?/responses/(?!input_tokens$|compact$)([^/]+)")


class Passthrough:
    def __init__(
        self, settings: Settings, upstreams: Upstreams, idle: Schedulers, metrics: Metrics, counting: Counting
    ) -> None:
        self._settings, self._upstreams, self._idle, self._metrics = settings, upstreams, idle, metrics
        self._counting = counting
        self._announced: set[str] = set()

    async def serve(self, exchange: Exchange, caller: Caller, route: str, body: bytes, is_turn: bool) -> None:
        """`is_turn`: the route is a managed one, and the request a bypassed one that cannot be read."""
        path, headers = exchange.scope["path"], caller.upstream_headers(exchange.headers)
        unmanaged = exchange.scope["method"] == "POST" and route in GENERATION_ROUTES
        generates = unmanaged or is_turn
        if self._settings.aliases and (unmanaged or path in _ONLY_DESCRIBE):
            body = _with_real_model(self._settings, body)
        if caller.has_model_rules:
            model, body = _held_to_rules(exchange, caller, route, body, generates)
            if body:  # or a server could read the same bytes as a form, and find another model in them
                headers["content-type"] = "application/json"
        else:
            model = _model_in(body)
        if unmanaged:
            self._announce(route)
        model = model or caller.model or self._settings.default_model or ""
        is_count = exchange.scope["method"] == "POST" and path in COUNTING_ROUTES
        if is_count and not (caller.tuning.shadow or wants_bypass(exchange.headers)):
            with exchange.until_hangup():
                if await self._counting.serve(exchange, caller, caller.model or model, body):
                    return
        stored = _STORED_RESPONSE.match(route)
        server = await self._upstreams.server_for(model, stored[1] if stored else "", headers)
        uses_model = generates or path in _ALSO_BUSY
        with exchange.until_hangup():
            if uses_model:
                await self._idle.of(server).make_way()
            with server.link.span() if uses_model else nullcontext():
                await _relay(server.link, exchange, headers, body)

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


def _with_real_model(settings: Settings, body: bytes) -> bytes:
    asked = _model_in(body)
    model = settings.model_for(asked)
    return body if model == asked else json.dumps(loads(body) | {"model": model}).encode()


def _held_to_rules(
    exchange: Exchange, caller: Caller, route: str, body: bytes, generates: bool
) -> tuple[str, bytes]:
    """The model, and the body to send. Any route that hstar does not know is taken to run a model."""
    path = exchange.scope["path"]
    model, others = models_in_body(route, body) if body or generates else ("", [])
    if generates and caller.model and caller.model != model:
        model, body = caller.model, json.dumps(json.loads(body) | {"model": caller.model}).encode()
    names = [*filter(None, [model]), *others, *models_in_url(route, exchange.query)]
    if body and not model and (generates or not names) and path not in _ONLY_DESCRIBE:
        names.append("")  # the server would choose
    rules = replace(caller, model=None) if path in _UNPINNED else caller
    for name in names:
        rules.require(name)
    return model, body
