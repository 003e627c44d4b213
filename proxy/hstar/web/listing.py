"""Lists of models: one for several upstreams, and none with a model that the caller may not use."""

from contextlib import suppress

import orjson

from hstar.dialects.shapes import dig, objects, parse_object
from hstar.errors import UpstreamError, UpstreamRefusal
from hstar.jsonio import Json
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.settings import DEFAULT_UPSTREAM, Settings
from hstar.upstream.link import Link, body_of
from hstar.upstream.routing import Upstreams

MODELS_ROUTE = "/v1/models"
_LISTINGS = {MODELS_ROUTE, "/models", "/api/tags", "/api/ps", "/api/v0/models", "/api/v1/models"}
_NAME_KEYS = ("id", "model", "name", "key")
_DEFAULT_TAG = ":latest"


def needs_own_listing(route: str, upstreams: Upstreams, caller: Caller) -> bool:
    """Or else the upstream's is relayed."""
    if caller.has_model_rules:
        return route.lower() in _LISTINGS
    return route == MODELS_ROUTE and len(upstreams.pools) > 1


async def list_models(
    settings: Settings, upstreams: Upstreams, exchange: Exchange, caller: Caller, route: str
) -> None:
    """What the default upstream lists, and on OpenAI's route the models that the settings name as well."""
    link, headers = (await upstreams.server_for("")).link, caller.upstream_headers(exchange.headers)
    others_serve = route == MODELS_ROUTE and len(upstreams.pools) > 1
    listing: Json = {"object": "list"}
    with exchange.until_hangup(), suppress(*[UpstreamError] if others_serve else []):
        listing = await _fetch(link, route, headers)
    if route == MODELS_ROUTE:
        owners = {caller.model: DEFAULT_UPSTREAM} if caller.model else {}
        owners |= {name: model.upstream for name, model in settings.models.items()}
        cards = {
            name: {"id": name, "object": "model", "created": 0, "owned_by": owner}
            for name, owner in owners.items()
        } | {_name_of(card, caller): card for card in objects(listing, "data")}
        listing["data"] = list(cards.values())
    for key in listing.keys() & {"data", "models"}:
        listing[key] = [_usable(card, caller) for card in objects(listing, key) if _is_open(card, caller)]
    await exchange.respond(200, orjson.dumps(listing), {})


async def _fetch(link: Link, route: str, headers: dict[str, str]) -> Json:
    async with link.send("GET", route, headers, b"") as response:
        body = await body_of(response)
    if response.status_code != 200:
        raise UpstreamRefusal(link.url, response.status_code, body, {})
    if (listing := parse_object(body)) is None:
        raise UpstreamError(502, "upstream_bad_reply", f"The upstream at {link.url} sent no list of models.")
    return listing


def _name_of(card: Json, caller: Caller) -> str:
    """Ollama lists `qwen3` as `qwen3:latest`, and the rules may have either."""
    name = next(filter(None, (dig(card, str, key) for key in _NAME_KEYS)), "")
    return name if caller.may_use(name) else name.removesuffix(_DEFAULT_TAG)


def _is_open(card: Json, caller: Caller) -> bool:
    return caller.may_use(_name_of(card, caller))


def _usable(card: Json, caller: Caller) -> Json:
    """The card under the name by which the caller may ask for it."""
    name = _name_of(card, caller)
    return card | {key: name for key in _NAME_KEYS if card.get(key) == name + _DEFAULT_TAG}
