"""One request's state, filled in as it goes through the pipeline."""

from dataclasses import dataclass, field
from time import monotonic, time

from hstar.conversation.decide import Assessment
from hstar.conversation.memory import Conversation
from hstar.conversation.prompt import Prompt
from hstar.conversation.track import Track
from hstar.dialects.base import Dialect, Request, Usage
from hstar.dialects.transcript import Transcript
from hstar.server.access import Caller
from hstar.server.dispatch import Answer
from hstar.server.exchange import Exchange
from hstar.server.upstreams import Route
from hstar.settings import Tuning
from hstar.store.rows import LedgerRow
from hstar.telemetry.events import Event


@dataclass(slots=True)
class Compaction:
    """What a compaction cost the client before its request could go."""

    making_seconds: float = 0.0
    rebuild_seconds: float = 0.0
    warmed_to: int | None = None
    """The compacted prompt's size, if it was prefilled ahead of the turn."""


@dataclass(slots=True)
class Attempt:
    """A turn on one model."""

    route: Route
    track: Track
    assessment: Assessment
    sent: Prompt
    """The assessment's prompt, except in shadow mode."""
    compaction: Compaction | None = None


@dataclass
class Turn:
    exchange: Exchange
    dialect: Dialect
    caller: Caller
    arrived: float = field(default_factory=monotonic)
    events: list[Event] = field(default_factory=list)

    raw: bytes = b""
    request: Request = field(init=False)
    model: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    """The client's, as far as an upstream may see them."""
    bypass: bool = False

    conversation: Conversation | None = None
    """None if the request is to pass untouched."""
    transcript: Transcript = field(init=False)
    attempt: Attempt | None = None
    answer: Answer | None = None
    error: str | None = None
    """The code of the error that ended it."""
    usage: Usage | None = None
    """The answer's usage with that of repairs added, if there were any."""

    def __post_init__(self) -> None:
        caller = self.caller
        self.row = LedgerRow(
            time=time(), tenant=caller.tenant, workspace=caller.workspace, dialect=self.dialect.name
        )

    @property
    def tuning(self) -> Tuning:
        return self.caller.tuning

    @property
    def may_change(self) -> bool:
        return not (self.bypass or self.tuning.shadow)
