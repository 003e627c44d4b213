"""Which files an action changes, and as far as it says, which lines it takes out of them.

An action names one file at most, and is judged on every turn. This reads all of a patch or a
command, so it is left until a digest or a recall needs it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from hstar.messages.actions import MOST_WRITTEN, SHELL_ARGV, Action, Effect, Place, actions_of, text_at
from hstar.messages.items import Item
from hstar.messages.memo import PerItem
from hstar.messages.shell import Word, written_files
from hstar.messages.steps import outcomes
from hstar.messages.verdicts import was_refused

SCANNED_CHARS = 100_000

_ESCAPE = re.compile(r"\\(.)")
_UNESCAPED = {"n": " \n", "t": "  ", '"': ' "', "\\": " \\"}
_PATCHING = re.compile(r"apply_?patch|git apply|(?<![\w./-])patch(?: +[-<\w]|$)")
_PATCHED_FILE = re.compile(
    r"^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ (?:b/)?(?!/dev/))([^\t\r\n]{0,400}\w)", re.M
)
_REMOVED_RUN = re.compile(r"((?:^-(?!-- ).*\n)++)((?:\+.*\n?)*+)", re.M)
_SEARCH_BLOCK = re.compile(r"^[<-]{7} SEARCH\n((?:(?![=<-]{7}).*\n)*+)={7}\n((?:(?![>+<]{7}).*\n)*+)", re.M)
_SUBSTITUTION = re.compile(
    r"(?:^|[;\d])\s?s([/|#])\^?((?:\\.|(?!\1)[^\\\n])+?)(?:\.\*|\$)?\1((?:(?!\1).)*+)\1"
)
_PATTERN_SYNTAX = re.compile(r"\\[\w(){}+?|<>]|(?<!\\)[*\[]")
_OLD, _NEW = re.compile(r"old|search|original", re.I), re.compile(r"new|replace(?!_?all)", re.I)
_LISTED_TEXT = re.compile(r'"(old|new)\w*": ?"((?:[^"\\]++|\\.)*+)"')
_CONTENT = re.compile(r"contents?|file_text")
_OVERWRITING = re.compile(r"write|create|str_replace", re.I)
_LITERAL = r"""['"](?P<path>[\w./@+-]{1,400})['"]"""
_SCRIPT_WRITES = (
    re.compile(rf"""\bopen\((?:{_LITERAL}|(?P<name>\w++)), ?['"][wa]"""),
    re.compile(rf"(?:\bPath\({_LITERAL}\)|\b(?P<name>\w++))\.write_text\("),
)


class Removed(NamedTuple):
    """A line that a file no longer has."""

    text: str
    successor: Place | None = None
    """What took its place, if that is one line too."""
    partial: bool = False
    """It may be only part of a line."""


class Change(NamedTuple):
    action: Action
    """As if it wrote this file alone."""
    removed: tuple[Removed, ...] = ()
    content: str | None = None
    """If the file was written afresh, all its lines: stripped, and each between two line breaks."""


def changes_made(items: Sequence[Item], index: int) -> Iterator[Change]:
    """An item's changes, but for those that the tool refused."""
    for action, result in outcomes(items, index):
        changes = changes_by(items[index], action)
        if changes and not (result is not None and was_refused(action, items[result].text)):
            yield from changes


def changes_by(item: Item, action: Action) -> tuple[Change, ...]:
    return _changes_of(item).get(action.arguments, ())


def same_file(one: str, other: str) -> bool:
    """One path may be relative, and the other absolute."""
    shorter, longer = sorted((f"/{each.removeprefix('./').lstrip('/')}" for each in (one, other)), key=len)
    return shorter != "/" and longer.endswith(shorter)


@PerItem
def _changes_of(item: Item) -> dict[object, tuple[Change, ...]]:
    return {action.arguments: _changes(item.parts, action) for action in actions_of(item)}


def _changes(parts: list[str], action: Action) -> tuple[Change, ...]:
    writes_file = action.kind is Effect.WRITE and action.path
    if writes_file and not action.command:
        return (_edit(parts, action),)
    found: list[Change] = []
    if action.command or action.kind is Effect.WRITE:
        for place in [action.command] if action.command else [each.value for each in action.arguments]:
            found += islice(_in_text(_unescaped(parts, place), place, action), MOST_WRITTEN)
    return tuple(found) or ((Change(action),) if writes_file else ())


def _unescaped(parts: list[str], place: Place) -> str:
    """A command that stands in JSON as the shell gets it, padded so that nothing moves."""
    text = text_at(parts, place)[:SCANNED_CHARS]
    if shell := SHELL_ARGV.match(text):
        text = " " * shell.end() + text[shell.end() :].removesuffix('"]')
    elif text.startswith('["'):
        text = " " + text[1:-1].replace('","', '" "')
    elif not (parts[place.part].endswith('"', 0, place.start) or text.startswith('{"')):
        return text
    return _without_escapes(text)


def _without_escapes(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[1], escape[0]), text)


def _in_text(text: str, place: Place, action: Action) -> Iterator[Change]:
    def of_file(path: str, start: int) -> Action:
        return action._replace(kind=Effect.WRITE, path=path, path_at=_within(place, start, start + len(path)))

    if _PATCHING.search(action.name) or _PATCHING.search(text):
        headers = list(islice(_PATCHED_FILE.finditer(text), MOST_WRITTEN))
        for header, following in zip_longest(headers, headers[1:]):
            end = following.start() if following else len(text)
            yield Change(of_file(header[1], header.start(1)), _patched(text, place, header.end(), end))
    if not action.command or text.lstrip().startswith("*** "):
        return
    for file, scripts, content in written_files(text):
        removed = tuple(each for script in scripts for each in _substituted(script, place))
        yield Change(of_file(*file), removed, content and _stripped(content))
    # A script that is only being saved has not run.
    if action.kind is not Effect.WRITE and "python" in text:
        yield from (Change(of_file(*file)) for file in _opened_to_write(text))


def _opened_to_write(script: str) -> Iterator[Word]:
    for pattern in _SCRIPT_WRITES:
        for write in islice(pattern.finditer(script), MOST_WRITTEN):
            assignment = rf"\b{write['name']} ?= ?(?:[\w.]*Path\()?{_LITERAL}(?! ?[+/%]|\) ?/)"
            named = [write] if write["path"] else list(re.finditer(assignment, script[: write.start()]))
            yield from (Word(each["path"], each.start("path")) for each in named[-1:])


def _patched(text: str, place: Place, start: int, end: int) -> tuple[Removed, ...]:
    added = {line[1:].strip() for line in text[start:end].split("\n") if line.startswith("+")}
    removed: list[Removed] = []
    for run in _REMOVED_RUN.finditer(text, start, end):
        old = [line[1:].strip() for line in run[1].splitlines()]
        successor = _one_line(run[2][1:], place, run.start(2) + 1) if len(old) == 1 else None
        removed += (Removed(line, successor) for line in old if line and line not in added)
    return tuple(removed)


def _substituted(script: Word, place: Place) -> Iterator[Removed]:
    """Only plain text is followed, since a model's pattern could take any time to match."""
    for each in islice(_SUBSTITUTION.finditer(script.text[:2000]), MOST_WRITTEN):
        if not _PATTERN_SYNTAX.search(each[2]) and "&" not in each[3]:
            is_plain = "\\" not in each[3] and each[0].startswith("s")
            successor = _one_line(each[3], place, script.start + each.start(3)) if is_plain else None
            yield from _replaced(_ESCAPE.sub(r"\1", each[2]), each[3].replace("\\n", "\n"), successor)


def _edit(parts: list[str], action: Action) -> Change:
    values = {name: value for name, _, value in action.arguments}
    old, new, whole = (next(filter(each.match, values), None) for each in (_OLD, _NEW, _CONTENT))
    if old and new:
        text = text_at(parts, values[new])
        return Change(action, _replaced(text_at(parts, values[old]), text, _one_line(text, values[new], 0)))
    if whole and len(values) - ("command" in values) == 2 and _OVERWRITING.search(action.name):
        return Change(action, content=_stripped(text_at(parts, values[whole])))
    removed: list[Removed] = []
    for value in values.values():
        text = text_at(parts, value)[:SCANNED_CHARS]
        pairs, listed = _SEARCH_BLOCK.findall(text), _LISTED_TEXT.findall(text)
        sides = ([_without_escapes(each) for key, each in listed if key == side] for side in ("old", "new"))
        pairs += zip(*sides, strict=False)
        removed += (each for before, after in pairs for each in _replaced(before, after, None))
    return Change(action, tuple(removed))


def _replaced(old: str, new: str, successor: Place | None) -> tuple[Removed, ...]:
    before, after = ([line.strip() for line in text.strip().split("\n")] for text in (old, new))
    alone, kept = len(before) == 1, {"", *after}
    return tuple(Removed(line, successor if alone else None, alone) for line in before if line not in kept)


def _stripped(text: str) -> str:
    return "\n".join(["", *(line.strip() for line in text.split("\n")), ""])


def _one_line(text: str, place: Place, offset: int) -> Place | None:
    line = text.strip()
    start = offset + text.index(line)
    return _within(place, start, start + len(line)) if line and "\n" not in line else None


def _within(place: Place, start: int, end: int) -> Place:
    return Place(place.part, place.start + start, place.start + end)
