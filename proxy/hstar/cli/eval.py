"""`hstar eval`: does the model still do the job through hstar, and how much sooner?"""

import asyncio
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import httpx

from hstar.cli._measuring import FOLDER, POSITIVE, check_folder, extra_body_option, publish, served_model
from hstar.cli._options import POLICY_SETTINGS, reporting, with_settings
from hstar.evaluation.client import RequestFailed
from hstar.evaluation.showing import Bar
from hstar.evaluation.success import report
from hstar.evaluation.success.journal import EvalSetup, JournalError, open_journal
from hstar.evaluation.success.protocols import PROTOCOLS
from hstar.evaluation.success.runner import Evaluation
from hstar.evaluation.success.scores import scores_of
from hstar.evaluation.success.script import MOST_OF_A_KIND
from hstar.evaluation.target import Target
from hstar.jsonio import Json
from hstar.settings import Settings, Tuning

WINDOWS = range(4096, 131_072 + 1)
TASK_WINDOWS = 1.25
"""A task's length. With a wordy tokenizer and a reply, it still fits a server with twice the window."""
REPLY_SHARE = 1 / 16
MOST_TOKENS = 1_000_000


@click.command("eval")
@click.option("--model", help="The model to test.  [default: the first that the server lists]")
@click.option("--tasks", type=POSITIVE, default=3, show_default=True, help="Tasks for each arm.")
@click.option(
    "--checks",
    type=click.IntRange(1, MOST_OF_A_KIND),
    default=3,
    show_default=True,
    help="Checks of each of the six kinds in a task.",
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
@click.option("--reply-tokens", type=POSITIVE, help="The longest reply.  [default: 1/16 of the window]")
@extra_body_option
@click.option(
    "--out",
    type=FOLDER,
    default="hstar-eval",
    show_default=True,
    help="Folder for eval.json, eval.png and the journal that a later run resumes.",
)
@with_settings("upstream", "upstream_api_key", "window", *POLICY_SETTINGS)
@reporting(JournalError, RequestFailed, OSError)
def command(settings: Settings, model: str | None, tasks: int, out: Path, **options: Any) -> None:
    """Test whether your model still passes checks on a long task after hstar has compacted it.

    hstar is compared with no compaction, with dropping the oldest turns, and with a model's summary.
    All but the first must stay within --window, by default half of the server's. Nothing that the
    model writes is executed. Run the command again to resume.
    """
    # Here --window is what the compacting arms get, and says nothing about the server.
    server = settings.model_copy(update={"window": None})
    target = asyncio.run(served_model(server, model, "Give --upstream."))
    path, setup = out / "journal.json", _setup(settings, target, **options)
    journal = open_journal(path, setup)
    check_folder(out)
    try:
        with Bar() as bar:
            asyncio.run(Evaluation(target.client(), journal, path, settings, bar).run(tasks))
    finally:
        if scores := scores_of(journal):
            draw = partial(report.draw, setup, scores)
            publish(report.as_text(setup, scores), report.as_json(journal, scores), draw, out / "eval")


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
