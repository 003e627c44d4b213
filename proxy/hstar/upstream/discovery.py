"""Which kind of server is at an address, and what it says of a model.

Servers are told apart by the shape of their answers, never by a status alone: some answer 200 to
any route.
"""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus

import httpx

from hstar.dialects.shapes import dig, objects, string
from hstar.upstream.kinds import generic, llamacpp, llamaswap, ollama, vllm
from hstar.upstream.kinds.base import ModelInfo, ServerKind
from hstar.upstream.probe import Probe, Unreachable

BACKENDS = {
    ServerKind.LLAMACPP: llamacpp.BACKEND,
    ServerKind.LLAMASWAP: llamaswap.BACKEND,
    ServerKind.OLLAMA: ollama.BACKEND,
    ServerKind.VLLM: vllm.BACKEND,
    ServerKind.GENERIC: generic.BACKEND,
}

USUAL_URLS = tuple(f"http://127.0.0.1:{port}" for port in (8080, 9931, 11434, 8000))


async def identify(probe: Probe) -> ServerKind:
    """Raises Unreachable if nothing answers, or the server is still starting."""
    listing = await probe.ask("/v1/models")
    owners = {string(card, "owned_by") for card in objects(listing.json, "data")}
    if "llama-swap" in owners:
        return ServerKind.LLAMASWAP
    if "llamacpp" in owners or listing.server == "llama.cpp":
        return ServerKind.LLAMACPP
    if "vllm" in owners:
        return ServerKind.VLLM
    # vLLM's key guards /v1 and leaves /version open.
    if listing.status == HTTPStatus.UNAUTHORIZED and string(await probe.get("/version"), "version"):
        return ServerKind.VLLM
    version = string(await probe.get("/api/version"), "version")
    if version and dig(await probe.get("/api/ps"), list, "models") is not None:
        return ServerKind.OLLAMA
    return ServerKind.GENERIC


async def describe(probe: Probe, kind: ServerKind, model: str, *, load: bool = False) -> ModelInfo:
    """What answers a request for `model`. Raises Unreachable.

    With `load`, a server that settles the window on loading loads the model. That can take minutes.
    """
    return await BACKENDS[kind].describe(probe, model, load)


async def list_models(probe: Probe) -> list[str]:
    """The names that the server lists. Raises Unreachable."""
    return [name for card in await probe.model_cards() if (name := string(card, "id"))]


async def find_local(
    transport: httpx.AsyncBaseTransport, urls: Sequence[str] = USUAL_URLS
) -> tuple[str, ServerKind] | None:
    """The first of `urls` that has an inference server, and its kind."""
    kinds = await asyncio.gather(*(_inference_server(Probe(transport, url)) for url in urls))
    return next(((url, kind) for url, kind in zip(urls, kinds, strict=True) if kind), None)


async def _inference_server(probe: Probe) -> ServerKind | None:
    try:
        kind = await identify(probe)
        # Ports 8000 and 8080 are just as usual for somebody's web application.
        return kind if kind is not ServerKind.GENERIC or await list_models(probe) else None
    except Unreachable:
        return None
