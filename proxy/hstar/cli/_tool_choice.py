"""`hstar eval --tool-choice`"""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from hstar.cli._measuring import check_folder, publish
from hstar.dialects.preamble import Preamble
from hstar.dialects.registry import CHAT
from hstar.evaluation.showing import Bar
from hstar.evaluation.target import Target
from hstar.evaluation.tool_choice.cases import cases_for
from hstar.evaluation.tool_choice.trial import LEAN, Trial
from hstar.jsonio import Json
from hstar.preamble.lean import Lean
from hstar.recordings.load import Loader

REPLY_TOKENS = 1024


def try_lean_tools(
    target: Target,
    paths: Sequence[Path],
    lean: Lean,
    reply_tokens: int | None,
    extra_body: Json | None,
    out: Path,
) -> None:
    preamble = _first_with_tools(paths)
    trial = Trial(preamble, lean, list(cases_for(preamble.tools)))
    if not trial.cases:
        raise click.ClickException("hstar has no requests for these tools. It knows those of coding agents.")
    if lean.applied_to(preamble) is preamble:
        raise click.ClickException("None of these tools would be shortened, so there is nothing to compare.")
    check_folder(out)
    fixed = {"model": target.model, "temperature": 0, "max_tokens": reply_tokens or REPLY_TOKENS}
    try:
        with Bar() as bar:
            asyncio.run(trial.run(target.client(), fixed | (extra_body or {}), bar))
    finally:
        if trial.choices[LEAN]:
            publish(trial.as_text(), {"model": target.model} | trial.as_json(), None, out / "tool-choice")


def _first_with_tools(paths: Sequence[Path]) -> Preamble:
    for recording in (recording for path in paths for recording in Loader().load(path)):
        if recording.tools:
            return CHAT.read_preamble({"tools": recording.tools}, recording.messages)
    raise click.UsageError(
        "--tool-choice needs PATHS to hold a saved request, or a transcript, with its tools."
    )
