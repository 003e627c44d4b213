"""How an action ended, in its result's own words: a test runner's tally, an exit status, an error."""

import re
from typing import NamedTuple

from hstar.messages.actions import Action, Effect, Place
from hstar.messages.items import TEXT

EDGE_CHARS = 200
"""Clients give the exit status at a result's very start or end."""
TALLY_SEARCH_CHARS = 1500

_START = r"(?:^|(?<=\\n)|(?<=\"output\":\")|(?<=\"output\": \"))"
_TALLY = re.compile(
    rf"""{_START} (?:[ =]|\x1b\[[\d;]*+m)*+ (
        (?: (?:Tests?(?:\ result|\ finished)?:?\ ++(?:\w+\.\ )?)? \d++\ (?:passed|failed|passing|failing)\b
          | \d++\ (?:errors?|skipped|deselected)\b(?=[^\n]{{0,80}}\ in\ \d)
          | \d++\ (?:examples|tests|runs),\ \d | no\ tests\ ran | Tests\ run:\ \d | tests\ finished:\ \d
          | Found\ \d++\ errors? | All\ checks\ passed
          | Success:\ no\ issues | BUILD\ (?:SUCCESS|FAIL) | (?:OK|FAILED)\ \( | (?:ok|FAIL)\ *+\t
          | (?:OK|PASS|FAIL)(?=\r?$|\\n) | make(?:\[\d\])?:\ \*\*\*
        ) (?:[^\n\\="]|=\d){{0,100}} )""",
    re.VERBOSE | re.M,
)
_BAD_TALLY = re.compile(r"\b[1-9]\d* (?:fail|error)|(?:Failures|Errors): [1-9]|FAIL|\*\*\*|no tests")
_STATUS = re.compile(
    rf"(?:{_START}\[?|\")((?:(?:Process|Command|The command) \w+ with (?:exit )?code"
    r"|(?:[Ee]xit|[Rr]eturn)[ _]?(?:[Cc]ode|status))\"?:? ?|<returncode>)(-?\d+)(?:</returncode>)?",
    re.M,
)
_REFUSAL = re.compile(
    r"(?:OBSERVATION:)?\W{0,4}(?:error\b|tool_use_error|(?:could not|failed to) (?:find|apply|edit|write)"
    r"|no (?:replacement was|changes made)|"
    r"the user (?:doesn't want|rejected|denied)|found \d+ (?:occurrences|matches))",
    re.I,
)
_PATCH_REFUSAL = re.compile(
    r"apply_patch verification failed|Failed to find (?:expected|context)|[Ii]nvalid patch|patch rejected"
    r"|patch does not apply|^sed: -e expression|\APlease always provide EXACTLY ONE action",
    re.M,
)


class Verdict(NamedTuple):
    place: Place
    failed: bool


def tally_of(result: str) -> Verdict | None:
    """The summary with which a test runner, a linter or a build ends. Of several, the last that is bad."""
    found = [
        Verdict(Place(TEXT, each.start(1), each.start(1) + len(each[1].rstrip())), _is_bad(each[1]))
        for each in _TALLY.finditer(result, max(0, len(result) - TALLY_SEARCH_CHARS))
    ]
    return max(reversed(found), key=lambda each: each.failed, default=None)


def status_of(result: str) -> Verdict | None:
    found = _STATUS.search(result, 0, EDGE_CHARS) or _STATUS.search(result, max(0, len(result) - EDGE_CHARS))
    return Verdict(Place(TEXT, *found.span()), found[2] != "0") if found else None


def was_refused(action: Action, result: str) -> bool:
    """Did an edit change nothing? A shell's error may well come from a later part of the command."""
    if _PATCH_REFUSAL.search(result, 0, 2 * EDGE_CHARS):
        return True
    return action.kind is Effect.WRITE and not action.command and _REFUSAL.match(result) is not None


def only_acknowledges(action: Action, result: str) -> bool:
    """Is this no more than a line which says that an edit was made?"""
    is_edit = action.kind is Effect.WRITE and (bool(action.path) or "patch" in action.name)
    names_file = not action.command or action.path in result
    is_line = len(result) <= 2 * EDGE_CHARS and "\n" not in result.strip()
    return is_edit and is_line and names_file and not was_refused(action, result)


def _is_bad(tally: str) -> bool:
    return _BAD_TALLY.search(tally) is not None
