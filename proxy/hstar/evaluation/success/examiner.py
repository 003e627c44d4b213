"""What scripted tasks and the user's transcripts share: the order of the arms, and how each is set up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TypeVar

from hstar.conversation.assess import Conditions
from hstar.evaluation.client import ChatClient, RequestFailed
from hstar.evaluation.offline import arms
from hstar.evaluation.offline.meter import Meter
from hstar.evaluation.showing import Bar
from hstar.evaluation.success.journal import CONTROL, CheckResult, EvalJournal, TaskRun
from hstar.evaluation.success.model import Examinee, items_of
from hstar.jsonio import Json
from hstar.learning.workload import WorkloadStats
from hstar.messages.actions import after_thinking
from hstar.messages.items import Item, Role
from hstar.recordings.recording import turn_starts
from hstar.settings import Tuning

PREFILL_STAGES = 8
STAGE_REPLY_TOKENS = 8
LEAST_CREDIBLE_SCALE = 0.6
"""Below this, the server has counted less than it was sent."""

_Check = TypeVar("_Check")


@dataclass(frozen=True)
class Examiner:
    client: ChatClient
    journal: EvalJournal
    path: Path
    tuning: Tuning
    bar: Bar
    compared: Sequence[str] = arms.ARMS

    def to_do(self, task: int, turn: int) -> list[str]:
        """The arms' order turns, so that a machine that heats up or gets busy favours none."""
        names = [name for name in self.compared if not self.journal.has_finished(task, name)]
        if names and not self.journal.has_finished(task, CONTROL):
            return [CONTROL, *_turned(names, turn)]
        return _turned(names, turn)

    def model(self, task: int, arm: str, tools: list[Json] | None) -> Examinee:
        journal, setup = self.journal, self.journal.setup
        fixed = {"model": setup.model, "temperature": 0} | ({"tools": tools} if tools else {})
        attempt, save = journal.attempt(task, arm), partial(journal.save, self.path)
        return Examinee(self.client, fixed | setup.extra_body, journal, attempt, self.meter(tools), save)

    def meter(self, tools: list[Json] | None) -> Meter:
        return Meter.beside(tools, self.journal.scale or 1.0)

    def remaining(self, checks: Sequence[_Check], attempt: TaskRun) -> Sequence[_Check]:
        """A check that fails its control could tell no arm from another, so no time is spent on it."""
        if attempt.arm != CONTROL:
            controls = self.journal.attempt(attempt.task, CONTROL).outcomes
            checks = list(compress(checks, (control.passed for control in controls)))
        self.bar.expect(len(checks) - len(attempt.outcomes))
        return checks[len(attempt.outcomes) :]

    def record(self, attempt: TaskRun, outcome: CheckResult) -> None:
        attempt.outcomes.append(outcome)
        self.journal.save(self.path)
        self.bar.step()

    def finish(self, attempt: TaskRun) -> None:
        attempt.finished = True
        self.journal.save(self.path)

    async def prefill(self, model: Examinee, messages: list[Json]) -> None:
        """In stages, which shows the server's speed at each depth for hardly any more work."""
        ends = turn_starts(messages)
        for end in reversed(ends[:: -max(1, len(ends) // PREFILL_STAGES)]):
            await model.ask(messages[:end], STAGE_REPLY_TOKENS, may_act=False)

    async def calibrate(self, model: Examinee, messages: list[Json]) -> None:
        """Once, on a whole history, which also shows whether the server cuts it without saying so."""
        if self.journal.scale is not None:
            return
        await self.prefill(model, messages)
        estimate = self.meter(model.tools).serve(model.cache.held[:-1], ()).depth
        if (scale := model.attempt.served[-1].depth / estimate) < LEAST_CREDIBLE_SCALE:
            raise RequestFailed("the server cut the task short. Raise its window, or lower --window.")
        self.journal.scale = scale

    def arm(self, name: str, model: Examinee, meter: Meter) -> arms.Arm:
        journal, setup = self.journal, self.journal.setup
        window = round((setup.window - setup.reply_tokens) / meter.scale) - meter.fixed
        full_share = min(1, (setup.window * arms.FULL_SHARE / meter.scale - meter.fixed) / window)
        match name:
            case arms.HSTAR:
                journal.first_samples = journal.first_samples or len(journal.samples)
                speeds = journal.speeds(journal.first_samples)
                learned = speeds if speeds and speeds.progress >= 1 else None
                conditions = Conditions(self.tuning, setup.window, learned, setup.reply_tokens)
                typical = WorkloadStats(token_scale=meter.scale)
                return arms.Hstar.starting(conditions, typical, model.tools)
            case arms.DROP:
                return arms.DropOldest(window, full_share)
            case arms.SUMMARY:
                saved = iter(list(model.attempt.summaries))
                return arms.Summarise(window, full_share, write=partial(self._summary, model, meter, saved))
        return arms.Whole()

    async def _summary(
        self, model: Examinee, meter: Meter, saved: Iterator[str], messages: list[Json]
    ) -> str:
        if (summary := next(saved, None)) is None:
            setup = self.journal.setup
            # A model that reasons needs as much room for that as in any other reply.
            most = round(setup.window * arms.SUMMARY_SHARE) + setup.reply_tokens
            written = (await model.ask(messages, most, may_act=False)).text
            if not (summary := written[after_thinking(written) :].strip()):
                raise RequestFailed("the model wrote an empty summary. If it reasons, raise --reply-tokens.")
            if not setup.transcripts:  # or the journal would hold the user's text
                model.attempt.summaries.append(summary)
        model.attempt.script.append(meter.serve(items_of(messages), [Item(Role.ASSISTANT, summary)]))
        return summary


def _turned(names: list[str], turn: int) -> list[str]:
    first = turn % max(1, len(names))
    return names[first:] + names[:first]
