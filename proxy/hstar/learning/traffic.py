"""Timing requests that shared a server.

A server with one slot takes requests in turn, so each began when the one before it ended. One that
batches reads prompts in turn but writes all replies at once: a reply is held up by every prompt that is
read meanwhile, and each of its tokens by the depth of every other reply. So the time in the queue is
taken off, and the neighbours' work goes into the sample, for the fit to charge at the same prices.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hstar.learning.samples import Load, Measurement, Phase, Sample, samples_of

MAX_UNSETTLED = 256
"""One endless request must not hold back all that ran beside it."""
SAME_BATCH = 0.05
"""First tokens this close, as a share of the wait for them, come from prompts that were read together."""
TYPICAL_PREFILL_GAIN = 30
"""Tokens read in the time of one written. It only places a first token that was not seen."""
UNLIMITED_SLOTS = 1_000_000


class Stretch(NamedTuple):
    start: float
    end: float

    def within(self, other: "Stretch") -> float:
        """The share of this stretch that lies in the other."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared / (self.end - self.start) if shared > 0 else 0.0


@dataclass(eq=False, slots=True)
class _Visit:
    seen: Measurement
    whole: Stretch
    first_token: float
    first_token_seen: bool
    cached: int
    reading: Stretch | None = None
    """From when the server took up the prompt. Known once the visit is settled, or is a neighbour of one."""
    settled: bool = False

    @classmethod
    def of(cls, seen: Measurement, started: float) -> "_Visit":
        cached = seen.prompt_tokens if seen.likely_cached is None else seen.likely_cached
        read, decode, ended = seen.prompt_tokens - cached, seen.seen_decode, started + seen.total_wait
        if decode is None:
            written = seen.output_tokens * TYPICAL_PREFILL_GAIN
            decode = seen.total_wait * written / max(1, read + written)
        first_token = max(started, ended - decode)
        return cls(seen, Stretch(started, ended), first_token, seen.seen_decode is not None, cached)

    @property
    def writing(self) -> Stretch:
        return Stretch(self.first_token, self.whole.end)


class Traffic:
    """The recent requests for one model on one server. Times are on any one steady clock."""

    def __init__(self) -> None:
        self._visits: list[_Visit] = []
        self._batches = False

    def add(self, seen: Measurement, started: float) -> None:
        visit = _Visit.of(seen, started)
        self._batches = self._batches or any(_ran_together(visit, other) for other in self._visits)
        self._visits.append(visit)

    def settle(self, oldest_running: float, slots: int | None) -> list[tuple[Measurement, list[Sample]]]:
        """What is shown by each request that ended before the oldest one still running began.

        Without `slots`, the server is taken to have one until it is seen to batch.
        """
        slots = slots or (UNLIMITED_SLOTS if self._batches else 1)
        waiting = [visit for visit in self._visits if not visit.settled]
        overdue = waiting[:-MAX_UNSETTLED]
        due = [visit for visit in waiting if visit.whole.end <= oldest_running or visit in overdue]
        samples = [(visit.seen, self._samples(visit, slots)) for visit in due]
        for visit in due:
            visit.settled = True
        needed_from = min([oldest_running, *(each.whole.start for each in waiting if not each.settled)])
        self._visits = [each for each in self._visits if each.whole.end > needed_from][-2 * MAX_UNSETTLED :]
        return samples

    def _samples(self, visit: _Visit, slots: int) -> list[Sample]:
        seen, others = visit.seen, self._neighbours(visit)
        reading = self._reading(visit, slots)
        if not others or reading.start >= visit.whole.end:
            return samples_of(seen)  # it ran beside requests of which nothing is known
        alone = replace(
            seen,
            queued=False,
            shared=False,
            first_token_wait=seen.first_token_wait and max(0.0, reading.end - reading.start),
            total_wait=visit.whole.end - reading.start,
        )
        if slots == 1:
            return samples_of(alone)
        stretches = {
            Phase.PREFILL: reading,
            Phase.DECODE: visit.writing,
            Phase.BOTH: Stretch(reading.start, visit.whole.end),
        }
        return [
            sample._replace(load=self._load(visit, sample, stretches[sample.phase], others, slots))
            for sample in samples_of(alone)
        ]

    def _neighbours(self, visit: _Visit) -> list[_Visit]:
        return [other for other in self._visits if other is not visit and other.whole.within(visit.whole)]

    def _reading(self, visit: _Visit, slots: int) -> Stretch:
        if visit.reading is None:
            arrived, first_token = visit.whole.start, visit.first_token
            ahead = [other for other in self._neighbours(visit) if other.whole.start < arrived]
            slot_free = sorted((other.whole.end for other in ahead), reverse=True)[slots - 1 : slots]
            began = max([arrived, *slot_free])
            if visit.first_token_seen:
                apart = first_token - SAME_BATCH * (first_token - arrived)
                began = max([began, *(each.first_token for each in ahead if each.first_token < apart)])
            else:
                share = visit.whole.within(Stretch(arrived, first_token))
                visit.first_token = began + share * (visit.whole.end - began)
            visit.reading = Stretch(began, visit.first_token)
        return visit.reading

    def _load(
        self, visit: _Visit, sample: Sample, stretch: Stretch, others: Sequence[_Visit], slots: int
    ) -> Load:
        read = read_depth = written = written_depth = 0.0
        for other in others:
            depth = other.seen.prompt_tokens
            tokens = (depth - other.cached) * self._reading(other, slots).within(stretch)
            read, read_depth = read + tokens, read_depth + tokens * (other.cached + depth) / 2
            # While two replies are being written, each step of the batch adds a token to both.
            tokens = min(sample.generated * visit.writing.within(other.writing), other.seen.output_tokens)
            written, written_depth = written + tokens, written_depth + tokens * depth
        return Load(round(read), round(read_depth), round(written), round(written_depth))


def _ran_together(one: _Visit, other: _Visit) -> bool:
    """Whether the later of the two wrote before the earlier had ended, or overtook it."""
    earlier, later = sorted((one, other), key=lambda visit: visit.whole.start)
    wrote_at = later.first_token if later.first_token_seen else later.whole.end
    return wrote_at < earlier.whole.end - SAME_BATCH * earlier.seen.total_wait
