"""One list of models for several upstreams, so that a client's model picker can offer them all."""

from contextlib import suppress

import orjson

from hstar.dialects.shapes import dig, objects
from hstar.errors import UpstreamError
from hstar.jsonio import Json, loads
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.settings import Settings
from hstar.upstream.routing import Upstreams

MODELS_ROUTE = "/v1/models"


async def list_models(settings: Settings, upstreams: Upstreams, exchange: Exchange, caller: Caller) -> None:
    """What the default upstream lists, and the models that the settings route to the others."""
    link = (await upstreams.server_for("")).link
    listed: list[Json] = []
    with exchange.until_hangup(), suppress(UpstreamError, ValueError):
        # While it is down, the others still serve theirs.
        headers = caller.upstream_headers(exchange.headers)
        async with link.send("GET", MODELS_ROUTE, headers, b"") as response:
            listed = objects(loads(await response.aread()), "data")
    models = {
        name: {"id": name, "object": "model", "created": 0, "owned_by": model.upstream}
        for name, model in settings.models.items()
    } | {dig(model, str, "id") or "": model for model in listed}
    allowed = [model for name, model in models.items() if caller.allows(name)]
    await exchange.respond(200, orjson.dumps({"object": "list", "data": allowed}), {})
