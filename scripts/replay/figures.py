"""Replay the test set with no server, and print the replayed figures in docs/reference/results.md."""

import asyncio
from collections import defaultdict
from pathlib import Path

import click
from corpus import clones_option, manifest_option, recordings

from hstar.conversation.assess import Conditions
from hstar.evaluation.offline.arms import Arm, DropOldest, Hstar, Whole
from hstar.evaluation.offline.replay import Tally, replay
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import Recording
from hstar.settings import Tuning
from hstar.simulator.machine import Machine
from hstar.telemetry.display import UNKNOWN

MACHINE = Machine()
HEADINGS = ("", "Simulated time", "Instructions kept", "Rereads", "Names missing", "Lines missing")


def arms_for(recording: Recording) -> dict[str, Arm]:
    def hstar(**tuning: str) -> Arm:
        conditions = Conditions(Tuning(**tuning), MACHINE.window, MACHINE.speeds)
        return Hstar.starting(conditions, WorkloadStats(), recording.tools)

    return {
        "No compaction": Whole(),
        "hstar": hstar(),
        "hstar `--prefer speed`": hstar(prefer="speed"),
        "hstar `--prefer memory`": hstar(prefer="memory"),
        "Drop oldest, 128K window": DropOldest(131_072),
        "Drop oldest, 32K window": DropOldest(32_768),
    }


def cells(tally: Tally) -> list[str]:
    missing = (None if kept is None else 1 - kept for kept in (tally.retention.names, tally.retention.lines))
    kept, *lost = (
        UNKNOWN if share is None else f"{share:.1%}" for share in (tally.instructions_share, *missing)
    )
    return [f"{tally.seconds / 60:,.0f} min", kept, f"{tally.rereads:,}", *lost]


@click.command(help=__doc__)
@manifest_option
@clones_option
def main(manifest: Path, clones: str) -> None:
    tallies, count = defaultdict[str, Tally](Tally), 0
    for count, recording in enumerate(recordings(manifest, clones, "test"), 1):
        click.echo(f"{count}: {recording.name}", err=True)
        for name, arm in arms_for(recording).items():
            tallies[name] += asyncio.run(replay(recording, arm, MACHINE.speeds)).tally
    rows = [HEADINGS, ["---"] * len(HEADINGS), *([name, *cells(tally)] for name, tally in tallies.items())]
    click.echo(f"{count} conversations, {tallies['hstar'].turns:,} turns\n")
    click.echo("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
