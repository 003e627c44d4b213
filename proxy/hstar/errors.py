"""The ways a request ends in an error."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from hstar.jsonio import Json

QUOTED_BYTES = 1000
COMPLAINT_BYTES = 2000

_OF_TEMPLATE = re.compile(rb"jinja|template|raise_exception", re.IGNORECASE)


class Original(NamedTuple):
    """What an upstream really sent."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    ends_stream: bool = False


class RequestError(Exception):
    """Told to the client in its dialect's error shape."""

    outcome = "refused"
    original: Original | None = None

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        details: Json | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message
        self.details, self.headers = details or {}, headers or {}


class OwnFault(RequestError):
    outcome = "failed"


class UpstreamError(RequestError):
    """An upstream could not be reached, broke off, or gave nothing usable."""

    outcome = "upstream_error"

    def standing_for(self, original: Original) -> Self:
        self.original = original
        return self


class UpstreamRefusal(UpstreamError):
    """An upstream answered with an error of its own, which is passed on as it came if it is JSON."""

    def __init__(self, url: str, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        is_text = headers.get("content-type", "").startswith("text/plain")
        said = body[:QUOTED_BYTES].decode(errors="replace").strip() if is_text else ""
        message = f"The upstream at {url} answered {status}" + (f": {said}" if said else ".")
        super().__init__(status, "upstream_error", message, headers=headers)
        self.body, self.original = body, Original(status, headers, body)


class Frozen(UpstreamError):
    """A server of a pool answers nothing at all, so the request has left it."""


class TooLong(UpstreamError):
    """The server would cut the prompt without a word, so hstar refuses in its place."""

    outcome = "refused"


class StreamGarbled(UpstreamError):
    """A stream that hstar, and not the client, asked for cannot be made into a whole reply."""


class CopiedMark(UpstreamError):
    """The model put one of hstar's marks for cut text into a tool call."""


class HangUp(Exception):
    """The client has gone."""


def is_complaint(status: int, body: bytes) -> bool:
    """Whether a server found fault with the request. A chat template's objection is a 500."""
    return status in (400, 422) or (status == 500 and bool(_OF_TEMPLATE.search(body, 0, COMPLAINT_BYTES)))


def complaint_in(error: UpstreamError) -> bytes | None:
    if isinstance(error, UpstreamRefusal) and is_complaint(error.status, error.body):
        return error.body[:COMPLAINT_BYTES]
    return None
