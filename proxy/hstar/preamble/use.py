"""Which tools are in use: names and counts, for a workspace and for each run."""

from dataclasses import dataclass, field, replace

from hstar.dialects.transcript import Transcript
from hstar.preamble.lean import called_in

USUAL_SHARE = 0.25
"""A tool that is called in this share of the runs that offer it starts whole."""
REMEMBERED_RUNS = 16
MOST_TOOLS = 2000
LONGEST_NAME = 200
"""Clients choose the names, and must not choose the size of the store."""


@dataclass(frozen=True, slots=True)
class RunUse:
    usual: frozenset[str]
    """The tools that were in use when the run began. This never changes, or the cache would break."""
    offered: frozenset[str] = frozenset()
    called: frozenset[str] = frozenset()
    """What the workspace's tally has counted of this run."""
    noted_at: int = 0
    link: bytes = b""
    """The history's length and its hash, under which the store has this."""

    def having_seen(self, transcript: Transcript) -> "RunUse":
        """The same object, unless there is something to store."""
        names = {tool.name for tool in transcript.preamble.functions[:MOST_TOOLS]}
        names = {name for name in names if len(name) <= LONGEST_NAME}
        called = self.called | (called_in(transcript.items) & names)
        # A run that calls nothing says nothing of its tools.
        offered = self.offered | names if called else self.offered
        # Other runs may open with the same words, so a run moves its note on once it has replied.
        is_own = self.noted_at > transcript.task_end or self.noted_at == len(transcript.items)
        if (called, offered) == (self.called, self.offered) and is_own and self.is_in(transcript):
            return self
        length, link = len(transcript.items), transcript.chain[-1]
        return replace(self, offered=offered, called=called, noted_at=length, link=link)

    def is_in(self, transcript: Transcript) -> bool:
        return transcript.chain[self.noted_at - 1 : self.noted_at] == [self.link]


@dataclass(frozen=True, slots=True)
class Tally:
    runs: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each tool, how many recent runs offered it and how many called it. The stalest comes first."""

    @property
    def usual(self) -> frozenset[str]:
        return frozenset(
            name for name, (offered, called) in self.runs.items() if called >= USUAL_SHARE * offered
        )

    def counting(self, before: RunUse, now: RunUse) -> "Tally":
        runs = dict(self.runs)
        for name in sorted(now.offered - before.offered):
            offered, called = runs.pop(name, (0, 0))
            fading = min(1.0, (REMEMBERED_RUNS - 1) / max(1, offered))
            runs[name] = (offered * fading + 1, called * fading)
        for name in (now.called - before.called) & runs.keys():
            runs[name] = (runs[name][0], runs[name][1] + 1)
        return Tally(dict([*runs.items()][-MOST_TOOLS:]))
