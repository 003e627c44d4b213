"""Whether two preambles, or two tasks, are the same but for what clients vary: clocks, notes, reminders."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from hstar.messages.items import Item
from hstar.messages.speakers import typed_text

SKETCH_BITS = 8192
LEAST_SHARED_WORDS = 0.8

_NO_DIGITS = str.maketrans("", "", "0123456789")


class Persona(NamedTuple):
    """Who a preamble tells the model to be."""

    digest: bytes
    """Leaves out digits, and so most clocks and counters."""
    exactly: int
    words: int
    has_tools: bool

    def resembles(self, other: "Persona") -> bool:
        """Lines and tools may come and go."""
        fewer = min(self.words.bit_count(), other.words.bit_count())
        shared = (self.words & other.words).bit_count()
        return self.words == other.words or shared >= max(1, LEAST_SHARED_WORDS * fewer)


class Assignment(NamedTuple):
    """What the human typed as the task, without the client's notes."""

    digest: bytes
    lines: int
    first_line: int
    last_line: int

    def resembles(self, other: "Assignment") -> bool:
        """One is the other with lines added."""
        return self.lines & other.lines in (self.lines, other.lines)


@lru_cache(maxsize=32)
def persona_of(text: str, tool_names: tuple[str, ...]) -> Persona:
    digest = blake2b("\n".join([text.translate(_NO_DIGITS), *sorted(tool_names)]).encode(), digest_size=16)
    words = (word for word in set(text.split()) if not any(map(str.isdigit, word)))
    return Persona(digest.digest(), hash(text), _sketch(words), bool(tool_names))


@cached(LRUCache(1024), key=lambda task, link: link, lock=Lock())
def assignment_of(task: Sequence[Item], link: bytes) -> Assignment:
    """`link` is the chain's hash of those items."""
    typed = "\n".join(typed_text(task, index) for index in range(len(task)))
    lines = _lines_of(typed) or _lines_of("\n".join(item.text for item in task)) or [""]
    digest = blake2b("\n".join(lines).encode(), digest_size=16).digest()
    return Assignment(digest, _sketch(lines), hash(lines[0]), hash(lines[-1]))


def _lines_of(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line]


def _sketch(parts: Iterable[str]) -> int:
    """A set as bits. It is small enough to keep for every run, and holds no text."""
    return sum(1 << bit for bit in {hash(part) % SKETCH_BITS for part in parts})
