"""Find the instructions in a history, however they arrived, and rank and label them."""

import re
from collections.abc import Iterator, Sequence

from hstar.compaction.instructions.agenda import agenda
from hstar.compaction.instructions.answers import SHORT_ANSWER_CHARS, answered_part
from hstar.compaction.instructions.clauses import Clause, Instruction, Rank, clauses_of
from hstar.compaction.instructions.pins import Pins
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Span
from hstar.compaction.quoting import LABELS, defused, result_label, whole_call
from hstar.compaction.render import spell
from hstar.messages.actions import COMMAND_CHARS, Action, Effect, text_at
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.pointers import is_question, pointed_results
from hstar.messages.prose import sets_rule
from hstar.messages.speakers import Speaker, Utterance, asks_human, finishes_task, is_output, utterances
from hstar.messages.steps import causes
from hstar.messages.writing import is_foreign

JOB_CHARS = 150
"""A shorter message steers a job rather than sets one."""
NEWEST_IN_JOB = 2
"""The newest requests belong to the job in hand, however short."""

_SKILL_TOOL = re.compile(
    r"(?:^|[_.-])(?:(?:use|load|activate|read|get)_?)?skill(?:_view)?$|fetch_(?:rules|instr)", re.I
)
_RULE_FILE = re.compile(
    r"\b(?:AGENTS?|CLAUDE|GEMINI|QWEN|SKILL|CONVENTIONS|copilot-instructions)(?:\.\w{1,10})?\.md\b"
    r"|\.(?:cursor|cline|windsurf|roo)rules\b|\.(?:cursor|claude|roo)/rules/"
)
_SHOWN_BY_SHELL = re.compile(rf"\b(?:cat|sed -n|head|nl|less) [^|;&>\n]{{0,200}}?(?:{_RULE_FILE.pattern})")
_FAILURE = re.compile(r"\W{0,3}(?:error\b|tool_use_error|cat: )", re.I)
_SKILL_OPENING = re.compile(r"Base directory for this skill|<skill(?:_content)?[ >]")
_ROUTINE_NOTE = re.compile(
    r"malware|malicious|(?:todo|task) (?:list|tools)|TodoWrite|was modified, either by|new-diagnostics"
    r"|opened the file|[Tt]oken usage|shorter than the provided offset|contents are empty"
)
_OPENING_CHARS = 300


def gather(items: Sequence[Item], older: range, pins: Pins) -> list[Instruction]:
    """From the start of `older` to the end of the history, oldest first.

    Of older ones that say the same only the newest is given, since it may undo one in between. A repeat
    after them does not count: the client may yet take that message back.
    """
    start, finder = older.start, _Finder(items, older.start, pins)
    found = [each for index in reversed(range(older.stop, len(items))) for each in finder.in_item(index)]
    finder.forget_repeats()
    found += (each for index in reversed(older) for each in finder.in_item(index))
    found += (_of_call(items, index, action) for index, action in agenda(items, start))
    return sorted(found, key=lambda each: (each.item, each.clauses[0].span))


def _of_call(items: Sequence[Item], index: int, action: Action) -> Instruction:
    """A call stays or goes whole, so all of it is the lead of one empty clause."""
    return Instruction(index, whole_call(items, index, action), (Clause(Span(index, TEXT, 0, 0), Rank.JOB),))


class _Finder:
    """Is shown the items newest first."""

    def __init__(self, items: Sequence[Item], start: int, pins: Pins) -> None:
        self._items, self._pins = items, pins
        self._causes = causes(items, max(0, start - 1))
        self._pointers = pointed_results(items, start)
        self._seen: set[object] = set()
        self._newest_results: dict[int, int] = {}
        self._requests = 0
        self._has_job = False

    def forget_repeats(self) -> None:
        self._seen.clear()
        self._newest_results.clear()

    def in_item(self, index: int) -> Iterator[Instruction]:
        cause = self._causes.get(index)
        for utterance in reversed(utterances(self._items, index, cause and cause[1])):
            rank = self._rank(index, utterance)
            clauses = tuple(clauses_of(index, self._items[index].text, utterance, rank, self._pins))
            if clauses and self._is_new(instruction := self._labelled(index, utterance, clauses)):
                yield instruction

    def _rank(self, index: int, utterance: Utterance) -> Rank | None:
        """None if this is no instruction."""
        speaker, start, end = utterance
        if speaker is Speaker.MODEL or start == end:
            return None
        if speaker is Speaker.TOOL or (speaker is Speaker.UNSURE and self._items[index].role is Role.USER):
            return self._rank_of_result(index) or (Rank.UNSURE if speaker is Speaker.UNSURE else None)
        text = self._items[index].text[start:end]
        opening = text[:_OPENING_CHARS]
        match speaker:
            case Speaker.SYSTEM:
                return Rank.RULE
            case Speaker.CLIENT if _RULE_FILE.search(text):
                return Rank.LOADED
            case Speaker.CLIENT if _ROUTINE_NOTE.search(opening):
                return None
            case Speaker.CLIENT | Speaker.UNSURE:
                return Rank.UNSURE
        if _SKILL_OPENING.match(opening):
            return Rank.LOADED
        self._requests += 1
        is_job = len(text) >= JOB_CHARS and not self._has_job
        self._has_job |= is_job
        if is_job or self._requests <= NEWEST_IN_JOB:
            return Rank.JOB
        if speaker is Speaker.RELAYED or sets_rule(text):
            return Rank.RULE
        return Rank.STATEMENT if is_foreign(opening) and not is_question(opening) else Rank.REMARK

    def _rank_of_result(self, index: int) -> Rank | None:
        """Of the results of one call, only the newest counts."""
        if index not in self._causes or index in self._pointers or _FAILURE.match(self._items[index].text):
            return None
        actor, action = self._causes[index]
        pinned = self._pins.has_tool(action.name)
        if not (pinned or _loads_rules(self._items[actor], action)):
            return None
        if self._newest_results.setdefault(action.identity, index) != index:
            return None
        return Rank.PIN if pinned else Rank.LOADED

    def _labelled(self, index: int, utterance: Utterance, clauses: tuple[Clause, ...]) -> Instruction:
        items, speaker, cause = self._items, utterance.speaker, self._causes.get(index)
        if items[index].role is Role.TOOL or speaker in (Speaker.TOOL, Speaker.RELAYED):
            is_short = utterance.end - utterance.start <= SHORT_ANSWER_CHARS
            if cause and (asks_human(cause[1]) or (finishes_task(cause[1]) and is_short)):
                asked = (*whole_call(items, *cause), Mark(Phrase.BY_TOOL, index))
                return Instruction(index, asked, clauses, from_tool=True, asked_in=cause[0])
            return Instruction(index, result_label(items, index, cause), clauses, from_tool=True)
        label = (Mark(LABELS[speaker], index),)
        if speaker is Speaker.HUMAN and not is_output(items, index):
            question = answered_part(items, index, items[index].text[utterance.start : utterance.end])
            if question:
                lead = (Mark(Phrase.BY_YOU, question.item), *defused(items, question), *label)
                return Instruction(index, lead, clauses, asked_in=question.item)
        return Instruction(index, label, clauses)

    def _is_new(self, instruction: Instruction) -> bool:
        asked = instruction.lead if instruction.asked_in is not None else ()
        spans = [
            piece
            for piece in (*asked, *(clause.span for clause in instruction.clauses))
            if isinstance(piece, Span)
        ]
        key = (self._items[instruction.item].role, spell(spans, self._items))
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _loads_rules(actor: Item, action: Action) -> bool:
    if action.command:
        return _SHOWN_BY_SHELL.search(text_at(actor.parts, action.command)[:COMMAND_CHARS]) is not None
    return bool(
        _SKILL_TOOL.search(action.name) or (action.kind is Effect.READ and _RULE_FILE.search(action.path))
    )
