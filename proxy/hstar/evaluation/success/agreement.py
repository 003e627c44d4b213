"""On a user's own conversations: after a compaction, does the model do what it does with the whole history?

Each conversation is a task, and its checks are turns that follow hstar's first compaction. A check's control
is the model's step with the whole history, and an arm passes by taking the same step.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from heapq import nlargest
from itertools import accumulate
from typing import Any

import orjson

from hstar.dialects.shapes import dig, objects, parse_object
from hstar.evaluation.offline import arms
from hstar.evaluation.offline.meter import Meter, Work
from hstar.evaluation.offline.replay import replay
from hstar.evaluation.success.checks import KINDS
from hstar.evaluation.success.examiner import Examiner
from hstar.evaluation.success.journal import CONTROL, CheckResult
from hstar.evaluation.success.model import Examinee, item_of, items_of
from hstar.jsonio import Json
from hstar.messages.actions import actions_of, text_at
from hstar.messages.items import Item
from hstar.recordings.recording import Recording, turn_starts
from hstar.simulator.machine import Machine

NO_ACTION = "words"
TASK_ID_BYTES = 6

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


class Agreement(Examiner):
    async def run(self, recordings: Iterable[Recording], tasks: int) -> None:
        """On the longest conversations, which are likeliest to be compacted. Raises RequestFailed."""
        longest = nlargest(tasks, recordings, key=lambda each: sum(_sizes(each.messages)))
        prepared = [ready for each in longest if (ready := _prepared(each, self.journal.setup.tokens)).turns]
        for number, recording in enumerate(prepared):
            # Named by its content, since the user's folder may have grown when the run is resumed.
            task, points = int(_hash(recording.messages, TASK_ID_BYTES), 16), None
            for name in self.to_do(task, turn=number):
                self.bar.announce(f"Conversation {number + 1} of {len(prepared)}: {name}")
                model = self.model(task, name, recording.tools)
                await self.calibrate(model, recording.messages)
                points = await self._points(recording, model) if points is None else points
                if not points:
                    break
                await self._attempt(recording, points, model)
                self.finish(model.attempt)

    async def _points(self, recording: Recording, model: Examinee) -> list[int]:
        """As many as a scripted task has checks, spread evenly."""
        prompts = (await self._replayed(recording, arms.HSTAR, model)).prompts
        compacted = [end for end, sent in prompts.items() if sent != recording.messages[:end]]
        count = min(len(compacted), self.journal.setup.checks * len(KINDS))
        return [compacted[number * len(compacted) // count] for number in range(count)]

    async def _attempt(self, recording: Recording, points: list[int], model: Examinee) -> None:
        attempt, meter = model.attempt, self.meter(recording.tools)
        attempt.script = []
        replayed = await self._replayed(recording, attempt.arm, model)
        attempt.script += replayed.work
        controls = dict(zip(points, self.journal.attempt(attempt.task, CONTROL).outcomes, strict=False))
        for end in self.remaining(points, attempt):
            sent = replayed.prompts[end]
            reply = await model.ask(sent, self.journal.setup.reply_tokens)
            kind, action = step_of(item_of(reply))
            if attempt.arm == CONTROL:
                passed = not (reply.cut_off and kind == NO_ACTION)
            else:
                kind, passed = controls[end].kind, action == controls[end].action
            # The script has already paid for this turn, so only the prompt's size is noted.
            depth = meter.serve(items_of(sent), ()).depth
            outcome = CheckResult(
                kind=kind, passed=passed, rereads=0, replies=[], work=[Work(depth, depth, 0)]
            )
            outcome.action, outcome.displaced = action, sent != recording.messages[:end]
            self.record(attempt, outcome)

    async def _replayed(self, recording: Recording, name: str, model: Examinee) -> "_Watched":
        """With no rereads, which would show the model what the recorded reply went on to use."""
        meter = self.meter(recording.tools)
        watched = _Watched(self.arm(name, model, meter))
        await replay(recording, watched, Machine().speeds, meter.scale, most_rereads=0)
        return watched


@dataclass
class _Watched(arms.Arm):
    arm: arms.Arm
    prompts: dict[int, list[Json]] = field(default_factory=dict)
    """By the length of the history that each stood for."""
    work: list[Work] = field(default_factory=list)

    async def fit(self, history: list[Json]) -> list[Json]:
        self.prompts[len(history)] = await self.arm.fit(history)
        return self.prompts[len(history)]

    def served(self, work: Work) -> None:
        self.arm.served(work)
        self.work.append(work)

    def fork(self) -> arms.Arm:
        return self.arm.fork()


def step_of(reply: Item) -> tuple[str, str]:
    """The kind of a reply's first action, and a hash of its tool and its file, command or arguments."""
    if not (actions := actions_of(reply)):
        return NO_ACTION, NO_ACTION
    action, kind = actions[0], actions[0].kind.name.lower()
    places = [action.command] if action.command else [argument.value for argument in action.arguments]
    target = action.path or [text_at(reply.parts, place).split() for place in places]
    return kind, _hash([kind, action.name, target])


def _prepared(recording: Recording, tokens: int) -> Recording:
    """Its first `tokens`, with tools to call, and without reasoning, which may be another model's."""
    tools = recording.tools or _tools_called(recording.messages) or None
    messages = [
        {key: value for key, value in message.items() if key != "reasoning_content"}
        for message in recording.messages
    ]
    sizes = list(accumulate(_sizes(messages), initial=Meter.beside(tools, 1).fixed))
    last = max((end for end in turn_starts(messages) if sizes[end] <= tokens), default=0)
    return replace(recording, messages=messages[: last + 1], tools=tools)


def _tools_called(messages: Sequence[Json]) -> list[Json]:
    """Many transcripts do not declare their tools, but their calls show the names and the arguments."""
    tools: dict[str, Json] = {}
    for call in (call for message in messages for call in objects(message, "tool_calls")):
        properties = tools.setdefault(dig(call, str, "function", "name") or "", {})
        for name, value in (parse_object(dig(call, str, "function", "arguments") or "") or {}).items():
            properties.setdefault(name, {"type": _JSON_TYPES.get(type(value), "string")})
    return [
        {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": each}}}
        for name, each in tools.items()
    ]


def _sizes(messages: list[Json]) -> list[int]:
    return [item.size for item in items_of(messages)]


def _hash(value: Any, size: int = 16) -> str:
    return blake2b(orjson.dumps(value), digest_size=size).hexdigest()
