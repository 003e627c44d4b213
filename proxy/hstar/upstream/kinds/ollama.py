"""Ollama: the window is settled only when a model loads, and a longer prompt is cut without a word.

So the model is loaded before the first request is forwarded. That request would have had to wait
for it anyway, and its latency then holds no loading time. A model already in memory is asked to load
too. That costs nothing, unless another client gave it a `num_ctx`: then a request without one would
reload it with the default window, and the window listed until then is not the one that would apply.
"""

import re
from dataclasses import replace
from http import HTTPStatus

from hstar.dialects.shapes import limit, objects, string
from hstar.jsonio import Json
from hstar.upstream.kinds.base import BackendSpec, ModelInfo, ServerKind
from hstar.upstream.probe import LOAD_TIMEOUT_S, Probe, Unreachable

# Go prints a million or more with an exponent.
_NUM_CTX = re.compile(r"^num_ctx +([1-9]\d{0,8}|[1-9](?:\.\d+)?e\+0\d)$", re.MULTILINE)
_ONE_SLOT_FAMILIES = ("mllama", "qwen3vl", "qwen35", "qwen3next", "lfm2", "nemotron_h")
"""The starts of the names that Ollama's scheduler lists as unsafe for parallel requests."""


async def describe(probe: Probe, model: str, load: bool) -> ModelInfo:
    name = full_name(model)
    page = await probe.ask("/api/show", post={"model": model})
    if page.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND):
        return ModelInfo(ServerKind.OLLAMA, name, window=None, loaded=False, known=False)

    shown = page.json
    trained = _trained_window(shown)
    info = ModelInfo(
        ServerKind.OLLAMA, name, trained, string(shown, "details", "quantization_level"), max_window=trained
    )
    if string(shown, "remote_host") or name.endswith((":cloud", "-cloud")):
        return replace(info, remote=True)  # never in memory here, and run at its full length

    running = await _load(probe, model, shown) if load else _named(await _in_memory(probe), name)
    window = limit(running, "context_length") or _modelfile_window(shown)
    if window and trained:
        window = min(window, trained)
    has_one_slot = string(shown, "details", "family").startswith(_ONE_SLOT_FAMILIES)
    return replace(info, window=window, loaded=running is not None, ignores_parallel=has_one_slot)


async def unchanged(probe: Probe, info: ModelInfo) -> bool:
    """Whether the model is still in memory with the same window. Cheap enough for every request."""
    try:
        running = _named(await _in_memory(probe), info.model)
    except Unreachable:
        return False
    return running is not None and limit(running, "context_length") in (info.window, None)


async def render(probe: Probe, body: Json) -> str | None:
    """A version that does not know the flag writes one token instead."""
    options = (body.get("options") or {}) | {"num_predict": 1}
    asked = body | {"_debug_render_only": True, "stream": False, "options": options}
    page = await probe.ask("/api/chat", post=asked, patience_s=LOAD_TIMEOUT_S)
    return page.prompt_at("_debug_info", "rendered_template")


def full_name(model: str) -> str:
    """One spelling for each model: names ignore case, and the tag is `latest` unless given."""
    name = model.lower().removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


async def _load(probe: Probe, model: str, shown: Json) -> Json | None:
    page = await probe.ask("/api/chat", post={"model": model, "messages": []}, patience_s=LOAD_TIMEOUT_S)
    models = await _in_memory(probe)
    if not page.ok:  # a gateway may expose only some routes, and the model may be in memory all the same
        return _named(models, full_name(model))
    # Models made from the same weights share a runner, which is listed under the name that started it.
    siblings = [other for other in models if _weights(other) == _weights(shown)]
    smallest = min(siblings, key=lambda other: limit(other, "context_length") or 0, default=None)
    return _named(models, full_name(model)) or smallest


async def _in_memory(probe: Probe) -> list[Json]:
    return objects(await probe.get("/api/ps"), "models")


def _named(models: list[Json], name: str) -> Json | None:
    return next((model for model in models if full_name(string(model, "name")) == name), None)


def _weights(model: Json) -> list[str]:
    return [string(model, "details", key) for key in ("family", "parameter_size", "quantization_level")]


def _trained_window(shown: Json) -> int | None:
    facts = shown.get("model_info")
    architecture = string(facts, "general.architecture") or string(shown, "details", "family")
    return limit(facts, f"{architecture}.context_length")


def _modelfile_window(shown: Json) -> int | None:
    found = _NUM_CTX.search(string(shown, "parameters"))
    return round(float(found[1])) if found else None


BACKEND = BackendSpec(
    describe,
    unchanged,
    render=render,
    cuts_silently=True,
    window_setting="OLLAMA_CONTEXT_LENGTH",
    holds_back_calls=True,
)
