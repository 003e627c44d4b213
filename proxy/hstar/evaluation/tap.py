"""A relay between the proxy and the server, which shows the bench what was really forwarded."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

import aiohttp
from aiohttp import web

from hstar.dialects.registry import CHAT
from hstar.simulator.listening import listening

_REQUEST_HEADERS = ("Authorization", "Content-Type")
_RESPONSE_HEADERS = ("Content-Type", "Server")


class Tap:
    def __init__(self, session: aiohttp.ClientSession, upstream: str) -> None:
        self.url = ""
        self.forwarded = b""
        """The body of the latest chat request."""
        self._session = session
        self._upstream = upstream

    async def relay(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if request.path == CHAT.route:
            self.forwarded = body
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        url, response = self._upstream + request.path_qs, web.StreamResponse()
        try:
            async with self._session.request(
                request.method, url, data=body or None, headers=headers
            ) as reply:
                response.set_status(reply.status)
                response.headers.update(
                    {name: reply.headers[name] for name in _RESPONSE_HEADERS if name in reply.headers}
                )
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError) as error:
            if not response.prepared:
                return web.Response(status=HTTPStatus.BAD_GATEWAY, text=f"{self._upstream}: {error}")
            if request.transport:
                request.transport.abort()  # a broken reply must not look finished
        return response


@asynccontextmanager
async def tapped(session: aiohttp.ClientSession, upstream: str) -> AsyncIterator[Tap]:
    tap = Tap(session, upstream)
    async with listening([web.route("*", "/{path:.*}", tap.relay)]) as tap.url:
        yield tap
