"""What the user has asked to keep, whatever else goes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

_OPENING, _CLOSING = "<pin>", "</pin>"


@dataclass(frozen=True)
class Pins:
    tools: tuple[str, ...] = ()
    """Names of tools whose results are kept. `*` stands for any characters."""
    patterns: tuple[re.Pattern[str], ...] = ()
    """A paragraph that matches one of these is kept, whoever wrote it."""

    def has_tool(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), tool.lower()) for tool in self.tools)

    def matches(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self.patterns)


NO_PINS = Pins()


def pinned_ranges(text: str, start: int, end: int) -> Iterator[range]:
    """Each `<pin>` with its tags. One that is never closed runs to the end."""
    while (start := text.find(_OPENING, start, end)) >= 0:
        closing = text.find(_CLOSING, start, end)
        stop = end if closing < 0 else closing + len(_CLOSING)
        yield range(start, stop)
        start = stop
