"""Any other OpenAI-compatible server. Many answer to names they do not list, so no name is refused."""

from hstar.upstream.kinds.backend import BackendSpec
from hstar.upstream.kinds.info import Kind, ModelInfo
from hstar.upstream.probe import Fields, Probe

WINDOW_KEYS = ("max_model_len", "context_length", "context_window")  # the first is SGLang's


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    cards = await probe.model_cards()
    card = cards.rows[0] if len(cards.rows) == 1 else cards.row_with("id", model)
    window = next(filter(None, (card[key].count for key in WINDOW_KEYS)), None)
    if window is None and (entry := await _lm_studio_entry(probe, model)):
        return _describe_lm_studio(entry, model)
    return ModelInfo(Kind.GENERIC, model, window)


async def _lm_studio_entry(probe: Probe, model: str) -> Fields | None:
    for entry in (await probe.get("/api/v1/models"))["models"].rows:
        instances = [instance["id"].text for instance in entry["loaded_instances"].rows]
        if model in (entry["key"].text, *instances):
            return entry
    return None


def _describe_lm_studio(entry: Fields, model: str) -> ModelInfo:
    instances = entry["loaded_instances"]
    configs = [row["config"] for row in instances.rows if row["id"].text == model]
    config = next(iter(configs or [row["config"] for row in instances.rows]), Fields())
    return ModelInfo(
        Kind.GENERIC,
        model,
        window=config["context_length"].count,
        quantisation=entry["quantization"]["name"].text,
        slots=config["parallel"].count,
        loaded=bool(instances.rows),
        max_window=entry["max_context_length"].count,
    )


BACKEND = BackendSpec(
    describe,
    fresh_seconds=300.0,  # asking takes several requests, and the server may be far away
    self_hosted=False,
    states_window=False,
    holds_back_calls=True,
)
