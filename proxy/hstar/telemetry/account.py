"""What hstar did for a run or a workspace, what that saved and what it gave up, from the ledger alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from hstar.adaptations import Adaptation
from hstar.runs.contents import Kind, positions_in, stretches_of
from hstar.runs.crowding import Crowding, crowding_of
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import brief, count, numbered, plural
from hstar.telemetry.drafting import Drafting, drafting_in
from hstar.telemetry.misses import Misses, ranked_misses
from hstar.telemetry.tally import SHORTENED, Sheet, follows_compaction

ALL_BUT_ROUNDING = 0.99
KINDS = {Kind.INSTRUCTIONS: "What you said", Kind.REPLIES: "The model's replies", Kind.OUTPUT: "Tool output"}
_REASONS = {
    "threshold": "The prompt passed its threshold{at}.",
    "prewarm": "The next turn was likely to pass the threshold{at}, so it was done in a pause.",
    "pause": "You were thinking, so it could be done early without keeping you waiting.",
    "cache_break": "The server had to read the prompt again anyway, so it was done early.",
    "limits": "A limit on the number or age of messages was reached.",
    "overflow": "The server refused the prompt as too long.",
    "refusal": "The server refused turns without their reasoning, so that was put back.",
}
_REASON_OF_ACTION = {"compact": "threshold", "trim": "limits"}
"""For rows from before reasons were recorded."""


@dataclass(frozen=True)
class Compaction:
    row: LedgerRow
    previous: LedgerRow | None
    """The run's last turn before it that reached the model."""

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
        if not follows_compaction(self.row):
            return "It was made in a pause, before a restart or by another hstar, and is not in the totals."
        was_shortened = self.previous is not None and self.previous.action in SHORTENED
        if (
            was_shortened
            and self.before
            and self.before >= ALL_BUT_ROUNDING * (self.row.original_tokens or inf)
        ):
            return "It began again from the full history, as a setting, a choice or the history changed."
        reason = self.row.compaction_reason or _REASON_OF_ACTION[self.row.action]
        if reason == "threshold" and self.row.steered and self.row.threshold == self.row.fullest:
            return f"The prompt outgrew the window, which has room for {count(self.row.fullest)} tokens."
        at = f" of {self.row.threshold:,} tokens" if self.row.threshold else ""
        return _REASONS.get(reason, "").format(at=at)

    @property
    def is_of_whole_history(self) -> bool:
        """An older row knows only what had stayed and gone by then."""
        return self.row.tokens_lost is None

    @property
    def kinds(self) -> list[tuple[str, int, int, int]]:
        """What each kind is called, and its tokens that stayed, went and came back."""
        row = self.row
        now, back = row.tokens_stayed or {}, row.tokens_regained or {}
        went = (row.tokens_went if self.is_of_whole_history else row.tokens_lost) or {}
        return [
            (name, now[kind] - back.get(kind, 0), went.get(kind, 0), back.get(kind, 0))
            for kind, name in KINDS.items()
            if kind in now
        ]

    @property
    def messages(self) -> str:
        """Which ones it removed, shortened or brought back. Empty if that is not known."""
        row, previous = self.row, self.previous
        if not (row.messages and self.is_real) or (previous and not previous.messages):
            return ""
        (removed, cut), (was_removed, was_cut) = _not_whole(row), _not_whole(previous)
        changes = {
            "Removed": removed - was_removed,
            "Shortened": cut - was_cut - was_removed,
            "Brought back in part": cut & was_removed,
            "Brought back": (was_removed | was_cut) - removed - cut,
        }
        return " ".join(f"{verb} {numbered(stretches_of(each))}." for verb, each in changes.items() if each)


@dataclass(frozen=True)
class Account:
    rows: Sequence[LedgerRow]
    """Oldest first."""

    @cached_property
    def sheet(self) -> Sheet:
        return Sheet.of(self.rows)

    @cached_property
    def compactions(self) -> list[Compaction]:
        found, previous, awaited = [], dict[str, LedgerRow](), set[str]()
        for row in self.rows:
            run = row.run or row.conversation
            if follows_compaction(row) or (run not in awaited and _has_less(row, previous.get(run))):
                found.append(Compaction(row, previous.get(run)))
                awaited.add(run)  # its turn may have failed, so that only the next shows what it removed
            if row.input_tokens or row.messages:
                previous[run] = row
                awaited.discard(run)
        return found

    @property
    def seconds(self) -> float:
        return self.sheet.tally.seconds

    @cached_property
    def latest(self) -> LedgerRow:
        """The latest turn whose size is known."""
        return next((row for row in reversed(self.rows) if row.input_tokens), self.rows[-1])

    @property
    def forwarded(self) -> LedgerRow:
        """The latest turn that reached the model."""
        return next((row for row in reversed(self.rows) if row.messages), self.latest)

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
        sheet, tally = self.sheet, self.sheet.tally
        counts = [plural(len(self.rows), "request"), *tally.unanswered, plural(tally.made, "compaction")]
        told = f"{', '.join(counts)}; the model took {tally.time}"
        if tally.made and not tally.totals.estimated_seconds_saved:
            told += " (its speed is not learned yet, so the time saved is unknown)"
        if sheet.tokens_left_out:
            told += f"; {brief(sheet.tokens_left_out)} tokens of history were left out"
        if sheet.instructions_dropped:
            told += f", among them {plural(sheet.instructions_dropped, 'instruction')}"
        return f"{told}. {crowding}" if (crowding := self.crowding) else f"{told}."


def latest_heads(rows: Iterable[LedgerRow]) -> list[LedgerRow]:
    """Each run's latest row that has a head. Its first is estimated before the server has counted it."""
    return list({row.run or row.conversation: row for row in rows if row.head_tokens}.values())


def self_compacting(rows: Iterable[LedgerRow]) -> list[str]:
    """The clients that compacted their own history."""
    return list(dict.fromkeys(row.client_compacted for row in rows if row.client_compacted))


def _has_less(row: LedgerRow, previous: LedgerRow | None) -> bool:
    """Messages have gone since that turn, though the client only added to its history."""
    if not (previous and previous.messages and row.messages) or row.prefix_changed:
        return False
    has_changed = row.messages_removed != previous.messages_removed
    return has_changed and bool(positions_in(row.messages_removed) - positions_in(previous.messages_removed))


def _not_whole(row: LedgerRow | None) -> tuple[set[int], set[int]]:
    return (
        (positions_in(row.messages_removed), positions_in(row.messages_shortened)) if row else (set(), set())
    )
