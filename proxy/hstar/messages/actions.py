"""What an assistant item does: which command it runs, which file it reads or writes.

Agents act through tool calls or through a text protocol (a closing shell fence, XML tags, JSON
with keystrokes, ReAct). Both come down to a name and named arguments, and are judged alike.
A wrong guess costs a less useful digest, never an invalid prompt.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from hstar.messages.items import TEXT, Item, Role
from hstar.messages.memo import PerItem

COMMAND_CHARS = 400
"""How much of a shell command is searched for the file that it works on."""
MOST_WRITTEN = 32
"""More commands or arguments than this in one text or call come from a model that is looping."""

_COMMAND_NAMES = frozenset({"command", "cmd", "commands", "keystrokes", "script", ""})
_PATH_NAME = re.compile(r"(?:target_?|absolute_?|relative_?)?(?:file_?(?:path|name)?|path)", re.I)
_WRITING = re.compile(r"write|edit|create|replace|insert|patch|append|update|delete|cancel|send", re.I)
_READING = re.compile(r"read|view|open|cat$", re.I)

_FILE = r"""['"]?(?P<path>[\w./~@+-]*[\w-][./][\w./@+-]*\w)"""
_WORDS = r"""(?:'[^']*+'|"[^"]*+"|\\.|[^\s;&|>'"\\]++|[ \t])*"""
SHELL_ARGV = re.compile(r'\["[\w/]*sh","-l?c","')
"""Codex may give a command as a list of arguments, which is JSON here."""
_CHANGE_DIRECTORY = re.compile(rf"(?:{SHELL_ARGV.pattern})?\s*(?:cd \S+ *(?:&&|;|\n)\s*)?")
_SHELL_WRITES = (
    re.compile(rf"(?:cat|echo|printf)\b{_WORDS}(?<!\b2)>>? *(?!/dev/){_FILE}"),
    re.compile(rf"(?:tee(?: -a)?|create) +{_FILE}"),
    re.compile(rf"(?:sed|perl) -\w*i\b{_WORDS} {_FILE}"),
    re.compile(r'(?:(?:\[")?apply_patch|\*\*\* [A-Z]|git apply|patch|edit \d|sed -i)(?P<path>)'),
)
_SHELL_READ = re.compile(rf"(?:cat|nl|head|tail|sed -n|less|open)\b[^\n|;&<]*? {_FILE}")

_XML_FUNCTION = re.compile(r"<(?:function=|invoke name=\")([\w.-]+)\"?>")
_XML_PARAMETER = re.compile(r"<parameter(?:=| name=\")([\w-]+)\"?>\n?")
_XML_TOOL = re.compile(r"^<([a-z]+_[a-z_]+)>\s*(?=<\w+>)", re.M)
_XML_FIELD = re.compile(r"<(\w+)>\n?")
_JSON_COMMAND = re.compile(r'"(keystrokes|command|cmd)": ?"((?:[^"\\]++|\\.)++)"')
_TAGGED_CALL = re.compile(r"<(tool_call)>\s*([^\n]+)")
_REACT = re.compile(r"^Action: *+([^\n]++)\n++Action Input: *+([^\n]+)", re.M)
_LISTED_CALL = re.compile(
    r"^Calling tools:\n[^\n]{0,200}?'name': '([\w.-]++)', 'arguments': ([^\n]+)\}\}\]", re.M
)
"""smolagents repeats each call in this form."""
_CODE_TAG = re.compile(r"^<code>\n?", re.M)
_THINKING_END = "</think>"
_FENCE = re.compile(r"^```(\w*)[ \t\r]*$", re.M)
_SHELL_FENCE = re.compile(r"|sh|shell|console|\w*bash\w*")


class Effect(Enum):
    READ = auto()
    WRITE = auto()
    RUN = auto()


class Place(NamedTuple):
    """Characters of one part of an item, wherever that item stands in a history."""

    part: int
    start: int
    end: int


class Argument(NamedTuple):
    name: str
    label: Place
    value: Place


class Action(NamedTuple):
    kind: Effect
    name: str
    """The tool's name. A bare shell command has none."""
    tool: Place | None
    arguments: tuple[Argument, ...]
    command: Place | None
    path: str
    path_at: Place | None
    identity: int
    """Equal for the very same call. Valid within this process only."""


@PerItem
def actions_of(item: Item) -> tuple[Action, ...]:
    """One action for each of the item's calls, or else those written in its text."""
    if item.role is not Role.ASSISTANT:
        return ()
    parts = item.parts
    requests = _calls(item) if item.calls else islice(_written_calls(item.text), MOST_WRITTEN)
    return tuple(_judge(parts, tool, arguments) for tool, arguments in requests)


def actions_in(item: Item, part: int) -> tuple[Action, ...]:
    """The actions whose arguments may lie in this part of the item."""
    actions = actions_of(item)
    if not item.calls:
        return actions
    after = bisect_right(actions, part, key=lambda action: action.tool.part if action.tool else TEXT)
    return actions[max(0, after - 1) : after]


def narration_of(item: Item) -> Place:
    """What the model says in its own words: after any inline reasoning, and before a written call."""
    text, actions = item.text, actions_of(item)
    end = len(text)
    if not item.calls and actions and actions[0].arguments:
        end = text.rfind("\n", 0, actions[0].arguments[0].value.start) + 1
    return Place(TEXT, after_thinking(text[:end]), end)


def after_thinking(text: str) -> int:
    """Where a reply goes on after any inline reasoning."""
    return len(text) - len(text.rpartition(_THINKING_END)[2])


def text_at(parts: list[str], place: Place) -> str:
    return parts[place.part][place.start : place.end]


_Request = tuple[Place | None, tuple[Argument, ...]]


def _calls(item: Item) -> Iterator[_Request]:
    part = TEXT
    for call in item.calls:
        part += 1
        tool = Place(part, 0, len(call.name))
        arguments = []
        for name, value in call.fields:
            arguments.append(Argument(name, Place(part + 1, 0, len(name)), Place(part + 2, 0, len(value))))
            part += 2
        yield tool, tuple(arguments[:MOST_WRITTEN])


def _written_calls(text: str) -> Iterator[_Request]:
    if opening := _XML_FUNCTION.search(text):
        yield _group(opening, 1), tuple(_xml_arguments(text, opening.end(), _XML_PARAMETER, "</parameter>"))
    elif call := _TAGGED_CALL.search(text) or _REACT.search(text) or _LISTED_CALL.search(text):
        yield _group(call, 1), (_unnamed(_group(call, 2)),)
    elif opening := _XML_TOOL.search(text):
        yield _group(opening, 1), tuple(_xml_arguments(text, opening.end(), _XML_FIELD, "</{}>"))
    elif text.rstrip().endswith("</code>") and (opening := _CODE_TAG.search(text)):
        yield None, (_unnamed(Place(TEXT, opening.end(), text.rindex("</code>"))),)
    elif text.lstrip().startswith(("{", "```json")):
        for command in _JSON_COMMAND.finditer(text):
            yield None, (_unnamed(_group(command, 2)),)
    elif text.rstrip().endswith("```"):
        fences = list(_FENCE.finditer(text))
        if len(fences) > 1 and _SHELL_FENCE.fullmatch(fences[-2][1]):
            start = fences[-2].end() + 1
            yield None, (_unnamed(Place(TEXT, start, max(start, fences[-1].start() - 1))),)


def _xml_arguments(text: str, start: int, opening: re.Pattern[str], closing: str) -> Iterator[Argument]:
    for _ in range(MOST_WRITTEN):
        tag = opening.search(text, start)
        if not tag or (start := text.find(closing.format(tag[1]), tag.end())) < 0:
            return
        yield Argument(tag[1], _group(tag, 1), Place(TEXT, tag.end(), start))


def _group(match: re.Match[str], group: int) -> Place:
    return Place(TEXT, *match.span(group))


def _unnamed(value: Place) -> Argument:
    return Argument("", Place(TEXT, 0, 0), value)


def _judge(parts: list[str], tool: Place | None, arguments: tuple[Argument, ...]) -> Action:
    name = text_at(parts, tool) if tool else ""
    command = next((argument.value for argument in arguments if argument.name in _COMMAND_NAMES), None)
    path = next((argument.value for argument in arguments if _PATH_NAME.fullmatch(argument.name)), None)
    if command and not path:
        kind, path = _judge_shell(parts[command.part], command)
    else:
        # An editor tool with several uses names the one it means in its `command`.
        verb = text_at(parts, command) if command else name
        reading = path and _READING.search(verb)
        kind = Effect.READ if reading else Effect.WRITE if _WRITING.search(verb) else Effect.RUN
        command = None
    # A shell call often comes with a description or a timeout that says nothing about what it does.
    telling = [command] if command else [argument.value for argument in arguments]
    identity = hash((name, *(text_at(parts, place).strip() for place in telling)))
    path_text = text_at(parts, path)[:COMMAND_CHARS].strip() if path else ""
    return Action(
        kind, name[:COMMAND_CHARS], tool, arguments, command, path_text, path if path_text else None, identity
    )


def _judge_shell(source: str, command: Place) -> tuple[Effect, Place | None]:
    start = _command_start(source, command)
    end = min(command.end, start + COMMAND_CHARS)
    for pattern in _SHELL_WRITES:
        if write := pattern.match(source, start, end):
            return Effect.WRITE, Place(command.part, *write.span("path"))
    if read := _SHELL_READ.match(source, start, end):
        return Effect.READ, Place(command.part, *read.span("path"))
    return Effect.RUN, None


def _command_start(source: str, command: Place) -> int:
    """Where a shell command begins, after the `cd` that many agents put before each one."""
    prefix = _CHANGE_DIRECTORY.match(source, command.start, command.end)
    return prefix.end() if prefix else command.start
