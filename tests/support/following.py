"""The resolver and the memory together, with no store and no proxy."""

from itertools import count

from hstar.conversation.identity import Resolver
from hstar.conversation.memory import CAPACITY_BYTES, Memory
from hstar.conversation.trail import trail_of
from hstar.dialects.registry import CHAT
from hstar.sanitize.first_sight import FirstSight


class Following:
    def __init__(self, capacity=CAPACITY_BYTES):
        ids, self._clock = count(), count()
        self.resolver, self.memory = Resolver(lambda: f"run{next(ids)}"), Memory(capacity)

    def follow(self, request, workspace="team"):
        conversation = self.memory.read(workspace, CHAT, request, FirstSight())
        known = (
            workspace,
            conversation.transcript,
            trail_of(conversation.transcript),
            next(self._clock) / 1000,
        )
        kinship = self.resolver.at_once(*known) or self.resolver.from_further_back(*known, {})
        self.memory.hold(conversation, kinship, 1000, 0)
        return kinship, conversation
