"""Repair: check the JSON in a reply, apply the free fixes, and ask the model if they are not enough."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from hstar.dialects.base import JsonFormat, Reply, Usage
from hstar.dialects.shapes import without
from hstar.errors import RequestError, UpstreamError
from hstar.jsonio import Json
from hstar.messages.items import Call
from hstar.pipeline.turn import Emit, Turn
from hstar.repair.checks import Expectation
from hstar.repair.failure import holds_nothing, repair_prompt
from hstar.repair.fix import Outcome, Verdict, repair
from hstar.telemetry.events import Event
from hstar.telemetry.metrics import Metrics, report_fault
from hstar.upstream.dispatch import UpstreamResponse, ask
from hstar.upstream.routing import Upstreams

_ANY: Json = {"type": "object"}
_NO_PARAMETERS: Json = _ANY | {"properties": {}}
_WORST_LAST = ("valid", "fixed", "repaired", "cut_off", "invalid")


class Unrepairable(RequestError):
    outcome = "upstream_error"


@dataclass(frozen=True, slots=True)
class Repaired:
    whole: Json
    """The response's own if nothing was changed."""
    usage: Usage
    """With that of the questions to the model added."""
    result: str | None = None
    """The worst of the checks, if there was JSON to check."""
    attempts: int = 0
    error: Unrepairable | None = None
    """To be told in place of the reply."""


def holds_stream(turn: Turn) -> bool:
    """Whether a streamed reply must wait until it has been checked."""
    if not (turn.tuning.repair_streams and turn.tuning.repair and turn.may_change):
        return False
    return bool(turn.request.json_format or turn.dialect.tool_schemas(turn.request.body))


class Repair:
    """The repair of one reply. One that has been sent already is only checked."""

    def __init__(
        self, upstreams: Upstreams, metrics: Metrics, turn: Turn, response: UpstreamResponse, emit: Emit
    ) -> None:
        self._upstreams, self._metrics, self._emit = upstreams, metrics, emit
        self._turn, self._response = turn, response
        self._usage, self._attempts = response.reply.usage, 0
        self._results: list[str] = []

    async def run(self, already_sent: bool) -> Repaired:
        turn, whole, reply = self._turn, self._response.whole, self._response.reply
        wanted, may_change = turn.request.json_format, turn.may_change and not already_sent
        unreadable = turn.request.choices > 1 or reply.refused or self._response.garbled
        if not turn.tuning.repair or turn.bypass or unreadable:
            return Repaired(whole, reply.usage)
        error = None
        try:
            if reply.calls:
                calls = [await self._repaired_call(call, may_change) for call in reply.calls]
                reply = replace(reply, calls=tuple(calls), usage=self._usage)
            elif wanted:
                text = await self._repaired_text(wanted, may_change)
                reply = replace(reply, text=text, usage=self._usage)
        except Unrepairable as unrepairable:
            error = unrepairable
        except Exception as fault:
            report_fault(self._metrics, "repair", fault)
        if reply != self._response.reply:
            whole = turn.dialect.amend(whole, reply)
        worst = max(self._results, key=_WORST_LAST.index, default=None)
        return Repaired(whole, self._usage, worst, self._attempts, error)

    async def _repaired_call(self, call: Call, may_change: bool) -> Call:
        reply, schema = self._response.reply, self._schemas.get(call.name, _ANY) or _NO_PARAMETERS
        expectation = Expectation(schema, call.name, self._turn.tuning.repair_rules)
        cut_off = call is reply.calls[-1] and self._is_cut_off(reply)
        verdict = await self._judged("tool_call", call.arguments, expectation, cut_off, may_change)
        return replace(call, arguments=verdict.text) if verdict.outcome is Outcome.FIXED else call

    async def _repaired_text(self, wanted: JsonFormat, may_change: bool) -> str:
        reply = self._response.reply
        expectation = Expectation(wanted.schema, wanted.name, self._turn.tuning.repair_rules)
        verdict = await self._judged("reply", reply.text, expectation, self._is_cut_off(reply), may_change)
        if verdict.outcome is Outcome.INVALID and verdict.failure and may_change:
            layer, problem = verdict.failure.layer, verdict.failure.message
            message = f"The model's JSON failed the {layer} check after {self._attempts} retries: {problem}"
            details = {"layer": layer, "failure": problem, "last_output": verdict.text}
            raise Unrepairable(422, "json_repair_failed", message, details)
        return verdict.text if verdict.outcome is Outcome.FIXED else reply.text

    async def _judged(
        self, target: str, text: str, expectation: Expectation, cut_off: bool, may_change: bool
    ) -> Verdict:
        tuning = self._turn.tuning
        verdict = repair(text, expectation, cut_off=cut_off)
        if verdict.outcome is Outcome.FIXED and not may_change:
            verdict = Verdict(Outcome.INVALID, text, verdict.failure)
        self._tell(target, 0, verdict)
        may_ask = may_change and (target == "reply" or tuning.repair_tool_calls) and not holds_nothing(text)
        result = verdict.outcome.value
        for attempt in range(1, 1 + tuning.repair_attempts * may_ask):
            if verdict.outcome is not Outcome.INVALID or verdict.failure is None:
                break
            try:
                reply = await self._ask(
                    target, repair_prompt(verdict.text, verdict.failure, expectation.schema)
                )
            except UpstreamError:
                self._metrics.failure("repair")
                break
            retried = repair(reply.text, expectation, cut_off=self._is_cut_off(reply))
            self._tell(target, attempt, retried)
            if retried.outcome in (Outcome.VALID, Outcome.FIXED):
                verdict, result = replace(retried, outcome=Outcome.FIXED), "repaired"
            elif retried.outcome is Outcome.INVALID and not holds_nothing(retried.text):
                verdict = retried
        self._results.append(result)
        return verdict

    async def _ask(self, target: str, prompt: str) -> Reply:
        turn, route = self._turn, self._response.route
        if turn.tuning.repair_model:
            route = await self._upstreams.route(turn.tuning.repair_model, route.headers, first=route)
        body = turn.request.body
        like = body if target == "reply" else without(body, *turn.dialect.format_keys)
        self._attempts += 1
        reply = (await ask(route, turn.dialect, turn.dialect.question(like, prompt))).reply
        self._usage = _added(self._usage, reply.usage)
        return reply

    def _tell(self, target: str, attempt: int, verdict: Verdict) -> None:
        if attempt or verdict.outcome is not Outcome.VALID:
            layer = verdict.failure.layer.value if verdict.failure else "none"
            details = {"target": target, "attempt": attempt, "layer": layer, "outcome": verdict.outcome.value}
            self._emit(Event("repair", details))

    def _is_cut_off(self, reply: Reply) -> bool:
        """Some servers call a reply complete although it ran into the cap."""
        cap = self._turn.request.output_cap
        return reply.cut_off or (cap is not None and (reply.usage.output_tokens or 0) >= cap)

    @cached_property
    def _schemas(self) -> Mapping[str, Json]:
        return self._turn.dialect.tool_schemas(self._turn.request.body)


def _added(usage: Usage, more: Usage) -> Usage:
    if usage.prompt_tokens is None or usage.output_tokens is None:
        return usage
    return replace(
        usage,
        prompt_tokens=usage.prompt_tokens + (more.prompt_tokens or 0),
        output_tokens=usage.output_tokens + (more.output_tokens or 0),
    )
