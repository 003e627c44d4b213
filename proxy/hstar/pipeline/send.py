"""Send: one attempt, made once. Whether to try again is for the story to say."""

import orjson

from hstar.errors import StreamRefused, UpstreamRefusal
from hstar.pipeline.overflow import refuse_silent_cut
from hstar.pipeline.relay import Relay
from hstar.pipeline.turn import Attempt, Turn
from hstar.upstream.dispatch import UpstreamResponse, dispatch
from hstar.upstream.timing import blames_stream


async def send(turn: Turn, attempt: Attempt, relay: Relay) -> UpstreamResponse:
    """Raises UpstreamError. A live stream reaches the client through the relay before this returns."""
    dialect, route, rewrite = turn.dialect, attempt.route, attempt.rewrite
    if rewrite:
        refuse_silent_cut(turn, rewrite)
    relay.describe(attempt)
    listener = relay if relay.is_live else None
    body = route.body_for(
        dialect, turn.request, rewrite.sent if rewrite else None, mark_cache=turn.may_change
    )
    if rewrite is None:
        raw = turn.raw if body is turn.request.body else orjson.dumps(body)
        return await dispatch(route, dialect, raw, turn.query, listener)

    if attempt.output_cap:
        body = dialect.with_output_cap(body, attempt.output_cap)
    timing = route.server.timing
    wants_stream = timing.wants_stream(route.backend, dialect) and not attempt.stream_refused
    timeable = dialect.timeable(body) if wants_stream else body
    try:
        response = await dispatch(route, dialect, orjson.dumps(timeable), turn.query, listener)
    except UpstreamRefusal as refusal:
        if timeable is not body and not relay.begun and blames_stream(refusal):
            raise StreamRefused(refusal.status, refusal.code, refusal.message) from None
        raise
    timing.note_reply(route.backend, dialect, response.reply.usage, attempt.stream_refused)
    return response
