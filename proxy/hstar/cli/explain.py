"""`hstar explain`"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

import click
from rich.console import Console

from hstar.cli._explain_run import explain_run
from hstar.cli._options import POLICY_SETTINGS, reporting, with_settings
from hstar.cli.profiles import read_profiles
from hstar.compaction.render import spell
from hstar.compactor.compactor import Change
from hstar.conversation.assess import Conditions
from hstar.conversation.decide import Assessment
from hstar.conversation.prompt import Prompt
from hstar.dialects.registry import CHAT
from hstar.evaluation.offline.dry_run import DryRun, dry_run
from hstar.evaluation.offline.savings import Savings
from hstar.learning.evidence import Evidence
from hstar.learning.report import ProfileReport, report_on
from hstar.learning.threshold import rebuild_seconds
from hstar.learning.workload import WorkloadStats
from hstar.messages.steps import end_of_task
from hstar.recordings.load import Loader
from hstar.recordings.recording import Recording
from hstar.recordings.records import RecordingError
from hstar.settings import Settings
from hstar.simulator.machine import Machine
from hstar.store.factory import open_store
from hstar.telemetry.display import printable

ASSUMED_WINDOW = 32_768
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STAND_IN = "a simulated DGX Spark, as no curves have been learned"
_WHY = {
    "learned": "H*: by the speed curves, compacting here finishes the work soonest.",
    "window": "the usable window: by the speed curves, compacting earlier would gain nothing.",
    "set": "the threshold that was set, or the usable window if that is less.",
}


@click.command("explain")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--model", help="Use this model's profile. By default, the one with the most evidence.")
@with_settings("state_dir", "store_url", "window", "preset", *POLICY_SETTINGS)
@reporting(RecordingError)
def command(settings: Settings, paths: Sequence[Path], model: str | None) -> None:
    """Show what hstar would have saved and lost on your past conversations.

    PATHS are saved requests, or transcripts of Claude Code, Codex, opencode or pi, or folders of them.
    For a file, it also shows where hstar would compact, why, and what would stay.
    """
    if len(paths) == 1 and not paths[0].exists() and explain_run(settings, str(paths[0])):
        return
    evidence = _evidence(settings, model)
    profile = report_on(evidence, evidence.speeds(), settings) if evidence else None
    learned = profile.speeds if profile and profile.learned else None
    window = settings.window or (profile.window if profile else None) or ASSUMED_WINDOW
    speeds, typical = learned or Machine().speeds, profile.typical if profile else WorkloadStats()
    savings, loader = Savings(Conditions(settings, window, speeds), typical, speeds), Loader()
    for path in paths:
        if path.is_dir():
            _add_all(loader.load(path), savings)
            continue
        for conversation in loader.load(path):
            _tell(conversation, savings, profile if learned else None)
            asyncio.run(savings.add(conversation))
    Console().print(savings.table())
    source = f"the profile of {printable(profile.identity.model)}" if profile and learned else _STAND_IN
    click.echo(f"\nTimes are estimates for a window of {window:,} tokens, from {source}.")
    click.echo("Without hstar, the whole history is taken to fit. A reread fetches what was lost.")
    if loader.skipped:
        click.echo(loader.skipped, err=True)


def _add_all(conversations: Iterator[Recording], savings: Savings) -> None:
    with Console(stderr=True).status("Reading") as status:
        for number, conversation in enumerate(conversations, 1):
            status.update(f"Replaying conversation {number:,}")
            asyncio.run(savings.add(conversation))


def _tell(conversation: Recording, savings: Savings, profile: ProfileReport | None) -> None:
    request = CHAT.read({"messages": conversation.messages, "tools": conversation.tools})
    run = asyncio.run(dry_run(CHAT, request, savings.conditions, savings.typical))
    # Recorded tool output may hold escape codes, which a terminal would act on.
    click.echo(_CONTROL.sub("", "\n".join([conversation.name, *_story(run, profile), ""])))


def _evidence(settings: Settings, model: str | None) -> Evidence | None:
    with closing(open_store(settings)) as store:
        stored = [each for each in read_profiles(store).values() if each]
    matching = [each for each in stored if model in (None, each.identity.model)]
    if model and not matching:
        raise click.ClickException(f"No profile is for {model!r}. `hstar profiles` lists them.")
    return max(matching, key=lambda each: each.observations, default=None)


def _story(run: DryRun, profile: ProfileReport | None) -> Iterator[str]:
    final, cuts = run.final, run.compactions
    original = final.calibration.tokens(final.prompt.original_size)
    yield f"{_messages(final.prompt):,} messages, about {original:,} tokens. All sizes are estimates."
    yield from _why(cuts[0].before if cuts else final, profile)
    yield "\nWhere"
    for cut in cuts:
        sizes = f"{cut.before.tokens:,} -> {cut.after.tokens:,} tokens"
        yield f"  after message {_messages(cut.before.prompt):,}: {sizes} ({cut.reason})"
    if not cuts:
        yield "  Nowhere yet." + (" Below is what a compaction would do now." if run.preview else "")
    if last := cuts[-1] if cuts else run.preview:
        yield from _outcome(last)


def _why(assessment: Assessment, profile: ProfileReport | None) -> Iterator[str]:
    targets, cycle, room = assessment.targets, assessment.targets.cycle, assessment.context
    yield "\nWhy"
    yield f"  The threshold is {targets.threshold:,} tokens. That is {_WHY[targets.reason]}"
    yield f"  A compaction keeps {targets.keep:,} tokens, of which the head is about {cycle.head:,}."
    yield f"  The window is {room.window:,} tokens, of which {room.usable:,} are usable. --window changes it."
    if profile and (speeds := profile.speeds):
        rebuild = cycle.rebuild_share * rebuild_seconds(speeds, cycle.head, cycle.kept)
        yield f"  Profile {profile.identity.model}: a compaction costs {rebuild + cycle.other_seconds:.1f} s."
        for name, curve in (("Prefill", speeds.prefill), ("Decode", speeds.decode)):
            if curve:
                after, before = (1 / curve.per_token(depth) for depth in (targets.keep, targets.threshold))
                yield f"  {name} runs at {before:,.0f} tokens/s before it, and {after:,.0f} after."


def _outcome(cut: Change) -> Iterator[str]:
    prompt, scaled = cut.after.prompt, cut.after.calibration.scaled
    transcript, kept = prompt.transcript, dict(prompt.kept())
    items, offset, task_end = (
        transcript.items,
        len(transcript.preamble.messages),
        end_of_task(transcript.items),
    )

    def fate(index: int) -> str:
        if index < task_end:
            return "stay: the head"
        if index not in kept:
            return "go"
        return "stay whole" if kept[index].size >= items[index].size else "stay, shortened"

    yield "\nWhat stays and what goes, at the last of them"
    yield f"  {'system, tools':>15}  stay: the head  {scaled(transcript.preamble.size):>9,} tokens"
    for name, run in groupby(range(len(items)), key=fate):
        indices = list(run)
        first, last = (offset + transcript.sources[index] + 1 for index in (indices[0], indices[-1]))
        size = scaled(sum(items[index].size for index in indices))
        yield f"  {f'{first}-{last}' if last > first else first:>15}  {name:<15} {size:>9,} tokens"
    if prompt.plan:
        yield "\nThe digest, added to the task"
        yield spell([*prompt.plan.digest, *prompt.plan.notice], items).strip() or "  None is needed."


def _messages(prompt: Prompt) -> int:
    return len(prompt.transcript.preamble.messages) + len(prompt.transcript.messages)
