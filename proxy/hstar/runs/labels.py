"""What a person knows a run by: where it works, and how its task begins."""

import re
from typing import NamedTuple

from hstar.dialects.transcript import Transcript
from hstar.messages.speakers import typed_text

OPENING_CHARS = 100
SEARCHED_CHARS = 100_000

_PATH = r"(?:/|[A-Za-z]:\\)"
_FOLDER = re.compile(
    rf"<cwd>({_PATH}[^<\n]{{0,200}})</cwd>"
    rf"|orking (?:in the )?[Dd]irectory(?::| is:?) `?({_PATH}[^`\n]{{0,200}})"
)


class Label(NamedTuple):
    folder: str = ""
    opening: str = ""


def folder_in(transcript: Transcript) -> str:
    """As agents tell it to the model."""
    task = (item.text for item in transcript.items[: transcript.task_end])
    matches = (_FOLDER.search(text, 0, SEARCHED_CHARS) for text in (*transcript.preamble.texts, *task))
    found = next(filter(None, matches), None)
    return (found[1] or found[2]).strip() if found else ""


def opening_of(transcript: Transcript) -> str:
    """Clients put rule files and notes before the task, so it is the last thing said."""
    said = (typed_text(transcript.items, index) for index in reversed(range(transcript.task_end)))
    words = " ".join(next(filter(None, map(str.strip, said)), "")[: 10 * OPENING_CHARS].split())
    return words[:OPENING_CHARS] + "…" * (len(words) > OPENING_CHARS)
