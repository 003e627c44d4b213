"""Each arm's results, summed over the checks that every arm has finished."""

from collections import defaultdict
from dataclasses import dataclass

from hstar.evaluation.offline.arms import ARMS
from hstar.evaluation.offline.meter import Work
from hstar.evaluation.statistics import wilson_interval
from hstar.evaluation.success.checks import KINDS
from hstar.evaluation.success.journal import EvalJournal, TaskRun
from hstar.learning.curves import Speeds


@dataclass(frozen=True)
class Cost:
    seconds: float | None
    prefilled: int
    generated: int

    @classmethod
    def of(cls, work: list[Work], seconds: float | None) -> "Cost":
        return cls(seconds, sum(each.prefilled for each in work), sum(each.generated for each in work))


@dataclass(frozen=True)
class Score:
    arm: str
    passed: int
    checks: int
    interval: tuple[float, float]
    passed_by_kind: dict[str, int]
    rereads: int
    prompt_tokens: int
    """The average size of the prompt with which a check opened."""
    measured: Cost
    """The requests that the server really got."""
    whole_task: Cost
    """Every turn, the scripted ones too, at the speeds that the server showed over all arms."""

    @property
    def success(self) -> float:
        return self.passed / self.checks


def scores_of(journal: EvalJournal) -> list[Score]:
    """Empty until every arm has finished a task."""
    by_task = defaultdict(list)
    for attempt in journal.attempts:
        if len(attempt.outcomes) == journal.setup.checks * len(KINDS):
            by_task[attempt.task].append(attempt)
    done = [attempt for attempts in by_task.values() if len(attempts) == len(ARMS) for attempt in attempts]
    speeds = journal.speeds()
    return [_score(arm, [each for each in done if each.arm == arm], speeds) for arm in ARMS if done]


def _score(arm: str, attempts: list[TaskRun], speeds: Speeds | None) -> Score:
    outcomes = [outcome for attempt in attempts for outcome in attempt.outcomes]
    by_kind = {kind: sum(each.passed for each in outcomes if each.kind == kind) for kind in KINDS}
    passed, served = sum(by_kind.values()), [work for attempt in attempts for work in attempt.served]
    whole = [work for each in attempts for work in each.script] + [w for each in outcomes for w in each.work]
    estimate = sum(speeds.seconds(*work) for work in whole) if speeds and speeds.decode else None
    return Score(
        arm=arm,
        passed=passed,
        checks=len(outcomes),
        interval=wilson_interval(passed, len(outcomes)),
        passed_by_kind=by_kind,
        rereads=sum(outcome.rereads for outcome in outcomes),
        prompt_tokens=sum(outcome.work[0].depth for outcome in outcomes) // len(outcomes),
        measured=Cost.of(served, sum(attempt.seconds for attempt in attempts)),
        whole_task=Cost.of(whole, estimate),
    )
