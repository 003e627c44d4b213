"""A conversation to replay, as chat messages."""

from collections.abc import Sequence
from dataclasses import dataclass

from hstar.jsonio import Json


@dataclass(frozen=True)
class Recording:
    """Read from a user's file, or made up by the simulator."""

    name: str
    messages: list[Json]
    tools: list[Json] | None = None

    @property
    def turns(self) -> int:
        return len(turn_starts(self.messages))


def turn_starts(messages: Sequence[Json]) -> list[int]:
    """Where the model's turns begin, which is also how many messages the client had sent for each."""
    spoken = [message["role"] == "assistant" for message in messages]
    return [at for at in range(1, len(spoken)) if spoken[at] and not spoken[at - 1]]
