"""The ledger's cache misses, ranked by cause, and what to say of each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hstar.conversation.misses import Cause
from hstar.store.rows import LedgerRow
from hstar.telemetry.display import count, duration, plural

_PLACES = {Cause.SYSTEM: "line {}", Cause.TOOLS: "tool {}", Cause.MESSAGE: "message #{}"}
_WORDS = {
    Cause.COMPACTION: ("hstar compacted the history, or brought some of it back", ""),
    Cause.SYSTEM: (
        "The system text changed",
        "Move what changes out of the system prompt and into the newest message, and edit instruction files "
        "between sessions. With steady_preamble on, hstar holds back only dates and added lines.",
    ),
    Cause.TOOLS: (
        "The tools changed",
        "Keep one set of tools for a whole session: connect MCP servers before it starts, and switch less "
        "often between modes that have different tools. With steady_preamble on, their order may vary.",
    ),
    Cause.MESSAGE: (
        "The client changed an earlier message",
        "Turn off the client's own pruning and compaction of its history.",
    ),
    Cause.TEMPLATE: (
        "The template rewrote a finished turn",
        "Leave prewarm on, so that the turn is read again while you think, or have the template keep earlier "
        "reasoning if it has an option for that.",
    ),
    Cause.EVICTION: (
        "Another request pushed the conversation out of the cache",
        "Give the cache room for every conversation: raise --cache-ram for llama-server, OLLAMA_NUM_PARALLEL "
        "for Ollama (hybrid models such as Qwen3.5 ignore it) or --gpu-memory-utilization for vLLM. Or send "
        "titles and subagents to another server.",
    ),
    Cause.RESTART: (
        "The server restarted, or dropped its cache",
        "Keep the model loaded: OLLAMA_KEEP_ALIVE=-1 for Ollama, no ttl in llama-swap, and no "
        "--sleep-idle-seconds for llama-server. If it was loaded, look for a crash in the server's log, or "
        "for a client that does not go through hstar.",
    ),
    Cause.MOVE: (
        "The conversation moved to another server",
        "A conversation leaves a server that fails or is overloaded. hstar's log says which it was.",
    ),
    Cause.RESUMED: ("A conversation was resumed, and hstar did not have its last prompt", ""),
    Cause.NO_CACHE: ("The server's prefix cache is not working", "Turn on the server's prefix cache."),
}


@dataclass(frozen=True)
class Misses:
    """The turns that missed for one cause, oldest first."""

    cause: Cause
    rows: Sequence[LedgerRow]

    @property
    def tokens(self) -> int:
        return sum(row.miss_tokens or 0 for row in self.rows)

    @property
    def seconds(self) -> float | None:
        timed = [row.miss_seconds for row in self.rows if row.miss_seconds is not None]
        return sum(timed) if timed else None

    @property
    def why(self) -> str:
        return _WORDS[self.cause][0] + self.place

    @property
    def place(self) -> str:
        at = self.rows[-1].miss_at
        if at is None or self.cause not in _PLACES:
            return ""
        lately = "" if all(row.miss_at == at for row in self.rows) else "most recently "
        return f" ({lately}at {_PLACES[self.cause].format(at)})"

    @property
    def cost(self) -> str:
        took = "" if self.seconds is None else f" in {duration(self.seconds)}"
        return f"{count(self.tokens)} tokens were read again{took}"

    @property
    def told(self) -> str:
        return f"{self.why}. On {plural(len(self.rows), 'turn')}, {self.cost}."

    @property
    def remedy(self) -> str:
        """Empty if there is nothing to put right."""
        return _WORDS[self.cause][1]


def each_miss(rows: Iterable[LedgerRow]) -> list[Misses]:
    """One for each turn that missed. A later release may have written other causes."""
    known = {each.value: each for each in Cause}
    return [Misses(known[row.miss_cause], [row]) for row in rows if row.miss_cause in known]


def ranked_misses(rows: Iterable[LedgerRow]) -> list[Misses]:
    """The cause that took longest comes first."""
    grouped: dict[Cause, list[LedgerRow]] = {}
    for miss in each_miss(rows):
        grouped.setdefault(miss.cause, []).extend(miss.rows)
    causes = (Misses(cause, missed) for cause, missed in grouped.items())
    return sorted(causes, key=lambda each: (each.seconds or 0.0, each.tokens), reverse=True)
