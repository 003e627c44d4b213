"""Asking a server about itself, and reading answers that may have any shape.

A route that is missing or refused is an empty answer. One that times out is not: the next call
might get the facts, and the same model would then be filed under two profiles.
"""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import httpx

from hstar.errors import is_complaint
from hstar.jsonio import Json, loads
from hstar.upstream.transport import wire_headers

ASK_TIMEOUT_S = 10.0
LOAD_TIMEOUT_S = 600.0  # a large model from a slow disk
NOT_READY = {HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT}


class Unreachable(Exception):
    """Nothing answers, or the server is still starting."""


@dataclass(frozen=True)
class Fields:
    """A JSON value in which whatever is missing, or of the wrong type, reads as empty."""

    value: Any = None

    def __getitem__(self, key: str) -> "Fields":
        return Fields(self.value.get(key) if isinstance(self.value, dict) else None)

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def count(self) -> int | None:
        """A positive whole number. Servers write 0 for "not set"."""
        return self.value if type(self.value) is int and self.value > 0 else None

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def rows(self) -> list["Fields"]:
        return [Fields(row) for row in self.value] if self.is_list else []

    def row_with(self, key: str, text: str) -> "Fields":
        return next((row for row in self.rows if row[key].value == text), Fields())


@dataclass(frozen=True)
class ProbeResponse:
    status: int
    server: str
    body: bytes

    @property
    def ok(self) -> bool:
        return self.status == HTTPStatus.OK

    def rendered(self, prompt: str) -> str | None:
        """The prompt found in this answer, or an empty one if the template refused to make any."""
        return "" if is_complaint(self.status, self.body) else prompt or None

    @property
    def fields(self) -> Fields:
        with suppress(ValueError):
            return Fields(loads(self.body))
        return Fields()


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
            raise Unreachable(f"not ready: {path} answered {page.status}")
        return page

    async def get(self, path: str) -> Fields:
        return (await self.ask(path)).fields

    async def model_cards(self) -> Fields:
        return (await self.get("/v1/models"))["data"]
