"""Recent conversations, so that a turn pays only for the messages that are new.

This cache is the only thing in the package that changes. What it holds is immutable, and is replaced.
A request goes on with a conversation only if it repeats every item of it. One that alters the last few
may be the same client restating them or another chat that began alike, so it gets a copy of the state.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from random import Random

import orjson

from hstar.conversation.cell import StateCell
from hstar.conversation.state import ConversationState
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, first_message, read_transcript, shared_messages
from hstar.learning.workload import WorkloadStats
from hstar.policy.budget import task_type_of
from hstar.sanitize.first_sight import FirstSight

CAPACITY_BYTES = 24 * 1024 * 1024
"""In bytes of request body. A conversation that is forgotten is read again, and finds its plan again."""
LEAST_BYTES = 32 * 1024
"""What a short conversation counts for, since its state outweighs its text."""
RESTATED_MESSAGES = 3
"""How far back a client may alter its messages (replacing a reminder, say) and keep what was learned."""
ACTIVE_SECONDS = 300.0
"""An agent that was heard from this lately is expected back."""

_Opening = tuple[str, str, int]


@dataclass(eq=False)
class Conversation:
    transcript: Transcript
    cells: dict[str, StateCell] = field(default_factory=dict)
    """By model."""

    def cell_for(self, model: str, typical: WorkloadStats, basis: str = "") -> StateCell:
        """A new basis gets a new cell, out of reach of any work that is still going on under the old one."""
        if (cell := self.cells.get(model)) is None:
            self.cells[model] = StateCell(ConversationState.starting_from(typical), basis)
        elif cell.basis != basis:
            self.cells[model] = cell.rebased(basis)
        return self.cells[model]

    def fork(self, transcript: Transcript) -> "Conversation":
        cells = {model: replace(cell) for model, cell in self.cells.items()}
        for cell in self.cells.values():  # if the client comes back here, the fork may have made newer plans
            cell.state = replace(cell.state, looked_up=False)
        return Conversation(transcript, cells)

    @cached_property
    def task_type(self) -> str:
        return task_type_of(self.transcript.items)


@dataclass(slots=True)
class _Place:
    opening: _Opening
    size: int
    expected_until: float


class Memory:
    def __init__(self, capacity: int = CAPACITY_BYTES) -> None:
        self._capacity, self._used = capacity, 0
        self._places: OrderedDict[Conversation, _Place] = OrderedDict()
        """The first is the next to be forgotten."""
        self._by_opening: dict[_Opening, list[Conversation]] = {}
        self._chance = Random(0)

    def recognise(
        self,
        caller: str,
        dialect: Dialect,
        request: Request,
        rules: FirstSight,
        body_bytes: int,
        now: float = 0.0,
    ) -> tuple[Conversation, Transcript | None]:
        """The conversation, brought up to date, and the earlier transcript that it most resembles."""
        opening = (caller, dialect.name, hash(orjson.dumps(first_message(request))))
        shared, closest = _closest(request, self._by_opening.get(opening, ()))
        before = closest.transcript if closest else Transcript()
        transcript = read_transcript(dialect, request, rules, before, shared)

        conversation, length = Conversation(transcript), len(before.items)
        if closest and len(transcript.items) >= length:
            if transcript.chain[length - 1 : length] == before.chain[-1:]:
                conversation, closest.transcript = closest, transcript
                self._forget(closest)
            elif shared >= len(before.messages) - RESTATED_MESSAGES:
                conversation = closest.fork(transcript)
                # A client that restates leaves one of these behind on every turn.
                self._places.move_to_end(closest, last=False)
                self._places[closest].expected_until = now
        size = min(self._capacity, max(LEAST_BYTES, body_bytes))
        while self._used + size > self._capacity:
            self._forget(self._most_dispensable(now))
        expected_until = now + ACTIVE_SECONDS if transcript.model_turns else now
        self._remember(conversation, _Place(opening, size, expected_until))
        return conversation, before if closest else None

    def _most_dispensable(self, now: float) -> Conversation:
        """Among agents that take turns the longest unheard is the next to speak, so there chance decides."""
        oldest, place = next(iter(self._places.items()))
        return oldest if place.expected_until <= now else self._chance.choice(list(self._places))

    def _remember(self, conversation: Conversation, place: _Place) -> None:
        self._places[conversation] = place
        self._used += place.size
        self._by_opening.setdefault(place.opening, []).append(conversation)

    def _forget(self, conversation: Conversation) -> None:
        place = self._places.pop(conversation)
        self._used -= place.size
        self._by_opening[place.opening].remove(conversation)
        if not self._by_opening[place.opening]:
            del self._by_opening[place.opening]


def conversation_id(caller: str, transcript: Transcript) -> str:
    """A name for the ledger and the log: the same for every turn on one task."""
    task_end = transcript.task_end
    return blake2b(
        caller.encode() + (transcript.chain[task_end - 1] if task_end else b""), digest_size=6
    ).hexdigest()


def _closest(request: Request, known: Iterable[Conversation]) -> tuple[int, Conversation | None]:
    """The shortest of those that share the most messages with the request, and how many that is."""
    opening = first_message(request)
    messages = [] if opening is None else request.messages[request.messages.index(opening) :]
    most, closest = 0, None
    for each in known:
        theirs = each.transcript.messages
        needed = most + (closest is not None and len(theirs) >= len(closest.transcript.messages))
        # One comparison rules out nearly every rollout but the right one.
        last = slice(needed - 1, needed)
        if theirs[last] == messages[last] and (shared := shared_messages(request, each.transcript)) >= needed:
            most, closest = shared, each
    return most, closest
