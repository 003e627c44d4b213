"""The ledger's row: one turn, with no prompt text. None means unknown, which is not zero."""

from dataclasses import dataclass


@dataclass(slots=True, kw_only=True)
class LedgerRow:
    time: float
    tenant: str
    workspace: str
    conversation: str = ""
    dialect: str = ""
    outcome: str = "ok"
    """ok, refused (by hstar), budget, upstream_error, hangup or failed (a fault of hstar's)."""
    status: int | None = None

    turn: int | None = None
    """Model turns in the conversation so far, this one included."""
    turn_limit: int | None = None
    task_type: str | None = None
    model_requested: str = ""
    model_used: str = ""
    upstream: str = ""

    original_tokens: int | None = None
    """Estimated size of the prompt as the client sent it."""
    input_tokens: int | None = None
    """Size of the prompt as forwarded, cached tokens included."""
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    head_tokens: int | None = None
    """Estimated size of the part that no compaction touches."""
    prefix_changed: bool | None = None
    """The client's own prompt did not extend its previous one, which costs it the prefix cache."""
    threshold: int | None = None
    window: int | None = None

    total_seconds: float | None = None
    first_token_seconds: float | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    rebuild_seconds: float | None = None
    """The part of `prefill_seconds` spent reading a newly compacted prompt again."""
    prewarm_seconds: float | None = None
    """Idle time spent warming the cache for this turn."""
    summary_seconds: float | None = None

    cost: float | None = None
    cache_saving: float | None = None
    """What the cached tokens would have cost beyond what they did."""
    estimated_seconds_saved: float | None = None
    """Against the uncompacted prompt, by the learned curves. Negative on a turn that rebuilds."""

    action: str = "pass"
    """What was done to the history: pass, reuse, compact, trim, shadow, bypass, opaque or failed."""
    fallbacks: int = 0
    repair: str | None = None
    """valid, fixed, repaired, cut_off or invalid, if the reply held JSON to check."""
    repair_attempts: int = 0

    run: str | None = None
    compaction_reason: str | None = None
    """threshold, limits, overflow or prewarm, on the first turn after a compaction. In shadow mode too."""
    tokens_before: int | None = None
    """Estimated size of the prompt that was compacted."""
    tokens_stayed: dict[str, int] | None = None
    tokens_went: dict[str, int] | None = None
    """Estimated, of the whole history so far, by kind: instructions, replies and output."""
    instructions_dropped: int | None = None
    client_compacted: str | None = None
    """The client's name, or `unknown`, if it had just compacted its own history."""
    adaptations: list[str] | None = None
    """What was changed so that the server would take the request."""
