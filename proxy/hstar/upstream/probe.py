"""Asking a server about itself.

A route that is missing or refused is an empty answer. One that times out is not: the next call
might get the facts, and the same model would then be filed under two profiles.
"""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from http import HTTPStatus

import httpx

from hstar.dialects.shapes import objects, parse_object, string
from hstar.errors import is_complaint
from hstar.jsonio import Json
from hstar.upstream.transport import wire_headers

ASK_TIMEOUT_S = 10.0
LOAD_TIMEOUT_S = 600.0  # a large model from a slow disk
NOT_READY = {HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT}


class Unreachable(Exception):
    """Nothing answers, or the server is still starting."""


class NotReady(Unreachable):
    """Something answers, but only to say that it cannot serve."""


@dataclass(frozen=True)
class ProbeResponse:
    status: int
    server: str
    body: bytes

    @property
    def ok(self) -> bool:
        return self.status == HTTPStatus.OK

    @property
    def json(self) -> Json:
        return parse_object(self.body) or {}

    def prompt_at(self, *path: str) -> str | None:
        """The prompt found in this answer, or an empty one if the template refused to make any."""
        return "" if is_complaint(self.status, self.body) else string(self.json, *path) or None


@dataclass(frozen=True)
class Probe:
    transport: httpx.AsyncBaseTransport
    base_url: str
    """With no `/v1` and no trailing slash."""
    headers: Mapping[str, str] = field(default_factory=dict)

    async def ask(
        self,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        post: Json | None = None,
        patience_s: float = ASK_TIMEOUT_S,
    ) -> ProbeResponse:
        request = httpx.Request(
            "GET" if post is None else "POST",
            self.base_url + path,
            params=query,
            json=post,
            headers=wire_headers({**self.headers, "accept-encoding": "identity"}),
        )
        try:
            async with (
                asyncio.timeout(patience_s),
                aclosing(await self.transport.handle_async_request(request)) as response,
            ):
                body = await response.aread()
        except TimeoutError:
            raise Unreachable(f"no answer to {path} within {patience_s:g} s") from None
        except httpx.RequestError as error:
            raise Unreachable(f"no answer to {path}: {str(error) or type(error).__name__}") from error
        page = ProbeResponse(response.status_code, response.headers.get("server", ""), body)
        if page.status in NOT_READY:
            raise NotReady(f"not ready: {path} answered {page.status}")
        return page

    async def get(self, path: str) -> Json:
        return (await self.ask(path)).json

    async def model_cards(self) -> list[Json]:
        return objects(await self.get("/v1/models"), "data")


def with_id(cards: list[Json], name: str) -> Json:
    """The first with this id, or an empty one."""
    return next((card for card in cards if card.get("id") == name), {})
