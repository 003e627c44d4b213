"""Agents that share a batching server, in simulated time and with the real learning code.

`python -m tests.support.team` prints the table in docs/reference/results.md.
"""

from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean

from hstar.learning.evidence import Evidence, Identity, Observation
from hstar.learning.profile import Profile
from hstar.learning.samples import CacheGuess, Measurement
from hstar.learning.targets import ContextWindow, choose_targets
from hstar.learning.traffic import Traffic
from hstar.learning.workload import WorkloadStats
from hstar.settings import Tuning
from hstar.simulator.machine import Machine
from hstar.simulator.pacing import Batch, BatchJob

MACHINE = Machine(slots=16, window=131_072)
HEAD, KEEP = 3000, 13_500
INPUTS, OUTPUTS, PAUSES = (80, 300, 800, 2000), (20, 60, 100, 300), (0.1, 0.5, 3.0)
STATS = WorkloadStats(head=HEAD, alpha=0.87, beta=0.13, growth_per_turn=915)
FIXED = (16_000, 18_000, 20_000, 22_000, 25_000, 28_000, 32_000, 40_000)


@dataclass(eq=False)
class Member:
    random: Random
    turns_left: int
    due: float = 0.0
    depth: int = HEAD
    cached: int = 0
    guess: int = 0
    job: BatchJob | None = None
    first_token: float | None = None


@dataclass
class Team:
    """With no `threshold`, it is learned. `pool` is the tokens that the server's cache holds."""

    agents: int = 4
    turns: int = 150
    threshold: int | None = None
    streams: bool = True
    machine: Machine = MACHINE
    pool: float = float("inf")
    seed: int = 0

    seconds: float = 0.0
    served: int = 0
    learned_after: int | None = None
    profile: Profile = field(default_factory=lambda: Profile(Evidence(Identity("vllm", "m", "", "", ""))))
    traffic: Traffic = field(default_factory=Traffic)

    def run(self):
        batch, jitter = Batch(self.machine), Random(self.seed)
        members = [Member(Random(f"{self.seed} {n}"), self.turns, due=n) for n in range(self.agents)]
        while members := [member for member in members if member.turns_left]:
            if not batch.jobs:
                self.seconds = max(self.seconds, min(member.due for member in members))
            for member in sorted(members, key=lambda member: member.due):
                if member.job is None and member.due <= self.seconds:
                    batch.jobs.append(self.ask(member, members))
            self.seconds += batch.step() * jitter.lognormvariate(0, 0.05)
            for member in members:
                if member.job and member.job.written:
                    member.first_token = member.first_token or self.seconds
                    if member.job.done:
                        self.finish(member, members)
        return self

    @property
    def limit(self):
        context = ContextWindow.within(self.machine.window)
        return self.threshold or choose_targets(Tuning(), context, self.profile.speeds, HEAD, STATS).threshold

    def ask(self, member, members):
        member.depth += member.random.choice(INPUTS)
        if member.depth > self.limit:
            member.depth, member.cached, member.guess = KEEP, min(HEAD, member.cached), HEAD
        member.job = BatchJob(member.cached, member.depth, member.random.choice(OUTPUTS))
        # A full pool gives up the ends of the conversations that have been idle longest.
        excess = sum(each.depth if each.job else each.cached for each in members) - self.pool
        for idle in sorted((each for each in members if not each.job), key=lambda each: each.due):
            evicted = max(0, min(excess, idle.cached))
            idle.cached, excess = idle.cached - evicted, excess - evicted
        return member.job

    def finish(self, member, members):
        job, started, now = member.job, member.due, self.seconds
        waits = {"first_token_wait": member.first_token - started if self.streams else None}
        seen = Measurement(now, job.prompt_tokens, job.output_tokens, total_wait=now - started, **waits)
        seen = replace(seen, guess=CacheGuess(member.guess, 8 + job.output_tokens // 4))
        member.depth = member.cached = member.guess = job.prompt_tokens + job.output_tokens
        member.job = member.first_token = None
        member.due, member.turns_left = now + member.random.choice(PAUSES), member.turns_left - 1
        self.served += 1
        if self.threshold is None:
            self.learn(seen, started, min([now, *(each.due for each in members if each.turns_left)]))

    def learn(self, seen, started, oldest_running):
        self.traffic.add(seen, started)
        for _, samples in self.traffic.settle(oldest_running, slots=None):
            self.profile.observe(Observation(samples))
            if self.profile.wants_fit:
                self.profile.adopt(self.profile.evidence.speeds())
        if self.profile.speeds:
            self.learned_after = self.learned_after or self.served


def best_fixed(seeds=(0,), **team):
    """The least mean time of any fixed threshold, and that threshold."""
    return min((fmean(Team(threshold=h, seed=s, **team).run().seconds for s in seeds), h) for h in FIXED)


def main(seeds=range(10, 15)):
    cases = [{"agents": 1}, {}, {"streams": False}, {"agents": 8}, {"pool": 65_536}]
    for case in cases:
        best, threshold = best_fixed(seeds, **case)
        runs = [Team(seed=seed, **case).run() for seed in seeds]
        unlearned = fmean(Team(threshold=104_858, seed=seed, **case).run().seconds for seed in seeds)
        print(
            f"{case}: best fixed {threshold}, learned {[run.limit for run in runs]}",
            f"after {max(run.learned_after for run in runs)} turns at most;",
            f"time {fmean(run.seconds for run in runs) / best:.3f}, unlearned {unlearned / best:.2f}",
        )


if __name__ == "__main__":
    main()
