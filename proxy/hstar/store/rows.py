"""The ledger's row, and the JSON in which both stores keep it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import orjson

LONGEST_TEXT = 256
"""Clients choose model names and task types, and must not choose the size of the ledger."""
LARGEST_NUMBER = 1e12
"""No count, time or price is larger. Version 0.1.0 stored whatever a server said, and sums overflow."""


@dataclass(slots=True, kw_only=True)
class LedgerRow:
    """One turn, with no prompt text. None means unknown, which is not zero."""

    time: float
    tenant: str
    workspace: str
    conversation: str = ""
    dialect: str = ""
    outcome: str = "ok"
    """ok, refused (by hstar), budget, upstream_error, hangup or failed (a fault of hstar's)."""
    status: int | None = None
    error: str | None = None
    """The code of the error that the client was given."""
    client: str | None = None
    """By its User-Agent header."""
    folder: str | None = None
    """Where `hstar run` was started."""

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
    kin: str | None = None
    """How it is related to the requests before it: continuation, fork, subagent, side_request or stranger."""
    parent_run: str | None = None
    compaction_reason: str | None = None
    """That of the compaction event, on the first turn after a compaction. In shadow mode too."""
    tokens_before: int | None = None
    """Estimated size of the prompt that was compacted."""
    tokens_stayed: dict[str, int] | None = None
    tokens_went: dict[str, int] | None = None
    """Estimated, of the whole history so far, by kind: instructions, replies and output."""
    tokens_lost: dict[str, int] | None = None
    tokens_regained: dict[str, int] | None = None
    """The same kinds, against the prompt that this compaction replaced."""
    instructions_dropped: int | None = None
    messages: int | None = None
    """How many the client sent, on a turn that reached the model."""
    messages_removed: list[list[int]] | None = None
    messages_shortened: list[list[int]] | None = None
    """Which of them the model did not get whole, as the first and last position of each stretch."""
    messages_kept: dict[str, list[int]] | None = None
    """Those that the user asked to keep, by what came of it: whole, cut, no_room, too_large or absent."""
    steered: float | None = None
    """When the user had last steered the run."""
    fullest: int | None = None
    """How large the prompt may grow while compacting is stopped."""
    client_compacted: str | None = None
    """The client's name, or `unknown`, if it had just compacted its own history."""
    adaptations: list[str] | None = None
    """What was changed so that the server would take the request."""
    miss_cause: str | None = None
    """Why the server read old tokens again while the client waited, if it did."""
    miss_at: int | None = None
    """The line, tool or message that had changed."""
    miss_tokens: int | None = None
    miss_seconds: float | None = None
    preamble_tokens: dict[str, int] | None = None
    """Estimated, as forwarded, by tool, with the system text under no name. Only when the tools change."""
    tokens_shed: dict[str, int] | None = None
    """On the same turns, what each lean tool lacks."""
    preamble_seconds: float | None = None
    """How much sooner the turn would have ended with no preamble, by the learned curves."""

    draft_tokens: int | None = None
    accepted_tokens: int | None = None
    """The tokens that the server drafted, and those of them that were right, by its own count."""
    plain_seconds: float | None = None
    """What `decode_seconds` would be with no drafts, by the learned curves."""
    drafter: str | None = None
    draftable_tokens: int | None = None
    drafted_seconds: float | None = None
    """Estimates for that way of drafting from the prompt: the tokens accepted, and the time of the reply."""


_FIELDS = dict.fromkeys(field.name for field in fields(LedgerRow))


class FormatError(Exception):
    """What is stored is not something that this version of hstar may use."""


def encode_row(row: LedgerRow) -> bytes:
    """Unknown values are left out."""
    return orjson.dumps(
        {
            name: value[:LONGEST_TEXT] if isinstance(value, str) else value
            for name in _FIELDS
            if (value := getattr(row, name)) is not None
        }
    )


def encoded_fields(values: Mapping[str, str]) -> list[bytes]:
    """How each stands in an encoded row. Quotes within a value are escaped, so no value can pass for one."""
    return [orjson.dumps({name: value[:LONGEST_TEXT]})[1:-1] for name, value in values.items()]


def decode_row(data: bytes | str) -> LedgerRow:
    """Fields that a later release added are skipped, so adding one needs no migration."""
    try:
        stored = orjson.loads(data).items()
        return LedgerRow(**{name: value for name, value in stored if name in _FIELDS and _is_possible(value)})
    except (ValueError, TypeError, AttributeError):
        raise FormatError("a ledger row is corrupt") from None


def _is_possible(value: object) -> bool:
    return not isinstance(value, int | float) or abs(value) < LARGEST_NUMBER
