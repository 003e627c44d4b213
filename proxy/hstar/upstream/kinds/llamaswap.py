"""llama-swap: starts a server for each model on demand. That is mostly llama.cpp, which tells its window."""

from urllib.parse import quote

from hstar.dialects.registry import CHAT
from hstar.dialects.shapes import dig, limit, string
from hstar.drafting.drafters import LLAMACPP_NGRAM
from hstar.jsonio import Json
from hstar.upstream.kinds import llamacpp
from hstar.upstream.kinds.base import BackendSpec, ModelInfo, ServerKind, quantisation_in
from hstar.upstream.probe import LOAD_TIMEOUT_S, Probe, with_id


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    cards = await probe.model_cards()
    card = with_id(cards, model) or next((card for card in cards if model in _aliases(card)), {})
    loaded, props = string(card, "status", "value") == "loaded", Json()
    # Asking starts the model's server, and may stop another.
    if load or loaded:
        page = await probe.ask("/props", query={"model": model}, patience_s=LOAD_TIMEOUT_S)
        loaded, props = loaded or page.ok, page.json
    return ModelInfo(
        ServerKind.LLAMASWAP,
        model,
        window=llamacpp.window_in(props) or limit(card, "context_length"),
        quantisation=quantisation_in(model),
        slots=limit(props, "total_slots"),
        loaded=loaded or load,
        json_calls=llamacpp.has_json_calls(props),
    )


def _aliases(card: Json) -> list[object]:
    """They have no cards of their own, unless llama-swap is told to list them."""
    return dig(card, list, "meta", "llamaswap", "aliases") or []


async def render(probe: Probe, body: Json) -> str | None:
    return await llamacpp.render(probe, body, f"/upstream/{quote(body['model'], safe='')}/apply-template")


BACKEND = BackendSpec(
    describe,
    render=render,
    drafter=LLAMACPP_NGRAM,
    fresh_seconds=60.0,
    states_window=False,
    timed_dialects=(CHAT.name,),
)
