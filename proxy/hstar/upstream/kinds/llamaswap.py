"""llama-swap: starts a server for each model on demand. That is mostly llama.cpp, which tells its window."""

from urllib.parse import quote

from hstar.dialects.registry import CHAT
from hstar.jsonio import Json
from hstar.upstream.kinds import llamacpp
from hstar.upstream.kinds.backend import BackendSpec
from hstar.upstream.kinds.info import Kind, ModelInfo, quantisation_in
from hstar.upstream.probe import LOAD_TIMEOUT_S, Fields, Probe


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    card = (await probe.model_cards()).row_with("id", model)
    loaded, props = card["status"]["value"].text == "loaded", Fields()
    # Asking starts the model's server, and may stop another.
    if load or loaded:
        page = await probe.ask("/props", query={"model": model}, patience_s=LOAD_TIMEOUT_S)
        loaded, props = loaded or page.ok, page.fields
    return ModelInfo(
        Kind.LLAMASWAP,
        model,
        window=llamacpp.window_in(props) or card["context_length"].count,
        quantisation=quantisation_in(model),
        slots=props["total_slots"].count,
        loaded=loaded or load,
    )


async def render(probe: Probe, body: Json) -> str | None:
    return await llamacpp.render(probe, body, f"/upstream/{quote(body['model'], safe='')}/apply-template")


BACKEND = BackendSpec(
    describe, render=render, fresh_seconds=60.0, states_window=False, timed_dialects=(CHAT.name,)
)
