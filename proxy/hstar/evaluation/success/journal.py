"""What an evaluation has found so far. It is saved after every request, so that a later run can go on."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from hstar.evaluation.offline.meter import Work
from hstar.jsonio import Json
from hstar.learning.curves import Speeds, fit_speeds
from hstar.learning.samples import Sample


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


class CheckResult(BaseModel):
    kind: str
    passed: bool
    rereads: int
    replies: list[str]
    work: list[Work]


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


class EvalJournal(BaseModel):
    setup: EvalSetup
    scale: float | None = None
    """The server's tokens for each estimated one."""
    samples: list[Sample] = []
    first_samples: int = 0
    """How many there were when hstar's arm first ran. It goes by those, so a resumed run compacts alike."""
    attempts: list[TaskRun] = []

    def speeds(self, samples: int | None = None) -> Speeds | None:
        return fit_speeds(self.samples[:samples], cache_works=None) if self.samples else None

    def attempt(self, task: int, arm: str) -> TaskRun:
        for known in self.attempts:
            if (known.task, known.arm) == (task, arm):
                return known
        self.attempts.append(TaskRun(task=task, arm=arm))
        return self.attempts[-1]

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".part")
        draft.write_text(self.model_dump_json(), encoding="utf-8")
        draft.replace(path)


def open_journal(path: Path, setup: EvalSetup) -> EvalJournal:
    if not path.exists():
        return EvalJournal(setup=setup)
    try:
        journal = EvalJournal.model_validate_json(path.read_bytes())
    except ValidationError:
        raise JournalError(f"{path} is not a saved evaluation. Remove it, or give another --out.") from None
    if changed := [name for name, value in setup if getattr(journal.setup, name) != value]:
        raise JournalError(f"{path} is of a run that differs in {', '.join(changed)}. Give another --out.")
    return journal
