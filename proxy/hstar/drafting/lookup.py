"""Playing a drafter over a reply that is already written, to count what it would have drafted.

Nothing is indexed or kept. Only the reply is split into tokens, and its stretches are searched for in the
prompt as plain text. Most of them are new, and one search that fails rules out every match that would
hold that stretch, so the searches are few.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix

from hstar.drafting.drafters import Drafter
from hstar.learning.samples import NO_DRAFTS, Drafts
from hstar.messages.items import Item

SEARCHED_CHARS = 500_000
"""The end of the prompt, where nearly all that is copied comes from."""
MOST_SCANNED_CHARS = 100_000_000
"""For one reply. Past this, the part that has been played stands for the rest."""
MOST_PLAYED_CHARS = 50_000
SCALE_RANGE = (0.5, 2.0)
"""The server's tokens for each of ours. Beyond this, it has counted text that the reply does not show."""

_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,10}| ?[A-Z]{1,4}| ?[!-/:-@\[-`{-~]{1,2}|\s+(?!\S)|.", re.DOTALL)


def as_written(items: Iterable[Item], json_calls: bool) -> str:
    """As the model reads and writes them. JSON escapes each line's end, so a copy of a file looks new."""
    return "\n".join(filter(None, (text for item in items for text in _texts(item, json_calls))))


def _texts(item: Item, json_calls: bool) -> Iterator[str]:
    yield "" if item.reasoning_hidden else item.reasoning
    yield item.text
    for call in item.calls:
        if json_calls:
            yield f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n</tool_call>'
        else:
            yield f"<tool_call>\n<function={call.name}>"
            yield from (f"<parameter={name}>\n{value}\n</parameter>" for name, value in call.fields)
            yield "</function>\n</tool_call>"


def drafts_for(drafter: Drafter, prompt: str, reply: str, output_tokens: int) -> Drafts:
    """In the server's tokens, of which the reply has `output_tokens`."""
    if not (reply and output_tokens):
        return NO_DRAFTS
    prompt, played = prompt[-SEARCHED_CHARS:], reply[:MOST_PLAYED_CHARS]
    bounds = [len(prompt), *(len(prompt) + token.end() for token in _TOKEN.finditer(played))]
    tokens = (len(bounds) - 1) * len(reply) / len(played)
    scale = min(max(output_tokens / tokens, SCALE_RANGE[0]), SCALE_RANGE[1])
    match, length = round(drafter.match / scale), round(drafter.length / scale)
    runs, reached = _accepted_runs(prompt + played, bounds, match, length)
    whole = tokens / reached
    drafted = round(len(runs) * drafter.length * whole)
    return Drafts(drafted, min(round(sum(runs) * scale * whole), drafted, output_tokens - 1))


def _accepted_runs(text: str, bounds: Sequence[int], match: int, length: int) -> tuple[list[int], int]:
    """The tokens accepted of each draft, and how many were played. `bounds` are of the reply's tokens."""
    runs, written, scanned, total = [], match, 0, len(bounds) - 1
    backwards = text[::-1]  # the latest match counts, but `rfind` is quadratic on repetitive text
    while written < total and scanned < MOST_SCANNED_CHARS:
        end = bounds[written]
        for stretch in (match // 2, match):
            found = backwards.find(text[bounds[written - stretch] : end][::-1], len(text) - end + 1)
            source = len(text) - found if found >= 0 else 0
            scanned += end - source
            if not source:
                written += match - stretch + 1
                break
        else:
            wanted = text[end : bounds[min(total, written + length)]]
            right = len(commonprefix([text[source : source + len(wanted)], wanted]))  # noqa: RUF071 (characters)
            runs.append(bisect_right(bounds, end + right) - 1 - written)
            written += runs[-1] + 1
    return runs, min(written, total)
