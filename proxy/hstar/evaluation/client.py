"""One timed chat request."""

import ssl
import time
from dataclasses import dataclass, field

import httpx

from hstar.dialects.base import Reply
from hstar.dialects.framing import Splitter
from hstar.dialects.registry import CHAT
from hstar.jsonio import Json

STREAMED: Json = {"stream": True, "stream_options": {"include_usage": True}}
ERROR_CHARS = 300


class RequestFailed(Exception):
    """The server could not be reached, refused a request or broke off its reply."""


@dataclass(frozen=True)
class Client:
    http: httpx.AsyncClient
    url: str
    headers: dict[str, str] = field(default_factory=dict)

    async def ask(self, body: bytes) -> tuple[Reply, float]:
        """The reply to a request for a stream, and the seconds that it took."""
        assembler, splitter, started = CHAT.assembler(), Splitter(CHAT.framing), time.perf_counter()
        headers = self.headers | {"Content-Type": "application/json"}
        try:
            async with self.http.stream(
                "POST", self.url + CHAT.route, content=body, headers=headers
            ) as response:
                if not response.is_success:
                    reason = (await response.aread())[:ERROR_CHARS].decode(errors="replace")
                    raise RequestFailed(f"the server answered {response.status_code}: {reason}")
                async for chunk in response.aiter_bytes():
                    for event in filter(None, map(CHAT.framing.decode, splitter.feed(chunk))):
                        assembler.feed(event)
        except httpx.HTTPError as error:
            raise RequestFailed(f"no reply from {self.url}: {str(error) or type(error).__name__}") from error
        if assembler.error:
            raise RequestFailed(f"the server broke off its reply: {assembler.error}")
        return CHAT.reply_of(assembler.whole()), time.perf_counter() - started


def new_http_client(silence_seconds: float | None = None) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        timeout=silence_seconds,
        # llama.cpp closes a connection after a stream, whatever its headers promise.
        limits=httpx.Limits(max_keepalive_connections=0),
        verify=ssl.create_default_context(),  # the system's certificates
        trust_env=False,  # or HTTP_PROXY would apply to loopback too
        follow_redirects=True,
    )
