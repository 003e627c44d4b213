"""`hstar eval`: does the model still do the job through hstar, and how much sooner?"""

import asyncio
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import httpx
from click.core import ParameterSource

from hstar.cli._measuring import FOLDER, POSITIVE, check_folder, extra_body_option, publish, served_model
from hstar.cli._options import POLICY_SETTINGS, reporting, with_settings
from hstar.cli._tool_choice import try_lean_tools
from hstar.evaluation.client import RequestFailed
from hstar.evaluation.offline.arms import ARMS
from hstar.evaluation.showing import Bar
from hstar.evaluation.success import report
from hstar.evaluation.success.agreement import Agreement
from hstar.evaluation.success.journal import EvalSetup, JournalError, open_journal
from hstar.evaluation.success.protocols import PROTOCOLS
from hstar.evaluation.success.runner import Evaluation
from hstar.evaluation.success.scores import results_of
from hstar.evaluation.success.script import MOST_OF_A_KIND
from hstar.evaluation.target import Target
from hstar.jsonio import Json
from hstar.preamble.lean import Lean
from hstar.recordings.load import Loader
from hstar.recordings.records import RecordingError
from hstar.settings import Settings, Tuning

WINDOWS = range(4096, 131_072 + 1)
TASK_WINDOWS = 1.25
"""A task's length. With a wordy tokenizer and a reply, it still fits a server with twice the window."""
REPLY_SHARE = 1 / 16
MOST_TOKENS = 1_000_000
ARM_NAMES = dict(zip(("whole", "hstar", "drop", "summary"), ARMS, strict=True))


def _arms(text: str) -> list[str]:
    if not (names := {name.strip() for name in text.split(",")}) <= ARM_NAMES.keys():
        raise ValueError(f"give some of {','.join(ARM_NAMES)}")
    return [arm for name, arm in ARM_NAMES.items() if name in names]


@click.command("eval")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--model", help="The model to test.  [default: the first that the server lists]")
@click.option("--tasks", type=POSITIVE, default=3, show_default=True, help="Tasks for each arm.")
@click.option(
    "--checks",
    type=click.IntRange(1, MOST_OF_A_KIND),
    default=3,
    show_default=True,
    help="Checks of each of the eight kinds in a task.",
)
@click.option(
    "--tokens",
    type=click.IntRange(1, MOST_TOKENS),
    help=f"A task's length.  [default: {TASK_WINDOWS} windows]",
)
@click.option("--seed", default=0, show_default=True, help="The seed of the tasks.")
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    default="tools",
    show_default=True,
    help="How the model gives a command: by a tool call, or in a code block.",
)
@click.option(
    "--questions", is_flag=True, help="Put every check as a question, for a model too small to act."
)
@click.option(
    "--arms",
    type=_arms,
    metavar="NAMES",
    default=",".join(ARM_NAMES),
    show_default=True,
    help="What to compare.",
)
@click.option("--tool-choice", is_flag=True, help="Compare lean tools with full ones, on the tools in PATHS.")
@click.option("--reply-tokens", type=POSITIVE, help="The longest reply.  [default: 1/16 of the window]")
@extra_body_option
@click.option(
    "--out",
    type=FOLDER,
    default="hstar-eval",
    show_default=True,
    help="Folder for eval.json, eval.png and the journal that a later run resumes.",
)
@with_settings("upstream", "upstream_api_key", "window", "whole_tools", *POLICY_SETTINGS)
@reporting(JournalError, RecordingError, RequestFailed, OSError)
def command(
    settings: Settings,
    paths: Sequence[Path],
    model: str | None,
    tasks: int,
    arms: list[str],
    out: Path,
    tool_choice: bool,
    **options: Any,
) -> None:
    """Test whether your model still passes checks on a long task after hstar has compacted it.

    hstar is compared with no compaction, with dropping the oldest turns, and with a model's summary.
    All but the first must stay within --window, by default half of the server's. Nothing that the
    model writes is executed. Run the command again to resume.

    With PATHS, which are saved conversations as for `explain`, it tests instead whether the model's
    next step after a compaction is the one that it takes with the whole history. With
    --tool-choice too, it tests whether the model chooses among their tools as well when those are lean.
    """
    if tool_choice:
        _refuse_given("tasks", "checks", "tokens", "seed", "protocol", "questions", "arms", "window")
    if paths and (options["questions"] or options["protocol"] != "tools" or options["seed"]):
        raise click.UsageError(
            "--questions, --protocol and --seed are for scripted tasks, and not for PATHS."
        )
    # Here --window is what the compacting arms get, and says nothing about the server.
    server = settings.model_copy(update={"window": None})
    target = asyncio.run(served_model(server, model, "Give --upstream."))
    if tool_choice:
        lean = Lean(always_whole=tuple(settings.whole_tools))
        try_lean_tools(target, paths, lean, options["reply_tokens"], options["extra_body"], out)
        return
    path, setup = out / "journal.json", _setup(settings, target, transcripts=list(map(str, paths)), **options)
    journal = open_journal(path, setup)
    check_folder(out)
    loader = Loader()
    try:
        with Bar() as bar:
            parts = (target.client(), journal, path, settings, bar, arms)
            recordings = (recording for each in paths for recording in loader.load(each))
            asyncio.run(Agreement(*parts).run(recordings, tasks) if paths else Evaluation(*parts).run(tasks))
    finally:
        if results := results_of(journal, arms):
            draw = partial(report.draw, setup, results.scores)
            publish(report.as_text(setup, results), report.as_json(journal, results), draw, out / "eval")
        if loader.skipped:
            click.echo(loader.skipped, err=True)
    if not results:
        raise click.ClickException(
            f"hstar compacts no conversation within its first {setup.tokens:,} tokens. "
            "Raise --tokens, or lower --window."
        )


def _refuse_given(*names: str) -> None:
    source = click.get_current_context().get_parameter_source
    if given := [f"--{name}" for name in names if source(name) is ParameterSource.COMMANDLINE]:
        raise click.UsageError(f"--tool-choice has no use for {', '.join(given)}.")


def _setup(
    settings: Settings,
    target: Target,
    tokens: int | None,
    reply_tokens: int | None,
    extra_body: Json | None,
    **as_given: Any,
) -> EvalSetup:
    if not (settings.window or target.window):
        raise click.UsageError("The server does not tell its context window. Give half of it as --window.")
    window = settings.window or min((target.window or 0) // 2, WINDOWS[-1])
    if window not in WINDOWS:
        raise click.UsageError(
            f"The window must be from {WINDOWS[0]:,} to {WINDOWS[-1]:,} tokens, and the server's twice that. "
            f"It is {window:,}."
        )
    tokens = tokens or round(window * TASK_WINDOWS)
    if target.window and tokens > target.window:
        raise click.UsageError(
            f"A task of {tokens:,} tokens does not fit the server's window of {target.window:,} "
            "without compaction. Lower --window or --tokens."
        )
    if reply_tokens and reply_tokens > window // 4:
        raise click.UsageError(f"--reply-tokens can be at most a quarter of the window: {window // 4:,}.")
    return EvalSetup(
        version=version("hstar"),
        server=httpx.URL(target.upstream.url).netloc.decode(),
        model=target.model,
        window=window,
        tokens=tokens,
        reply_tokens=reply_tokens or round(window * REPLY_SHARE),
        extra_body=extra_body or {},
        tuning=settings.model_dump(mode="json", include=set(Tuning.model_fields), exclude_defaults=True),
        **as_given,
    )
