"""What came of a run's steering, and what each button would do.

What has happened is told from the row of the latest prompt that reached the model, never from the wish.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hstar.runs.contents import stretches_of
from hstar.runs.steering import Steering
from hstar.runs.widening import RESTORED_SHARE, Keeping, Outlook
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import numbered, plural
from hstar.telemetry.tally import SHORTENED

_QUARTER = "With their calls and results, kept messages may take a quarter of the usable window."
_KEPT = {
    Keeping.WHOLE: "Kept whole at your request: {}.",
    Keeping.CUT: "Kept at your request, but as a rule in the settings shortened it: {}.",
    Keeping.NO_ROOM: "Not back yet, for want of room until the next compaction: {}.",
    Keeping.TOO_LARGE: "Not kept, because too large: {}. " + _QUARTER,
    Keeping.ABSENT: "Not kept, because the client no longer sends it: {}.",
}


class Banner(NamedTuple):
    text: str
    is_fulfilled: bool = True


@dataclass(frozen=True)
class Wishes:
    steering: Steering
    row: LedgerRow
    """Of the latest prompt that reached the model."""

    @property
    def is_pending(self) -> bool:
        return self.row.steered != self.steering.changed

    @property
    def banners(self) -> list[Banner]:
        return list(self._banners())

    @property
    def restoring(self) -> str:
        """What that button would do."""
        row, size, limit = self.row, self.row.original_tokens, self.row.fullest or self.row.window
        if row.action not in SHORTENED:
            return "The model has every message already, so this only stops compacting."
        if not (size and limit) or size <= limit:
            about = f", about {size:,} tokens," if size else ""
            return f"The model gets the full history{about} if that still fits, and compacting stops."
        aim = round(RESTORED_SHARE * limit)
        too_long = f"The full history, about {size:,} tokens, does not fit in {limit:,}."
        if (row.input_tokens or 0) >= aim:
            return f"{too_long} The prompt is too full for any to come back, so this only stops compacting."
        return (
            f"{too_long} The newest removed messages come back as far as they fit in {aim:,}, "
            "nothing is taken away, and compacting stops."
        )

    @property
    def stopping(self) -> str:
        """Likewise."""
        if self.row.threshold and self.row.threshold == self.row.fullest and not self.steering.stopped:
            return f"{self._limit} That is its threshold anyway, so only early compactions and trims stop."
        return f"The prompt stays as it is, and grows. {self._limit}"

    @property
    def _limit(self) -> str:
        limit, window = self.row.fullest, self.row.window
        told = "This run is compacted only if it outgrows the window"
        if not (limit and window):
            return f"{told}."
        return f"{told}: past {limit:,} tokens, which leaves {window - limit:,} of {window:,} for the reply."

    def _banners(self) -> Iterator[Banner]:
        steering, row = self.steering, self.row
        is_owed = self.is_pending and steering.owes_restoring(row.steered)
        if self.is_pending:
            outlook = f" {self.restoring}" if is_owed else ""
            yield Banner(f"Your latest choice takes effect on the agent's next request.{outlook}", False)
        if steering.stopped and steering.restored and not is_owed:
            yield self._restored()
        if steering.stopped:
            yield Banner(self._limit)
        for keeping, words in _KEPT.items():
            if positions := (row.messages_kept or {}).get(keeping):
                yield Banner(words.format(numbered(stretches_of(set(positions)))), keeping is Keeping.WHOLE)
        if steering.kept and not (row.messages_kept or self.is_pending):
            yield Banner(f"You asked to keep {plural(len(steering.kept), 'message')}.", False)

    def _restored(self) -> Banner:
        row = self.row
        fates = {"lacks": row.messages_removed, "has only part of": row.messages_shortened}
        lacking = " and ".join(f"{fate} {numbered(each)}" for fate, each in fates.items() if each)
        if not (lacking or row.action in SHORTENED):
            return Banner("The model has the full history.")
        told = (
            f"The model does not have the full history{f': its latest prompt {lacking}' if lacking else ''}."
        )
        if row.action not in SHORTENED:
            told += " A rule in the settings shortens those as they arrive."
        elif row.original_tokens and row.fullest and row.original_tokens > row.fullest:
            told += f" The history is about {row.original_tokens:,} tokens, and {row.fullest:,} fit."
        return Banner(told, False)


def keeping_told(outlook: Outlook, is_chosen: bool) -> str:
    """Beside a message: what keeping it would do, or once it is chosen, what it does."""
    match outlook.keeping:
        case Keeping.TOO_LARGE | Keeping.ABSENT:
            return f"Too large to keep. {_QUARTER}"
        case Keeping.NO_ROOM:
            comes = "comes" if is_chosen else "would come"
            return f"There is no room for it now, so it {comes} back at the next compaction."
    cut = " A rule in the settings shortens it all the same." if outlook.keeping is Keeping.CUT else ""
    if not outlook.added:
        return ("Kept." if is_chosen else "Keeping it protects it from compaction.") + cut
    told = (
        "Kept from the next request on, if there is still room. It adds" if is_chosen else "Keeping it adds"
    )
    due = " The prompt then passes its threshold, so the turn after is compacted." if outlook.is_due else ""
    return f"{told} about {outlook.added:,} tokens, and takes nothing away.{due}{cut}"
