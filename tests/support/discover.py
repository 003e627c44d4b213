"""Discovery, callable from a plain test."""

import asyncio

from hstar.upstream.discovery import describe, identify
from hstar.upstream.probe import Probe
from hstar.upstream.transport import PooledTransport


def call(function, url, headers, *arguments, transport=None, **options):
    """Run a function that takes a probe first: over real sockets, unless a transport is given."""

    async def with_probe():
        async with transport or PooledTransport() as opened:
            return await function(Probe(opened, url, headers), *arguments, **options)

    return asyncio.run(with_probe())


def discover(url, model, *, headers=None, load=False, transport=None):
    headers = headers or {}
    kind = call(identify, url, headers, transport=transport)
    return call(describe, url, headers, kind, model, load=load, transport=transport)
