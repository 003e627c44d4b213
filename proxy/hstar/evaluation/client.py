"""One timed chat request."""

import time
from dataclasses import dataclass, field

import aiohttp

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
    session: aiohttp.ClientSession
    url: str
    headers: dict[str, str] = field(default_factory=dict)

    async def ask(self, body: bytes) -> tuple[Reply, float]:
        """The reply to a request for a stream, and the seconds that it took."""
        assembler, splitter, started = CHAT.assembler(), Splitter(CHAT.framing), time.perf_counter()
        headers = self.headers | {"Content-Type": "application/json"}
        try:
            async with self.session.post(self.url + CHAT.route, data=body, headers=headers) as response:
                if not response.ok:
                    reason = (await response.read())[:ERROR_CHARS].decode(errors="replace")
                    raise RequestFailed(f"the server answered {response.status}: {reason}")
                async for chunk in response.content.iter_any():
                    for event in filter(None, map(CHAT.framing.decode, splitter.feed(chunk))):
                        assembler.feed(event)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RequestFailed(f"no reply from {self.url}: {error}") from error
        if assembler.error:
            raise RequestFailed(f"the server broke off its reply: {assembler.error}")
        return CHAT.reply_of(assembler.whole()), time.perf_counter() - started


def new_session(silence_seconds: float | None = None) -> aiohttp.ClientSession:
    # llama.cpp closes a connection after a stream, whatever its headers promise.
    connector = aiohttp.TCPConnector(force_close=True)
    return aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout(sock_read=silence_seconds)
    )
