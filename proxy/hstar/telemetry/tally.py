"""Ledger rows added up, for a workspace and for each of its runs.

Sheets can be added to each other, so a long ledger is read once, an hour at a time.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from math import inf

from hstar.conversation.identity import Kin
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import duration
from hstar.telemetry.usage import Totals

OUTCOMES = {
    "refused": "refused by hstar",
    "budget": "stopped by the turn budget",
    "upstream_error": "failed at the server",
    "hangup": "given up by the client",
    "failed": "failed in hstar",
}
SHORTENED = ("compact", "trim", "reuse")


def follows_compaction(row: LedgerRow) -> bool:
    return bool(row.compaction_reason) or row.action in ("compact", "trim")


@dataclass(slots=True)
class Tally:
    totals: Totals = field(default_factory=Totals)
    outcomes: Counter[str] = field(default_factory=Counter)
    began: float = inf
    failure: LedgerRow | None = None
    """The latest request that ended in an error."""
    seconds: float = 0.0
    """That the answers took, by hstar's clock or the server's, whichever is more."""
    made: int = 0
    """Compactions that really happened, trims included."""
    trims: int = 0
    shadowed: int = 0
    looked_up: int = 0
    """Prompt tokens of the turns whose cached count is known."""

    def add(self, row: LedgerRow) -> None:
        self.totals.add(row)
        self.outcomes[row.outcome] += 1
        self.began = min(self.began, row.time)
        if row.outcome == "ok":
            self.seconds += _seconds_of(row)
        elif row.outcome not in ("budget", "hangup"):
            self.failure = row
        if follows_compaction(row):
            self.made += row.action != "shadow"
            self.shadowed += row.action == "shadow"
            self.trims += row.action == "trim"
        if row.cache_read_tokens is not None:
            self.looked_up += row.input_tokens or 0

    def absorb(self, later: "Tally") -> None:
        for each in fields(Totals):
            if (amount := getattr(later.totals, each.name)) is not None:
                setattr(self.totals, each.name, (getattr(self.totals, each.name) or 0) + amount)
        for name in ("outcomes", "seconds", "made", "trims", "shadowed", "looked_up"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        self.began, self.failure = min(self.began, later.began), later.failure or self.failure

    @property
    def unanswered(self) -> list[str]:
        ranked = self.outcomes.most_common()
        return [f"{number:,} {OUTCOMES.get(name, name)}" for name, number in ranked if name != "ok"]

    @property
    def time(self) -> str:
        """With the estimate of what it would otherwise have been, where there is one."""
        saved, unrealised = self.totals.estimated_seconds_saved, self.totals.estimated_shadow_seconds
        told = duration(self.seconds)
        if saved:
            told += f" instead of about {duration(max(0, self.seconds + saved))}"
        if unrealised:
            told += f", which compacting would have made about {duration(max(0, self.seconds - unrealised))}"
        return told

    @property
    def cached_share(self) -> float | None:
        return (self.totals.cache_read_tokens or 0) / self.looked_up if self.looked_up else None


@dataclass(slots=True)
class RunTally:
    last: LedgerRow
    latest: LedgerRow
    """The latest turn whose size is known."""
    tally: Tally = field(default_factory=Tally)
    sizes: list[tuple[int, int]] = field(default_factory=list)
    """Of each prompt, as sent and as forwarded."""
    names: set[str] = field(default_factory=set)
    """What it can be found by."""
    unquoted: int | None = None
    """The instructions that its latest compaction had no room for."""
    compacted_by: str | None = None
    """The client, if that compacted the history itself."""

    def add(self, row: LedgerRow) -> None:
        self.tally.add(row)
        self.last, self.compacted_by = row, row.client_compacted or self.compacted_by
        model, outcome = row.model_used or row.model_requested, OUTCOMES.get(row.outcome)
        names = (row.run, row.conversation, model, row.task_type, row.client, row.folder, outcome)
        self.names.update(filter(None, names))
        if row.input_tokens:
            self.latest = row
            self.sizes.append((row.original_tokens or row.input_tokens, row.input_tokens))
        if follows_compaction(row):
            self.unquoted = row.instructions_dropped or 0

    def followed_by(self, later: "RunTally") -> "RunTally":
        tally = Tally()
        tally.absorb(self.tally)
        tally.absorb(later.tally)
        return RunTally(
            later.last,
            later.latest if later.sizes else self.latest,
            tally,
            self.sizes + later.sizes,
            self.names | later.names,
            self.unquoted if later.unquoted is None else later.unquoted,
            later.compacted_by or self.compacted_by,
        )

    @property
    def tokens_left_out(self) -> int:
        row = self.latest
        is_shortened = row.action in SHORTENED
        return (
            max(0, (row.original_tokens or 0) - row.input_tokens) if is_shortened and row.input_tokens else 0
        )

    @property
    def instructions_dropped(self) -> int:
        """Each plan is made from the whole history, so only the latest counts."""
        return self.unquoted or 0 if self.latest.action in SHORTENED else 0


@dataclass(slots=True)
class Sheet:
    """One workspace's rows. They are added oldest first."""

    tally: Tally = field(default_factory=Tally)
    runs: dict[str, RunTally] = field(default_factory=dict)
    """The latest to be active comes last. Rows from before runs had ids go by their conversation."""
    unlisted: Counter[str] = field(default_factory=Counter)
    """What the runs that were struck off had left out, and how many they were."""

    @classmethod
    def of(cls, rows: Iterable[LedgerRow]) -> "Sheet":
        sheet = cls()
        for row in rows:
            sheet.add(row)
        return sheet

    @classmethod
    def sum_of(cls, sheets: Iterable["Sheet"]) -> "Sheet":
        """They are left as they are."""
        whole = cls()
        for sheet in sheets:
            whole.tally.absorb(sheet.tally)
            whole.unlisted += sheet.unlisted
            for name, run in sheet.runs.items():
                earlier = whole.runs.pop(name, None)
                whole.runs[name] = earlier.followed_by(run) if earlier else run
        return whole

    def add(self, row: LedgerRow) -> None:
        self.tally.add(row)
        if (name := row.run or row.conversation) and row.kin != Kin.SIDE_REQUEST:
            self.runs[name] = self.runs.pop(name) if name in self.runs else RunTally(row, row)
            self.runs[name].add(row)

    @property
    def tokens_left_out(self) -> int:
        """Of each run's latest prompt."""
        return self.unlisted["tokens"] + sum(run.tokens_left_out for run in self.runs.values())

    @property
    def instructions_dropped(self) -> int:
        return self.unlisted["instructions"] + sum(run.instructions_dropped for run in self.runs.values())


def strike_off(sheets: list[Sheet], listed: int) -> None:
    """Forget all but the latest runs, each as a whole. The totals stay as they are."""
    old = dict(list(Sheet.sum_of(sheets).runs.items())[:-listed])
    struck = set[str]()
    for sheet in reversed(sheets):
        for name in sheet.runs.keys() & old.keys():
            del sheet.runs[name]
            if name not in struck:
                struck.add(name)
                run = old[name]
                sheet.unlisted.update(
                    runs=1, tokens=run.tokens_left_out, instructions=run.instructions_dropped
                )


def _seconds_of(row: LedgerRow) -> float:
    if row.prefill_seconds is None or row.decode_seconds is None:
        return row.total_seconds or 0.0
    return max(row.total_seconds or 0.0, row.prefill_seconds + row.decode_seconds)
