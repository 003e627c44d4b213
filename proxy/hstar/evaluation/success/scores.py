"""Each arm's results, summed over the checks that every arm has finished."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hstar.evaluation.offline.arms import ARMS, HSTAR
from hstar.evaluation.offline.meter import Work
from hstar.evaluation.statistics import Paired, wilson_interval
from hstar.evaluation.success.journal import CONTROL, CheckResult, EvalJournal, TaskRun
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
    displaced: int | None
    """Checks at which the messages that they depend on had left the prompt."""
    prompt_tokens: int
    """The average size of the prompt with which a check opened."""
    measured: Cost
    """The requests that the server really got."""
    whole_task: Cost
    """Every turn, the scripted ones too, at the speeds that the server showed over all arms."""

    @property
    def success(self) -> float:
        return self.passed / max(1, self.checks)


@dataclass(frozen=True)
class Results:
    controls: int
    controls_passed: int
    checks_by_kind: dict[str, int]
    """Those that the arms met."""
    scores: list[Score]
    hstar_against: dict[str, Paired]


def results_of(journal: EvalJournal, arms: Sequence[str] = ARMS) -> Results | None:
    """None until each of the arms has finished a task."""
    tasks = sorted({each.task for each in journal.attempts})
    if not (done := [task for task in tasks if all(journal.has_finished(task, arm) for arm in arms)]):
        return None
    attempts = {arm: [journal.attempt(task, arm) for task in done] for arm in arms}
    controls = _outcomes([each for each in journal.attempts if each.arm == CONTROL and each.task in done])
    met = _outcomes(attempts[arms[0]])
    kinds = dict.fromkeys((each.kind for each in controls + met), 0) | Counter(each.kind for each in met)
    passes = {arm: [each.passed for each in _outcomes(attempts[arm])] for arm in arms}
    others = [arm for arm in arms if arm != HSTAR] if passes.get(HSTAR) else []
    speeds = journal.speeds()
    return Results(
        controls=len(controls),
        controls_passed=sum(each.passed for each in controls),
        checks_by_kind=kinds,
        scores=[_score(arm, attempts[arm], list(kinds), speeds) for arm in arms],
        hstar_against={arm: Paired.of(passes[HSTAR], passes[arm]) for arm in others},
    )


def _outcomes(attempts: list[TaskRun]) -> list[CheckResult]:
    return [outcome for attempt in attempts for outcome in attempt.outcomes]


def _score(arm: str, attempts: list[TaskRun], kinds: list[str], speeds: Speeds | None) -> Score:
    outcomes = _outcomes(attempts)
    by_kind = {kind: sum(each.passed for each in outcomes if each.kind == kind) for kind in kinds}
    passed, served = sum(by_kind.values()), [work for attempt in attempts for work in attempt.served]
    whole = [work for each in attempts for work in each.script] + [w for each in outcomes for w in each.work]
    estimate = sum(speeds.seconds(*work) for work in whole) if speeds and speeds.decode else None
    displaced = [outcome.displaced for outcome in outcomes]
    # With no check to open, the script's last turn shows the size.
    prompts = [each.work[0] for each in outcomes] or [work for each in attempts for work in each.script[-1:]]
    return Score(
        arm=arm,
        passed=passed,
        checks=len(outcomes),
        interval=wilson_interval(passed, len(outcomes)) if outcomes else (0, 1),
        passed_by_kind=by_kind,
        rereads=sum(outcome.rereads for outcome in outcomes),
        displaced=None if None in displaced else displaced.count(True),
        prompt_tokens=sum(work.depth for work in prompts) // len(prompts),
        measured=Cost.of(served, sum(attempt.seconds for attempt in attempts)),
        whole_task=Cost.of(whole, estimate),
    )
