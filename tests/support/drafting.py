"""An agent on a server that drafts, in simulated time and with the real learning code.

`python -m tests.support.drafting` prints the table in docs/reference/results.md.
"""

from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean

from hstar.learning.curves import plain_tokens
from hstar.learning.evidence import Evidence, Identity, Observation
from hstar.learning.profile import Profile
from hstar.learning.samples import CacheGuess, Measurement, samples_of
from hstar.learning.targets import ContextWindow, choose_targets
from hstar.learning.workload import WorkloadEstimator, WorkloadStats
from hstar.settings import Tuning
from hstar.simulator.machine import Machine
from tests.support.team import HEAD, INPUTS, KEEP

MACHINE = Machine(window=131_072)
OUTPUTS = (40, 100, 200, 600)
NOISE = 0.05
FIXED = range(18_000, 31_000, 1000)
TELLS = ("timings", "streams", "totals")
"""Timings with counts of drafts, a stream that hstar times, or only the whole reply's time."""


@dataclass
class DraftedRun:
    """With no `threshold`, it is learned."""

    tells: str = "timings"
    share: float = 0.5
    """Of the replies, those that copy."""
    threshold: int | None = None
    turns: int = 600
    seed: int = 0

    seconds: float = 0.0
    profile: Profile = field(
        default_factory=lambda: Profile(Evidence(Identity("llama.cpp", "m", "", "", "")))
    )
    workload: WorkloadEstimator = field(
        default_factory=lambda: WorkloadEstimator.starting_from(WorkloadStats())
    )
    forgot: int = 0

    def run(self):
        random, depth, cached, limit, held = Random(self.seed), HEAD, 0, self.limit, None
        for _ in range(self.turns):
            added, output = random.choice(INPUTS), random.choice(OUTPUTS)
            depth += added
            if held is not self.profile.speeds:
                limit, held = self.limit, self.profile.speeds
            if depth > limit:
                depth, cached, limit = KEEP, HEAD, self.limit
            seen = self.serve(random, cached, depth, output)
            if self.threshold is None:
                self.learn(seen, added)
            depth = cached = depth + output
        return self

    @property
    def limit(self):
        context, stats = ContextWindow.within(MACHINE.window), self.workload.stats(HEAD, 1.0)
        return self.threshold or choose_targets(Tuning(), context, self.profile.speeds, HEAD, stats).threshold

    def serve(self, random, cached, depth, output):
        drafts = replace(MACHINE, drafted_share=self.share).drafts(output, random)
        prefill = MACHINE.prefill_seconds(cached, depth) * random.lognormvariate(0, NOISE)
        decode = MACHINE.decode_seconds(depth, depth + output - 1, drafts) * random.lognormvariate(0, NOISE)
        self.seconds += prefill + decode
        if self.tells == "timings":
            return Measurement(self.seconds, depth, output, cached, None, prefill, decode, drafts=drafts)
        waits = {
            "first_token_wait": prefill if self.tells == "streams" else None,
            "total_wait": prefill + decode,
        }
        return Measurement(self.seconds, depth, output, guess=CacheGuess(cached, 8), **waits)

    def learn(self, seen, added):
        profile = self.profile
        written = plain_tokens(seen, profile.speeds)
        self.workload = self.workload.grew(added + seen.output_tokens, added, written)
        profile.observe(Observation(samples_of(seen)))
        self.forgot += profile.unsaved[-1].forget_before is not None
        if profile.wants_fit:
            profile.adopt(profile.evidence.speeds())


def best_fixed(seeds, **case):
    """The least mean time of any fixed threshold, and that threshold."""
    return min(
        (fmean(DraftedRun(threshold=h, seed=s, **case).run().seconds for s in seeds), h) for h in FIXED
    )


def main(seeds=range(200, 210)):
    for share in (0.4, 0.6, 0.9):
        best, threshold = best_fixed(seeds, share=share)
        for tells in TELLS:
            runs = [DraftedRun(tells, share, seed=seed).run() for seed in seeds]
            limits = sorted(run.limit for run in runs)
            print(
                f"{share:.0%} drafted, {tells}: best fixed {threshold}, learned {limits[0]} to {limits[-1]};",
                f"time {fmean(run.seconds for run in runs) / best:.3f}",
            )


if __name__ == "__main__":
    main()
