"""One timed chat request."""

import ssl
import time
from dataclasses import dataclass, field
from functools import cache

import httpx
import orjson

from hstar.dialects.base import Reply
from hstar.dialects.framing import Splitter
from hstar.dialects.registry import CHAT
from hstar.jsonio import Json

STREAMED: Json = {"stream": True, "stream_options": {"include_usage": True}}
ERROR_CHARS = 300

_system_certificates = cache(ssl.create_default_context)


class RequestFailed(Exception):
    """The server could not be reached, refused a request or broke off its reply."""


class UnparsedReply(RequestFailed):
    """llama.cpp could not parse what the model wrote. That is the model's failure, and would recur."""


@dataclass(frozen=True)
class ChatClient:
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    silence_seconds: float | None = None

    async def ask(self, body: Json) -> tuple[Reply, float]:
        """The reply, which is streamed, and the seconds that it took."""
        # A connection for each request: llama.cpp closes it after a stream, whatever its headers promise.
        http = httpx.AsyncClient(
            headers=self.headers | {"Content-Type": "application/json"},
            timeout=self.silence_seconds,
            verify=_system_certificates(),
            trust_env=False,  # or HTTP_PROXY would apply to loopback too
            follow_redirects=True,
        )
        content = orjson.dumps(body | STREAMED)
        assembler, splitter, started = CHAT.assembler(), Splitter(CHAT.framing), time.perf_counter()
        try:
            async with http, http.stream("POST", self.url + CHAT.route, content=content) as response:
                if not response.is_success:
                    reason = (await response.aread())[:ERROR_CHARS].decode(errors="replace")
                    raise RequestFailed(f"the server answered {response.status_code}: {reason}")
                async for chunk in response.aiter_bytes():
                    for event in filter(None, map(CHAT.framing.decode, splitter.feed(chunk))):
                        assembler.feed(event)
        except httpx.HTTPError as error:
            raise RequestFailed(f"no reply from {self.url}: {str(error) or type(error).__name__}") from error
        if assembler.error:
            failure = UnparsedReply if "Failed to parse input" in assembler.error else RequestFailed
            raise failure(f"the server broke off its reply: {assembler.error}")
        return CHAT.reply_of(assembler.whole()), time.perf_counter() - started
