"""vLLM: the window is on the model's card, and the cache's settings are labels of a metric."""

from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from hstar.dialects.shapes import limit, string
from hstar.drafting.drafters import VLLM_NGRAM
from hstar.jsonio import Json
from hstar.upstream.kinds.base import BackendSpec, ModelInfo, ServerKind, quantisation_in
from hstar.upstream.probe import Probe, with_id

CACHE_METRIC = b"vllm:cache_config_info{"


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    cards = await probe.model_cards()
    if cards and not model:
        model = string(cards[0], "id")
    card = with_id(cards, model)
    if cards and not card:
        return ModelInfo(ServerKind.VLLM, model, window=None, loaded=False, known=False)

    # A LoRA adapter's card leaves everything to its parent's.
    base = with_id(cards, parent) if (parent := string(card, "parent")) else card
    cache = _cache_labels((await probe.ask("/metrics")).body)
    cache_type = cache.get("cache_dtype", "auto")
    return ModelInfo(
        ServerKind.VLLM,
        model,
        window=limit(card, "max_model_len") or limit(base, "max_model_len"),
        quantisation=quantisation_in(string(base, "root")),
        kv_cache="" if cache_type == "auto" else cache_type,
        prefix_cache={"True": True, "False": False}.get(cache.get("enable_prefix_caching", "")),
    )


async def render(probe: Probe, body: Json) -> str | None:
    page = await probe.ask("/tokenize", post=body)
    if page.ok:
        tokens = page.json.get("tokens")
        page = await probe.ask("/detokenize", post={"model": body["model"], "tokens": tokens})
    return page.prompt_at("prompt")


def _cache_labels(metrics: bytes) -> dict[str, str]:
    line = next((line for line in metrics.splitlines() if line.startswith(CACHE_METRIC)), b"")
    with suppress(ValueError):
        for family in text_string_to_metric_families(line.decode()):
            return family.samples[0].labels
    return {}


BACKEND = BackendSpec(
    describe,
    render=render,
    drafter=VLLM_NGRAM,
    counts_cached=True,
    can_stream=True,  # except with a field such as prompt_logprobs
)
