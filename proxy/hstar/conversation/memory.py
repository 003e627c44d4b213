"""Recent runs' transcripts and states, so that a turn pays only for the messages that are new.

This is a cache, and decides nothing. Any transcript that begins as a request does can save reading it,
whoever's it is. The state is the run's own.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from random import Random

import orjson

from hstar.conversation.cell import StateCell
from hstar.conversation.identity import Kin, Kinship
from hstar.conversation.state import ConversationState
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, first_message, read_transcript, shared_messages
from hstar.learning.workload import WorkloadStats
from hstar.sanitize.first_sight import FirstSight

CAPACITY_BYTES = 24 * 1024 * 1024
"""In bytes of request body. A conversation that is forgotten is read again, and finds its plan again."""
LEAST_BYTES = 32 * 1024
"""What a short conversation counts for, since its state outweighs its text."""
ACTIVE_SECONDS = 300.0
"""An agent that was heard from this lately is expected back."""

_Opening = tuple[str, str, int]


@dataclass(eq=False)
class Conversation:
    transcript: Transcript
    opening: _Opening
    size: int = 0
    expected_until: float = 0.0
    cells: dict[str, StateCell] = field(default_factory=dict)
    """By model."""

    def cell_for(self, model: str, typical: WorkloadStats, basis: str = "") -> StateCell:
        """A new basis gets a new cell, out of reach of any work that is still going on under the old one."""
        if (cell := self.cells.get(model)) is None:
            self.cells[model] = StateCell(ConversationState.starting_from(typical), basis)
        elif cell.basis != basis:
            self.cells[model] = cell.rebased(basis)
        return self.cells[model]


class Memory:
    def __init__(self, capacity: int = CAPACITY_BYTES) -> None:
        self._capacity, self._used = capacity, 0
        self._by_run: OrderedDict[str, Conversation] = OrderedDict()
        """The first is the next to be forgotten."""
        self._by_opening: dict[_Opening, list[Conversation]] = {}
        self._chance = Random(0)

    def read(self, workspace: str, dialect: Dialect, request: Request, rules: FirstSight) -> Conversation:
        """The request as a conversation that is nobody's yet."""
        opening = (workspace, dialect.name, hash(orjson.dumps(first_message(request))))
        shared, closest = _closest(request, self._by_opening.get(opening, ()))
        known = closest.transcript if closest else Transcript()
        return Conversation(read_transcript(dialect, request, rules, known, shared), opening)

    def hold(
        self, conversation: Conversation, kinship: Kinship, body_bytes: int, now: float
    ) -> Transcript | None:
        """Give it its run's state, and keep it. Returns the transcript that it goes on from."""
        if before := self._forget(kinship.run.id):
            conversation.cells = before.cells
        elif kinship.inherits and (before := self._by_run.get(kinship.parent or "")):
            conversation.cells = {model: cell.forked() for model, cell in before.cells.items()}
        is_expected_back = conversation.transcript.model_turns and kinship.kin is not Kin.SIDE_REQUEST
        conversation.expected_until = now + ACTIVE_SECONDS if is_expected_back else now
        conversation.size = min(self._capacity, max(LEAST_BYTES, body_bytes))
        while self._used + conversation.size > self._capacity:
            self._forget(self._most_dispensable(now))
        self._keep(kinship.run.id, conversation)
        return before.transcript if before else None

    def only(self, workspaces: Collection[str]) -> "Memory":
        """A copy with their conversations alone, which the others' requests in flight cannot add to."""
        kept = Memory(self._capacity)
        for run, conversation in self._by_run.items():
            if conversation.opening[0] in workspaces:
                kept._keep(run, conversation)
        return kept

    def _keep(self, run: str, conversation: Conversation) -> None:
        self._by_run[run] = conversation
        self._by_opening.setdefault(conversation.opening, []).append(conversation)
        self._used += conversation.size

    def _most_dispensable(self, now: float) -> str:
        """Among agents that take turns the longest unheard is the next to speak, so there chance decides."""
        run, oldest = next(iter(self._by_run.items()))
        return run if oldest.expected_until <= now else self._chance.choice(list(self._by_run))

    def _forget(self, run: str) -> Conversation | None:
        if conversation := self._by_run.pop(run, None):
            self._used -= conversation.size
            alike = self._by_opening[conversation.opening]
            alike.remove(conversation)
            if not alike:
                del self._by_opening[conversation.opening]
        return conversation


def _closest(request: Request, known: Iterable[Conversation]) -> tuple[int, Conversation | None]:
    """The shortest of those that share the most messages with the request, and how many that is."""
    messages, most, closest = request.history, 0, None
    for each in known:
        theirs = each.transcript.messages
        needed = most + (closest is not None and len(theirs) >= len(closest.transcript.messages))
        # One comparison rules out nearly every rollout but the right one.
        last = slice(needed - 1, needed)
        if theirs[last] == messages[last] and (shared := shared_messages(request, each.transcript)) >= needed:
            most, closest = shared, each
    return most, closest
