"""What tells one run from another, when both began with the same task.

A client sends no name that can be trusted, and it may edit anything that it wrote. What the model said
stays put. So a request is known by its replies: a run's next request has those of its last, and more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from hstar.messages.items import Item, Role
from hstar.messages.steps import end_of_task, starts_step

MARK_BYTES = 16
TIPS = 6
SHRUNK_TO = 0.7
LEAST_LOSS_TOKENS = 1000
_USER, _ASSISTANT = Role.USER, Role.ASSISTANT
"""Looking up a member of an enum would be most of the cost of a loop that runs on every turn."""


@dataclass(frozen=True, slots=True)
class Trail:
    conversation: str
    task: int
    """A hash of the task's last line, which outlasts the notes and files that clients put before it."""
    mark: bytes
    """Stands for the conversation and all its replies."""
    previous_mark: bytes | None
    """The same without the newest step. None on a first turn."""
    tips: tuple[bytes, ...]
    """The newest replies, newest first. They outlast an edit further back."""
    work: int
    """Estimated size of the replies and tool results, which only a compaction takes away."""

    def may_continue(self, earlier: "Trail") -> bool:
        """Whether this is the same run, though the client has edited its history."""
        same_task = self.conversation == earlier.conversation or self.task == earlier.task
        return (same_task and not set(self.tips).isdisjoint(earlier.tips)) or self.shrank_from(earlier)

    def shrank_from(self, earlier: "Trail") -> bool:
        """Whether the client went on from there, but without much of what it had."""
        goes_on = bool(earlier.tips) and earlier.tips[0] in self.tips
        return goes_on and self.work < min(SHRUNK_TO * earlier.work, earlier.work - LEAST_LOSS_TOKENS)


def trail_of(conversation: str, items: Sequence[Item]) -> Trail:
    task_end = end_of_task(items)
    replies = _replies(items[task_end:])
    said = [conversation.encode(), *(reply.fingerprint for reply in replies)]
    starts = (index for index in reversed(range(task_end, len(items))) if starts_step(items, index))
    in_newest_step = len(_replies(items[next(starts, len(items)) :]))
    return Trail(
        conversation,
        task=hash(_last_line_of_task(items[:task_end])),
        mark=_mark(said),
        previous_mark=_mark(said[:-in_newest_step]) if in_newest_step else None,
        tips=tuple(map(_tip, reversed(replies[-TIPS:]))),
        work=sum(item.size for item in items if item.role is not _USER),
    )


def marks_of(conversation: str, items: Sequence[Item]) -> list[bytes]:
    """The mark that the run had on its first turn, and after each of its replies."""
    running = blake2b(conversation.encode(), digest_size=MARK_BYTES)
    marks = [running.digest()]
    for reply in _replies(items[end_of_task(items) :]):
        running.update(reply.fingerprint)
        marks.append(running.digest())
    return marks


def _last_line_of_task(task: Sequence[Item]) -> str:
    asked = (item.text for item in reversed(task) if item.role is _USER)
    return next(asked, "").rstrip().rpartition("\n")[2]


def _replies(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if item.role is _ASSISTANT]


def _tip(reply: Item) -> bytes:
    """With the ids of its calls, since many runs make the same call."""
    return _mark([reply.fingerprint, *(call.id.encode() for call in reply.calls)])


def _mark(said: Sequence[bytes]) -> bytes:
    return blake2b(b"".join(said), digest_size=MARK_BYTES).digest()
