"""Admit and identify: read the request, choose its model, and find its conversation and budget."""

from collections.abc import Mapping

from hstar.clients.registry import client_named, summarised_by
from hstar.conversation.foresight import taken_back
from hstar.conversation.identity import Kin
from hstar.conversation.memory import Memory
from hstar.conversation.prompt import Prompt
from hstar.dialects.base import Dialect
from hstar.dialects.shapes import expect
from hstar.errors import RequestError
from hstar.jsonio import loads_mending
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
        body, mended = loads_mending(raw)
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
    return Turn(caller, dialect, request, raw, mended, exchange.query, headers, model, bypass, arrived)


async def identify(memory: Memory, runs: Runs, turn: Turn, headers: Mapping[str, str]) -> History | None:
    """None if the request is to pass untouched."""
    if turn.bypass or turn.request.opaque:
        return None
    workspace = turn.caller.workspace
    conversation = memory.read(workspace, turn.dialect, turn.request, turn.caller.rules.first_sight)
    transcript, prefix_changed, culprit = conversation.transcript, None, None
    kinship, steering = await runs.follow(workspace, transcript)
    before = memory.hold(conversation, kinship, len(turn.raw), turn.arrived)
    if before and kinship.kin is Kin.CONTINUATION and len(transcript.items) > len(before.items):
        prefix_changed = not Prompt(transcript).follows(Prompt(before))
    reminder = taken_back(before, transcript) if before and prefix_changed else None
    if kinship.shrank:
        culprit = summarised_by(transcript.items) or client_named(headers.get("user-agent", ""))
    elif kinship.kin is Kin.STRANGER:
        culprit = summarised_by(transcript.items)
    return History(
        kinship, steering, conversation, headers.get("x-hstar-task-type"), prefix_changed, culprit, reminder
    )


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
