"""A relay between the proxy and the server, which shows the bench what was really forwarded."""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from hstar.dialects.registry import CHAT
from hstar.simulator.listening import listening


class Tap:
    def __init__(self, http: httpx.AsyncClient, upstream: str) -> None:
        self.url = ""
        self.forwarded = b""
        """The body of the latest chat request."""
        self._http = http
        self._upstream = upstream

    @asynccontextmanager
    async def relay(self, request: Request) -> AsyncIterator[Response]:
        body = await request.body()
        if request.url.path == CHAT.route:
            self.forwarded = body
        onward = self._http.build_request(
            request.method,
            self._upstream + request.url.path,
            params=request.url.query,
            content=body,
            headers=_only(request.headers, "Authorization", "Content-Type"),
        )
        try:
            reply = await self._http.send(onward, stream=True)
        except httpx.HTTPError as error:
            yield Response(f"{self._upstream}: {error}", HTTPStatus.BAD_GATEWAY)
            return
        async with aclosing(reply):
            # A reply that breaks off is left unfinished, which closes the proxy's connection too.
            with suppress(httpx.HTTPError):
                headers = _only(reply.headers, "Content-Type", "Server")
                yield StreamingResponse(reply.aiter_bytes(), reply.status_code, headers)


@asynccontextmanager
async def tapped(http: httpx.AsyncClient, upstream: str) -> AsyncIterator[Tap]:
    tap = Tap(http, upstream)
    async with listening(tap.relay) as tap.url:
        yield tap


def _only(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}
