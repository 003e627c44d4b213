import asyncio

import httpx
import pytest

from hstar.evaluation.sweep.harness import Tap
from tests.support.backend import chunk, scripted


def through_tap(upstream, scenario):
    async def run():
        async with httpx.AsyncClient(transport=Tap()) as http:
            return await scenario(
                lambda: http.stream("POST", f"{upstream.url}/v1/chat/completions", json={"n": 1})
            )

    return asyncio.run(run())


def test_a_reply_that_breaks_off_does_not_look_finished():
    def breaks_off(wire):
        wire.begin(chunk({"content": "Half"}))
        wire.close_connection = True

    async def read(post):
        async with post() as response:
            await response.aread()

    with scripted(breaks_off) as upstream, pytest.raises(httpx.RemoteProtocolError):
        through_tap(upstream, read)


def test_a_hangup_reaches_the_server():
    def stalls(wire):
        wire.begin(chunk({"content": "Half"}))
        wire.await_close()

    async def leave(post):
        async with post() as response:
            assert response.is_success
        return await asyncio.to_thread(upstream.closed.wait, 10)

    with scripted(stalls) as upstream:
        assert through_tap(upstream, leave)
