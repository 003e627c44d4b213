"""What a run's preamble has cost, by tool and by MCP server, from the ledger alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hstar.preamble.sizes import SYSTEM_TEXT
from hstar.store.rows import LedgerRow

LEAST_ALIKE = 4
"""Some clients mark a server's tools only by starting their names with its own."""

_NAMESPACE = re.compile(r"(?:mcp__)?.+?__")
_FIRST_WORD = re.compile(r"(?:mcp_)?[^_]+_")


@dataclass(frozen=True)
class Cost:
    name: str
    tokens: int
    """In the latest prompt."""
    seconds: float | None
    """Over the whole run. Unknown until the server's speeds are learned."""
    shed: int = 0
    """Tokens that it lacks for being lean."""
    parts: Sequence["Cost"] = ()


def preamble_costs(rows: Iterable[LedgerRow]) -> list[Cost]:
    """The system text, the agent's own tools and each server's, the largest first."""
    tokens, shed, seconds = dict[str, int](), dict[str, int](), defaultdict[str, float](float)
    for row in rows:
        if row.preamble_tokens is not None:
            tokens, shed = row.preamble_tokens, row.tokens_shed or {}
        if row.preamble_seconds is not None and (total := sum(tokens.values())):
            for name, count in tokens.items():
                seconds[name] += row.preamble_seconds * count / total
    names = {*tokens, *seconds}
    alike = Counter(word[0] for name in names if (word := _FIRST_WORD.match(name)))
    groups: dict[str, list[Cost]] = defaultdict(list)
    for name in names:
        groups[_group_of(name, alike)].append(
            Cost(name, tokens.get(name, 0), seconds.get(name), shed.get(name, 0))
        )
    return _ranked(_together(name, parts) for name, parts in groups.items())


def _group_of(name: str, alike: Counter[str]) -> str:
    if name == SYSTEM_TEXT:
        return "System text"
    if namespace := _NAMESPACE.match(name):
        return f"{namespace[0]}*"
    word = _FIRST_WORD.match(name)
    return f"{word[0]}*" if word and alike[word[0]] >= LEAST_ALIKE else "The agent's tools"


def _together(name: str, parts: list[Cost]) -> Cost:
    timed = [part.seconds for part in parts if part.seconds is not None]
    tokens, shed = sum(part.tokens for part in parts), sum(part.shed for part in parts)
    tools = _ranked(part for part in parts if part.name != SYSTEM_TEXT)
    return Cost(name, tokens, sum(timed) if timed else None, shed, tools)


def _ranked(costs: Iterable[Cost]) -> list[Cost]:
    return sorted(costs, key=lambda cost: (-cost.tokens, cost.name))
