"""What drafting from the prompt would gain on some turns, or what it did gain, from the ledger alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile

from hstar.drafting.drafters import DRAFTERS
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import duration, percent

WORTHWHILE = 1.05
"""A smaller speed-up is within the estimate's error."""
FEWEST_TOKENS = 500
"""A few short replies say nothing of the next."""
TELLING_SHARE = 0.75
"""A reply that drafts should cut to this share of its time shows whether the server drafts."""
FEWEST_TELLING = 3


@dataclass(frozen=True)
class Drafting:
    found: str
    change: str = ""

    def __str__(self) -> str:
        return f"{self.found} {self.change}".rstrip()


def drafting_in(rows: Sequence[LedgerRow]) -> Drafting | None:
    """`rows` are oldest first. Only those of the latest model count."""
    answered = [row for row in rows if row.output_tokens and row.outcome == "ok"]
    answered = [row for row in answered if row.model_used == answered[-1].model_used]
    if counted := list(dropwhile(lambda row: not row.draft_tokens, answered)):
        return _as_counted(counted)
    estimated = [row for row in answered if row.drafter in DRAFTERS]
    if _tokens(estimated) < FEWEST_TOKENS:
        return None
    if timed := _as_timed(estimated):
        return timed
    drafter = DRAFTERS[estimated[-1].drafter or ""]
    share = sum(row.draftable_tokens or 0 for row in estimated) / _tokens(estimated)
    drafted = sum(row.drafted_seconds or 0.0 for row in estimated)
    return expected(share, _predicted(estimated), drafted, drafter.advice)


def expected(share: float, plain: float, drafted: float, advice: str) -> Drafting:
    """`share` of the tokens would be accepted drafts. The seconds are 0 if the speeds are unknown."""
    found = f"The server could draft about {percent(share)} of the model's tokens from the prompt"
    if not drafted:
        return Drafting(f"{found}. What that saves is unknown until its speed is learned.")
    if plain < WORTHWHILE * drafted:
        return Drafting(f"{found}, which would not make it noticeably faster.")
    gain = f"about {plain / drafted:.2f} times as fast: {duration(drafted)} instead of {duration(plain)}"
    return Drafting(f"{found}. It would write {gain}.", advice)


def _as_counted(rows: Sequence[LedgerRow]) -> Drafting:
    accepted = sum(row.accepted_tokens or 0 for row in rows)
    drafted = sum(row.draft_tokens or 0 for row in rows)
    found = (
        f"The server drafts: {percent(accepted / _tokens(rows))} of the model's tokens came from drafts, "
        f"and {percent(accepted / drafted)} of the drafted tokens were right."
    )
    return _gained(found, rows, [row for row in rows if row.draft_tokens])


def _as_timed(rows: Sequence[LedgerRow]) -> Drafting | None:
    """Where no drafts are counted, the replies that copy most show by their times whether there are any."""
    copying = [row for row in rows if row.draftable_tokens]
    pace = _pace([row for row in rows if not row.draftable_tokens])
    nearer_drafted = [
        row.decode_seconds < pace * (row.plain_seconds + row.drafted_seconds) / 2
        for row in copying
        if row.decode_seconds
        and row.plain_seconds
        and row.drafted_seconds
        and row.drafted_seconds < TELLING_SHARE * row.plain_seconds
    ]
    if sum(nearer_drafted) < max(FEWEST_TELLING, len(nearer_drafted) / 2):
        return None
    return _gained("The server seems to draft: replies that copy come faster.", rows, copying)


def _gained(found: str, rows: Sequence[LedgerRow], drafted: Sequence[LedgerRow]) -> Drafting:
    """The other replies show how far the curve is from the machine's pace at the time."""
    if not (drafted := _timed(drafted)):
        return Drafting(found)
    chosen = set(map(id, drafted))
    plain = [row for row in _timed(rows) if id(row) not in chosen]
    took = _took([*plain, *drafted])
    without = _took(plain) + _pace(plain) * _predicted(drafted)
    found += f" It wrote for {duration(took)} instead of about {duration(without)}: "
    found += f"{without / took:.2f} times as fast."
    return Drafting(found, "Try the server without drafting." if took > WORTHWHILE * without else "")


def _pace(rows: Sequence[LedgerRow]) -> float:
    """The time that plain replies took, as a share of the predicted one."""
    timed = _timed(rows)
    return _took(timed) / _predicted(timed) if len(timed) >= FEWEST_TELLING else 1.0


def _timed(rows: Iterable[LedgerRow]) -> list[LedgerRow]:
    return [row for row in rows if row.decode_seconds and row.plain_seconds]


def _took(rows: Iterable[LedgerRow]) -> float:
    return sum(row.decode_seconds or 0.0 for row in rows)


def _predicted(rows: Iterable[LedgerRow]) -> float:
    return sum(row.plain_seconds or 0.0 for row in rows)


def _tokens(rows: Iterable[LedgerRow]) -> int:
    return sum(row.output_tokens or 0 for row in rows)
