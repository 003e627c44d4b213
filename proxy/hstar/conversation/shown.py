"""A history as its template shows it. Reasoning that is dropped is still forwarded, but has no size."""

from dataclasses import replace
from itertools import accumulate

from hstar.conversation.prompt import Prompt
from hstar.dialects.transcript import Transcript
from hstar.learning.reasoning import Shown, Sizes
from hstar.messages.items import Item, Role


def as_shown(transcript: Transcript, rule: Shown) -> Transcript:
    boundary = _boundary(transcript.items, rule)
    if boundary == transcript.hidden_before:
        return transcript
    items = [item.with_reasoning(hidden=index < boundary) for index, item in enumerate(transcript.items)]
    totals = list(accumulate(item.size for item in items))
    return replace(transcript, items=items, totals=totals, hidden_before=boundary)


def prompt_as_shown(prompt: Prompt, rule: Shown) -> Prompt:
    transcript = as_shown(prompt.transcript, rule)
    return replace(
        prompt, transcript=transcript, rendered=prompt.rendered and prompt.rendered.carried_to(transcript)
    )


def sizes_by_rule(prompt: Prompt) -> Sizes:
    reasoned = [(index, item) for index, item in prompt.kept() if item.reasoning_size]
    whole = prompt.size + sum(item.reasoning_size for _, item in reasoned if item.reasoning_hidden)
    sizes = dict.fromkeys(Shown, whole)
    for rule in Shown if reasoned else ():
        boundary = _boundary(prompt.transcript.items, rule)
        sizes[rule] -= sum(item.reasoning_size for index, item in reasoned if index < boundary)
    return sizes


def _boundary(items: list[Item], rule: Shown) -> int:
    """The position before which reasoning is dropped."""
    if rule is Shown.CURRENT:
        return next((index for index in reversed(range(len(items))) if items[index].role is Role.USER), 0)
    return len(items) if rule is Shown.NONE else 0
