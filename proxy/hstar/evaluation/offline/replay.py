"""Running a recorded conversation again with no server, to see what an arm would have saved and lost.

The replies are the recorded ones. But where one uses a name or a line that the prompt has lost, the agent
first rereads it: it repeats the step that held most of what it lacks, and that step joins the history.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from hstar.clients.transcript import Gathered, call_of
from hstar.dialects.chat.family import read_message
from hstar.evaluation.offline.arms import Arm
from hstar.evaluation.offline.meter import Meter, Reader
from hstar.evaluation.retention import Retained, lines_in, names_in, written_in
from hstar.jsonio import Json
from hstar.learning.curves import Speeds
from hstar.learning.reasoning import Shown
from hstar.messages.items import Item, Role
from hstar.messages.speakers import Speaker, is_output, utterances
from hstar.recordings.recording import Recording, turn_starts

REREADS_PER_TURN = 3
LONGEST_TYPED_CHARS = 3000
"""A longer message is mostly pasted."""

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


@dataclass(frozen=True)
class Tally:
    turns: int = 0
    seconds: float = 0
    rereads: int = 0
    instructions: int = 0
    """Sentences that a human had typed since the task, summed over the turns."""
    instructions_kept: int = 0
    retention: Retained = field(default_factory=Retained)
    """Before a turn's rereads."""

    @property
    def instructions_share(self) -> float | None:
        return self.instructions_kept / self.instructions if self.instructions else None

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})


class Replayed(NamedTuple):
    tally: Tally
    messages: list[Json]
    added: list[int]
    """The positions of those messages that are rereads, and so not in the recording."""


async def replay(
    recording: Recording,
    arm: Arm,
    speeds: Speeds,
    scale: float = 1,
    shown: Shown = Shown.ALL,
    most_rereads: int = REREADS_PER_TURN,
) -> Replayed:
    history, reader, meter = _History(recording.typed), Reader(), Meter.beside(recording.tools, scale, shown)
    starts, tally, added = set(turn_starts(recording.messages)), Tally(), list[int]()
    for position, message in enumerate(recording.messages):
        for rereads in range(most_rereads + 1 if position in starts else 0):
            prompt = reader.items(await arm.fit(history.messages[:]))
            lacking, counted = history.compare(prompt, reply := read_message(message, ""))
            step = history.step_with(lacking) if rereads < most_rereads else []
            work = meter.serve(prompt, [read_message(step[0], "") if step else reply])
            arm.served(work)
            tally += Tally(seconds=speeds.seconds(*work), rereads=bool(step))
            if not rereads:
                tally += counted
            if not step:
                break
            added += range(len(history.messages), len(history.messages) + len(step))
            history.add(*step)
        history.add(message)
    return Replayed(tally, history.messages, added)


class _History:
    """The client's messages, and which of them hold each name and line."""

    def __init__(self, recorded: list[str] | None) -> None:
        self._recorded = recorded
        self.messages: list[Json] = []
        self._items: list[Item] = []
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._typed: list[str] = []
        self._replied = False

    def add(self, *messages: Json) -> None:
        for message in messages:
            index, item = len(self._items), read_message(message, "")
            self.messages.append(message)
            self._items.append(item)
            text = written_in(item)
            for key in {*names_in(text), *lines_in(text)}:
                self._holders[key].append(index)
            self._replied |= item.role is Role.ASSISTANT
            if self._replied and item.role is Role.USER:
                for words in self._typed_in(index):
                    if len(words) <= LONGEST_TYPED_CHARS:
                        self._typed += filter(None, map(str.strip, _SENTENCE_END.split(words)))

    def _typed_in(self, index: int) -> list[str]:
        """The transcript decides, since hstar's own reading would hide what it took for a tool's output."""
        text = self._items[index].text
        if self._recorded is not None:
            return [words for words in self._recorded if words in text]
        said = utterances(self._items, index)
        return [text[start:end] for speaker, start, end in said if speaker is Speaker.HUMAN]

    def compare(self, prompt: list[Item], reply: Item) -> tuple[list[str], Tally]:
        """What the reply takes from the history that the prompt lacks, and the turn's counts."""
        names, lines = (
            [key for key in find(written_in(reply)) if key in self._holders] for find in (names_in, lines_in)
        )
        typed, is_whole = set(self._typed), prompt == self._items
        shown = "" if is_whole else "\n".join(map(written_in, prompt))
        lost_names, lost_lines, lost_typed = (
            [] if is_whole else [text for text in wanted if text not in shown]
            for wanted in (names, lines, typed)
        )
        kept = Retained(len(names), len(names) - len(lost_names), len(lines), len(lines) - len(lost_lines))
        counted = Tally(
            1, instructions=len(typed), instructions_kept=len(typed) - len(lost_typed), retention=kept
        )
        return lost_names + lost_lines, counted

    def step_with(self, lacking: list[str]) -> list[Json]:
        """What a human said cannot be read again."""
        held = Counter(index for key in lacking for index in self._holders[key])
        for index in sorted(held, key=lambda index: (held[index], index), reverse=True):
            if is_output(self._items, index) or self._items[index].role is Role.ASSISTANT:
                return self._again(index)
        return []

    def _again(self, index: int) -> list[Json]:
        """A result comes by its own call. What the agent wrote itself, it reads back from a file."""
        item, earlier = self._items[index], reversed(self._items[:index])
        if item.role is Role.USER:
            return self.messages[index - 1 : index + 1]
        calls = (call for each in earlier for call in each.calls if call.id == item.answers)
        call = next(calls, None) if item.role is Role.TOOL else None
        call = call or call_of(f"again{len(self._items)}", "read", {"path": f"notes/{index}"})
        step = [Item(Role.ASSISTANT, calls=(call,)), Item(Role.TOOL, written_in(item), answers=call.id)]
        return Recording.of("", Gathered(step)).messages
