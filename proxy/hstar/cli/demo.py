"""`hstar demo`: the real proxy in front of a simulated server, so that no model is needed."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from itertools import count
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table

from hstar.cli._options import reporting
from hstar.evaluation.client import ChatClient, RequestFailed
from hstar.evaluation.showing import Bar
from hstar.evaluation.sweep.harness import Harness
from hstar.evaluation.sweep.playback import Asking, play
from hstar.evaluation.sweep.results import TimedRun
from hstar.evaluation.target import find_target, listed_models
from hstar.learning.report import report_on
from hstar.settings import Settings, Tuning, Upstream
from hstar.simulator.backend import Machine, simulated
from hstar.simulator.workload import synthetic
from hstar.telemetry import display
from hstar.upstream.probe import Unreachable

WORKLOAD_TOKENS = 200_000
SERVED_SPEED = 20
"""Times faster than life, for the server that --backend-only runs."""
PAUSE_SECONDS = 0.5
RETRY_SECONDS = 2.0


def _base_url(text: str) -> str:
    try:
        return Upstream(url=text).url
    except ValueError:
        raise ValueError("must be a URL such as http://127.0.0.1:8484") from None


@click.command()
@click.option(
    "--tokens",
    type=click.IntRange(1000, WORKLOAD_TOKENS),
    default=WORKLOAD_TOKENS,
    show_default=True,
    help="How long the agent's history grows.",
)
@click.option("--backend-only", is_flag=True, help="Only serve the simulated backend, until stopped.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Its address.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="Its port.")
@click.option(
    "--drive", type=_base_url, metavar="URL", help="Only send traffic to this hstar, until stopped."
)
@reporting(RequestFailed, OSError)
def command(tokens: int, backend_only: bool, host: str, port: int, drive: str | None) -> None:
    """Run a long agent session with and without hstar, on a simulated server."""
    if backend_only and drive:
        raise click.UsageError("Give --backend-only or --drive, not both.")
    if backend_only:
        _until_stopped(_serve(host, port))
    elif drive:
        _until_stopped(_drive(drive, tokens))
    else:
        with Bar() as bar:
            compared = asyncio.run(_compare(tokens, bar))
        _show(*compared)


async def _compare(tokens: int, bar: Bar) -> tuple[float, int, TimedRun]:
    """The seconds and the longest prompt without hstar, and the run with it."""
    conversation, machine = synthetic(tokens), Machine()
    async with simulated(machine, remember=0) as backend:
        target = await find_target(Settings(upstream=backend.url))
        harness = Harness(target, Asking(machine.model), simulated=True, on_turn=bar.step)
        bar.expect(2 * conversation.turns)
        bar.announce("With hstar")
        run = await harness.through_proxy([conversation], Tuning())

        bar.announce("Without hstar")
        seconds, longest = 0.0, 0
        async for turn in play(target.client(), conversation, harness.asking):
            seconds, longest = seconds + harness.seconds_of(turn), turn.usage.prompt_tokens or 0
            bar.step()
    return seconds, longest, run


def _show(seconds_without: float, longest_without: int, run: TimedRun) -> None:
    machine, kept = Machine(), run.retention
    longest = max(row.input_tokens or 0 for row in run.rows)
    sides = (Column(heading, justify="right") for heading in ("Without hstar", "With hstar"))
    table = Table("", *sides, box=None, pad_edge=False)
    table.add_row(
        "Time (simulated)", *map(display.duration, (seconds_without, run.wall_seconds)), style="bold"
    )
    table.add_row("Longest prompt, tokens", display.count(longest_without), display.count(longest))
    table.add_row("Compactions", "0", display.count(run.compactions))
    table.add_row("Paths and symbols still there when used", "100%", display.percent(kept.names))
    table.add_row("Exact lines still there when used", "100%", display.percent(kept.lines))

    click.echo(
        f"{len(run.rows)} turns of a synthetic coding agent, on a simulated server that starts at\n"
        f"{machine.prefill_s0:,.0f} tokens/s of prefill and {machine.decode_s0:,.0f} of decode, "
        "and slows as the context grows.\n"
    )
    Console().print(table)
    profile = report_on(run.evidence, run.evidence.speeds(), Tuning())
    if profile.learned and run.compactions:
        click.echo(
            f"\nFrom cold, hstar learned H* = {profile.targets.threshold:,} tokens, "
            f"and the run was {seconds_without / run.wall_seconds:.1f} times as fast."
        )
    click.echo("These times are simulated. `hstar bench` measures your own server.")


def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    async def stoppable() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
        # The first process of a container gets no default action for SIGTERM.
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        await task

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(stoppable())


async def _serve(host: str, port: int) -> None:
    async with simulated(Machine(speed=SERVED_SPEED), host, port, remember=0) as backend:
        click.echo(f"A simulated llama.cpp is listening on {backend.url}")
        await asyncio.Event().wait()


async def _drive(url: str, tokens: int) -> None:
    seeds, last_trouble = count(), ""
    while True:
        try:
            model = next(iter(await listed_models(url)), Machine().model)
            conversation = synthetic(tokens, next(seeds))
            async for _ in play(ChatClient(url), conversation, Asking(model)):
                last_trouble = ""
                await asyncio.sleep(PAUSE_SECONDS)
            click.echo(f"Finished a conversation of {conversation.turns} turns.")
        except (Unreachable, RequestFailed) as error:
            if str(error) != last_trouble:
                click.echo(f"Waiting for {url}: {display.printable(str(error))}", err=True)
            last_trouble = str(error)
            await asyncio.sleep(RETRY_SECONDS)
