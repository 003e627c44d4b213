"""hstar's own routes for programs: health, metrics, events and a model's window."""

import asyncio
from collections.abc import AsyncIterator

import orjson
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

from hstar.dialects.framing import SSE
from hstar.pipeline.turn import Caller
from hstar.store.async_store import AsyncStore
from hstar.telemetry.events import EventFeed
from hstar.telemetry.metrics import CONTENT_TYPE, Metrics
from hstar.upstream.routing import Upstreams
from hstar.web.access import STATUS_PAGE, is_own_page

HEALTH_CHECKS = ("/healthz", "/readyz")
FEED_PING_SECONDS = 15


def is_own_route(path: str) -> bool:
    return path in (*HEALTH_CHECKS, "/metrics") or is_own_page(path)


def own_routes(
    upstreams: Upstreams, store: AsyncStore, metrics: Metrics, events: EventFeed, temporary: bool
) -> APIRouter:
    router = APIRouter()

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> Response:
        return JSONResponse({"status": "ok"}, headers={"x-hstar-lifetime": "run" if temporary else "service"})

    @router.api_route("/readyz", methods=["GET", "HEAD"])
    async def readyz() -> Response:
        """Ready when an upstream answers. Requests are served without the store, so it has no say."""
        ready = await upstreams.any_works()
        health = "failing" if store.trouble else "ok"
        return JSONResponse(
            {"status": "ok" if ready else "no upstream", "store": health}, 200 if ready else 503
        )

    @router.get("/metrics")
    async def scrape(request: Request) -> Response:
        caller: Caller = request.scope["caller"]
        shown = (
            metrics.render_for(caller.workspace, caller.may_use) if caller.is_confined else metrics.render()
        )
        return Response(shown, media_type=CONTENT_TYPE)

    @router.get(f"{STATUS_PAGE}events")
    async def event_feed(request: Request) -> Response:
        feed = _feed(events, request.scope["caller"])
        return StreamingResponse(feed, media_type=SSE.content_type, headers={"cache-control": "no-cache"})

    @router.get(f"{STATUS_PAGE}window")
    async def window(request: Request, model: str) -> Response:
        """It loads no model, so a server that settles the window on loading may not tell yet."""
        caller: Caller = request.scope["caller"]
        caller.require(model)
        route = await upstreams.route(model, caller.upstream_headers(request.headers), load=False)
        return JSONResponse({"window": route.window})

    return router


async def _feed(events: EventFeed, caller: Caller) -> AsyncIterator[bytes]:
    with events.listen(caller.workspace) as queue:
        yield SSE.ping
        while True:
            try:
                event = await asyncio.wait_for(queue.get(), FEED_PING_SECONDS)
            except TimeoutError:
                yield SSE.ping
                continue
            if event is None:
                return
            yield b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event))
