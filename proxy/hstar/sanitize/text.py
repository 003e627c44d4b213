"""The sanitiser's rules for one text: flag broken Python, drop blank lines, shorten.

The text is never split into lines. It is searched for fences, which most messages lack, and each
stretch between them is handled by one substitution.
"""

import re
from collections.abc import Callable, Iterator
from io import StringIO
from typing import NamedTuple

KEPT_START = 300
KEPT_END = 200
PYTHON = frozenset({"python", "python3", "py", "py3"})
WARNING_START = "# [Sanitizer Warning: "

_MARKER_CHARS = 40
_SHORTENED_CHARS = KEPT_START + _MARKER_CHARS + KEPT_END
_START_WINDOW, _END_WINDOW = KEPT_START + _MARKER_CHARS, KEPT_END + _MARKER_CHARS
_MARKER = re.compile(r"\n\[\.\.\. \d+ characters cut \.\.\.\]\n")
_FENCE = re.compile(r"\n([ \t]*+)(`{3,}+(?![^\n]*`)|~{3,}+)[ \t]*+([\w+#-]*+)([^\n]*+)")
_BLANK_LINES = re.compile(r"\n\s*\n")
_STRETCH_CHARS = 1 << 16
_STRETCH = re.compile(rf".{{1,{_STRETCH_CHARS}}}+\s*+", re.DOTALL)
"""Never ends inside white space, so blank lines are not split between two of them."""

Check = Callable[[str], str | None]
Tidy = Callable[[str], str]


class Block(NamedTuple):
    """A fenced block, whose code is `text[start:end]`. One that is never closed has no language."""

    start: int
    end: int
    language: str
    indent: str


def without_blank_lines(text: str) -> str:
    if len(text) <= _STRETCH_CHARS:
        return _BLANK_LINES.sub("\n", text)
    # A substitution holds a string for each match until it ends, which is many times a short line's size.
    return "".join([_BLANK_LINES.sub("\n", stretch[0]) for stretch in _STRETCH.finditer(text)])


def shorten(text: str, length_before: int = 0) -> str:
    """Keep the start and the end around a marker, unless that saves nothing."""
    shortened = _around_marker(text, text, max(len(text), length_before))
    return shortened if len(shortened) < len(text) and not is_shortened(text) else text


def is_shortened(text: str) -> bool:
    return _MARKER.fullmatch(text, KEPT_START, len(text) - KEPT_END) is not None


def sanitize(text: str, check: Check, is_old: bool) -> tuple[str, int]:
    """Every rule in one pass, and the number of broken blocks. A marker counts the blank lines as cut."""
    length = len(text)
    if length < _SHORTENED_CHARS and is_shortened(text):
        return text, 0  # the cut may have taken a fence with it, and what is left would be misread
    # Searching for one character is many times quicker than for three, so that narrows the search.
    has_fence = ("`" in text and "```" in text[text.find("`") : text.rfind("`") + 1]) or (
        "~" in text and "~~~" in text
    )
    if has_fence or text[:1].isspace():
        text, failures = clean(text, check)
    else:
        if is_old and length > _START_WINDOW + _END_WINDOW:  # the middle need not be read
            start = without_blank_lines(text[:_START_WINDOW]).rstrip()
            end = without_blank_lines(text[-_END_WINDOW:]).lstrip()
            if len(start) > KEPT_START + _MARKER_CHARS // 2 and len(end) > KEPT_END + _MARKER_CHARS // 2:
                return _around_marker(start, end, length), 0
        text, failures = without_blank_lines(text), 0
    return shorten(text, length) if is_old else text, failures


def _around_marker(start: str, end: str, length: int) -> str:
    return (
        f"{start[:KEPT_START]}\n[... {length - KEPT_START - KEPT_END} characters cut ...]\n{end[-KEPT_END:]}"
    )


def clean(text: str, check: Check | None, tidy: Tidy = without_blank_lines) -> tuple[str, int]:
    """The text with its prose tidied and each Python block that fails `check` flagged, and how many fail."""
    text = "\n" + text  # so that the first line starts like every other
    cleaned = StringIO()  # a list of the pieces would take many times their size
    position = failures = 0
    for start, end, language, indent in _blocks(text):
        code = text[start:end]
        if check and language in PYTHON and (error := check(code.replace("\n" + indent, "\n")[1:])):
            failures += 1
            if not code.startswith(f"\n{indent}{WARNING_START}"):
                carriage_return = "\r" if text[start - 1] == "\r" else ""
                code = f"\n{indent}{WARNING_START}{error}]{carriage_return}{code}"
        cleaned.write(tidy(text[position:start]) + code)
        position = end
    cleaned.write(tidy(text[position:]))
    return cleaned.getvalue()[1:], failures


def _blocks(text: str) -> Iterator[Block]:
    """As in CommonMark, a block is closed by a bare fence of its own kind that is at least as long."""
    fences = _FENCE.finditer(text)
    for opening in fences:
        indent, bars, language, _ = opening.groups()
        for fence in fences:
            is_nested = len(fence[1]) >= len(indent) + 4  # in a docstring, say
            if fence[2].startswith(bars) and not is_nested and not fence[3] and not fence[4].strip():
                yield Block(opening.end(), fence.start(), language.lower(), indent)
                break
        else:
            yield Block(opening.end(), len(text), "", indent)
