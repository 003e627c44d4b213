"""Find the instructions in a history, however they arrived, and rank their paragraphs."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from hstar.compaction.instructions.agenda import agenda
from hstar.compaction.instructions.answers import SHORT_ANSWER_CHARS, answered_part
from hstar.compaction.instructions.instruction import Clause, Instruction, Rank
from hstar.compaction.instructions.pins import Pins, pinned_ranges
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces, Span
from hstar.compaction.quoting import LABELS, defused, result_label, whole_call
from hstar.compaction.render import spell
from hstar.messages.actions import COMMAND_CHARS, Action, Effect, text_at
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.pointers import pointed_results
from hstar.messages.prose import is_list_item, paragraphs_of, reads_as_prose, sets_rule
from hstar.messages.speakers import Speaker, Utterance, asks_human, finishes_task, is_output, utterances
from hstar.messages.steps import causes

LONG_MESSAGE_CHARS = 3000
"""In a longer message, prose between the first and last paragraphs may be a pasted document."""
JOB_CHARS = 150
"""A shorter message steers a job rather than sets one."""
NEWEST_IN_JOB = 2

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
            clauses = tuple(self._clauses(index, utterance, rank)) if rank or self._pins.patterns else ()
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
        return Rank.RULE if speaker is Speaker.RELAYED or sets_rule(text) else Rank.REMARK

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

    def _clauses(self, index: int, utterance: Utterance, rank: Rank | None) -> Iterator[Clause]:
        speaker, begin, stop = utterance
        text = self._items[index].text
        if rank is None and not self._pins.matches(text[begin:stop]):
            return
        # A tool's result cannot pin itself.
        pinned = list(pinned_ranges(text, begin, stop)) if speaker in (Speaker.HUMAN, Speaker.RELAYED) else []
        for pin in pinned:
            yield Clause(Span(index, TEXT, pin.start, pin.stop), Rank.PIN)
        edges = [begin, *(edge for pin in pinned for edge in (pin.start, pin.stop)), stop]
        paragraphs = [
            each for start, end in list(pairwise(edges))[::2] for each in paragraphs_of(text, start, end)
        ]
        if (
            speaker is Speaker.UNSURE
            and rank is Rank.UNSURE
            and not any(_may_be_typed(text[start:end]) for start, end, pasted in paragraphs if not pasted)
        ):
            rank = None
        for position, (start, end, pasted) in enumerate(paragraphs):
            span, words = Span(index, TEXT, start, end), text[start:end]
            inner = 0 < position < len(paragraphs) - 1 and stop - begin > LONG_MESSAGE_CHARS
            incidental = pasted or (inner and not sets_rule(words) and not is_list_item(words))
            if rank is Rank.PIN or self._pins.matches(words):
                yield Clause(span, Rank.PIN)
            elif rank is Rank.LOADED or (rank is not None and not incidental):
                yield Clause(span, rank)
            elif rank is not None and speaker is not Speaker.UNSURE:
                yield Clause(span, Rank.PASTE if pasted else Rank.UNSURE)

    def _labelled(self, index: int, utterance: Utterance, clauses: tuple[Clause, ...]) -> Instruction:
        items, speaker, cause = self._items, utterance.speaker, self._causes.get(index)
        clauses = tuple(sorted(clauses))
        label: Pieces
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


def _may_be_typed(paragraph: str) -> bool:
    """One word on a line, as in a listing, is no sentence, except in a script that has no spaces."""
    lines = (line.strip() for line in paragraph.split("\n") if reads_as_prose(line))
    return sets_rule(paragraph) or any(" " in line or not line.isascii() for line in lines)
