"""List the names whose lines did not fit. A name costs a few tokens, and is enough to search by."""

from collections.abc import Sequence

from hstar.compaction.digest.excerpts import Shown
from hstar.compaction.digest.labels import Group, group_of, short_heading
from hstar.compaction.digest.relevance import Candidate
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import DigestBuffer
from hstar.messages.tokens import estimate_tokens

ROUNDING_TOKENS = 0.5
"""Each estimate is rounded up, which over hundreds of names would leave the page short."""
SEARCHED_CHARS = 100_000
"""How much of the prompt is searched for a name that is only part of a longer one there."""


def list_names(
    buffer: DigestBuffer, candidates: Sequence[Candidate], shown: Shown, prompt: str, room: float
) -> Pieces:
    """The likeliest names that the prompt lacks, grouped by where they were seen."""
    best: dict[str, tuple[float, Candidate]] = {}
    for candidate in candidates:
        for name, chance in candidate.names.items():
            if name not in shown.names and (name not in best or chance > best[name][0]):
                best[name] = (chance, candidate)
    sizes = {name: estimate_tokens(name + ",") for name in best}

    room -= buffer.size_of([Mark(Phrase.NAMES)])
    groups: dict[Group, list[Piece]] = {}
    prompt = prompt[:SEARCHED_CHARS]
    for name in sorted(best, key=lambda name: -best[name][0] / sizes[name]):
        if room < sizes[name]:
            break
        if name in prompt:
            continue
        source, passage, _, _ = best[name][1]
        start = buffer.items[source.item].parts[passage.part].index(name, passage.start)
        group = group_of(source)
        lead: Pieces = (Mark(Phrase.COMMA),)
        if group not in groups:
            lead = (Mark(Phrase.BULLET), *short_heading(buffer.items, source), Mark(Phrase.COLON))
        entry = (*lead, Span(source.item, passage.part, start, start + len(name)))
        if (size := buffer.size_of(entry) - ROUNDING_TOKENS) <= room:
            room -= size
            groups.setdefault(group, []).extend(entry)
    return (Mark(Phrase.NAMES), *(piece for group in groups.values() for piece in group)) if groups else ()
