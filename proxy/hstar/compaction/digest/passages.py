"""Split an item into passages: the few lines at a time that a digest quotes or leaves."""

import re
from collections.abc import Iterator
from itertools import islice
from sys import intern
from typing import NamedTuple

from hstar.compaction.quoting import OWN_LABEL
from hstar.compaction.stems import folded, stems
from hstar.messages.actions import Place, actions_of
from hstar.messages.items import TEXT, Item, estimate_tokens
from hstar.messages.memo import PerItem
from hstar.messages.writing import STOPS

PASSAGE_LINES = 5
PASSAGE_CHARS = 300
RECORD_CHARS = 1200
"""A JSON result up to this long is one passage, since half of one says little."""
SCANNED_CHARS = 60_000
"""Of a longer text, only this much of the start and the end is looked at."""
SCANNED_LINES = 3000
TELLING_LINE_BYTES = 20
"""A shorter line, such as `else:`, can be guessed."""
NAME_CHARS = range(5, 120)
CACHED_TOKENS = 1_000_000

# A line ends at a line break, also an escaped one in JSON. A very long one ends after an object or a clause.
_LINE = re.compile(
    r"[^\n]{1,300}$|[^\n]{0,300}?\\n|[^\n]{100,600}\}, ?"
    rf"|[^\n]{{100,300}}(?:[.,;،] |[{STOPS}；，])|[^\n]{{1,300}}",
    re.M,
)
_RECORD = re.compile(r"[\[{][^\n\\]*")
_LINE_NUMBER = re.compile(r"\s*(?:[\w./-]+[:-])?\d+(?:[\t:|→]|-(?=\s))")
_TERM = re.compile(r"(?<!\\)[A-Za-z_0-9][A-Za-z_0-9./@-]*[A-Za-z_0-9]|(?<=\\n)[A-Za-z_][\w./@-]*\w", re.A)
_PLAIN_TERM = re.compile(r"[A-Za-z][a-z]*(?:-[A-Za-z][a-z]*)*|[A-Z]+|[\d.-]+")
_GUESSABLE = re.compile(r"(?:self|this|cls)\.[a-z]{1,6}|__\w+__|[\d.]+(?:m?s|[kKMG]i?B?|px|x)|s/.*|\d+/\w+")
_WORD = re.compile(r"[A-Za-z_][A-Za-z_0-9]{3,}")
_FENCE = "```"
_ENVELOPE = re.compile(
    r"(?:</?(?:output|think|function\b[^>]*|parameter\b[^>]*|returncode>0</returncode)>)+"
    r"|\*\*\* (?:(?:Begin|End) Patch|(?:Add|Update|Delete) File: [^\\]*)(?:\\n)?"
    r"|(?:Chunk ID|Wall time|Original token count): [\w. ]{1,24}"
)


class Passage(NamedTuple):
    part: int
    start: int
    end: int
    size: int
    fenced: bool
    lines: tuple[int, ...]
    """Hashes of the lines worth quoting, whatever their indentation and line number."""
    names: tuple[str, ...]
    """Paths, symbols and ids: what a model cannot guess once it has gone."""
    words: tuple[str, ...]


def bare_line(line: str) -> str:
    """Without its indentation and line number."""
    number = _LINE_NUMBER.match(line)
    return line[number.end() if number else 0 :].strip()


def _line_key(line: str) -> int | None:
    content = bare_line(line)
    return hash(content) if len(content.encode()) >= TELLING_LINE_BYTES else None


def _names(text: str) -> tuple[str, ...]:
    terms = (term for term in dict.fromkeys(_TERM.findall(text)) if len(term) in NAME_CHARS)
    return tuple(
        intern(term) for term in terms if not (_PLAIN_TERM.fullmatch(term) or _GUESSABLE.fullmatch(term))
    )


def _lines(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    if end - start <= RECORD_CHARS and (record := _RECORD.fullmatch(text, start, end)):
        yield record
    elif end - start <= SCANNED_CHARS:
        yield from _LINE.finditer(text, start, end)
    else:
        yield from _LINE.finditer(text, start, start + SCANNED_CHARS * 3 // 4)
        yield from _LINE.finditer(text, end - SCANNED_CHARS // 4, end)


def _regions(item: Item) -> list[Place]:
    """What the item says, then its arguments, without the syntax of a text protocol around them."""
    arguments = [argument.value for action in actions_of(item) for argument in action.arguments]
    said = len(item.text)
    if arguments and not item.calls:
        said = item.text.rfind("\n", 0, arguments[0].start) + 1
    return [Place(TEXT, 0, said), *arguments]


def split_item(item: Item) -> tuple[Passage, ...]:
    parts = item.parts
    return tuple(
        _passage(part, lines, fenced)
        for part, start, end in _regions(item)
        for lines, fenced in _paragraphs(islice(_lines(parts[part], start, end), SCANNED_LINES))
    )


passages_of = PerItem(split_item, CACHED_TOKENS)


def _paragraphs(lines: Iterator[re.Match[str]]) -> Iterator[tuple[list[re.Match[str]], bool]]:
    """Short runs of lines with no blank line or fence among them, and whether they are inside a fence."""
    run: list[re.Match[str]] = []
    fenced = False
    for line in lines:
        content = line[0].strip()
        fence = content.startswith(_FENCE)
        breaks = fence or not content or OWN_LABEL.search(content) or _ENVELOPE.fullmatch(content)
        if run and (
            breaks
            or line.start() > run[-1].end() + 1
            or len(run) == PASSAGE_LINES
            or line.end() - run[0].start() > PASSAGE_CHARS
        ):
            yield run, fenced
            run = []
        fenced ^= fence
        if not breaks:
            run.append(line)
    if run:
        yield run, fenced


def _passage(part: int, lines: list[re.Match[str]], fenced: bool) -> Passage:
    start = lines[0].start()
    text = lines[0].string[start : lines[-1].end()].removesuffix("\r")
    keys = tuple(filter(None, (_line_key(line[0]) for line in lines)))
    found = _WORD.findall(text) if text.isascii() else [*_WORD.findall(text), *stems(folded(text))]
    words = tuple(map(intern, dict.fromkeys(found)))
    return Passage(part, start, start + len(text), estimate_tokens(text), fenced, keys, _names(text), words)
