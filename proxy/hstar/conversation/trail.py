"""What a request shows of the run that it belongs to.

A client sends no name that can be trusted, and it may edit anything that it wrote. What the model said
stays put. So a request is known by its replies: a run's next request has those of its last, and more.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice, takewhile

from hstar.conversation.likeness import Assignment, Persona, assignment_of, persona_of
from hstar.dialects.transcript import Transcript
from hstar.messages.items import Call, Item, Role
from hstar.messages.steps import starts_step

MARK_BYTES = 16
TIPS = 6
TELLING_CHARS = 120
"""Many chats have a shorter reply in common, such as "Done."."""
SHRUNK_TO = 0.7
LEAST_LOSS_TOKENS = 1000
_USER, _ASSISTANT, _TOOL = Role.USER, Role.ASSISTANT, Role.TOOL
"""Looking up a member of an enum would be most of the cost of a loop that runs on every turn."""


@dataclass(frozen=True, slots=True)
class Trail:
    """Holds no text, so one can be kept for every run."""

    persona: Persona
    task: Assignment
    opening: bytes
    """The chain's hash at the end of the task, with all that the client put beside it."""
    length: int
    link: bytes
    """The chain's hash at that length."""
    said: bytes
    """The fingerprints of all the replies, hashed."""
    said_before: bytes | None
    """The same without the newest step. None on a first turn."""
    newest: int
    """The signature of the newest step."""
    tips: tuple[int, ...]
    """The newest replies that tell one run from another, newest first. They outlast an edit further back."""
    results: int
    work: int
    """Estimated size of the replies and tool results, which only a compaction takes away."""

    def may_continue(self, earlier: "Trail", chain: Sequence[bytes]) -> bool:
        """Whether this could be the same run's next request. `chain` is this one's."""
        same_task = self.task.resembles(earlier.task)
        if self.said == earlier.said and not self.shrank_from(earlier):
            # No client changes what a tool returned, so other results mean another run that went alike.
            restated = same_task and bool(self.tips) and self.results == earlier.results
            return restated or earlier.is_start_of(chain)
        if same_task and self.said_before == earlier.said:
            return True
        same_task = same_task or self.task.last_line == earlier.task.last_line
        return same_task and self.shares_a_tip(earlier)

    def shares_a_tip(self, other: "Trail") -> bool:
        return not set(self.tips).isdisjoint(other.tips)

    def is_start_of(self, chain: Sequence[bytes]) -> bool:
        return list(chain[self.length - 1 : self.length]) == [self.link]

    def shrank_from(self, earlier: "Trail") -> bool:
        """Whether the client went on from there, but without much of what it had."""
        most = min(SHRUNK_TO * earlier.work, earlier.work - LEAST_LOSS_TOKENS)
        return self.work < most and self.goes_on_from(earlier)

    def goes_on_from(self, earlier: "Trail") -> bool:
        return bool(earlier.tips) and earlier.tips[0] in self.tips

    def places(self, said: bytes) -> list[tuple[object, bytes]]:
        """Where a run with these replies is filed. A reminder may change one end of its task, or both."""
        return [(self.task.digest, said), (self.task.first_line, said), (self.task.last_line, said)]


def trail_of(transcript: Transcript) -> Trail:
    items, task_end, chain = transcript.items, transcript.task_end, transcript.chain
    opening = chain[task_end - 1] if task_end else b""
    replies = [index for index in range(task_end, len(items)) if items[index].role is _ASSISTANT]
    said = [items[index].fingerprint for index in replies]
    step = next((at for at in reversed(range(len(replies))) if starts_step(items, replies[at])), None)
    return Trail(
        persona_of(transcript.preamble.text, transcript.preamble.tool_names),
        assignment_of(items[:task_end], opening),
        opening,
        length=len(items),
        link=chain[-1] if chain else b"",
        said=mark_of(said),
        said_before=None if step is None else mark_of(said[:step]),
        newest=signature("", ()) if step is None else _signature_at(items, replies[step]),
        tips=tuple(islice(_tips(items, replies), TIPS)),
        results=hash(tuple(item.fingerprint for item in items if item.role is _TOOL)),
        work=sum(item.size for item in items if item.role is not _USER),
    )


def signature(text: str, calls: Iterable[Call]) -> int:
    """The same for a reply as it left the server, and as a client sends it back."""
    return hash(tuple(call.id for call in calls if call.id) or text.strip())


def first_answer(transcript: Transcript) -> int | None:
    """The signature of the reply to the task or, while there is none, to the greeting before it."""
    items = transcript.items
    places = reversed(range(min(transcript.task_end + 1, len(items))))
    return next((_signature_at(items, index) for index in places if starts_step(items, index)), None)


def is_telling(reply: Item) -> bool:
    return bool(reply.calls) or len(reply.text) >= TELLING_CHARS


def mark_of(parts: Iterable[bytes]) -> bytes:
    return blake2b(b"".join(parts), digest_size=MARK_BYTES).digest()


def _signature_at(items: Sequence[Item], start: int) -> int:
    step = list(takewhile(lambda item: item.role is _ASSISTANT, items[start:]))
    return signature("".join(each.text for each in step), (call for each in step for call in each.calls))


def _tips(items: Sequence[Item], replies: list[int]) -> Iterator[int]:
    """Many runs make the same call, so its id counts. A short reply counts with the exchange before it."""
    for at in reversed(range(len(replies))):
        reply = items[replies[at]]
        if is_telling(reply):
            yield hash((reply.fingerprint, *(call.id for call in reply.calls)))
        elif at and reply.text:
            yield hash(tuple(item.fingerprint for item in items[replies[at - 1] : replies[at] + 1]))
