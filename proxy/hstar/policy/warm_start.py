"""What to restore, read and save on a server, so that this session and later ones find their preamble there.

A plain model can go back to any token, so it needs help only after a restart, and a saved preamble serves
as far as it matches. A hybrid one can go back only to where a request ended, and a file serves only if all
of it matches. So its preamble is read in parts, which end where another session is likely to differ.

A preamble is known by its chain: a short hash for each block of tokens, of all the tokens up to there.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import count
from os.path import commonprefix

BLOCK = 16
HASH_CHARS = 8
LEAST_TOKENS = 512
"""Less is read again in a moment."""
NEARLY = 0.97
"""A stop or a file that serves this share of another makes that one needless."""
MAX_SEEN = 12
MAX_FILES = 16
DISK_BYTES_PER_SECOND = 500e6

_PLACE_OR_DAY = re.compile(
    r"""\b(?:directory|folder|cwd)\b[^\n]{0,20}?(?::|>|\ is)\ *[`"']?(?:/|[a-z]:\\)
      | \b(?:date|today)\b[^\n]{0,40}?\b20\d\d\b""",
    re.I | re.X,
)


@dataclass(frozen=True, slots=True)
class Seen:
    chain: str
    boot: str
    """Tells one start of the server from the next."""


@dataclass(frozen=True, slots=True)
class File:
    number: int
    """Names are used again, since a server cannot be asked to delete a file."""
    chain: str
    """Empty if it holds a subagent's parent."""
    tokens: int
    size: int


@dataclass(frozen=True, slots=True)
class Shelf:
    """What is known of one model on one server. Both lists end with what was used last."""

    seen: tuple[Seen, ...] = ()
    files: tuple[File, ...] = ()
    token_bytes: float = 0.0
    hybrid: bool | None = None
    """As its replies suggest. This counts only if the model's file cannot be read."""
    loses_parents: bool = False
    """A subagent has cost its parent more time than a file would have."""
    resting_until: float = 0.0
    """Preparing was in vain, so it is left off until this time."""

    def shared(self, chain: str, boot: str | None = None) -> int:
        """The most tokens in common with an earlier preamble: of any time, or of this start of the server."""
        return max((_shared(chain, each.chain) for each in self.seen if boot in (None, each.boot)), default=0)

    def having_seen(self, chain: str, boot: str) -> "Shelf":
        others = (each for each in self.seen if each.chain != chain)
        return replace(self, seen=(*others, Seen(chain, boot))[-MAX_SEEN:])

    def without(self, *files: File) -> "Shelf":
        return replace(self, files=tuple(each for each in self.files if each not in files))

    def holding(self, file: File) -> "Shelf":
        others = (each for each in self.files if each.number != file.number)
        rate = file.size / file.tokens if file.chain or not self.token_bytes else self.token_bytes
        return replace(self, files=(*others, file), token_bytes=rate)

    @property
    def free_number(self) -> int:
        return next(number for number in count() if all(each.number != number for each in self.files))

    def number_for_parent(self, tokens: int, budget: float) -> int | None:
        """A parent takes the place of the last one, and never that of a preamble."""
        size = sum(each.size for each in self.files if each.chain) + tokens * self.token_bytes
        if size >= budget:
            return None
        return next((each.number for each in self.files if not each.chain), self.free_number)

    def file_beats(self, tokens: int, reading_seconds: float) -> bool:
        """Whether saving and restoring so many tokens is quicker."""
        return 2 * tokens * self.token_bytes / DISK_BYTES_PER_SECOND < reading_seconds


@dataclass(frozen=True, slots=True)
class Steps:
    """In the order in which they are taken."""

    empty: tuple[File, ...] = ()
    restore: File | None = None
    stops: tuple[int, ...] = ()
    """Have the server read up to each of these tokens."""
    saves: tuple[int, ...] = ()
    """The stops at which to save."""


def chain_of(tokens: Sequence[int]) -> str:
    running, links = blake2b(digest_size=HASH_CHARS // 2), []
    for end in range(BLOCK, len(tokens) + 1, BLOCK):
        running.update(repr(list(tokens[end - BLOCK : end])).encode())
        links.append(running.hexdigest())
    return "".join(links)


def chain_to(chain: str, tokens: int) -> str:
    return chain[: tokens // BLOCK * HASH_CHARS]


def steady_part(preamble: str) -> str:
    """What stands before the folder or the date, which is where the next session is likely to differ."""
    found = _PLACE_OR_DAY.search(preamble)
    return preamble[: found.start()] if found else preamble


def usable(file: File, chain: str, hybrid: bool) -> int:
    """The tokens that restoring it saves."""
    shared = _shared(file.chain, chain)
    return 0 if shared < LEAST_TOKENS or (hybrid and shared < file.tokens) else shared


def steps_for(shelf: Shelf, chain: str, steady: int, boot: str, *, hybrid: bool, budget: float) -> Steps:
    """`steady` is the length of the steady part in tokens, and `budget` is in bytes."""
    whole, cached = _shared(chain, chain), shelf.shared(chain, boot)
    useful = [each for each in shelf.files if usable(each, chain, hybrid) and each.size <= budget]
    best = max(useful, key=lambda each: usable(each, chain, hybrid), default=None)
    on_disk = usable(best, chain, hybrid) if best else 0

    stops: list[int] = []
    for stop in sorted({steady // BLOCK * BLOCK, shelf.shared(chain), whole} if hybrid else {whole}):
        # A stop inside what is cached would throw away the rest of that.
        is_ahead = stop >= (LEAST_TOKENS if best else max(LEAST_TOKENS, cached))
        if is_ahead and stop * NEARLY > max([on_disk, *stops]):
            stops.append(stop)

    room, saves = budget - (best.size if best else 0), []
    for stop in stops:
        if stop * shelf.token_bytes < room:
            room -= stop * shelf.token_bytes
            saves.append(stop)
    others = [each for each in shelf.files if each is not best]
    empty = []
    while others and (sum(each.size for each in others) > room or len(others) + len(saves) >= MAX_FILES):
        empty.append(others.pop(0))

    # A hybrid's checkpoints wear out as a conversation goes on, and emptying a file empties the slot.
    restores = hybrid or empty or on_disk * NEARLY > cached
    return Steps(tuple(empty), best if restores else None, tuple(stops if hybrid else saves), tuple(saves))


def _shared(one: str, other: str) -> int:
    return len(commonprefix([one, other])) // HASH_CHARS * BLOCK  # noqa: RUF071
