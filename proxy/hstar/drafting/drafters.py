"""The servers' own ways of drafting from the prompt, and how to turn each on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Drafter:
    """Once the last `match` tokens have come before, it drafts the `length` tokens that followed them."""

    name: str
    """The ledger stores it."""
    match: int
    length: int
    switch: str
    risks: str

    @property
    def advice(self) -> str:
        return f"{self.switch} {self.risks}"


LLAMACPP_NGRAM = Drafter(
    "ngram-mod",
    match=24,
    length=64,
    switch="Start llama-server with --spec-type ngram-mod.",
    risks="Expect less from a mixture of experts, a hybrid model or a busy server, where a wrong draft costs "
    "more. Avoid ngram-simple, which slows free text.",
)
VLLM_NGRAM = Drafter(
    "ngram",
    match=4,
    length=5,
    switch="Start vLLM with --per-request-spec-decode-metrics summary --speculative-config "
    """'{"method": "ngram", "num_speculative_tokens": 5, "prompt_lookup_max": 4}'.""",
    risks="Expect less from a busy server. It is reported to corrupt the output of Qwen's hybrid models, "
    "tool calls included, so check yours.",
)
DRAFTERS = {each.name: each for each in (LLAMACPP_NGRAM, VLLM_NGRAM)}
