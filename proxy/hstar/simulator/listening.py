"""Serving a few routes for as long as a block runs."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

BODY_LIMIT = 256 * 1024 * 1024


@asynccontextmanager
async def listening(
    routes: Iterable[web.RouteDef], host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Yields the base URL."""
    app = web.Application(client_max_size=BODY_LIMIT)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
