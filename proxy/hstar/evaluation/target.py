"""The model on a server that the bench or the doctor looks at, found as the proxy would find it."""

from dataclasses import dataclass

import httpx

from hstar.evaluation.client import ChatClient
from hstar.learning.evidence import Identity
from hstar.settings import DEFAULT_UPSTREAM, Settings, Upstream
from hstar.upstream import discovery
from hstar.upstream.kinds.base import ModelInfo
from hstar.upstream.probe import Probe, Unreachable
from hstar.upstream.routing import identity_of
from hstar.upstream.transport import PooledTransport


@dataclass(frozen=True)
class Target:
    upstream: Upstream
    model: str
    info: ModelInfo
    identity: Identity
    set_window: int | None

    @property
    def window(self) -> int | None:
        return _least(self.set_window, self.info.window)

    def client(self, silence_seconds: float | None = None) -> ChatClient:
        return ChatClient(self.upstream.url, _key_headers(self.upstream), silence_seconds)


def server_names(settings: Settings) -> list[str]:
    return [name for pool in settings.pools.values() for name in pool] or [DEFAULT_UPSTREAM]


def server_name_for(settings: Settings, model: str | None) -> str:
    name = settings.models[model].upstream if model in settings.models else DEFAULT_UPSTREAM
    return next(iter(settings.pools.get(name) or server_names(settings)))


async def find_target(
    settings: Settings, model: str | None = None, *, server: str | None = None, load: bool = True
) -> Target:
    """With no `model`, the first that the server lists. Raises Unreachable."""
    model = model and settings.model_for(model)
    server = server or server_name_for(settings, model)
    servers = {name: each for pool in settings.pools.values() for name, each in pool.items()}
    async with PooledTransport() as transport:
        upstream = servers.get(server) or settings.upstream_at(await _local(transport))
        probe = Probe(transport, upstream.url, _key_headers(upstream))
        try:
            kind = await discovery.identify(probe)
            model = model or next(iter(await discovery.list_models(probe)), "")
            info = await discovery.describe(probe, kind, model, load=load)
        except Unreachable as error:
            raise Unreachable(f"{upstream.url}: {error}") from error
    identity = identity_of(server, upstream.labels, info)
    own_window = settings.models[model].window if model in settings.models else None
    return Target(upstream, model, info, identity, _least(own_window, upstream.window))


async def listed_models(url: str) -> list[str]:
    """Raises Unreachable."""
    async with PooledTransport() as transport:
        return await discovery.list_models(Probe(transport, url))


async def _local(transport: httpx.AsyncBaseTransport) -> str:
    if found := await discovery.find_local(transport, discovery.USUAL_URLS):
        return found[0]
    raise Unreachable(f"no inference server at {', '.join(discovery.USUAL_URLS)}")


def _key_headers(upstream: Upstream) -> dict[str, str]:
    return {"Authorization": f"Bearer {upstream.api_key.get_secret_value()}"} if upstream.api_key else {}


def _least(*windows: int | None) -> int | None:
    return min(filter(None, windows), default=None)
