"""What an evaluation has found so far. It is saved after every request, so that a later run can go on."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from hstar.evaluation.offline.arms import ARMS
from hstar.evaluation.offline.meter import Work
from hstar.jsonio import Json
from hstar.learning.curves import Speeds, fit_speeds
from hstar.learning.samples import Sample

CONTROL = "control"
"""It is kept like an arm. It meets every check, and the arms meet those that it passed."""
_KINDS_BEFORE_CONTROLS = 6


class JournalError(Exception):
    """The saved run cannot be resumed."""


class EvalSetup(BaseModel):
    """What must stay the same for two runs to add up."""

    version: str
    server: str
    model: str
    window: int
    tokens: int
    checks: int
    seed: int
    protocol: str
    questions: bool
    reply_tokens: int
    extra_body: Json
    tuning: Json
    transcripts: list[str] = []
    """The paths that were given, if the tasks are the user's own conversations."""


class CheckResult(BaseModel):
    kind: str
    passed: bool
    rereads: int
    replies: list[str]
    work: list[Work]
    displaced: bool | None = None
    """Whether the messages that it depends on had left the prompt."""
    action: str = ""
    """On a user's transcript, a hash of what the model did. It stands in for the replies."""


class TaskRun(BaseModel):
    """One arm on one task."""

    task: int
    arm: str
    summaries: list[str] = []
    script: list[Work] = []
    """What the scripted turns and the summaries would have taken."""
    outcomes: list[CheckResult] = []
    seconds: float = 0
    served: list[Work] = []
    """What the server really did."""
    finished: bool = False


class EvalJournal(BaseModel):
    setup: EvalSetup
    scale: float | None = None
    """The server's tokens for each estimated one."""
    samples: list[Sample] = []
    first_samples: int = 0
    """How many there were when hstar's arm first ran. It goes by those, so a resumed run compacts alike."""
    attempts: list[TaskRun] = []
    has_controls: bool = False
    set_aside: list[TaskRun] = []
    """Tasks that were left unfinished before there were controls. Their checks have changed since."""

    def speeds(self, samples: int | None = None) -> Speeds | None:
        return fit_speeds(self.samples[:samples], cache_works=None) if self.samples else None

    def attempt(self, task: int, arm: str) -> TaskRun:
        for known in self.attempts:
            if (known.task, known.arm) == (task, arm):
                return known
        self.attempts.append(TaskRun(task=task, arm=arm))
        return self.attempts[-1]

    def has_finished(self, task: int, arm: str) -> bool:
        return any((known.task, known.arm, known.finished) == (task, arm, True) for known in self.attempts)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".part")
        draft.write_text(self.model_dump_json(), encoding="utf-8")
        draft.replace(path)


def open_journal(path: Path, setup: EvalSetup) -> EvalJournal:
    if not path.exists():
        return EvalJournal(setup=setup, has_controls=True)
    try:
        journal = EvalJournal.model_validate_json(path.read_bytes())
    except ValidationError:
        raise JournalError(f"{path} is not a saved evaluation. Remove it, or give another --out.") from None
    if changed := [name for name, value in setup if getattr(journal.setup, name) != value]:
        raise JournalError(f"{path} is of a run that differs in {', '.join(changed)}. Give another --out.")
    if not journal.has_controls:
        _bring_up_to_date(journal)
    return journal


def _bring_up_to_date(journal: EvalJournal) -> None:
    """A task that every arm had finished counts as it stands. Any other starts again."""
    attempts = journal.attempts
    for attempt in attempts:
        attempt.finished = len(attempt.outcomes) == journal.setup.checks * _KINDS_BEFORE_CONTROLS
    done = {each.task for each in attempts if all(journal.has_finished(each.task, arm) for arm in ARMS)}
    journal.attempts = [each for each in attempts if each.task in done]
    journal.set_aside = [each for each in attempts if each.task not in done]
    journal.has_controls = True
