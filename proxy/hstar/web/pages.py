"""hstar's own routes."""

import asyncio
from collections.abc import AsyncIterator

import orjson
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse

from hstar.background.learner import Learner
from hstar.dialects.framing import SSE
from hstar.pipeline.turn import Caller
from hstar.store.async_store import AsyncStore
from hstar.store.ledger import Ledger
from hstar.telemetry.events import EventFeed
from hstar.telemetry.metrics import CONTENT_TYPE, Metrics
from hstar.upstream.routing import Upstreams
from hstar.web.access import STATUS_PAGE
from hstar.web.status.page import render_status

HEALTH_CHECKS = ("/healthz", "/readyz")
FEED_PING_SECONDS = 15
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "cache-control": "no-store",
}


def is_own_route(path: str) -> bool:
    return path in (*HEALTH_CHECKS, "/metrics", "/hstar") or path.startswith(STATUS_PAGE)


def own_routes(
    upstreams: Upstreams,
    store: AsyncStore,
    ledger: Ledger,
    learner: Learner,
    metrics: Metrics,
    events: EventFeed,
) -> APIRouter:
    router = APIRouter()

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> Response:
        return JSONResponse({"status": "ok"})

    @router.api_route("/readyz", methods=["GET", "HEAD"])
    async def readyz() -> Response:
        """Ready when an upstream answers. Requests are served without the store, so it has no say."""
        ready = None in (await upstreams.troubles()).values()
        health = "failing" if store.trouble else "ok"
        return JSONResponse(
            {"status": "ok" if ready else "no upstream", "store": health}, 200 if ready else 503
        )

    @router.get("/metrics")
    async def scrape() -> Response:
        return Response(metrics.render(), media_type=CONTENT_TYPE)

    @router.get("/hstar")
    async def to_status_page() -> Response:
        return RedirectResponse(STATUS_PAGE)

    @router.get(STATUS_PAGE)
    async def status_page(request: Request) -> Response:
        caller: Caller = request.scope["caller"]
        rows = await ledger.recent(caller.workspace)
        used = {row.model_used for row in rows}
        reports = [
            report
            for report in learner.reports(caller.tuning)
            if report.identity.model in used or caller.may_use(report.identity.model)
        ]
        page = await asyncio.to_thread(render_status, reports, rows, await _notes(upstreams, store, caller))
        return HTMLResponse(page, headers=_PAGE_HEADERS)

    @router.get(f"{STATUS_PAGE}events")
    async def event_feed(request: Request) -> Response:
        feed = _feed(events, request.scope["caller"])
        return StreamingResponse(feed, media_type=SSE.content_type, headers={"cache-control": "no-cache"})

    return router


async def _notes(upstreams: Upstreams, store: AsyncStore, caller: Caller) -> list[str]:
    notes = []
    for name, trouble in (await upstreams.troubles()).items():
        server = upstreams.servers[name]
        notes.append(
            f"The upstream at {server.link.url} "
            + (f"{trouble}." if trouble else f"is {server.catalog.kind}.")
        )
    if caller.tuning.shadow:
        notes.append("Shadow mode: nothing is changed, and savings are what would have been saved.")
    return [*(notes or ["No inference server has been found."]), *filter(None, [store.trouble])]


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
