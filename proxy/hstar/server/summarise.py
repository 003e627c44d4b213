"""The opt-in summary by a model. Whatever goes wrong, the digest stands alone."""

import asyncio
import logging
from time import monotonic

from hstar.compaction.plan import Plan
from hstar.conversation.summary import summary_prompt, usable_summary
from hstar.dialects.registry import CHAT
from hstar.dialects.shapes import without
from hstar.learning.targets import ContextWindow
from hstar.server.dispatch import ask
from hstar.server.errors import UpstreamError
from hstar.server.services import Services
from hstar.server.turn import Attempt, Turn

log = logging.getLogger(__name__)


async def summarise(services: Services, turn: Turn, attempt: Attempt, plan: Plan) -> str:
    began = monotonic()
    try:
        async with asyncio.timeout(turn.tuning.summary_timeout):
            summary, trouble = await _ask(services, turn, attempt, plan), "it was empty or too long"
    except TimeoutError:
        summary, trouble = "", "it took too long"
    except UpstreamError as error:
        summary, trouble = "", error.message
    turn.row.summary_seconds = monotonic() - began
    if not summary:
        services.metrics.failure("summary")
        log.warning("Compacting without a summary: %s", trouble)
    return summary


async def _ask(services: Services, turn: Turn, attempt: Attempt, plan: Plan) -> str:
    tuning, route, dialect, window = (
        turn.tuning,
        attempt.route,
        turn.dialect,
        attempt.assessment.context.window,
    )
    like = without(turn.request.body, *dialect.format_keys)
    if tuning.summary_model not in (None, route.model):
        route = await services.upstreams.route(tuning.summary_model or "", route.headers, first=route)
        dialect, like, window = CHAT, {}, ContextWindow.within(route.window).window
    previous, tokens = attempt.assessment.prompt.plan, tuning.summary_tokens
    question = dialect.question(like, summary_prompt(turn.transcript.items, previous, plan, tokens, window))
    answer = await ask(route, dialect, dialect.with_output_cap(question, tokens))
    return usable_summary(answer.reply, tokens)
