"""What is known of one model on one server, and how one kind of server differs from the others."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum

from hstar.drafting.drafters import Drafter
from hstar.jsonio import Json
from hstar.upstream.probe import Probe

_QUANTISATION = re.compile(
    r"""(?<![A-Z0-9])
    ( [IT]?Q\d(?:_(?:[01K]|XXS|XS|XL|NL|[SML])){1,2}      # GGUF: Q4_K_M, IQ2_XXS
    | (?:MX|NV)FP4 | B?FP?(?:16|32) | FP[48] | INT[48]
    | AWQ | GPTQ | W\dA\d\d? | \d-?BIT
    )(?![A-Z0-9])""",
    re.VERBOSE,
)


class ServerKind(StrEnum):
    LLAMACPP = "llama.cpp"
    LLAMASWAP = "llama-swap"
    OLLAMA = "ollama"
    VLLM = "vllm"
    GENERIC = "generic"


@dataclass(frozen=True)
class ModelInfo:
    """The four text fields key the profile, so none may depend on whether the model is loaded."""

    kind: ServerKind
    model: str
    """The name of what really answers, which need not be the name that was asked for."""
    window: int | None
    """Tokens that one request may use, prompt and reply together."""
    quantisation: str = ""
    kv_cache: str = ""
    slots: int | None = None
    """Requests that the server works on at once."""
    loaded: bool = True
    prefix_cache: bool | None = None
    max_window: int | None = None
    """The length that the model was trained for."""
    known: bool = True
    """False when the server says that it has no such model."""
    remote: bool = False
    """The server only relays requests for it, to a service that may charge for them."""
    json_calls: bool = False
    """Its template is known to have a call's arguments written as JSON, and not as plain text."""
    ignores_parallel: bool = False
    """The server is known to give it one slot, whatever it is set to."""


@dataclass(frozen=True)
class BackendSpec:
    """The rest of hstar asks this about a server, and never for the name of its kind."""

    describe: Callable[[Probe, str, bool], Awaitable[ModelInfo]]
    """What answers a request for a model. The flag says whether the model may be loaded to find out."""
    unchanged: Callable[[Probe, ModelInfo], Awaitable[bool]] | None = None
    """Asked before each request, where a description that is out of date would do harm."""
    fresh_seconds: float = 5.0
    """How long a description is used before it is renewed in the background."""
    render: Callable[[Probe, Json], Awaitable[str | None]] | None = None
    """The prompt that it makes of a chat body: empty if its template refuses, None if it does not say."""
    has_slots: bool = False
    """Its cache can be filled, saved and restored through llama-server's routes."""
    drafter: Drafter | None = None
    """How it can draft from the prompt."""

    self_hosted: bool = True
    """An extra request costs only time."""
    states_window: bool = True
    """The window that it lists overrules one seen in an earlier refusal."""
    cuts_silently: bool = False
    """It shortens a prompt that is too long, and does not say so."""
    window_setting: str = "the server's context length"

    timed_dialects: tuple[str, ...] = ()
    """Dialects in which its replies hold their own timings."""
    counts_cached: bool = False
    """Where a dialect requires a count of cached tokens, a zero is a real count and not a filler."""
    holds_back_calls: bool = False
    """A tool call is streamed only once it is whole, so its arrival does not mark the end of the prefill."""
    can_stream: bool = False
    """If it refuses a stream, the cause is in that one request."""


def file_name(path: str) -> str:
    """The last part of a path on the server, whose system need not be ours."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def quantisation_in(name: str) -> str:
    """The quantisation that a model's name announces, such as Q4_K_M or GPTQ-INT4."""
    return "-".join(_QUANTISATION.findall(file_name(name).upper()))
