"""llama-server: one model that answers to any name, or a router that starts a server per model."""

import re
from itertools import pairwise

from hstar.dialects.registry import CHAT
from hstar.dialects.shapes import dig, limit, string
from hstar.drafting.drafters import LLAMACPP_NGRAM
from hstar.jsonio import Json
from hstar.upstream.kinds.base import BackendSpec, ModelInfo, ServerKind, file_name, quantisation_in
from hstar.upstream.probe import ASK_TIMEOUT_S, LOAD_TIMEOUT_S, Probe

DEFAULT_CACHE_TYPE = "f16"
_JSON_ARGUMENTS = re.compile(r"""arguments['"\]]*\s*\|\s*tojson""")


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    props = await probe.get("/props")
    cards = await probe.model_cards()
    if string(props, "role") == "router":
        return await _describe_routed(probe, cards, model, load=load)

    card = cards[0] if cards else {}
    name = file_name(string(props, "model_path") or string(card, "id")) or model
    return ModelInfo(
        ServerKind.LLAMACPP,
        name,
        window=window_in(props) or limit(card, "meta", "n_ctx"),  # a key guards /props but not the card
        quantisation=quantisation_in(name),
        slots=limit(props, "total_slots"),
        loaded=props.get("is_sleeping") is not True,
        max_window=limit(card, "meta", "n_ctx_train"),
        json_calls=has_json_calls(props),
    )


async def _describe_routed(probe: Probe, cards: list[Json], model: str, *, load: bool) -> ModelInfo:
    card = next((card for card in cards if model in _names(card)), None)
    if card is None:
        return ModelInfo(ServerKind.LLAMACPP, model, window=None, loaded=False, known=not cards)

    name = string(card, "id")
    # Without `load`, looking must not push another model out of memory. With it, the router's own rule holds.
    query = {"model": name} if load else {"model": name, "autoload": "false"}
    page = await probe.ask("/props", query=query, patience_s=LOAD_TIMEOUT_S if load else ASK_TIMEOUT_S)
    props = page.json
    options = dict(pairwise(map(string, dig(card, list, "status", "args") or ())))
    return ModelInfo(
        ServerKind.LLAMACPP,
        name,
        window=window_in(props),
        quantisation=quantisation_in(options.get("--model", "")) or quantisation_in(name),
        kv_cache=_cache_types(options),
        slots=limit(props, "total_slots"),
        loaded=page.ok,
        max_window=limit(card, "meta", "n_ctx_train"),
        json_calls=has_json_calls(props),
    )


async def render(probe: Probe, body: Json, route: str = "/apply-template") -> str | None:
    page = await probe.ask(route, post=body)
    return page.prompt_at("prompt")


def _names(card: Json) -> list[str]:
    return [string(card, "id"), *map(string, dig(card, list, "aliases") or ())]


def window_in(props: Json) -> int | None:
    """Already divided among the slots."""
    return limit(props, "default_generation_settings", "n_ctx")


def has_json_calls(props: Json) -> bool:
    return bool(_JSON_ARGUMENTS.search(string(props, "chat_template")))


def _cache_types(options: dict[str, str]) -> str:
    keys = options.get("--cache-type-k", DEFAULT_CACHE_TYPE)
    values = options.get("--cache-type-v", DEFAULT_CACHE_TYPE)
    return "" if keys == values == DEFAULT_CACHE_TYPE else f"{keys}/{values}"


BACKEND = BackendSpec(
    describe,
    render=render,
    has_slots=True,
    drafter=LLAMACPP_NGRAM,
    timed_dialects=(CHAT.name,),
    counts_cached=True,
)
