"""`hstar explain`"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import click
from rich.console import Console

from hstar.cli._options import POLICY_SETTINGS, reporting, with_settings
from hstar.cli.profiles import read_profiles
from hstar.clients.registry import complaint, remedy
from hstar.conversation.assess import Conditions
from hstar.conversation.identity import earliest_time
from hstar.drafting.drafters import LLAMACPP_NGRAM
from hstar.evaluation.offline.drafts import DraftTally
from hstar.evaluation.offline.savings import Savings
from hstar.evaluation.offline.story import story_of
from hstar.learning.curves import Speeds
from hstar.learning.evidence import Evidence
from hstar.learning.reasoning import Shown
from hstar.learning.report import ProfileReport, report_on
from hstar.learning.workload import WorkloadStats
from hstar.recordings.load import Loader
from hstar.recordings.recording import Recording
from hstar.recordings.records import RecordingError
from hstar.runs.steering import Steering
from hstar.settings import Settings
from hstar.simulator.machine import Machine
from hstar.store.factory import open_store
from hstar.store.runs import read_steering
from hstar.telemetry.account import Account, self_compacting
from hstar.telemetry.display import count, moment, plural, printable
from hstar.telemetry.misses import each_miss
from hstar.telemetry.wishes import Wishes
from hstar.upstream.discovery import BACKENDS

MOST_ROWS = 1_000_000
ASSUMED_WINDOW = 32_768
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STAND_IN = "a simulated DGX Spark, as no curves have been learned"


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
    if len(paths) == 1 and not paths[0].exists() and _explain_run(settings, str(paths[0])):
        return
    evidence = _evidence(settings, model)
    profile = report_on(evidence, evidence.speeds(), settings) if evidence else None
    learned = profile.speeds if profile and profile.learned else None
    window = settings.window or (profile.window if profile else None) or ASSUMED_WINDOW
    speeds, typical = learned or Machine().speeds, profile.typical if profile else WorkloadStats()
    shown = evidence.reasoning_shown if evidence else Shown.ALL
    drafts, loader = _draft_tally(evidence, speeds, typical.token_scale), Loader()
    savings = Savings(Conditions(settings, window, speeds, reasoning_shown=shown), typical, speeds, drafts)
    for path in paths:
        if path.is_dir():
            asyncio.run(_add_all(loader.load(path), savings))
        else:
            asyncio.run(_tell_all(loader.load(path), savings, profile if learned else None))
    Console().print(savings.table())
    source = f"the profile of {printable(profile.identity.model)}" if profile and learned else _STAND_IN
    click.echo(f"\nTimes are estimates for a window of {window:,} tokens, from {source}.")
    click.echo("Without hstar, the whole history is taken to fit. A reread fetches what was lost.")
    if savings.unrecorded:
        conversations = plural(savings.unrecorded, "conversation")
        click.echo(f"For {conversations} with no record of who typed, hstar judged what is an instruction.")
    if drafts and (drafting := drafts.drafting):
        click.echo(f"\nDrafting, on the whole history: {drafting}")
    if loader.skipped:
        click.echo(loader.skipped, err=True)


def _draft_tally(evidence: Evidence | None, speeds: Speeds, scale: float) -> DraftTally | None:
    """For the profile's kind of server. The stand-in is llama.cpp."""
    drafters = {kind.value: backend.drafter for kind, backend in BACKENDS.items()}
    drafter = drafters.get(evidence.identity.backend) if evidence else LLAMACPP_NGRAM
    return DraftTally(drafter, speeds, scale) if drafter else None


async def _add_all(conversations: Iterator[Recording], savings: Savings) -> None:
    with Console(stderr=True).status("Reading") as status:
        for number, conversation in enumerate(conversations, 1):
            status.update(f"Replaying conversation {number:,}")
            await savings.add(conversation)


async def _tell_all(
    conversations: Iterator[Recording], savings: Savings, profile: ProfileReport | None
) -> None:
    for conversation in conversations:
        story = await story_of(*await savings.add(conversation), profile)
        # Recorded tool output may hold escape codes, which a terminal would act on.
        click.echo(_CONTROL.sub("", "\n".join([conversation.name, *story, ""])))


def _evidence(settings: Settings, model: str | None) -> Evidence | None:
    with closing(open_store(settings)) as store:
        stored = [each for each in read_profiles(store).values() if each]
    matching = [each for each in stored if model in (None, each.identity.model)]
    if model and not matching:
        raise click.ClickException(f"No profile is for {model!r}. `hstar profiles` lists them.")
    return max(matching, key=lambda each: each.observations, default=None)


def _explain_run(settings: Settings, run: str) -> bool:
    """Tell what a run's page does, without the text. False if that is not the form of a run's id."""
    if (since := earliest_time(run)) is None:
        return False
    with closing(open_store(settings)) as store:
        if not (rows := store.latest_rows(MOST_ROWS, since, run=run)):
            raise click.ClickException(
                f"No file or run is named {run}. Give --state-dir as `hstar serve` has it."
            )
        steering = read_steering(store, rows[0].workspace, run)
    for line in _account_of(Account(rows), steering):
        click.echo(printable(line))
    return True


def _account_of(account: Account, steering: Steering) -> Iterator[str]:
    first, latest = account.rows[0], account.latest
    yield f"Run {first.run} on {latest.model_used or latest.model_requested}, started {moment(first.time)}."
    yield account.summary()
    yield f"The prompt is now {count(latest.input_tokens)} tokens, of {count(latest.original_tokens)} sent."
    yield from (banner.text for banner in Wishes(steering, account.forwarded).banners)
    for adaptation, requests in account.adaptations.items():
        yield f"Adapted ({adaptation}, {plural(requests, 'request')}): {adaptation.told}"
    yield from (f"{complaint(client)} {remedy(client)}" for client in self_compacting(account.rows))
    if account.drafting:
        yield str(account.drafting)
    for compaction in account.compactions:
        row = compaction.row
        yield ""
        yield f"Turn {count(row.turn)}, {moment(row.time)}: {compaction.sizes}. {compaction.why}"
        if compaction.messages:
            yield f"  {compaction.messages}"
        scope = ", of the whole history" if compaction.is_of_whole_history else ""
        for kind, stayed, went, back in compaction.kinds:
            yield f"  {kind:<20} {stayed:>9,} stayed {went:>9,} went" + (
                f" {back:>9,} came back" if back else scope
            )
        if row.instructions_dropped:
            yield f"  {plural(row.instructions_dropped, 'instruction')} did not fit."
    if account.misses:
        yield from ("", "Cache misses, the costliest cause first:")
    for misses in account.misses:
        yield f"{misses.told} {misses.remedy}".rstrip()
        for miss in each_miss(misses.rows):
            yield f"  Turn {count(miss.rows[0].turn)}, {moment(miss.rows[0].time)}: {miss.cost}{miss.place}."
