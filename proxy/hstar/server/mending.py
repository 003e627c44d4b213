"""Repair: check the JSON in a reply, apply the free fixes, and ask the model if they are not enough."""

from dataclasses import replace

from hstar.dialects.base import Reply, Usage
from hstar.dialects.shapes import without
from hstar.jsonio import Json
from hstar.repair.checks import Expectation
from hstar.repair.fix import Outcome, Verdict, repair
from hstar.repair.prompt import holds_nothing, repair_prompt
from hstar.server.dispatch import Answer, ask
from hstar.server.errors import RequestError, UpstreamError
from hstar.server.services import Services
from hstar.server.turn import Turn

_ANY: Json = {"type": "object"}
_NO_PARAMETERS: Json = _ANY | {"properties": {}}
_WORST_LAST = ("valid", "fixed", "repaired", "cut_off", "invalid")


class Unrepairable(RequestError):
    outcome = "upstream_error"


def holds_stream(turn: Turn) -> bool:
    """Whether a streamed reply must wait until it has been checked."""
    if not (turn.tuning.repair_streams and turn.tuning.repair and turn.may_change):
        return False
    return bool(turn.request.json_format or turn.dialect.tool_schemas(turn.request.body))


async def mended(services: Services, turn: Turn, answer: Answer, already_sent: bool) -> Json:
    """The whole reply, mended where that is allowed. Raises Unrepairable for a JSON request."""
    request = turn.request
    if (
        not turn.tuning.repair
        or turn.bypass
        or request.choices > 1
        or answer.reply.refused
        or not (answer.reply.calls or request.json_format)
    ):
        return answer.whole
    try:
        reply = await _Mender(services, turn, answer, turn.may_change and not already_sent).reply()
    except Unrepairable:
        raise
    except Exception as error:
        services.background.failed("repair", error)
        return answer.whole
    return answer.whole if reply == answer.reply else turn.dialect.amend(answer.whole, reply)


class _Mender:
    def __init__(self, services: Services, turn: Turn, answer: Answer, may_change: bool) -> None:
        self._services, self._turn, self._answer, self._may_change = services, turn, answer, may_change

    async def reply(self) -> Reply:
        turn, reply, rules = self._turn, self._answer.reply, self._turn.tuning.repair_rules
        cut_off = _is_cut_off(reply, turn.request.output_cap)
        if reply.calls:
            schemas, calls = turn.dialect.tool_schemas(turn.request.body), []
            for call in reply.calls:
                expectation = Expectation(schemas.get(call.name, _ANY) or _NO_PARAMETERS, call.name, rules)
                verdict = await self._mend(
                    "tool_call", call.arguments, expectation, cut_off and call is reply.calls[-1]
                )
                calls.append(
                    replace(call, arguments=verdict.text) if verdict.outcome is Outcome.FIXED else call
                )
            reply = replace(reply, calls=tuple(calls))
        elif wanted := turn.request.json_format:
            verdict = await self._mend(
                "reply", reply.text, Expectation(wanted.schema, wanted.name, rules), cut_off
            )
            if verdict.outcome is Outcome.INVALID and verdict.failure and self._may_change:
                layer, problem = verdict.failure.layer, verdict.failure.message
                retries = turn.row.repair_attempts
                message = f"The model's JSON failed the {layer} check after {retries} retries: {problem}"
                details = {"layer": layer, "failure": problem, "last_output": verdict.text}
                raise Unrepairable(422, "json_repair_failed", message, details)
            reply = replace(reply, text=verdict.text) if verdict.outcome is Outcome.FIXED else reply
        return replace(reply, usage=turn.usage or reply.usage)

    async def _mend(self, target: str, text: str, expectation: Expectation, cut_off: bool) -> Verdict:
        tuning, row = self._turn.tuning, self._turn.row
        verdict = repair(text, expectation, cut_off=cut_off)
        if verdict.outcome is Outcome.FIXED and not self._may_change:
            verdict = Verdict(Outcome.INVALID, text, verdict.failure)
        self._tell(target, 0, verdict)
        may_ask = (
            self._may_change and (target == "reply" or tuning.repair_tool_calls) and not holds_nothing(text)
        )
        result = verdict.outcome.value
        for attempt in range(1, 1 + tuning.repair_attempts * may_ask):
            if verdict.outcome is not Outcome.INVALID or verdict.failure is None:
                break
            try:
                reply = await self._ask(
                    target, repair_prompt(verdict.text, verdict.failure, expectation.schema)
                )
            except UpstreamError:
                self._services.metrics.failure("repair")
                break
            retried = repair(
                reply.text, expectation, cut_off=_is_cut_off(reply, self._turn.request.output_cap)
            )
            self._tell(target, attempt, retried)
            if retried.outcome in (Outcome.VALID, Outcome.FIXED):
                verdict, result = replace(retried, outcome=Outcome.FIXED), "repaired"
            elif retried.outcome is Outcome.INVALID and not holds_nothing(retried.text):
                verdict = retried
        row.repair = max(result, row.repair or result, key=_WORST_LAST.index)
        return verdict

    async def _ask(self, target: str, prompt: str) -> Reply:
        turn, route = self._turn, self._answer.route
        if turn.tuning.repair_model:
            route = await self._services.upstreams.route(turn.tuning.repair_model, route.headers, first=route)
        body = turn.request.body
        like = body if target == "reply" else without(body, *turn.dialect.format_keys)
        turn.row.repair_attempts += 1
        reply = (await ask(route, turn.dialect, turn.dialect.question(like, prompt))).reply
        turn.usage = _added(turn.usage or self._answer.reply.usage, reply.usage)
        return reply

    def _tell(self, target: str, attempt: int, verdict: Verdict) -> None:
        if attempt or verdict.outcome is not Outcome.VALID:
            layer = verdict.failure.layer.value if verdict.failure else "none"
            outcome = verdict.outcome.value
            self._services.emit(
                self._turn, "repair", target=target, attempt=attempt, layer=layer, outcome=outcome
            )


def _is_cut_off(reply: Reply, output_cap: int | None) -> bool:
    """Some servers call a reply complete although it ran into the cap."""
    return reply.cut_off or (output_cap is not None and (reply.usage.output_tokens or 0) >= output_cap)


def _added(usage: Usage, more: Usage) -> Usage:
    if usage.prompt_tokens is None or usage.output_tokens is None:
        return usage
    return replace(
        usage,
        prompt_tokens=usage.prompt_tokens + (more.prompt_tokens or 0),
        output_tokens=usage.output_tokens + (more.output_tokens or 0),
    )
