"""Who spoke. Compaction, turn budgets and the rest all ask here, so they cannot disagree.

A message's role does not settle it. Text-protocol agents send a tool's output in the user's role,
clients add notes of their own to any message, and a human's answer may arrive inside a tool's
result. So an item is split into utterances, each with its speaker. Where the signs are weak the
speaker is UNSURE: such text is kept like a human's, and counted like a tool's.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from hstar.messages.actions import Action, Effect, actions_of
from hstar.messages.items import Item, Role
from hstar.messages.memo import PerItem
from hstar.messages.prose import reads_as_prose

EDGE_CHARS = 400
"""Clients announce what a message is at its very start or end."""
LOOK_BACK_ITEMS = 8
"""How far back earlier messages can show which protocol the agent speaks."""

_NOTE = re.compile(
    r"<(?:(?P<kept>system[-_]reminder|environment_context)"
    r"|environment_details|local-command-(?:caveat|stdout|stderr)|bash-std(?:out|err)"
    r"|(?P<notice>task-notification)|ide_opened_file"
    r"|(?<![^\n]<)(?P<report>subagent_notification|teammate-message)(?: [^<>\n]{1,400})?)>"
)
_AGENT_MESSAGE = re.compile(r'\{"author":"([^"]*+)","content":')
"""Codex's message from one agent to another. Agents are named by paths, a child under its parent."""
_HUMAN_TAG = re.compile(
    r"<(?:(?P<telling>user_(?:message|query|input|feedback|response|reply)|feedback)|answer|task)>"
)
_NEW_TASK = "\nNew task:\n"
"""smolagents joins a further task to the output before it."""
_RESULT_LABEL = r"\[\w{1,60}(?: for [^\n]{1,200})?\] Result:"
_OPENING = re.compile(rf"\s*+(?:{_RESULT_LABEL}|Observation:|<tool_re\w{{1,10}}>)?\s*+")
_HUMAN_LEAD_IN = re.compile(
    r"""(?: \{?" | Error:\ | Command\ not\ executed\.\ )? (?:the\ )? (?:
        (?:user|human)\ (?:has\ )?(?:answered|said|says|replied|responded|selected|chose|approved|rejected
            |denied|declined|provided|doesn't\ want|added\ a\ new\ task|sent\ (?:\w{1,12}\ ){1,2}message)
      | (?:user|human)(?:'s)?[ _](?:answer|response|reply|feedback)"?:
      | interrupted\ by\ (?:the\ )?user:
    )""",
    re.VERBOSE | re.I,
)
_ASKING_TOOL = re.compile(
    r"(?:^|__|\.)(?:questions?|ask|clarify|human)$|(?<!t)ask_?(?:the_|for_)?(?:user|human|follow|question|clarif)"
    r"|(?:user|human)_?input|plan_mode_respond",
    re.I,
)
_FINISHING_TOOL = re.compile(r"attempt_completion|final_answer|^finish$|task_(?:complete|done)", re.I)
_SURE_LABEL = re.compile(
    rf"""\s*+(?:
        <(?: returncode | observation | tool_response | tool_result | function_results )[\s>]
      | (?:Observation|OBSERVATION):\r?\n | New\ Terminal\ Output: | Current\ terminal\ state:
      | EXECUTION\ RESULT\ of\ \[ | Call\ id:\ \S+\n | {_RESULT_LABEL.replace(" ", "[ ]")}
      | Please\ always\ provide\ EXACTLY\ ONE\ action | Previous\ response\ had\ parsing\ errors
      | \[ERROR\]\ You\ did\ not\ use\ a\ tool | The\ last\ command\ <command>
    )""",
    re.VERBOSE,
)
_LABEL_AFTER_ACTION = re.compile(
    r"\A\s*+(?:Observation:|OBSERVATION:|(?i:(?:exit|return) ?(?:code|status)):? -?\d++\r?$)"
    r"|^<(?:output|returncode|stdout|stderr|response\w{0,20})>",
    re.M,
)
_HARNESS_PROMPT = "\nbash-$"
_SHELL_PROMPT = re.compile(r"@\S{1,200}[$#]\s*+\Z")
_JSON = re.compile(r'\{|\[\s*+[{"\d\]]')
_WEAK_LABEL = re.compile(r"\s*+(?:\w{1,20} ){0,3}(?:observation|output|result)s?\b[^\n:]{0,30}:", re.I)


class Speaker(Enum):
    HUMAN = auto()
    RELAYED = auto()
    """A human, whose words a tool's result passes on."""
    SYSTEM = auto()
    CLIENT = auto()
    """A note that the client added for the model, such as a reminder or a rule file."""
    UNSURE = auto()
    TOOL = auto()
    MODEL = auto()


class Utterance(NamedTuple):
    """Characters start to end of an item's text."""

    speaker: Speaker
    start: int
    end: int


def utterances(items: Sequence[Item], index: int, action: Action | None = None) -> list[Utterance]:
    """Who said each part of an item. `action` is the one that the item answers, if any."""
    item = items[index]
    if item.role in (Role.ASSISTANT, Role.SYSTEM):
        return [
            Utterance(Speaker.MODEL if item.role is Role.ASSISTANT else Speaker.SYSTEM, 0, len(item.text))
        ]
    author = _author(items, index)
    if action is None and item.role is Role.USER:
        action = _written_action(items, index)
    found = []
    for speaker, start, end in _split_at_notes(item):
        if speaker is not None:
            found.append(Utterance(speaker, start, end))
        elif author is Speaker.HUMAN:
            found.append(Utterance(author, start, end))
        else:
            found += _within_output(item.text, Utterance(author, start, end), action)
    return found


def human_spoke(items: Sequence[Item], index: int, action: Action | None = None) -> bool:
    return any(each.speaker in (Speaker.HUMAN, Speaker.RELAYED) for each in utterances(items, index, action))


def is_output(items: Sequence[Item], index: int) -> bool:
    """Did a program send this? It may still pass on a human's words."""
    return items[index].role in (Role.USER, Role.TOOL) and _author(items, index) is not Speaker.HUMAN


def is_request(items: Sequence[Item], index: int) -> bool:
    """Is this a message in the user's role in which a human spoke?"""
    return items[index].role is Role.USER and human_spoke(items, index)


def typed_text(items: Sequence[Item], index: int) -> str:
    """What a human typed in this message, without the client's notes."""
    if items[index].role is not Role.USER:
        return ""
    text = items[index].text
    return "\n".join(
        text[start:end] for speaker, start, end in utterances(items, index) if speaker is Speaker.HUMAN
    )


def reports_in(item: Item) -> Iterator[tuple[int, int]]:
    """Where a message in the user's role holds the words of another agent."""
    if item.role is not Role.USER:
        return
    if _is_from_subagent(item):
        yield 0, len(item.text)
        return
    for tag, end in _elements(_NOTE, item.text, 0, len(item.text)):
        if tag["report"] or (tag["notice"] and "<result>" in item.text[tag.end() : end]):
            yield tag.end(), item.text.rindex("</", 0, end)


def _is_from_subagent(item: Item) -> bool:
    """A parent's message is not: to its child, the parent is the user."""
    sent = _AGENT_MESSAGE.match(item.text)
    return bool(sent and '"recipient":"' in item.text and f'"recipient":"{sent[1]}/' not in item.text)


def asks_human(action: Action) -> bool:
    return _ASKING_TOOL.search(action.name) is not None


def finishes_task(action: Action) -> bool:
    return _FINISHING_TOOL.search(action.name) is not None


def _author(items: Sequence[Item], index: int) -> Speaker:
    """Who wrote an item, leaving aside the client's notes."""
    item = items[index]
    body = next(((start, end) for speaker, start, end in _split_at_notes(item) if speaker is None), None)
    if item.role is Role.TOOL or body is None:
        return Speaker.TOOL
    action = _written_action(items, index)
    labelled = _SURE_LABEL.match(item.text, 0, EDGE_CHARS) is not None
    if not (labelled or action):
        return Speaker.HUMAN
    if any(earlier.calls for earlier in items[max(0, index - LOOK_BACK_ITEMS) : index]):
        # An agent with real tool calls gets its output by them.
        return Speaker.UNSURE if labelled else Speaker.HUMAN
    ending = item.text[-EDGE_CHARS:].rstrip()
    if labelled or _LABEL_AFTER_ACTION.search(item.text, 0, EDGE_CHARS) or ending.endswith(_HARNESS_PROMPT):
        return Speaker.TOOL
    # One reply may happen to end in a command, and a human answer it. Two in a row are a protocol.
    in_protocol = index >= 2 and _written_action(items, index - 2) is not None
    opening = item.text[body[0] : min(body[1], body[0] + EDGE_CHARS)].strip()
    raw = _JSON.match(opening) or _SHELL_PROMPT.search(ending) or not reads_as_prose(opening.lstrip("[<"))
    unsure = in_protocol or _reads(action) or raw or _WEAK_LABEL.match(opening)
    return Speaker.UNSURE if unsure else Speaker.HUMAN


def _written_action(items: Sequence[Item], index: int) -> Action | None:
    """The command of a text protocol that this item follows."""
    actions = actions_of(items[index - 1]) if index and not items[index - 1].calls else ()
    return actions[-1] if actions else None


@PerItem
def _split_at_notes(item: Item) -> tuple[tuple[Speaker | None, int, int], ...]:
    """The client's notes, and the rest of the text, whose speaker is left open."""
    text = item.text
    if item.role is Role.USER and _is_from_subagent(item):
        return ((Speaker.TOOL, 0, len(text)),)
    parts: list[tuple[Speaker | None, int, int]] = []
    position = 0
    for tag, end in _elements(_NOTE, text, 0, len(text)):
        # In a result, only a note on a line of its own is the client's. Any other is part of a file.
        if item.role is Role.TOOL and not _starts_line(text, tag.start()):
            continue
        speaker = Speaker.CLIENT if tag["kept"] else Speaker.TOOL
        if tag["kept"] and _HUMAN_LEAD_IN.match(text[tag.end() : tag.end() + EDGE_CHARS].lstrip()):
            speaker = Speaker.RELAYED
        parts += [(None, position, tag.start()), (speaker, tag.start(), end)]
        position = end
    parts.append((None, position, len(text)))
    if len(parts) == 1 or item.attachments:
        return tuple(parts)
    return tuple(part for part in parts if text[part[1] : part[2]].strip())


def _within_output(text: str, output: Utterance, action: Action | None) -> Iterator[Utterance]:
    """Output, split around the words of a human that it passes on."""
    author, start, end = output
    opening = _OPENING.match(text, start, end)
    first = opening.end() if opening else start
    if (action and asks_human(action)) or _HUMAN_LEAD_IN.match(text, first, end):
        yield Utterance(Speaker.RELAYED, start, end)
        return
    if (task := text.rfind(_NEW_TASK, start, end)) >= 0 and not (action and action.path):
        yield from (Utterance(author, start, task), Utterance(Speaker.RELAYED, task + 1, end))
        return
    for tag, stop in _elements(_HUMAN_TAG, text, start, end):
        begin = tag.start()
        line_before = text[max(start, begin - EDGE_CHARS) : begin].rstrip().rpartition("\n")[2]
        opens = begin == first and (tag["telling"] or "[ask_" in text[start:first]) and not _reads(action)
        announced = opens or _HUMAN_LEAD_IN.match(line_before) or (action and finishes_task(action))
        if announced or begin == first or _starts_line(text, begin):
            yield Utterance(author, start, begin)
            yield Utterance(Speaker.RELAYED if announced else Speaker.UNSURE, begin, stop)
            start = stop
    yield Utterance(author, start, end)


def _reads(action: Action | None) -> bool:
    return action is not None and action.kind is Effect.READ


def _starts_line(text: str, position: int) -> bool:
    return position == 0 or text[position - 1] == "\n"


def _elements(
    opening: re.Pattern[str], text: str, start: int, end: int
) -> Iterator[tuple[re.Match[str], int]]:
    """Each opening tag that is closed, with the end of its closing tag."""
    unclosed = set()
    while tag := opening.search(text, start, end):
        start, closing = tag.end(), f"</{tag[0][1:-1].partition(' ')[0]}>"
        # A report on lines of its own may quote its closing tag, and must not end there.
        if tag.lastgroup == "report" and text.startswith("\n", start):
            closing = f"\n{closing}"
        stop = -1 if closing in unclosed else text.find(closing, start, end)
        if stop < 0:
            unclosed.add(closing)
        else:
            start = stop + len(closing)
            yield tag, start
