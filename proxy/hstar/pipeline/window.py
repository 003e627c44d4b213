"""Keeping a prompt and its reply within the window, and learning from a server that says they are not."""

from hstar.errors import TooLong, UpstreamError, UpstreamRefusal
from hstar.learning.calibration import UNSEEN_TEXT_ERROR
from hstar.pipeline.turn import Rewrite, Turn
from hstar.upstream.too_long import Overflow, read_overflow

MAX_OVERFLOWS = 4
UNSTATED_WINDOW_SHARE = 0.9
"""A server that refuses a prompt without naming its limit is taken to hold this much of it."""


def overflow_in(error: UpstreamError) -> Overflow | None:
    return read_overflow(error.status, error.body) if isinstance(error, UpstreamRefusal) else None


def learn_from_overflow(rewrite: Rewrite, overflow: Overflow) -> None:
    """Correct the window and the token estimate from what the server said."""
    route, cell, estimate = rewrite.routed.route, rewrite.routed.cell, rewrite.assessment.tokens
    catalog, counted = route.server.catalog, overflow.prompt_tokens
    catalog.expire(route.model)
    if overflow.window:
        catalog.refused_at[route.model] = overflow.window
    elif route.window is None and not overflow.output_cap:
        cell.guess_window(round((counted or estimate) * UNSTATED_WINDOW_SHARE))
    if not (counted or overflow.output_cap):
        counted = max(estimate, route.window or 0)
    if counted:
        cell.counted(rewrite.sent, counted)


def fitting_cap(turn: Turn, rewrite: Rewrite, strictness: int = 1) -> int | None:
    """After a refusal, a lower output cap, if the client's does not fit in the window beside the prompt."""
    assessment, asked = rewrite.assessment, turn.request.output_cap
    if not (asked and turn.may_change):
        return None
    window, calibration, size = assessment.context.window, assessment.calibration, rewrite.sent.size
    # A cap that is still too high costs one more refusal, but one that is too low cuts the reply.
    prompt = min(calibration.at_most(size), round(calibration.tokens(size) * (1 + UNSEEN_TEXT_ERROR)))
    left = (window - prompt) // strictness
    return max(left, window - assessment.capacity) if asked > left else None


def refuse_silent_cut(turn: Turn, rewrite: Rewrite) -> None:
    """A prompt that still cannot fit would be answered with its task cut off, and no word of it."""
    assessment, backend = rewrite.assessment, rewrite.routed.route.backend
    if not (turn.may_change and backend.cuts_silently):
        return
    tokens, window = assessment.tokens, assessment.context.window
    if tokens > window * (1 + UNSEEN_TEXT_ERROR):
        message = (
            f"Even compacted, the prompt is about {tokens} tokens, and the maximum context length is "
            f"{window}. Raise {backend.window_setting}, or shorten the system prompt, tools and task."
        )
        raise TooLong(400, "context_length_exceeded", message, {"param": turn.dialect.messages_key})
