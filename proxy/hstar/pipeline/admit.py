"""Admit and identify: read the request, choose its model, and find its conversation and budget."""

from collections.abc import Mapping

from hstar.conversation.memory import Memory, conversation_id
from hstar.conversation.prompt import Prompt
from hstar.dialects.base import Dialect
from hstar.dialects.shapes import expect
from hstar.errors import RequestError
from hstar.jsonio import loads
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller, History, Turn
from hstar.policy.budget import DEFAULT_LIMITS, Budget, count_turns
from hstar.policy.named_models import models_in_body, models_in_url
from hstar.settings import Settings, Tuning
from hstar.store.runs import Runs

_TRUE = ("1", "true", "yes", "on")
_MAX_DIGITS = 9


def wants_bypass(headers: Mapping[str, str]) -> bool:
    return headers.get("x-hstar-bypass", "").lower() in _TRUE


def admit(
    settings: Settings, exchange: Exchange, caller: Caller, dialect: Dialect, raw: bytes, arrived: float
) -> Turn:
    try:
        body = loads(raw)
    except ValueError as error:
        raise RequestError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    request, bypass = dialect.read(expect(body, dict, "body")), wants_bypass(exchange.headers)
    if len(request.messages) > settings.max_request_messages and not bypass:
        message = f"The request has more than the limit of {settings.max_request_messages} messages."
        raise RequestError(413, "too_many_messages", message, {"param": dialect.messages_key})
    if caller.has_model_rules:
        _, others = models_in_body(dialect.route, raw)
        for name in (*others, *models_in_url(dialect.route, exchange.query)):
            caller.require(name)
    model = caller.model or settings.model_for(request.model) or settings.default_model or ""
    headers = caller.upstream_headers(exchange.headers)
    return Turn(caller, dialect, request, raw, exchange.query, headers, model, bypass, arrived)


async def identify(memory: Memory, runs: Runs, turn: Turn, headers: Mapping[str, str]) -> History | None:
    """None if the request is to pass untouched."""
    if turn.bypass or turn.request.opaque:
        return None
    caller = turn.caller
    conversation, before = memory.recognise(
        caller.workspace, turn.dialect, turn.request, caller.rules.first_sight, len(turn.raw), turn.arrived
    )
    transcript, prefix_changed = conversation.transcript, None
    if before and len(transcript.items) > len(before.items):
        prefix_changed = not Prompt(transcript).follows(Prompt(before))
    name = conversation_id(caller.workspace, transcript)
    task_type = headers.get("x-hstar-task-type")
    run = await runs.follow(caller.workspace, name, transcript.items, headers.get("user-agent", ""))
    return History(name, conversation, transcript, task_type, prefix_changed, run)


def budget_of(history: History, tuning: Tuning, headers: Mapping[str, str]) -> Budget | None:
    limits = {**DEFAULT_LIMITS, **tuning.turn_limits}
    if history.named_task_type and history.named_task_type not in limits:
        raise RequestError(400, "invalid_header", f"X-Hstar-Task-Type must be one of {', '.join(limits)}.")
    asked = headers.get("x-hstar-turn-limit")
    if asked is None and not (tuning.turn_budgets or tuning.turn_limits):
        return None
    if asked is not None and not (asked.isdecimal() and len(asked) <= _MAX_DIGITS and int(asked)):
        raise RequestError(400, "invalid_header", "X-Hstar-Turn-Limit must be a whole number above 0.")
    limit = int(asked) if asked else limits[history.task_type]
    return Budget(history.task_type, limit, *count_turns(history.transcript.items))
