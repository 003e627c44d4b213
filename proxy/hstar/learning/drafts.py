"""Learning from a server that drafts: it guesses several tokens, and checks them all in one step.

A drafted reply may take a fraction of the usual time, by what it copies and not by its depth. Fitted as
they come, such replies tilt the curve at random. So the decode curve is that of plain replies, and a drafted
one enters its conversation's β as the plain tokens that would have taken as long.

A server may count its drafts. Where it does not, they show in the times: the plain replies lie close to one
line, and the rest far below it. Noise has no such edge, and a neighbour's work only ever adds time.
"""

from collections.abc import Sequence
from math import log

from hstar.learning.fit import misses_from_quantile
from hstar.learning.samples import NO_DRAFTS, Sample

DRAFTED_BELOW = 0.8
"""A reply that takes less than this share of the plain time is taken to have been drafted."""
PLAIN_SHARE = 0.3
"""Of the replies, the least that must be plain for the curve to rest on those alone."""
FEWEST_PLAIN = 5
"""As many as the curves have unknowns on an idle server."""
EDGE_SHARE = 0.15
"""Of the replies, those beyond the slow edge, and likewise beyond the fast one."""
CLEAR_GAP = 14
"""Between the edges, in units of the scatter about the slow one. Normal noise gives about 7."""


def without_counted_drafts(samples: Sequence[Sample]) -> list[Sample]:
    """If nearly every reply was drafted, as with a draft model, the curve is that of their steps."""
    replies = [each for each in samples if each.generated]
    if sum(each.drafts == NO_DRAFTS for each in replies) < max(FEWEST_PLAIN, PLAIN_SHARE * len(replies)):
        return [as_steps(each) for each in samples]
    return [each for each in samples if each.drafts == NO_DRAFTS]


def as_steps(sample: Sample) -> Sample:
    """An accepted token takes no step of its own, and every drafted one is read like a token of a prompt."""
    if sample.drafts == NO_DRAFTS:
        return sample
    (drafted, accepted), load = sample.drafts, sample.load
    load = load._replace(read=load.read + drafted, read_depth=load.read_depth + drafted * sample.depth)
    return sample._replace(generated=max(1, sample.generated - accepted), load=load, drafts=NO_DRAFTS)


def without_hidden_drafts(samples: Sequence[Sample]) -> Sequence[Sample]:
    """The same object, unless the times show drafts."""
    replies = [each for each in samples if each.generated]
    if len(replies) < FEWEST_PLAIN / PLAIN_SHARE:
        return samples
    misses = misses_from_quantile(replies, 1 - EDGE_SHARE)
    fast = sorted(misses)[round(EDGE_SHARE * len(replies))]
    # The edge passes through one reply for each of its unknowns, whatever the noise.
    nearest = sorted(map(abs, misses))[FEWEST_PLAIN - 1 :]
    scatter = nearest[round(EDGE_SHARE * len(nearest))]
    if fast > min(log(DRAFTED_BELOW), -CLEAR_GAP * scatter):
        return samples
    plain = (each for each, miss in zip(replies, misses, strict=True) if miss > log(DRAFTED_BELOW))
    return [*(each for each in samples if not each.generated), *plain]
