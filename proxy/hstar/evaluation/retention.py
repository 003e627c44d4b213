"""How much of what a turn goes on to use was still in the prompt that the model saw.

A turn uses a name (a path or a symbol) or a line if it writes one that stood in the client's own
history. That shows what the model would have had to fetch again, not whether it would succeed.
"""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from itertools import islice

import orjson

from hstar.messages.items import Item

MIN_LINE_CHARS = 20
MAX_SEARCHES = 200
"""Of each kind in one turn, since each is a pass over the prompt."""

_WORD = re.compile(r"\w[\w./-]{4,}\w")
_LINE_NUMBER = re.compile(r"^ *\d+[\t→]")
_JOINT = re.compile(r"\w[_./]\w|[a-z][A-Z]")


@dataclass(frozen=True)
class Retained:
    names_used: int = 0
    names_kept: int = 0
    lines_used: int = 0
    lines_kept: int = 0

    @property
    def names(self) -> float | None:
        return self.names_kept / self.names_used if self.names_used else None

    @property
    def lines(self) -> float | None:
        return self.lines_kept / self.lines_used if self.lines_used else None

    def __add__(self, other: "Retained") -> "Retained":
        return Retained(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def written_in(item: Item) -> str:
    return "\n".join([item.text, *(text for call in item.calls for _, text in call.fields)])


def names_in(text: str) -> list[str]:
    return [word for word in dict.fromkeys(_WORD.findall(text)) if _JOINT.search(word)]


def lines_in(text: str) -> list[str]:
    lines = (_LINE_NUMBER.sub("", line).strip() for line in text.splitlines())
    return list(dict.fromkeys(line for line in lines if len(line) >= MIN_LINE_CHARS))


def retention_of(turn: Item, sent: bytes, forwarded: bytes) -> Retained:
    """`sent` and `forwarded` are the request that `turn` answers, before and after the proxy, as JSON."""
    names, lines = names_in(written_in(turn)), lines_in(written_in(turn))
    return Retained(*_used_and_kept(names, sent, forwarded), *_used_and_kept(lines, sent, forwarded))


def _used_and_kept(texts: Iterable[str], sent: bytes, forwarded: bytes) -> tuple[int, int]:
    escaped = (orjson.dumps(text)[1:-1] for text in islice(texts, MAX_SEARCHES))
    used = [text for text in escaped if text in sent]
    return len(used), sum(text in forwarded for text in used)
