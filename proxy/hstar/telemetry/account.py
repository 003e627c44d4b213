"""What hstar did for a run or a workspace, what that saved and what it gave up, from the ledger alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from hstar.adaptations import Adaptation
from hstar.conversation.identity import Kin
from hstar.runs.contents import Kind
from hstar.runs.crowding import Crowding, crowding_of
from hstar.runs.steering import Steering
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import brief, count, duration, moment, plural
from hstar.telemetry.drafting import Drafting, drafting_in
from hstar.telemetry.misses import Misses, ranked_misses
from hstar.telemetry.usage import Totals, total

ALL_BUT_ROUNDING = 0.99
KINDS = {Kind.INSTRUCTIONS: "What you said", Kind.REPLIES: "The model's replies", Kind.OUTPUT: "Tool output"}
OUTCOMES = {
    "refused": "refused by hstar",
    "budget": "stopped by the turn budget",
    "upstream_error": "failed at the server",
    "hangup": "given up by the client",
    "failed": "failed in hstar",
}
_REASONS = {
    "threshold": "The prompt passed its threshold{at}.",
    "prewarm": "The next turn was likely to pass the threshold{at}, so it was done in a pause.",
    "pause": "You were thinking, so it could be done early without keeping you waiting.",
    "cache_break": "The server had to read the prompt again anyway, so it was done early.",
    "limits": "A limit on the number or age of messages was reached.",
    "overflow": "The server refused the prompt as too long.",
    "refusal": "The server refused turns without their reasoning, so that was put back.",
}
_SHORTENED = ("compact", "trim", "reuse")
_REASON_OF_ACTION = {"compact": "threshold", "trim": "limits"}
"""For rows from before reasons were recorded."""


@dataclass(frozen=True)
class Compaction:
    row: LedgerRow
    previous: LedgerRow | None
    """The run's last turn before it whose size is known."""

    @property
    def before(self) -> int | None:
        return self.row.tokens_before or (self.previous.input_tokens if self.previous else None)

    @property
    def is_real(self) -> bool:
        return self.row.action != "shadow"

    @property
    def sizes(self) -> str:
        if not self.is_real:
            return "not done, in shadow mode"
        return f"{count(self.before)} → {count(self.row.input_tokens)} tokens"

    @property
    def why(self) -> str:
        was_shortened = self.previous is not None and self.previous.action in _SHORTENED
        if (
            was_shortened
            and self.before
            and self.before >= ALL_BUT_ROUNDING * (self.row.original_tokens or inf)
        ):
            return "It began again from the full history, as a setting, a choice or the history changed."
        reason = self.row.compaction_reason or _REASON_OF_ACTION[self.row.action]
        at = f" of {self.row.threshold:,} tokens" if self.row.threshold else ""
        return _REASONS.get(reason, "").format(at=at)

    @property
    def kinds(self) -> list[tuple[str, int, int]]:
        """What each kind is called, and its tokens that stayed and went."""
        stayed, went = self.row.tokens_stayed or {}, self.row.tokens_went or {}
        return [(name, stayed[kind], went.get(kind, 0)) for kind, name in KINDS.items() if kind in stayed]


@dataclass(frozen=True)
class Account:
    rows: Sequence[LedgerRow]
    """Oldest first."""

    @cached_property
    def totals(self) -> Totals:
        return total(self.rows)

    @cached_property
    def runs(self) -> list["Account"]:
        """The latest to be active comes first. Rows from before runs had ids go by their conversation."""
        grouped: dict[str, list[LedgerRow]] = {}
        for row in reversed(self.rows):
            if (name := row.run or row.conversation) and row.kin != Kin.SIDE_REQUEST:
                grouped.setdefault(name, []).append(row)
        return [Account(rows[::-1]) for rows in grouped.values()]

    @cached_property
    def compactions(self) -> list[Compaction]:
        found, previous = [], dict[str, LedgerRow]()
        for row in self.rows:
            if row.compaction_reason or row.action in _REASON_OF_ACTION:
                found.append(Compaction(row, previous.get(row.run or row.conversation)))
            if row.input_tokens:
                previous[row.run or row.conversation] = row
        return found

    @property
    def made(self) -> int:
        """Compactions that really happened, trims included."""
        return sum(each.is_real for each in self.compactions)

    @cached_property
    def unanswered(self) -> list[str]:
        outcomes = Counter(row.outcome for row in self.rows if row.outcome != "ok")
        return [f"{number:,} {OUTCOMES.get(name, name)}" for name, number in outcomes.most_common()]

    @cached_property
    def seconds(self) -> float:
        """That the answers took, by hstar's clock or the server's, whichever is more."""
        answered = (row for row in self.rows if row.outcome == "ok")
        return sum(_seconds_of(row) for row in answered)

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

    @cached_property
    def latest(self) -> LedgerRow:
        """The latest turn whose size is known."""
        return next((row for row in reversed(self.rows) if row.input_tokens), self.rows[-1])

    @property
    def tokens_left_out(self) -> int:
        """Of each run's latest prompt."""
        latest = (run.latest for run in self.runs if run.latest.action in _SHORTENED)
        return sum(
            max(0, (row.original_tokens or 0) - row.input_tokens) for row in latest if row.input_tokens
        )

    @property
    def instructions_dropped(self) -> int:
        """Each plan is made from the whole history, so only a run's latest counts."""
        shortened = (run for run in self.runs if run.compactions and run.latest.action in _SHORTENED)
        return sum(run.compactions[-1].row.instructions_dropped or 0 for run in shortened)

    @property
    def cached_share(self) -> float | None:
        prompts = sum(row.input_tokens or 0 for row in self.rows if row.cache_read_tokens is not None)
        return (self.totals.cache_read_tokens or 0) / prompts if prompts else None

    @cached_property
    def misses(self) -> list[Misses]:
        return ranked_misses(self.rows)

    @cached_property
    def drafting(self) -> Drafting | None:
        return drafting_in(self.rows)

    @cached_property
    def adaptations(self) -> Counter[Adaptation]:
        """On how many requests each was made. A later release may have written others."""
        known = {each.value: each for each in Adaptation}
        return Counter(known[name] for row in self.rows for name in row.adaptations or () if name in known)

    @property
    def crowding(self) -> Crowding | None:
        """Of the run with the largest head, among those whose window it crowds."""
        found = (crowding_of(row.head_tokens, row.window) for row in latest_heads(self.rows))
        return max(filter(None, found), key=lambda each: each.head, default=None)

    def summary(self) -> str:
        """One line."""
        if not self.rows:
            return "no request arrived."
        counts = [plural(len(self.rows), "request"), *self.unanswered, plural(self.made, "compaction")]
        told = f"{', '.join(counts)}; the model took {self.time}"
        if self.made and not self.totals.estimated_seconds_saved:
            told += " (its speed is not learned yet, so the time saved is unknown)"
        if self.tokens_left_out:
            told += f"; {brief(self.tokens_left_out)} tokens of history were left out"
        if self.instructions_dropped:
            told += f", among them {plural(self.instructions_dropped, 'instruction')}"
        return f"{told}. {crowding}" if (crowding := self.crowding) else f"{told}."


def latest_heads(rows: Iterable[LedgerRow]) -> list[LedgerRow]:
    """Each run's latest row that has a head. Its first is estimated before the server has counted it."""
    return list({row.run or row.conversation: row for row in rows if row.head_tokens}.values())


def self_compacting(rows: Iterable[LedgerRow]) -> list[str]:
    """The clients that compacted their own history."""
    return list(dict.fromkeys(row.client_compacted for row in rows if row.client_compacted))


def wishes(steering: Steering) -> list[str]:
    told = []
    if steering.stopped:
        restored = (
            f"The full history was restored on {moment(steering.restored)}. " if steering.restored else ""
        )
        told.append(f"{restored}This run is compacted only if it outgrows the window.")
    if steering.kept:
        told.append(f"Kept at your request: {plural(len(steering.kept), 'message')}.")
    return told


def _seconds_of(row: LedgerRow) -> float:
    if row.prefill_seconds is None or row.decode_seconds is None:
        return row.total_seconds or 0.0
    return max(row.total_seconds or 0.0, row.prefill_seconds + row.decode_seconds)
