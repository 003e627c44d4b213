"""The ways of keeping a history within a window that are compared.

An arm turns the client's whole history into the messages to send. Its `fork` carries on from there
for one check, and compacts only if the window is full, so that all checks share a cached prefix.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from hstar.compactor.compactor import Change, Compactor
from hstar.conversation.assess import Conditions
from hstar.conversation.cell import StateCell
from hstar.conversation.decide import Assessment, Rules
from hstar.conversation.forwarding import Recipient, forwarded
from hstar.conversation.prompt import Prompt
from hstar.conversation.savings import CompactionCost
from hstar.conversation.state import ConversationState
from hstar.dialects.registry import CHAT
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.evaluation.offline.meter import Reader, Work
from hstar.jsonio import Json
from hstar.learning.samples import Measurement
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import turn_starts

WHOLE, HSTAR, DROP, SUMMARY = ARMS = ("no compaction", "hstar", "drop oldest", "summary at 80%")

FULL_SHARE = 0.8
KEPT_SHARE = 0.5
"""Dropping goes in steps, as the cache would break on every turn otherwise."""
SUMMARY_SHARE = 0.1
WORDS_PER_TOKEN = 0.6

_ASK_FOR_SUMMARY = (
    "Stop here, and run no command. The messages above will be replaced by your summary of them. "
    "Write it now, as a list: every rule and open request from the user, and the names, values and "
    "failures that you may need later. Use at most {words} words."
)
_SUMMARY_LEAD = "Summary of the conversation so far:"


class Arm(ABC):
    @abstractmethod
    async def fit(self, history: list[Json]) -> list[Json]: ...

    @abstractmethod
    def fork(self) -> "Arm": ...

    def served(self, work: Work) -> None:  # noqa: B027 (only hstar learns from it)
        """What the messages from the last `fit` cost."""


class Whole(Arm):
    async def fit(self, history: list[Json]) -> list[Json]:
        return history

    def fork(self) -> Self:
        return self


@dataclass
class Hstar(Arm):
    """The proxy's own steps: its compactor rewrites each request, and its cell learns from each reply."""

    compactor: Compactor
    tools: list[Json] | None
    making_seconds: float
    """What a compaction is taken to cost. The time that it takes here would differ from run to run."""
    compactions: tuple[Change, ...] = ()
    _transcript: Transcript = field(default_factory=Transcript)
    _sent: Prompt | None = None

    @classmethod
    def starting(cls, conditions: Conditions, typical: WorkloadStats, tools: list[Json] | None) -> Self:
        cell = StateCell(ConversationState.starting_from(typical))
        return cls(Compactor(cell, conditions, Rules.of(conditions.tuning)), tools, typical.making_seconds)

    async def fit(self, history: list[Json]) -> list[Json]:
        """The history must extend the one before."""
        request, known = CHAT.read({"messages": history, "tools": self.tools}), self._transcript
        first_sight = self.compactor.rules.first_sight
        self._transcript = read_transcript(CHAT, request, first_sight, known, len(known.messages))
        assessment, change = await self.compactor.advance(self._transcript)
        if change and change.is_compaction:
            self.compactions += (change,)
        self._sent = assessment.prompt
        messages: list[Json] = forwarded(CHAT, request, self._sent, Recipient("")).body["messages"]
        return messages

    @property
    def latest(self) -> Assessment:
        return self.compactor.current(self._transcript)

    def served(self, work: Work) -> None:
        assert self._sent
        cell, speeds = self.compactor.cell, self.compactor.conditions.speeds
        tokens = cell.state.calibration.tokens(self._sent.size)  # there is no server to count them
        seen = Measurement(
            at=0,
            prompt_tokens=tokens,
            output_tokens=work.generated,
            cached_tokens=max(0, tokens - work.prefilled),
            total_wait=speeds.seconds(*work) if speeds else 0,
        )
        cost = CompactionCost(self.making_seconds) if cell.state.owes_rebuild else None
        cell.took_turn(self._sent, seen, speeds, cost)

    def fork(self) -> Self:
        cell, conditions = self.compactor.cell.forked(), self.compactor.conditions
        when_full = replace(conditions, tuning=conditions.tuning.model_copy(update={"threshold": "100%"}))
        return replace(self, compactor=replace(self.compactor, cell=cell, conditions=when_full))


@dataclass
class _Cutting(Arm):
    """Sends the task, and the history from `start` on. The task is all before the model's first turn."""

    window: int
    """In estimated tokens."""
    full_share: float = FULL_SHARE
    start: int = 0
    task: Sequence[Json] = ()
    reader: Reader = field(default_factory=Reader)

    async def fit(self, history: list[Json]) -> list[Json]:
        if self._size_from(history, self.start) > self.window * self.full_share:
            steps = turn_starts(history)
            if later := [at for at in steps[1:] if at > self.start]:
                if not self.start:
                    self.task, self.start = history[: steps[0]], steps[0]
                await self._cut(history, later)
        return self._from(history, self.start)

    def fork(self) -> Self:
        return replace(self, full_share=1)

    @abstractmethod
    async def _cut(self, history: list[Json], steps: list[int]) -> None:
        """Move `start` to one of the steps."""

    def _from(self, history: list[Json], start: int) -> list[Json]:
        return [*self.task, *history[start:]]

    def _size_from(self, history: list[Json], start: int) -> int:
        return sum(item.size for item in self.reader.items(self._from(history, start)))


class DropOldest(_Cutting):
    async def _cut(self, history: list[Json], steps: list[int]) -> None:
        fitting = (at for at in steps if self._size_from(history, at) <= self.window * KEPT_SHARE)
        self.start = next(fitting, steps[-1])


@dataclass(kw_only=True)
class Summarise(_Cutting):
    """Keeps the task, the model's summary and the newest step."""

    write: Callable[[list[Json]], Awaitable[str]]

    async def _cut(self, history: list[Json], steps: list[int]) -> None:
        request = _ASK_FOR_SUMMARY.format(words=round(self.window * SUMMARY_SHARE * WORDS_PER_TOKEN))
        summary = await self.write(_with_words(self._from(history[: steps[-1]], self.start), request))
        task = history[: turn_starts(history)[0]]
        self.task, self.start = _with_words(task, f"{_SUMMARY_LEAD}\n{summary}"), steps[-1]


def _with_words(messages: list[Json], words: str) -> list[Json]:
    """Strict templates take a user message only after the assistant's."""
    *earlier, last = messages
    if last["role"] == "user":
        return [*earlier, last | {"content": f"{last['content']}\n\n{words}"}]
    return [*messages, {"role": "assistant", "content": "Done."}, {"role": "user", "content": words}]
