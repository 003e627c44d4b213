"""Keeping a prompt and its reply within the window, and learning from a server that says they are not."""

from hstar.backends.errors import Overflow
from hstar.learning.calibration import UNSEEN_TEXT_ERROR
from hstar.server.errors import RequestError
from hstar.server.rewrite import look
from hstar.server.services import Services
from hstar.server.turn import Attempt, Turn

UNSTATED_WINDOW_SHARE = 0.9
"""A server that refuses a prompt without naming its limit is taken to hold this much of it."""


def believe(services: Services, turn: Turn, attempt: Attempt, overflow: Overflow) -> None:
    """Correct the window and the token estimate from what the server said."""
    route, track, assessment = attempt.route, attempt.track, attempt.assessment
    catalog = route.server.catalog
    catalog.expire(route.model)
    counted = overflow.prompt_tokens
    if overflow.window:
        catalog.refused_at[route.model] = overflow.window
    elif route.window is None and not overflow.output_cap:
        track.guessed_window = round((counted or assessment.tokens) * UNSTATED_WINDOW_SHARE)
    if not (counted or overflow.output_cap):
        counted = max(assessment.tokens, route.window or 0)
    if counted:
        track.calibration = track.calibration.observed(attempt.sent.size, counted)
    attempt.assessment = look(services, turn, route, track, attempt.sent)


def fitting_cap(turn: Turn, attempt: Attempt, strictness: int = 1) -> int | None:
    """A lower output cap, if the client's does not fit in the window beside the prompt."""
    assessment, asked = attempt.assessment, turn.request.output_cap
    left = (assessment.context.window - assessment.calibration.at_most(attempt.sent.size)) // strictness
    return (
        max(left, assessment.context.window - assessment.capacity)
        if asked and turn.may_change and asked > left
        else None
    )


def refuse_silent_cut(turn: Turn, attempt: Attempt | None) -> None:
    """A prompt that still cannot fit would be answered with its task cut off, and no word of it."""
    if attempt and turn.may_change and attempt.assessment.cuts_silently:
        tokens, window = attempt.assessment.tokens, attempt.assessment.context.window
        if tokens > window * (1 + UNSEEN_TEXT_ERROR):
            message = (
                f"Even compacted, the prompt is about {tokens} tokens, and the maximum context length is "
                f"{window}. Raise OLLAMA_CONTEXT_LENGTH, or shorten the system prompt, tools and task."
            )
            raise RequestError(400, "context_length_exceeded", message, {"param": turn.dialect.messages_key})
