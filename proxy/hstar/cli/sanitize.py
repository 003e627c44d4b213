"""`hstar sanitize`: a filter for logged conversations."""

import os
import sys
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from functools import partial
from io import BufferedIOBase, BytesIO
from time import monotonic
from typing import NamedTuple, cast

import click

from hstar.cli._turns import Filter
from hstar.sanitize.records import sanitize_line

SLOW_SECONDS = 10


class Progress(NamedTuple):
    lines: int = 0
    any_output: bool = False


@dataclass
class Chunk:
    lines: int = 0
    output: list[bytes] = field(default_factory=list)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    """Each with its line's number within the chunk."""


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--jobs",
    type=click.IntRange(1, 64),
    default=min(2, os.cpu_count() or 1),
    envvar="HSTAR_SANITIZE_JOBS",
    show_default=True,
    help="Processes to use on a large input.",
)
def command(files: tuple[str, ...], jobs: int) -> None:
    """Tidy and shorten logged conversations.

    Reads JSONL from FILES or standard input, each line holding a session_id and messages. Flags fenced
    Python that does not parse, drops blank lines outside code and shortens long messages, except the
    first 2 and the last 3. A bad line passes through unchanged and is named on standard error.
    """
    any_output = False
    for name in files or ["-"]:
        try:
            with click.open_file(name, "rb") as source:
                write = partial(_write, "stdin" if name == "-" else click.format_filename(name))
                lines = Filter(cast(BufferedIOBase, source), sanitize_chunk, write)
                any_output |= lines.run(Progress(), jobs).any_output
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            raise click.ClickException(str(error)) from error
    if not any_output:
        raise click.ClickException("the input is empty: expected one JSON record a line")


def sanitize_chunk(lines: bytes) -> Chunk:
    chunk = Chunk()
    for line in BytesIO(lines):
        chunk.lines += 1
        line = line.removeprefix(BOM_UTF8)  # on any line, since files get joined with cat
        if not line or line.isspace():
            continue
        started = monotonic()
        try:
            chunk.output.append(sanitize_line(line))
        except ValueError as error:
            chunk.output.append(line.removesuffix(b"\n").removesuffix(b"\r") + b"\n")
            chunk.warnings.append((chunk.lines, f"{error}; passed through unchanged"))
        if (seconds := monotonic() - started) > SLOW_SECONDS:
            chunk.warnings.append((chunk.lines, f"this record took {seconds:.0f} s"))
    return chunk


def _write(name: str, chunk: Chunk, progress: Progress) -> Progress:
    for line, warning in chunk.warnings:
        click.echo(f"Warning: {name}, line {progress.lines + line}: {warning}", err=True)
    sys.stdout.buffer.write(b"".join(chunk.output))
    sys.stdout.buffer.flush()
    return Progress(progress.lines + chunk.lines, progress.any_output or bool(chunk.output))
