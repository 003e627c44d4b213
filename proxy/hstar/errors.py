"""The ways a request ends in an error."""

from collections.abc import Mapping

from hstar.jsonio import Json


class RequestError(Exception):
    """Told to the client in its dialect's error shape."""

    outcome = "refused"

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


class UpstreamRefusal(UpstreamError):
    """An upstream answered with an error of its own, which is passed on as it came if it is JSON."""

    def __init__(self, url: str, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        super().__init__(
            status, "upstream_error", f"The upstream at {url} answered {status}.", headers=headers
        )
        self.body = body


class StreamRefused(UpstreamError):
    """An upstream refused the stream that hstar, and not the client, asked for."""


class HangUp(Exception):
    """The client has gone."""
