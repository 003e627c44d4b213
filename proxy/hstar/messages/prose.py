"""Tell what a person typed from what they pasted, a paragraph at a time.

These are guesses from the look of a text. They decide only what goes first when not all of it fits.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from hstar.messages.writing import QUESTION_MARKS, STOPS, UNSPACED, count_letters

PASTED_LINES = 6
"""Fewer lines of code or output than this are part of the sentence around them."""
PASTED_CHARS = 800
LONG_LIST_CHARS = 800
"""Each item of a longer list is a paragraph, so that some of it can stay if not all."""
JUDGED_CHARS = 200
"""How much of a line is looked at."""
LETTER_SHARE = 0.7

_LINE = re.compile(r"[^\n]+\n?|\n")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_LIST_ITEM = re.compile(r"\s*+(?:[-*•]|\d{1,3}[.)]|[A-Za-z][.)]) +\S")
_MACHINE_LINE = re.compile(
    r"\t|  |[\[{<$#+|]|\W{0,2}\d{2,4}[-/:]\d\d|(?:INFO|DEBUG|WARN|WARNING|ERROR|TRACE|FAILED|PASSED)\b"
    r"|\S{1,80}:\d+[:)]|\w{0,40}(?:Error|Exception):"
)
_SENTENCE_END = tuple(f".!:：{STOPS}{QUESTION_MARKS}")
_UNSPACED = re.compile(f"[{UNSPACED}]{{10}}")
"""Thai and Lao put nothing at the end of a sentence."""
_RULE = re.compile(
    r"\b(?:never|always|must|do not|don['’]?t|should(?:n['’]?t)?|only|avoid|make sure|ensure|remember"
    r"|from now on|going forward|no longer|not allowed|forbidden|rules?|important|prefer|instead|stop"
    r"|nunca|siempre|jamais|toujours|niemals|immer)\b"
    r"|(?:^|[.!:] )(?:please )?(?:use|keep|leave|no) |不要|别|必须|禁止|不能|务必|始终|记住|必ず|ないで",
    re.I | re.M,
)


class Paragraph(NamedTuple):
    start: int
    end: int
    pasted: bool


def sets_rule(text: str) -> bool:
    return _RULE.search(text) is not None


def is_list_item(line: str) -> bool:
    return _LIST_ITEM.match(line) is not None


def reads_as_prose(line: str) -> bool:
    """Might a person have typed this line? Short lines get the benefit of the doubt."""
    opening = line[:JUDGED_CHARS].rstrip()
    if is_list_item(opening):
        return True
    if _MACHINE_LINE.match(opening):
        return False
    wordy = count_letters(opening) + opening.count(" ")
    return wordy >= LETTER_SHARE * len(opening) or (opening.endswith(_SENTENCE_END) and sets_rule(opening))


def paragraphs_of(text: str, start: int, end: int) -> list[Paragraph]:
    """Split at blank lines, and where typing gives way to a paste without one."""
    found = []
    for lines, fenced in _blocks(text, start, end):
        runs = [(lines, _is_long(lines))] if fenced else _typed_and_pasted(lines)
        for run, pasted in runs:
            last = run[-1]
            found.append(Paragraph(run[0].start(), last.start() + len(last[0].rstrip()), pasted))
    return found


_Lines = list[re.Match[str]]


def _blocks(text: str, start: int, end: int) -> Iterator[tuple[_Lines, bool]]:
    """Runs of lines with no blank among them, and fenced blocks, which may hold blanks."""
    lines: _Lines = []
    fenced = False
    for line in _LINE.finditer(text, start, end):
        fence, blank = bool(_FENCE.match(line[0])), line[0].isspace()
        if fenced:
            lines += [] if blank else [line]
        if lines and (fence or (blank and not fenced)):
            yield lines, fenced
            lines = []
        if not (fenced or blank):
            lines.append(line)
        fenced ^= fence
    if lines:
        # A fence that is never closed says nothing about what follows it.
        yield lines, False


def _typed_and_pasted(lines: _Lines) -> Iterator[tuple[_Lines, bool]]:
    marked: list[tuple[re.Match[str], bool]] = []
    for typed, alike in groupby(lines, key=lambda line: _is_sentence(line[0])):
        run = list(alike)
        pasted = not typed and _is_long(run) and (len(run) > 1 or not reads_as_prose(run[0][0]))
        marked += [(line, pasted) for line in run]
    for pasted, pairs in groupby(marked, key=lambda pair: pair[1]):
        run = [line for line, _ in pairs]
        long_list = not pasted and run[-1].end() - run[0].start() > LONG_LIST_CHARS
        starts = [at for at, line in enumerate(run) if at == 0 or (long_list and is_list_item(line[0]))]
        yield from ((run[start:end], pasted) for start, end in pairwise([*starts, len(run)]))


def _is_sentence(line: str) -> bool:
    ends = line.rstrip().endswith(_SENTENCE_END) or (
        not line.isascii() and _UNSPACED.search(line, 0, JUDGED_CHARS)
    )
    return reads_as_prose(line) and bool(ends or is_list_item(line) or sets_rule(line[:JUDGED_CHARS]))


def _is_long(lines: _Lines) -> bool:
    return len(lines) >= PASTED_LINES or lines[-1].end() - lines[0].start() > PASTED_CHARS
