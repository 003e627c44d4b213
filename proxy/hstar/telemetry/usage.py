"""Totals over ledger rows, for `hstar usage` and the status page."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from hstar.store.rows import LedgerRow

DIMENSIONS: dict[str, Callable[[LedgerRow], str]] = {
    "month": lambda row: f"{datetime.fromtimestamp(row.time):%Y-%m}",
    "day": lambda row: f"{datetime.fromtimestamp(row.time):%Y-%m-%d}",
    "hour": lambda row: f"{datetime.fromtimestamp(row.time):%Y-%m-%d %H:00}",
    "tenant": lambda row: row.tenant,
    "workspace": lambda row: row.workspace,
    "model": lambda row: row.model_used or row.model_requested,
    "upstream": lambda row: row.upstream,
    "task_type": lambda row: row.task_type or "",
    "conversation": lambda row: row.conversation,
    "run": lambda row: row.run or "",
    "outcome": lambda row: row.outcome,
    "action": lambda row: row.action,
}


@dataclass(slots=True)
class Totals:
    """Each sum is of the turns that knew the quantity, and is None if none did."""

    turns: int = 0
    compactions: int = 0
    fallbacks: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    rebuild_seconds: float | None = None
    cost: float | None = None
    cache_saving: float | None = None
    estimated_seconds_saved: float | None = None
    estimated_shadow_seconds: float | None = None
    """What turns in shadow mode would have saved, which is no part of what was saved."""
    turns_without_tokens: int = 0
    turns_without_cost: int = 0

    def add(self, row: LedgerRow) -> None:
        self.turns += 1
        self.compactions += row.action == "compact"
        self.fallbacks += row.fallbacks
        self.turns_without_tokens += row.input_tokens is None
        self.turns_without_cost += row.cost is None
        for name in _SUMMED:
            if (amount := getattr(row, name)) is not None:
                unrealised = name == "estimated_seconds_saved" and row.action == "shadow"
                total = "estimated_shadow_seconds" if unrealised else name
                setattr(self, total, (getattr(self, total) or 0) + amount)


_SUMMED = [each.name for each in fields(Totals) if each.default is None and hasattr(LedgerRow, each.name)]


def total(rows: Iterable[LedgerRow]) -> Totals:
    return group(rows, by=()).get((), Totals())


def group(rows: Iterable[LedgerRow], by: Sequence[str]) -> dict[tuple[str, ...], Totals]:
    """Totals for each combination of the dimensions, in order. Holds the groups in memory, not the rows."""
    groups: defaultdict[tuple[str, ...], Totals] = defaultdict(Totals)
    for row in rows:
        groups[tuple(DIMENSIONS[name](row) for name in by)].add(row)
    return dict(sorted(groups.items()))
