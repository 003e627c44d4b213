"""What is known of one model on one server."""

import re
from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    LLAMACPP = "llama.cpp"
    LLAMASWAP = "llama-swap"
    OLLAMA = "ollama"
    VLLM = "vllm"
    GENERIC = "generic"


@dataclass(frozen=True)
class ModelInfo:
    """The five text fields key the profile, so none may depend on whether the model is loaded."""

    kind: Kind
    model: str
    """The name of what really answers, which need not be the name that was asked for."""
    window: int | None
    """Tokens that one request may use, prompt and reply together."""
    quantisation: str = ""
    kv_cache: str = ""
    hardware: str = ""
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


_QUANTISATION = re.compile(
    r"""(?<![A-Z0-9])
    ( [IT]?Q\d(?:_(?:[01K]|XXS|XS|XL|NL|[SML])){1,2}      # GGUF: Q4_K_M, IQ2_XXS
    | (?:MX|NV)FP4 | B?FP?(?:16|32) | FP[48] | INT[48]
    | AWQ | GPTQ | W\dA\d\d? | \d-?BIT
    )(?![A-Z0-9])""",
    re.VERBOSE,
)


def file_name(path: str) -> str:
    """The last part of a path on the server, whose system need not be ours."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def quantisation_in(name: str) -> str:
    """The quantisation that a model's name announces, such as Q4_K_M or GPTQ-INT4."""
    return "-".join(_QUANTISATION.findall(file_name(name).upper()))
