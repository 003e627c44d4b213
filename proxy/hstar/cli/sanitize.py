"""`hstar sanitize`: a filter for logged conversations."""

import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedIOBase, BytesIO
from itertools import chain
from time import monotonic
from typing import cast

import click

from hstar.cli._pool import filter_in_order, whole_lines
from hstar.sanitize.records import sanitize_line
from hstar.telemetry.display import printable

SLOW_SECONDS = 10

_DOCUMENT = re.compile(rb"\s*+(?:\[\s*+(?:[{\]]|\Z)|\{[ \t\r]*+\n)")
"""The start of an array of records, or of a record that is spread over lines."""
_HEADER_BYTES = 8
"""UTF-16, UTF-32, gzip and zip all have a null byte this early, and JSON never does."""


@dataclass
class Report:
    lines: int = 0
    warnings: list[tuple[int, str]] = field(default_factory=list)
    """Each with its line's number within the chunk."""


@dataclass
class Writer:
    """Writes the results of one input, and numbers its lines."""

    name: str
    lines: int = 0
    any_output: bool = False

    def write(self, output: bytes, report: Report) -> None:
        for line, warning in report.warnings:
            click.echo(f"Warning: {self.name}, line {self.lines + line}: {warning}", err=True)
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
        self.lines += report.lines
        self.any_output |= bool(output)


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
                writer = Writer("stdin" if name == "-" else printable(click.format_filename(name)))
                chunks = _as_jsonl(writer.name, whole_lines(cast(BufferedIOBase, source)))
                filter_in_order(chunks, sanitize_chunk, writer.write, jobs)
                any_output |= writer.any_output
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            raise click.ClickException(str(error)) from error
    if not any_output:
        raise click.ClickException("the input is empty: expected one JSON record a line")


def sanitize_chunk(lines: bytes) -> tuple[bytes, Report]:
    output, report = [], Report()
    for line in BytesIO(lines):
        report.lines += 1
        line = line.removeprefix(BOM_UTF8)  # on any line, since files get joined with cat
        if not line or line.isspace():
            continue
        started = monotonic()
        try:
            output.append(sanitize_line(line))
        except ValueError as error:
            output.append(line.removesuffix(b"\n").removesuffix(b"\r") + b"\n")
            report.warnings.append((report.lines, f"{error}; passed through unchanged"))
        if (seconds := monotonic() - started) > SLOW_SECONDS:
            report.warnings.append((report.lines, f"this record took {seconds:.0f} s"))
    return b"".join(output), report


def _as_jsonl(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Refuse a file of another format, every line of which would otherwise pass through as a bad one."""
    first = next(chunks)
    if b"\0" in first[:_HEADER_BYTES]:
        raise click.ClickException(
            f"{name} is UTF-16 or compressed, not UTF-8 text: save or unpack it as UTF-8"
        )
    if _DOCUMENT.match(first.removeprefix(BOM_UTF8)):
        raise click.ClickException(
            f"{name} is a JSON array or indented JSON, not one record a line: "
            "convert it with `jq -c '.[]'` for an array, or `jq -c .`"
        )
    if b"}\r{" in first:
        raise click.ClickException(f"{name} ends its lines with CR alone: save it with LF or CRLF")
    return chain([first], chunks)
