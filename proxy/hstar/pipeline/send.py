"""Send: one attempt, made once. Whether to try again is for the story to say."""

import orjson

from hstar.conversation.marks import copies_mark
from hstar.dialects.fit.fitting import Fitted
from hstar.dialects.registry import RESPONSES
from hstar.errors import CopiedMark, StreamGarbled
from hstar.jsonio import Json
from hstar.pipeline.refusals import remember_what_worked
from hstar.pipeline.relay import Relay
from hstar.pipeline.turn import Attempt, Rewrite, Turn
from hstar.pipeline.window import refuse_silent_cut
from hstar.upstream.dispatch import UpstreamResponse, dispatch


async def send(turn: Turn, attempt: Attempt, fitted: Fitted, relay: Relay) -> UpstreamResponse:
    """Raises UpstreamError. A live stream reaches the client through the relay before this returns."""
    dialect, route, rewrite, request = turn.dialect, attempt.route, attempt.rewrite, turn.request
    if rewrite:
        refuse_silent_cut(turn, rewrite)
    body, shows_marks = fitted.body, bool(rewrite and rewrite.sent.plan)
    relay.describe(attempt, fitted.adaptations)
    own_usage = body.get("stream_options") != request.body.get("stream_options")
    relay.expect(own_usage=own_usage, marks=shows_marks)

    listener = relay if request.stream else None
    response = await dispatch(route, dialect, _encoded(turn, body), turn.query, listener, fitted.stand_ins)
    if response.garbled and not request.stream:
        message = f"The upstream at {route.server.link.url} sent a stream that cannot be read."
        raise StreamGarbled(502, "upstream_bad_reply", message)
    if dialect is RESPONSES and isinstance(stored := response.whole.get("id"), str) and stored:
        route.server.stored[stored] = None
    if rewrite:
        route.server.timing.note_reply(route.backend, dialect, response.reply.usage)
        remember_what_worked(turn, attempt, rewrite)
    if rewrite and shows_marks:
        _refuse_copied_mark(turn, rewrite, response)
    return response


def _encoded(turn: Turn, body: Json) -> bytes:
    """The client's own bytes if nothing has changed."""
    if body is turn.request.body and not (turn.may_change and turn.mended):
        return turn.raw
    return orjson.dumps(body)


def _refuse_copied_mark(turn: Turn, rewrite: Rewrite, response: UpstreamResponse) -> None:
    transcript = rewrite.sent.transcript
    if copies_mark(turn.dialect.call_inputs(response.whole), transcript.originals):
        rewrite.routed.cell.copied_mark(transcript)
        message = "The model copied a note about cut text into a tool call, so hstar withheld it. Try again."
        raise CopiedMark(502, "copied_cut_mark", message)
