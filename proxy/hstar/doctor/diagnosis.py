"""What `hstar doctor` makes of a server, a test of its cache, and what hstar has recorded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from hstar.adaptations import Adaptation
from hstar.clients.registry import complaint, remedy
from hstar.conversation.misses import Cause
from hstar.dialects.base import Usage
from hstar.dialects.fit.forms import adaptations_for
from hstar.learning.evidence import Evidence
from hstar.learning.obstacles import Obstacle, main_obstacle
from hstar.runs.crowding import crowding_of
from hstar.store.rows import LedgerRow
from hstar.telemetry.account import Account, latest_heads
from hstar.telemetry.display import moment, plural
from hstar.telemetry.drafting import drafting_in
from hstar.telemetry.misses import Misses, ranked_misses
from hstar.upstream.kinds.base import ModelInfo, ServerKind

TINY_WINDOW = 4096
SMALL_WINDOW = 16_384
ADVISED_WINDOW = 32_768
CACHED_SHARE = 0.5
"""A repeated prompt counts as cached if this share of its tokens, or of its time, was saved."""
SHORTEST_TIMEABLE_SECONDS = 0.05
RECENT_TURNS = 20
"""Clients are judged on this many of their latest turns, so that a finding clears soon after its fix."""
COMPACTION_TURNS = 200
"""A client compacts seldom, and most misses are rare, so those are looked for further back."""
MIN_TURNS = 6
MAX_MISSED_SHARE = 0.5
COSTLY_SECONDS = 10.0
COSTLY_SHARE = 0.02
"""Avoidable misses need fixing once they take both these seconds and this share of the model's time."""
MINOR_SHARE = 0.1
"""A cause of less than this share of them is only noted."""
QUIET_GAPS = 10
LARGE_HEAD_SHARE = 0.5

_WIDEN = {
    ServerKind.OLLAMA: "Restart Ollama with OLLAMA_CONTEXT_LENGTH={size}, or put `PARAMETER num_ctx {size}` "
    "in the Modelfile. Requests to /v1 cannot set it.",
    ServerKind.LLAMACPP: "Start llama-server with --ctx-size of at least {size} for each --parallel slot.",
    ServerKind.LLAMASWAP: "In llama-swap's command for the model, set --ctx-size to at least {size} for "
    "each slot.",
    ServerKind.VLLM: "Start vLLM with --max-model-len {size} or more.",
    ServerKind.GENERIC: "Load the model with a context length of {size} or more.",
}
_FIX_CACHE = {
    ServerKind.OLLAMA: "Keep the model loaded (OLLAMA_KEEP_ALIVE=-1), and give each client that runs at the "
    "same time a slot (OLLAMA_NUM_PARALLEL).",
    ServerKind.LLAMACPP: "Remove --no-cache-prompt, and give each client that runs at the same time a slot "
    "(--parallel N, with --ctx-size N times as large). A sliding-window model may need --swa-full.",
    ServerKind.LLAMASWAP: "Keep llama-swap from swapping the model out, and remove --no-cache-prompt.",
    ServerKind.VLLM: "Start vLLM with --enable-prefix-caching.",
    ServerKind.GENERIC: "Turn on the prefix cache. Behind a load balancer, keep each client on one server.",
}
_FIX_ONE_SLOT = (
    "Keep the model loaded (OLLAMA_KEEP_ALIVE=-1). Ollama gives this model one slot however it is set, so "
    "send titles, subagents and other clients to another server, or serve it with llama-server --parallel N."
)
_KEEP_HEAD = {
    ServerKind.LLAMACPP: "Start llama-server with --ctx-checkpoints 128 for a hybrid model, or with "
    "--swa-full for a sliding-window one. Both take more memory.",
    ServerKind.VLLM: "For a hybrid or sliding-window model, set vLLM's prefix_cache_retention_interval.",
}


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    level: Level
    topic: str
    found: str
    change: str = ""


@dataclass(frozen=True)
class CacheTest:
    """A new prompt, and then the same conversation a turn later."""

    cold_seconds: float
    warm_seconds: float
    warm: Usage

    @property
    def hit(self) -> bool | None:
        if self.warm.cached_tokens is not None and self.warm.prompt_tokens:
            return self.warm.cached_tokens > CACHED_SHARE * self.warm.prompt_tokens
        if self.cold_seconds < SHORTEST_TIMEABLE_SECONDS:
            return None
        return self.warm_seconds < (1 - CACHED_SHARE) * self.cold_seconds


def unreachable(reason: str) -> Finding:
    change = "Start the inference server or wait for it to load, and give its address as --upstream."
    return Finding(Level.PROBLEM, "server", f"No server to forward to: {reason}.", change)


def refused(reason: str) -> Finding:
    change = "Check --model, and give --upstream-api-key if the server needs a key."
    return Finding(Level.PROBLEM, "server", f"A test request failed: {reason}", change)


def unusable_store(reason: str) -> Finding:
    change = "Give a --state-dir that hstar can write to, or a --store-url that answers."
    return Finding(Level.PROBLEM, "store", f"Plans and profiles cannot be kept: {reason}", change)


def of_model(url: str, info: ModelInfo, set_window: int | None) -> Iterator[Finding]:
    if not info.known:
        found = f"{info.kind} at {url} has no model {info.model!r}."
        yield Finding(Level.PROBLEM, "server", found, "Install it there, or name another with --model.")
        return
    yield Finding(Level.OK, "server", f"{info.kind} at {url}, model {info.model or 'unnamed'}.")
    yield _of_window(info, set_window)


def _of_window(info: ModelInfo, set_window: int | None) -> Finding:
    window = min(filter(None, [set_window, info.window]), default=None)
    if window is None:
        if info.loaded:
            found = "The server does not tell its context window, so hstar learns it only from an overflow."
            return Finding(Level.PROBLEM, "window", found, "Give it as --window.")
        found = "The context window is not settled until the model is loaded."
        return Finding(Level.NOTE, "window", found, "Run this again without --no-probe, which loads it.")

    found = f"The context window is {window:,} tokens."
    if window >= SMALL_WINDOW:
        return Finding(Level.OK, "window", found)
    widest = min(ADVISED_WINDOW, info.max_window or ADVISED_WINDOW)
    if window != info.window and info.window:
        change = f"Raise or remove hstar's window setting: the server allows {info.window:,}."
    elif widest <= window:
        change = "That is all that this model was trained for. Agents need one with a longer context."
    else:
        change = _WIDEN[info.kind].format(size=widest)
    found += " An agent's instructions and tools leave little of that for history."
    if info.kind is ServerKind.OLLAMA:
        found += " Ollama cuts a longer prompt without an error."
    return Finding(Level.PROBLEM if window <= TINY_WINDOW else Level.NOTE, "window", found, change)


def of_cache(info: ModelInfo, test: CacheTest | None, evidence: Evidence | None) -> Iterator[Finding]:
    """`evidence` is the model's stored profile."""
    change = _FIX_ONE_SLOT if info.ignores_parallel else _FIX_CACHE[info.kind]
    hit, in_use = test.hit if test else None, evidence.cache_works if evidence else None
    if info.prefix_cache is False:
        found = "The prefix cache is turned off, so every turn reads the whole prompt again."
        yield Finding(Level.PROBLEM, "cache", found, change)
    elif hit is False and (in_use or (info.prefix_cache and in_use is None)):
        found = "The prefix cache is on, but the test missed it: its blocks may be larger than the test."
        yield Finding(Level.NOTE, "cache", found)
    elif hit is False:
        found = (
            "The prefix cache did not hit on a repeated prompt, so every turn reads the whole prompt again."
        )
        yield Finding(Level.PROBLEM, "cache", found, change)
    elif in_use is False:
        found = (
            "The prefix cache has been missing on your own traffic, though the prompts extended each other."
        )
        yield Finding(Level.PROBLEM, "cache", found, change)
    elif hit or in_use:
        yield Finding(Level.OK, "cache", "The prefix cache works.")
    elif test:
        found = "The server gives no cached count, and answered too fast for its cache to be timed."
        yield Finding(Level.NOTE, "cache", found)


def of_rebuilds(kind: ServerKind, evidence: Evidence | None) -> Iterator[Finding]:
    if evidence and evidence.cache_works and evidence.typical and evidence.typical.head_reuse < CACHED_SHARE:
        found = (
            "After a compaction the server reads the system prompt and tools again, though they have not "
            "changed. Hybrid and sliding-window models do that once they have lost their checkpoint there."
        )
        yield Finding(Level.NOTE, "rebuild", found, _KEEP_HEAD.get(kind, ""))


def of_timings(kind: ServerKind, usage: Usage) -> Finding:
    if usage.prompt_tokens is None:
        found = "The server's streams carry no token counts, so hstar cannot learn its speed."
        change = "Use a version that honours stream_options.include_usage, or set --threshold yourself."
        return Finding(Level.PROBLEM, "timings", found, change)
    missing = {
        "cached counts": ("--enable-prompt-tokens-details", usage.cached_tokens),
        "timings": ("--enable-per-request-metrics", usage.prefill_seconds),
    }
    flags = {what: flag for what, (flag, value) in missing.items() if value is None}
    if not flags:
        return Finding(Level.OK, "timings", "The server reports its timings and cached counts.")
    found = f"The server reports no {' or '.join(flags)}, so hstar works them out from latency and prompts."
    if kind is not ServerKind.VLLM:
        return Finding(Level.OK, "timings", found)
    return Finding(
        Level.NOTE, "timings", found, f"For exact figures, start vLLM with {' '.join(flags.values())}."
    )


def of_profile(evidence: Evidence | None) -> Finding:
    speeds = evidence.speeds() if evidence else None
    if evidence and speeds and speeds.progress >= 1:
        return Finding(Level.OK, "profile", f"Speeds are learned, from {evidence.observations:,} requests.")
    found = "Speeds are not learned yet, so an automatic threshold is 80% of the window."
    if evidence and (obstacle := main_obstacle(evidence.obstacles)):
        level = Level.NOTE if obstacle is Obstacle.SHALLOW else Level.PROBLEM
        return Finding(level, "profile", f"{found} {obstacle.cause}", obstacle.remedy)
    return Finding(Level.NOTE, "profile", found, "Use an agent through hstar, or run `hstar bench --save`.")


def of_adaptations(rows: Sequence[LedgerRow], profiles: Sequence[Evidence]) -> Iterator[Finding]:
    """What hstar changes in each model's requests, so that its server takes them.

    A profile also knows of changes that no recent turn needed, and of counts, which are no turns.
    """
    made: dict[str, Counter[Adaptation]] = defaultdict(Counter)
    for model in dict.fromkeys(row.model_used for row in rows if row.adaptations):
        made[model] = Account([row for row in rows if row.model_used == model]).adaptations
    for profile in profiles:
        made[profile.identity.model].update(dict.fromkeys(adaptations_for(profile.support), 0))
    for model, counts in made.items():
        for adaptation, turns in sorted(counts.items()):
            lately = f", on {plural(turns, 'recent request')}" if turns else ""
            yield Finding(Level.OK, "adaptation", f"Model {model}: {adaptation}{lately}. {adaptation.told}")


def of_drafting(rows: Sequence[LedgerRow]) -> Iterator[Finding]:
    for model in dict.fromkeys(row.model_used for row in rows):
        turns = [row for row in rows if row.model_used == model][-COMPACTION_TURNS:]
        if drafting := drafting_in(turns):
            found = f"Model {model}, last {plural(len(turns), 'request')}: {drafting.found}"
            yield Finding(Level.NOTE if drafting.change else Level.OK, "drafting", found, drafting.change)


def of_traffic(
    rows: Sequence[LedgerRow], windows: dict[str, int], one_slot: Collection[str] = ()
) -> list[Finding]:
    """`windows` are those in force now, by model. The models in `one_slot` cannot be given more."""
    clients: dict[tuple[str, str], list[LedgerRow]] = defaultdict(list)
    for row in rows:
        clients[row.workspace, row.model_used or row.model_requested].append(row)
    findings = []
    for (workspace, model), turns in clients.items():
        who, recent = f"Workspace {workspace}, model {model}", turns[-RECENT_TURNS:]
        findings += [
            *_of_own_compaction(who, turns[-COMPACTION_TURNS:]),
            *_of_misses(who, turns[-COMPACTION_TURNS:], model in one_slot),
            *_of_head(who, recent, windows.get(model)),
            *_of_faults(who, recent),
        ]
    if any(finding.level is not Level.OK for finding in findings):
        return findings
    if rows:
        return [*findings, Finding(Level.OK, "traffic", "Nothing is wrong with the recent requests.")]
    found = "No recent requests have gone through hstar, so clients could not be checked."
    return [Finding(Level.NOTE, "traffic", found, "Point your agent's base URL at `hstar serve`.")]


def _of_own_compaction(who: str, rows: Sequence[LedgerRow]) -> Iterator[Finding]:
    latest = {row.client_compacted: row.time for row in rows if row.client_compacted}
    for client, time in latest.items():
        found = f"{who}: {complaint(client)} The last time was {moment(time)}."
        yield Finding(Level.PROBLEM, "client", found, remedy(client))


def _of_misses(who: str, rows: Sequence[LedgerRow], has_one_slot: bool) -> Iterator[Finding]:
    """One for each cause, the costliest first."""
    ranked = ranked_misses(rows)
    avoidable = {each.cause: each.seconds or 0.0 for each in ranked if _is_avoidable(each, rows)}
    wasted = sum(avoidable.values())
    is_costly = wasted >= max(COSTLY_SECONDS, COSTLY_SHARE * Account(rows).seconds)
    recent = [row.miss_cause for row in rows[-RECENT_TURNS:]]
    for misses in ranked:
        found = f"{who}, last {plural(len(rows), 'request')}: {misses.told}"
        if misses.cause not in avoidable:
            yield Finding(Level.OK, "prefix", found)
            continue
        is_constant = len(recent) >= MIN_TURNS and recent.count(misses.cause) > MAX_MISSED_SHARE * len(recent)
        matters = is_constant or (is_costly and avoidable[misses.cause] >= MINOR_SHARE * wasted)
        change = _FIX_ONE_SLOT if has_one_slot and misses.cause is Cause.EVICTION else misses.remedy
        yield Finding(Level.PROBLEM if matters else Level.NOTE, "prefix", found, change)


def _is_avoidable(misses: Misses, rows: Sequence[LedgerRow]) -> bool:
    """Not if it has stopped, by the pace at which it used to come. A single restart was probably meant."""
    turns = [turn for turn, row in enumerate(rows) if row.miss_cause == misses.cause]
    if not misses.remedy or len(turns) == 1:
        return bool(misses.remedy) and misses.cause not in (Cause.RESTART, Cause.MOVE)
    usual_gap = (turns[-1] - turns[0]) / (len(turns) - 1)
    return len(rows) - turns[-1] <= QUIET_GAPS * usual_gap


def _of_head(who: str, rows: Sequence[LedgerRow], now: int | None) -> Iterator[Finding]:
    """A wider window `now` clears nothing, since the requests may have come under a --window of their own."""
    head = max((row.head_tokens or 0 for row in latest_heads(rows)), default=0)
    had = next((row.window for row in reversed(rows) if row.window), None)
    window = min(filter(None, (had, now)), default=None)
    if crowding := crowding_of(head, window):
        change = crowding.remedy
        if now and not crowding_of(head, now):
            change = (
                f"A window of {now:,} is on offer now, which is enough. Raise or remove any --window that "
                "hstar is started with. This clears with the next request."
            )
        yield Finding(Level.PROBLEM, "head", f"{who}: {crowding.complaint}", change)
    elif window and head > LARGE_HEAD_SHARE * window:
        found = (
            f"{who}: the system prompt, tools and task take {head:,} tokens, "
            f"over half of the window of {window:,}. hstar never cuts them."
        )
        change = "Widen the server's window, or give the agent fewer tools and shorter instructions."
        yield Finding(Level.NOTE, "head", found, change)


def _of_faults(who: str, rows: Sequence[LedgerRow]) -> Iterator[Finding]:
    if errors := [row for row in rows if row.outcome == "upstream_error"]:
        found = f"{who}: the server failed {len(errors)} of the last {len(rows)} requests."
        level = Level.PROBLEM if rows[-1] is errors[-1] and len(errors) > 1 else Level.NOTE
        yield Finding(level, "traffic", found, "The server's log has the reason.")
    if failed := sum("failed" in (row.action, row.outcome) for row in rows):
        found = f"{who}: hstar itself failed on {failed} of the last {len(rows)} requests."
        yield Finding(Level.PROBLEM, "traffic", found, "hstar's log has the reason. Please report it.")
