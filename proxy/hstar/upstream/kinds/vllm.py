"""vLLM: the window is on the model's card, and the cache's settings are labels of a metric."""

from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from hstar.jsonio import Json
from hstar.upstream.kinds.backend import BackendSpec
from hstar.upstream.kinds.info import Kind, ModelInfo, quantisation_in
from hstar.upstream.probe import Probe

CACHE_METRIC = b"vllm:cache_config_info{"


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    cards = await probe.model_cards()
    if cards.rows and not model:
        model = cards.rows[0]["id"].text
    card = cards.row_with("id", model)
    if cards.rows and card.value is None:
        return ModelInfo(Kind.VLLM, model, window=None, loaded=False, known=False)

    # A LoRA adapter's card leaves everything to its parent's.
    base = cards.row_with("id", card["parent"].text) if card["parent"].text else card
    cache = _cache_labels((await probe.ask("/metrics")).body)
    cache_type = cache.get("cache_dtype", "auto")
    return ModelInfo(
        Kind.VLLM,
        model,
        window=card["max_model_len"].count or base["max_model_len"].count,
        quantisation=quantisation_in(base["root"].text),
        kv_cache="" if cache_type == "auto" else cache_type,
        prefix_cache={"True": True, "False": False}.get(cache.get("enable_prefix_caching", "")),
    )


async def render(probe: Probe, body: Json) -> str | None:
    page = await probe.ask("/tokenize", post=body)
    if page.ok:
        tokens = page.fields["tokens"].value
        page = await probe.ask("/detokenize", post={"model": body["model"], "tokens": tokens})
    return page.rendered(page.fields["prompt"].text)


def _cache_labels(metrics: bytes) -> dict[str, str]:
    line = next((line for line in metrics.splitlines() if line.startswith(CACHE_METRIC)), b"")
    with suppress(ValueError):
        for family in text_string_to_metric_families(line.decode()):
            return family.samples[0].labels
    return {}


BACKEND = BackendSpec(
    describe,
    render=render,
    counts_cached=True,
    can_stream=True,  # except with a field such as prompt_logprobs
)
