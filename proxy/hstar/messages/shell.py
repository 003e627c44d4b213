"""The files that a shell command writes, read from its words. Nothing is run or expanded."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*+) | \\\s*?\n | <<-?[ ]*+['"]?(?P<until>\w++)['"]? | (?P<redirect>[\d&]?>>?&?|<+)
    | (?P<stop>[\n;&|()]) | (?P<word>(?:'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|[^\s;&|()<>'"\\])++)""",
    re.VERBOSE | re.S,
)
_FILE = re.compile(r"(?!/dev/|-|\d+$)[\w./~@+ -]*\w")
_LEAD_IN = re.compile(r"sudo|then|else|do|git|\{|\w+=.*")
_IN_PLACE = re.compile(r"-[Enprsuz0]*i.*|--in-place.*")
_SCRIPT_OPTION = re.compile(r"-[Enprsuz0]*[ef]|--expression|--file")


class Word(NamedTuple):
    text: str
    start: int


class Written(NamedTuple):
    file: Word
    scripts: tuple[Word, ...] = ()
    """What sed or perl was told to do to it."""
    content: str | None = None
    """All that it now holds, if the command spells that out."""


def written_files(command: str) -> Iterator[Written]:
    for words, targets, document in _simple_commands(command):
        while words and _LEAD_IN.fullmatch(words[0].text):
            del words[0]
        is_copy = [word.text for word in words] == ["cat"]
        found = [
            Written(file, content=document if is_copy and sign == ">" else None) for sign, file in targets
        ]
        found += _operands(words[0].text, words[1:]) if words else ()
        yield from (each for each in found if _FILE.fullmatch(each.file.text))


def _simple_commands(text: str) -> Iterator[tuple[list[Word], list[tuple[str, Word]], str | None]]:
    """Each one's words, where it sends its output, and its here-document."""
    text += "\n"
    words: list[Word] = []
    targets: list[tuple[str, Word]] = []
    position, redirect, document, resume = 0, "", None, 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token["until"] and not resume:
            start = text.find("\n", position)
            end = re.compile(rf"^[ \t]*{token['until']}\s*?$", re.M).search(text, start)
            document, resume = text[start : end.start() if end else None], end.end() if end else len(text)
        elif token["word"]:
            bare = token[0].strip("'\" ")
            word = Word(bare, token.start() + token[0].index(bare))
            if not redirect:
                words.append(word)
            elif redirect.lstrip("1&") in (">", ">>"):
                targets.append((redirect, word))
        elif token["stop"]:
            yield words, targets, document
            words, targets, document = [], [], None
            if token[0] == "\n":
                position, resume = max(position, resume), 0
        redirect = token["redirect"] or ""


def _operands(program: str, words: list[Word]) -> list[Written]:
    plain = [word for word in words if word.text and not word.text.startswith("-")]
    if program in ("sed", "perl") and any(_IN_PLACE.fullmatch(word.text) for word in words):
        named = [word for option, word in pairwise(words) if _SCRIPT_OPTION.fullmatch(option.text)]
        scripts = tuple(named or plain[:1])
        return [Written(word, scripts) for word in plain if word not in scripts]
    if program == "checkout":
        dashes = next((word.start for word in words if word.text == "--"), None)
        plain = [word for word in plain if dashes is not None and word.start > dashes]
    elif program == "cp":
        plain = plain[-1:]
    elif program not in ("tee", "rm", "mv", "restore"):
        return []
    return [Written(word) for word in plain]
