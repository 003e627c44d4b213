"""Three small requests that show whether a server's prefix cache works."""

import secrets

import httpx
import orjson

from hstar.dialects.base import Reply
from hstar.doctor.diagnosis import CacheTest
from hstar.evaluation.client import STREAMED, Client
from hstar.evaluation.target import Target
from hstar.jsonio import Json
from hstar.messages.tokens import estimate_tokens

PROBE_TOKENS = 1500
_FILLER = "This sentence only makes the prompt long enough to time. "


async def probe_cache(http: httpx.AsyncClient, target: Target) -> CacheTest:
    """Raises RequestFailed."""
    client = Client(http, target.upstream.url, target.headers)

    async def ask(*messages: Json) -> tuple[Reply, float]:
        body = {"model": target.model, "messages": messages, "max_tokens": 1} | STREAMED
        return await client.ask(orjson.dumps(body))

    tokens = min(PROBE_TOKENS, target.window // 2) if target.window else PROBE_TOKENS
    unseen = {
        "role": "user",
        "content": f"{secrets.token_hex(4)} " + _FILLER * (tokens // estimate_tokens(_FILLER)),
    }
    await ask({"role": "user", "content": "Hello"})  # a server's first request is slow for other reasons
    first, cold_seconds = await ask(unseen)
    answer = {"role": "assistant", "content": first.text or "OK"}
    second, warm_seconds = await ask(unseen, answer, {"role": "user", "content": "Go on."})
    return CacheTest(cold_seconds, warm_seconds, second.usage)
