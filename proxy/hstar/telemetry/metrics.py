"""Prometheus metrics. Traffic is counted as it passes; what has been learned is read at each scrape."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import format_tb

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.metrics_core import Metric

from hstar.adaptations import Adaptation
from hstar.learning.report import ProfileReport
from hstar.store.rows import LedgerRow
from hstar.telemetry.events import Event
from hstar.telemetry.labels import OTHER, Places, Series
from hstar.telemetry.learned import ProfileCollector

log = logging.getLogger(__name__)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

MAX_MODELS = 32
MAX_TASK_TYPES = 16
MAX_ROUTES = 32
ROUTE_SEGMENTS = 2
"""What follows them in a path is usually the id of a response or a file."""

SECONDS_BUCKETS = (0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
DEPTH_BUCKETS = tuple(2**power for power in range(10, 21))

USABLE_JSON = ("valid", "fixed", "repaired")
SCOPE = ("workspace", "model")
BILLING = (*SCOPE, "task_type")


class Metrics:
    """`models` are the configured ones, which keep their own label even if they never answer."""

    def __init__(self, profiles: Callable[[], Iterable[ProfileReport]], models: Iterable[str] = ()) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._models = Places(MAX_MODELS, models)
        self._task_types = Places(MAX_TASK_TYPES)
        self._routes = Places(MAX_ROUTES)
        self._registry.register(ProfileCollector(profiles, self._models))
        ProcessCollector(namespace="hstar", registry=self._registry)
        self.in_flight = Gauge("hstar_requests_in_flight", "Requests being served.", registry=self._registry)

        counter, gauge, histogram = self._counter, self._gauge, self._histogram
        self._requests = counter("requests", "Turns, by how they ended.", *SCOPE, "dialect", "outcome")
        self._actions = counter(
            "history_actions", "Turns, by what was done to the history.", *SCOPE, "action"
        )
        self._adaptations = counter("adaptations", "Requests fitted to their server.", *SCOPE, "adaptation")
        self._unmanaged = counter("unmanaged_requests", "Requests relayed without being read.", "route")
        self._failures = counter("failures", "Failures of an optimisation or of the store.", "step")

        self._duration = histogram("request_duration_seconds", "Length of answered turns.", SECONDS_BUCKETS)
        self._first_token = histogram("first_token_seconds", "Wait for the first token.", SECONDS_BUCKETS)
        self._phases = counter("phase_seconds", "Server time. Rebuild is part of prefill.", *SCOPE, "phase")

        self._tokens = counter(
            "tokens", "Tokens. Cache reads and writes are part of input.", *BILLING, "kind"
        )
        self._cache_lookups = counter(
            "cache_lookup_tokens", "Input tokens with a known cached count.", *SCOPE
        )
        self._misses = counter("cache_misses", "Turns that read old tokens again.", *SCOPE, "cause")
        self._miss_tokens = counter("cache_miss_tokens", "Old tokens that were read again.", *SCOPE, "cause")
        self._miss_seconds = counter(
            "cache_miss_seconds", "Time that clients waited for that.", *SCOPE, "cause"
        )
        self._cost = counter("cost", "Spend, in the currency of the configured prices.", *BILLING)
        self._cache_saving = counter("cache_saving", "Spend avoided by cache reads.", *BILLING)
        self._saved = counter("estimated_saved_seconds", "Estimated time won by compacting.", *SCOPE, "mode")
        self._lost = counter("estimated_lost_seconds", "Estimated time lost to rebuilding.", *SCOPE, "mode")

        self._depth = histogram("context_depth_tokens", "Size of forwarded prompts.", DEPTH_BUCKETS)
        self._forwarded = gauge("last_forwarded_tokens", "The latest prompt's size as forwarded.")
        self._original = gauge("last_original_tokens", "The latest prompt's estimated size as sent.")
        self._threshold = gauge("last_threshold_tokens", "The threshold that applied to the latest prompt.")
        self._window = gauge("last_window_tokens", "The window that applied to the latest prompt.")
        self._compactions = counter("compactions", "Compactions, by cause.", *SCOPE, "reason")
        self._removed = counter("compaction_removed_tokens", "Tokens that compactions took out.", *SCOPE)
        self._prewarms = counter("prewarms", "Attempts to warm the cache between turns.", "outcome")
        self._prewarm_seconds = counter("prewarm_seconds", "Time spent warming the cache.", "outcome")

        self._json_checked = counter("json_replies", "Replies that held JSON, by result.", *SCOPE, "result")
        self._json_usable = counter("json_usable_replies", "Those usable within the repair limit.", *SCOPE)
        self._repairs = counter("repair_checks", "Checks of JSON.", *SCOPE, "target", "layer", "outcome")
        self._repair_attempts = counter("repair_attempts", "Times a model was asked to correct JSON.", *SCOPE)
        self._budgets = counter(
            "budget_stops", "Turns stopped by a budget.", "workspace", "task_type", "kind"
        )
        self._retries = counter("retries", "Retries after a rate limit or overload.", *SCOPE)
        self._fallbacks = counter("fallbacks", "Changes of model.", *SCOPE, "to_model", "reason")

    def turn(self, row: LedgerRow) -> None:
        answered = row.outcome == "ok"
        scope = (row.workspace, self._models.label(row.model_used or row.model_requested, admit=answered))
        self._requests[*scope, row.dialect, row.outcome].inc()
        self._actions[*scope, row.action].inc()
        for adaptation in row.adaptations or ():
            if adaptation != Adaptation.TOKEN_COUNT:  # each count was counted as it was made
                self._adaptations[*scope, adaptation].inc()
        self._count_time(scope, row)
        self._count_spend((*scope, self._task_types.label(row.task_type, admit=answered)), row)
        if row.input_tokens is not None and row.input_tokens > 0:
            self._count_depth(scope, row, row.input_tokens)
        if row.miss_cause:
            self._misses[*scope, row.miss_cause].inc()
            _add(self._miss_tokens, (*scope, row.miss_cause), row.miss_tokens)
            _add(self._miss_seconds, (*scope, row.miss_cause), row.miss_seconds)
        if row.repair is not None:
            self._json_checked[*scope, row.repair].inc()
            self._json_usable[scope].inc(row.repair in USABLE_JSON)
            self._repair_attempts[scope].inc(row.repair_attempts)

    def event(self, workspace: str, model: str, event: Event) -> None:
        details = event.details
        # Only a reply to repair shows that the model is real.
        name = details.get("from_model") or details.get("model") or model
        scope = (workspace, self._models.label(name, admit=event.kind == "repair"))
        match event.kind:
            case "compaction":
                self._compactions[*scope, details["reason"]].inc()
                _add(self._removed, scope, details["tokens_before"] - details["tokens_after"])
            case "retry":
                self._retries[scope].inc()
            case "fallback":
                to_model = self._models.label(details["to_model"], admit=True)  # the config named it
                self._fallbacks[*scope, to_model, details["reason"]].inc()
            case "repair":
                self._repairs[*scope, details["target"], details["layer"], details["outcome"]].inc()
            case "needs_continuation" | "budget_exhausted":
                task_type = self._task_types.label(details["task_type"], admit=False)
                self._budgets[workspace, task_type, event.kind].inc()

    def adapted(self, workspace: str, model: str, adaptation: Adaptation) -> None:
        self._adaptations[workspace, self._models.label(model, admit=False), adaptation].inc()

    def failure(self, step: str) -> None:
        self._failures[step,].inc()

    def unmanaged(self, route: str) -> None:
        start = "/".join(route.split("/")[: ROUTE_SEGMENTS + 1])
        self._unmanaged[self._routes.label(start, admit=True),].inc()

    def prewarm(self, outcome: str, seconds: float) -> None:
        self._prewarms[outcome,].inc()
        _add(self._prewarm_seconds, (outcome,), seconds)

    def render(self) -> bytes:
        """The text format, to be served as `CONTENT_TYPE`."""
        return generate_latest(self._registry)

    def render_for(self, workspace: str, may_use: Callable[[str], bool]) -> bytes:
        """Only that workspace's traffic, and what was learned of its models."""
        return generate_latest(_Confined(self._registry, workspace, may_use))

    def _count_time(self, scope: tuple[str, str], row: LedgerRow) -> None:
        if row.total_seconds is not None and row.outcome == "ok":
            self._duration[scope].observe(row.total_seconds)
        if row.first_token_seconds is not None:
            self._first_token[scope].observe(row.first_token_seconds)
        _add(self._phases, (*scope, "prefill"), row.prefill_seconds)
        _add(self._phases, (*scope, "decode"), row.decode_seconds)
        _add(self._phases, (*scope, "rebuild"), row.rebuild_seconds)
        _add(self._phases, (*scope, "summary"), row.summary_seconds)
        if row.estimated_seconds_saved is not None:
            mode = (*scope, "shadow" if row.action == "shadow" else "enforced")
            # A counter cannot go down, so the net saving is the difference of two.
            self._saved[mode].inc(max(0, row.estimated_seconds_saved))
            self._lost[mode].inc(max(0, -row.estimated_seconds_saved))

    def _count_spend(self, billing: tuple[str, str, str], row: LedgerRow) -> None:
        _add(self._tokens, (*billing, "input"), row.input_tokens)
        _add(self._tokens, (*billing, "output"), row.output_tokens)
        _add(self._tokens, (*billing, "cache_read"), row.cache_read_tokens)
        _add(self._tokens, (*billing, "cache_write"), row.cache_write_tokens)
        _add(self._cost, billing, row.cost)
        _add(self._cache_saving, billing, row.cache_saving)

    def _count_depth(self, scope: tuple[str, str], row: LedgerRow, depth: int) -> None:
        self._depth[scope].observe(depth)
        self._forwarded[scope].set(depth)
        if row.cache_read_tokens is not None:
            _add(self._cache_lookups, scope, depth)
        if row.original_tokens is not None:
            self._original[scope].set(row.original_tokens)
        if row.threshold is not None:
            self._threshold[scope].set(row.threshold)
        if row.window is not None:
            self._window[scope].set(row.window)

    def _counter(self, name: str, meaning: str, *labels: str) -> Series[Counter]:
        return Series(Counter(f"hstar_{name}_total", meaning, labels, registry=self._registry))

    def _gauge(self, name: str, meaning: str) -> Series[Gauge]:
        return Series(Gauge(f"hstar_{name}", meaning, SCOPE, registry=self._registry))

    def _histogram(self, name: str, meaning: str, buckets: Sequence[float]) -> Series[Histogram]:
        return Series(Histogram(f"hstar_{name}", meaning, SCOPE, registry=self._registry, buckets=buckets))


@dataclass(frozen=True)
class _Confined:
    registry: CollectorRegistry
    workspace: str
    may_use: Callable[[str], bool]

    def collect(self) -> Iterator[Metric]:
        """A server may know a model by another name than the one that it is asked for by."""
        families = list(self.registry.collect())
        labelled = (sample.labels for family in families for sample in family.samples)
        answered = (each for each in labelled if each.get("outcome") == "ok")
        used = {each["model"] for each in answered if each.get("workspace") == self.workspace} - {OTHER}
        for family in families:
            family.samples = [sample for sample in family.samples if self._shows(sample.labels, used)]
            yield family

    def _shows(self, labels: dict[str, str], used: set[str]) -> bool:
        if "workspace" in labels:
            return labels["workspace"] == self.workspace
        return "model" not in labels or labels["model"] in used or self.may_use(labels["model"])


def _add(counter: Series[Counter], labels: tuple[str, ...], amount: float | None) -> None:
    """An unknown amount is left out, and so is a negative one, which only a faulty server reports."""
    if amount is not None and amount >= 0:
        counter[labels].inc(amount)


def report_fault(metrics: Metrics, step: str, error: BaseException) -> None:
    """Count and log a fault of hstar's own. Its message stays out, since it may quote a prompt."""
    metrics.failure(step)
    log.error("%s failed with %s\n%s", step, type(error).__name__, "".join(format_tb(error.__traceback__)))


@contextmanager
def contained(metrics: Metrics, step: str) -> Iterator[None]:
    """A block whose failure is reported and goes no further."""
    try:
        yield
    except Exception as error:
        report_fault(metrics, step, error)
