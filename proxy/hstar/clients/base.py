"""What there is to know about a client."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from hstar.clients.setup import Launch, Overrides
from hstar.clients.transcript import Gathered
from hstar.dialects.shapes import BadShape
from hstar.jsonio import Json


class OwnCompaction(NamedTuple):
    """How a client shows that it has compacted by itself, and what stops it."""

    user_agent: str
    """How its User-Agent header begins."""
    wording: str
    """What it puts before or after its summary."""
    remedy: str


class Client(ABC):
    name: str
    programs: tuple[str, ...]
    own_compaction: OwnCompaction | None = None
    usual_head: int | None = None
    """Tokens of system prompt and tools in an empty project, where they are enough to crowd a window."""
    widest_window: int | None = None
    """In a wider one it may compact before hstar does, whatever it is told."""
    lean_loss: str | None = None
    """What the user gives up in its lean set-up, if it has one."""
    passing_notes: tuple[str, ...] = ()
    """How the notes begin that it adds to the end of the newest user message, and takes back at the next."""

    @abstractmethod
    def set_up(self, launch: Launch) -> Overrides:
        """Point it at hstar, give it its model, and stop it from compacting. Raises LaunchError."""

    def may_compact_in(self, window: int | None) -> bool:
        return bool(self.widest_window and window and window > self.widest_window)


class LoggingClient(Client):
    """Its transcript has one JSON record on each line.

    Its own summaries are left out, since with hstar in its place the history would have gone on.
    """

    @abstractmethod
    def wrote(self, record: Json) -> bool:
        """Is this a record that no other client writes?"""

    @abstractmethod
    def add(self, record: Json, to: Gathered) -> None:
        """Raises BadShape."""

    def thread(self, records: list[Json]) -> list[Json]:
        """The records that make up the conversation."""
        return records

    def read(self, records: list[Json]) -> tuple[Gathered, int]:
        """With the number of records that could not be read."""
        gathered, broken = Gathered(), 0
        for record in self.thread(records):
            try:
                self.add(record, gathered)
            except BadShape:
                broken += 1
        return gathered, broken
