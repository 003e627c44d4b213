"""Any other OpenAI-compatible server. Many answer to names they do not list, so no name is refused."""

from hstar.dialects.shapes import limit, objects, string
from hstar.jsonio import Json
from hstar.upstream.kinds.base import BackendSpec, ModelInfo, ServerKind
from hstar.upstream.probe import Probe, with_id

WINDOW_KEYS = ("max_model_len", "context_length", "context_window")  # the first is SGLang's


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    cards = await probe.model_cards()
    card = cards[0] if len(cards) == 1 else with_id(cards, model)
    window = next(filter(None, (limit(card, key) for key in WINDOW_KEYS)), None)
    if window is None and (entry := await _lm_studio_entry(probe, model)):
        return _describe_lm_studio(entry, model)
    return ModelInfo(ServerKind.GENERIC, model, window)


async def _lm_studio_entry(probe: Probe, model: str) -> Json | None:
    for entry in objects(await probe.get("/api/v1/models"), "models"):
        instances = [string(instance, "id") for instance in objects(entry, "loaded_instances")]
        if model in (string(entry, "key"), *instances):
            return entry
    return None


def _describe_lm_studio(entry: Json, model: str) -> ModelInfo:
    instances = objects(entry, "loaded_instances")
    instance = with_id(instances, model) or next(iter(instances), {})
    return ModelInfo(
        ServerKind.GENERIC,
        model,
        window=limit(instance, "config", "context_length"),
        quantisation=string(entry, "quantization", "name"),
        slots=limit(instance, "config", "parallel"),
        loaded=bool(instances),
        max_window=limit(entry, "max_context_length"),
    )


BACKEND = BackendSpec(
    describe,
    fresh_seconds=300.0,  # asking takes several requests, and the server may be far away
    self_hosted=False,
    states_window=False,
    holds_back_calls=True,
)
