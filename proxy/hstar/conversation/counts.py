"""Doubting a count of the prompt that cannot be true.

Some servers count only the tokens that they had to prefill. Believing that would let the prompt grow
past the window, where Ollama cuts the task without a word.
"""

from dataclasses import replace

from hstar.conversation.prefix_cache import guess_cache
from hstar.conversation.prompt import Prompt
from hstar.conversation.state import ConversationState
from hstar.learning.samples import Measurement

LEAST_SHARE = 0.4
"""Of the estimate. No tokenizer is sparser than this."""
LEAST_SHARE_OF_GROWTH = 0.25


def believed(state: ConversationState, prompt: Prompt, seen: Measurement) -> Measurement | None:
    """The measurement itself, or one with the cached tokens added, or None if neither can be true."""
    counted, expected = seen.prompt_tokens, state.calibration.tokens(prompt.size)
    is_possible = _is_possible(state, prompt, counted)
    if is_possible and not state.undercounted:
        return seen
    guess = guess_cache(state, prompt, expected)
    # On a first turn, what may have been cached is the system prompt, which the guess has as its doubt.
    guessed = (guess.tokens or guess.doubt) if guess else 0
    total = counted + (seen.cached_tokens or guessed)
    if abs(counted - expected) < abs(total - expected):
        return seen  # a count may even fall, where the template drops part of a finished turn
    if is_possible and total == counted:
        return seen
    if not _is_possible(state, prompt, total):
        return None
    return replace(seen, prompt_tokens=total, cached_tokens=seen.cached_tokens or None, guess=guess)


def _is_possible(state: ConversationState, prompt: Prompt, tokens: int) -> bool:
    calibration, last = state.calibration, state.last
    least = LEAST_SHARE * calibration.tokens(prompt.size)
    if last and prompt.extends(last.prompt):
        growth = calibration.scaled(prompt.size - last.prompt.size)
        least = max(least, last.tokens + LEAST_SHARE_OF_GROWTH * growth)
    return tokens >= least or tokens >= least - calibration.scaled(_may_go_unseen(prompt))


def _may_go_unseen(prompt: Prompt) -> int:
    """A template may leave out reasoning, and what an image costs is anyone's guess."""
    items = (item for _, item in prompt.kept())
    return sum(item.size if item.attachments else 2 * item.reasoning_size for item in items)
