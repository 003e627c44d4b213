"""How much of a prompt the server is likely to have cached, for when it does not say."""

from hstar.conversation.prompt import Prompt
from hstar.conversation.state import ConversationState
from hstar.learning.samples import CacheGuess
from hstar.messages.items import Role

FRAMING_DOUBT = 8
REPLY_DOUBT = 0.25
"""A template may render the model's last reply otherwise than it was generated."""
ESTIMATE_DOUBT = 0.1


def guess_cache(state: ConversationState, prompt: Prompt, tokens: int) -> CacheGuess | None:
    """None for a conversation that hstar meets halfway, of which any amount may be cached."""
    last, calibration = state.last, state.calibration
    if last is None:
        if any(item.role is Role.ASSISTANT for item in prompt.transcript.items):
            return None
        # Another conversation may have left the same system prompt in the cache.
        return CacheGuess(0, calibration.tokens(prompt.preamble_size) + FRAMING_DOUBT)
    if prompt.extends(last.prompt) and _hides_more(prompt, last.prompt):
        shared = min(tokens, calibration.tokens(prompt.shared_size(last.prompt)))
        return CacheGuess(shared, round((last.tokens - shared) * ESTIMATE_DOUBT) + FRAMING_DOUBT)
    if not prompt.extends(last.prompt) or tokens < last.tokens:
        shared = min(tokens, calibration.tokens(prompt.shared_size(last.prompt)))
        doubt = shared if prompt.extends(last.prompt) else round(shared * ESTIMATE_DOUBT)
        return CacheGuess(shared, doubt + FRAMING_DOUBT)
    if tokens <= last.tokens + last.output_tokens:
        return CacheGuess(last.tokens, min(last.output_tokens, tokens - last.tokens) + FRAMING_DOUBT)
    doubt = round(last.output_tokens * REPLY_DOUBT) + FRAMING_DOUBT
    return CacheGuess(last.tokens + last.output_tokens, doubt)


def _hides_more(prompt: Prompt, earlier: Prompt) -> bool:
    """Whether the template now drops reasoning that the server has read or written."""
    transcript = prompt.transcript
    newly_hidden = transcript.items[earlier.transcript.hidden_before : transcript.hidden_before]
    return any(item.reasoning_hidden for item in newly_hidden)


def added_tokens(state: ConversationState, prompt: Prompt, tokens: int) -> int:
    """The part of a prompt that would have been prefilled with or without a compaction."""
    last, calibration = state.last, state.calibration
    if last is None:
        return tokens - calibration.tokens(prompt.head_size)
    if not (prompt.continues(last.prompt) and prompt.full_preamble == last.prompt.full_preamble):
        return tokens
    added = prompt.transcript.size_from(len(last.prompt.transcript.items))
    return max(0, calibration.scaled(added) - last.output_tokens)
