"""Recent conversations, so that a turn pays only for the messages that are new.

This cache is the only thing in the package that changes. What it holds is immutable, and is replaced.
"""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b

import orjson
from cachetools import LRUCache

from hstar.conversation.state import ConversationState
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, opening_of, read_transcript, shared_messages
from hstar.learning.workload import WorkloadStats
from hstar.messages.steps import head_length
from hstar.policy.budget import task_type_of
from hstar.sanitize.first_sight import FirstSight

CAPACITY_BYTES = 24 * 1024 * 1024
"""In bytes of request body. A conversation that is forgotten is read again, and finds its plan again."""
LEAST_BYTES = 32 * 1024
SAME_OPENING = 16
"""Conversations kept for one first message: forks, reruns, and agents that all open alike."""
RESTATED_MESSAGES = 3
"""How far back a client may alter its messages (moving a cache marker, say) and still be going on."""


@dataclass(eq=False, slots=True)
class StateCell:
    """The latest state of a conversation on one model. A turn and its background work share the cell."""

    state: ConversationState


@dataclass(eq=False)
class Conversation:
    transcript: Transcript
    body_bytes: int = 0
    cells: dict[str, StateCell] = field(default_factory=dict)
    """By model."""

    def cell_for(self, model: str, typical: WorkloadStats) -> StateCell:
        if model not in self.cells:
            self.cells[model] = StateCell(ConversationState.starting_from(typical))
        return self.cells[model]

    @cached_property
    def task_type(self) -> str:
        return task_type_of(self.transcript.items)


class Memory:
    def __init__(self) -> None:
        self._by_opening: LRUCache[tuple[str, str, int], list[Conversation]] = LRUCache(
            CAPACITY_BYTES, _weight
        )

    def recognise(
        self, caller: str, dialect: Dialect, request: Request, rules: FirstSight, body_bytes: int
    ) -> tuple[Conversation, Transcript | None]:
        """The conversation, brought up to date, and the earlier transcript that it most resembles."""
        key = (caller, dialect.name, hash(orjson.dumps(opening_of(request))))
        known = self._by_opening.get(key, [])
        matches = [(shared_messages(request, each.transcript), each) for each in known]
        shared, closest = max(matches, key=_closeness, default=(0, Conversation(Transcript())))
        before = closest.transcript
        transcript = read_transcript(dialect, request, rules, before, shared)

        goes_on = shared >= len(before.messages) - RESTATED_MESSAGES and len(transcript.items) >= len(
            before.items
        )
        conversation = closest if goes_on else Conversation(transcript)
        conversation.transcript, conversation.body_bytes = transcript, body_bytes
        group = [conversation, *(each for each in known if each is not conversation)][:SAME_OPENING]
        while len(group) > 1 and _weight(group) > CAPACITY_BYTES // 2:
            group.pop()
        self._by_opening[key] = group
        return conversation, before if known else None


def conversation_id(caller: str, transcript: Transcript) -> str:
    """A name for the ledger and the log: the same for every turn on one task."""
    head = head_length(transcript.items)
    return blake2b(caller.encode() + (transcript.chain[head - 1] if head else b""), digest_size=6).hexdigest()


def _closeness(match: tuple[int, Conversation]) -> tuple[int, int]:
    shared, conversation = match
    return shared, -len(conversation.transcript.messages)


def _weight(group: list[Conversation]) -> int:
    return min(CAPACITY_BYTES, sum(max(LEAST_BYTES, each.body_bytes) for each in group))
