"""`hstar bench`: time a fixed workload at a range of thresholds, and see where the learned H* falls."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from hstar.cli._measuring import FOLDER, POSITIVE, check_folder, extra_body_option, publish, served_model
from hstar.cli._options import POLICY_SETTINGS, reporting, with_settings
from hstar.conversation.assess import Conditions
from hstar.evaluation.client import RequestFailed
from hstar.evaluation.offline.savings import Savings
from hstar.evaluation.showing import Bar
from hstar.evaluation.sweep import plot, report
from hstar.evaluation.sweep.harness import Harness
from hstar.evaluation.sweep.playback import Asking
from hstar.evaluation.sweep.results import Sweep, pooled
from hstar.evaluation.target import Target, find_target
from hstar.jsonio import Json
from hstar.learning.evidence import Evidence, dump_evidence, load_evidence
from hstar.learning.workload import WorkloadStats
from hstar.recordings.load import Loader
from hstar.recordings.recording import Recording
from hstar.recordings.records import RecordingError
from hstar.settings import Settings
from hstar.simulator.backend import Machine, simulated
from hstar.simulator.workload import TURN_TOKENS, synthetic
from hstar.store.factory import open_store
from hstar.telemetry import display
from hstar.upstream.kinds.base import ServerKind

SIMULATED_WINDOW = 131_072
REPEATS = 3
LONGEST_DEFAULT_WORKLOAD = 120_000
TURNS_PER_WINDOW = 40
"""A small window gets turns small enough for this many to fit."""

_CAN_IGNORE_EOS = (ServerKind.LLAMACPP, ServerKind.VLLM)
_SETTINGS = ("upstream", "upstream_api_key", "window", "state_dir", "store_url")


def _thresholds(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not parts or not all(part.isdecimal() and int(part) for part in parts):
        raise ValueError("give whole numbers of tokens, such as 16000,24000,48000")
    return list(map(int, parts))


@click.command()
@click.argument("recordings", nargs=-1, type=click.Path(path_type=Path))
@click.option("--simulated", "use_simulated", is_flag=True, help="Use a simulated server instead of yours.")
@click.option("--model", help="The model to time.  [default: the first that the server lists]")
@click.option(
    "--thresholds",
    type=_thresholds,
    metavar="TOKENS,...",
    help="Thresholds to time, besides H* and 50, 70 and 80% of the window.  [default: five around H*]",
)
@click.option("--repeats", type=POSITIVE, help=f"Runs of each threshold.  [default: {REPEATS}; simulated, 1]")
@click.option(
    "--tokens",
    type=POSITIVE,
    help=f"Length of the synthetic workload.  [default: two windows, up to {LONGEST_DEFAULT_WORKLOAD}]",
)
@click.option(
    "--turn-tokens",
    type=POSITIVE,
    help=f"Its average growth in a turn.  [default: {TURN_TOKENS}, or less in a small window]",
)
@click.option("--seed", default=0, show_default=True, help="Its seed.")
@click.option("--reply-tokens", type=POSITIVE, help="The most to generate in a turn.")
@extra_body_option
@click.option(
    "--out",
    type=FOLDER,
    default="hstar-bench",
    show_default=True,
    help="Folder for sweep.json and sweep.png.",
)
@click.option("--save", is_flag=True, help="Add what was learned to this model's profile.")
@with_settings(*_SETTINGS, *(name for name in POLICY_SETTINGS if name != "threshold"))
@reporting(RecordingError, RequestFailed, OSError)
def command(settings: Settings, recordings: Sequence[Path], out: Path, save: bool, **options: Any) -> None:
    """Time a workload at many thresholds, to check H* on this machine.

    The workload is your RECORDINGS (files or folders, as for `hstar explain`), or else a synthetic
    coding session. Task success is not measured: `hstar eval` does that.
    """
    bench, loader = Bench(settings, **options), Loader()
    recorded = [conversation for path in recordings for conversation in loader.load(path)]
    if loader.skipped:
        click.echo(loader.skipped, err=True)
    if recorded and not any(each.turns for each in recorded):
        raise click.ClickException("The recordings have no assistant turn to replay.")
    check_folder(out)
    if save:
        with closing(open_store(settings)) as store:
            store.profiles()  # to fail now rather than after the sweep
    if recorded and bench.use_simulated:
        asyncio.run(_show_savings(recorded, settings))
    try:
        with Bar() as bar:
            asyncio.run(bench.run(recorded, bar))
    finally:
        # A sweep can take hours, so one that is stopped or fails still gives what it measured.
        if (sweep := bench.sweep) and sweep.measured:
            publish(report.as_text(sweep), report.as_json(sweep), partial(plot.draw, sweep), out / "sweep")
            if save:
                _save(sweep, settings)


@dataclass
class Bench:
    """The command's flags, and what has been measured so far."""

    settings: Settings
    use_simulated: bool
    model: str | None
    thresholds: Sequence[int]
    repeats: int | None
    tokens: int | None
    turn_tokens: int | None
    reply_tokens: int | None
    seed: int
    extra_body: Json | None
    sweep: Sweep | None = None

    async def run(self, recorded: list[Recording], bar: Bar) -> None:
        async with AsyncExitStack() as stack:
            target = await self._target(stack)
            if not (window := target.window):
                raise click.UsageError("The server does not tell its context window. Give --window.")
            harness = Harness(target, self._asking(target), self.use_simulated, bar.step)

            traffic = recorded or [self._synthetic(window, self.seed + 1)]
            bar.expect(sum(each.turns for each in traffic))
            bar.announce("Learning H* from ordinary traffic")
            self.sweep = sweep = await harness.prepare(traffic, self.settings, window, self.thresholds or ())
            for threshold in self.thresholds or ():
                if not sweep.keep < threshold < window:
                    bar.say(
                        f"Leaving out {threshold:,}: it is not between {sweep.keep:,} (kept) and the window."
                    )
            if not sweep.arms:
                raise click.ClickException("No threshold is above what a compaction keeps. Lower --keep.")

            workload = recorded or [self._synthetic(window, self.seed)]
            repeats = self.repeats or (1 if self.use_simulated else REPEATS)
            runs = repeats * len(sweep.arms)
            if not self.use_simulated:
                each = display.duration(sweep.learning.wall_seconds)
                bar.say(f"That took {each}, and {runs} runs follow. Ctrl-C stops and reports what is done.")
            bar.expect(runs * sum(each.turns for each in workload))
            await harness.measure(sweep, workload, self.settings, repeats, bar.announce)

    async def _target(self, stack: AsyncExitStack) -> Target:
        if self.use_simulated:
            machine = Machine(window=self.settings.window or SIMULATED_WINDOW)
            backend = await stack.enter_async_context(simulated(machine, remember=0))
            return await find_target(Settings(upstream=backend.url))
        return await served_model(self.settings, self.model, "Give --upstream, or try --simulated.")

    def _asking(self, target: Target) -> Asking:
        exact_length = {"ignore_eos": True} if target.info.kind in _CAN_IGNORE_EOS else {}
        return Asking(target.model, self.reply_tokens, exact_length | (self.extra_body or {}))

    def _synthetic(self, window: int, seed: int) -> Recording:
        tokens = self.tokens or min(2 * window, LONGEST_DEFAULT_WORKLOAD)
        return synthetic(tokens, seed, self.turn_tokens or min(TURN_TOKENS, window // TURNS_PER_WINDOW))


async def _show_savings(recorded: list[Recording], settings: Settings) -> None:
    speeds = Machine().speeds
    savings = Savings(
        Conditions(settings, settings.window or SIMULATED_WINDOW, speeds), WorkloadStats(), speeds
    )
    for recording in recorded:
        await savings.add(recording)
    Console().print(savings.table(), "")


def _save(sweep: Sweep, settings: Settings) -> None:
    identity = sweep.profile.identity
    runs = [sweep.learning, *(run for arm in sweep.arms for run in arm.runs)]

    def with_runs(stored: bytes | None) -> bytes:
        return dump_evidence(pooled(load_evidence(stored) if stored else Evidence(identity), runs))

    with closing(open_store(settings)) as store:
        try:
            store.update_profile(identity.key, with_runs)
        except ValueError as error:
            raise click.ClickException(f"Not saved: {display.printable(str(error))}") from None
    click.echo(f"Saved to the profile of {display.printable(identity.model)}.")
