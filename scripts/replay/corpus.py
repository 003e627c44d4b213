"""The public transcripts that config/transcripts.yaml lists, read from git. None of them is kept here."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Literal

import click
import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from hstar.evaluation.offline.meter import Reader
from hstar.recordings.load import Loader
from hstar.recordings.recording import Recording

MANIFEST = Path(__file__).parents[2] / "config/transcripts.yaml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MOST_TOKENS = 200_000
"""A longer conversation is cut here, so that it fits a window of 262,144 without compaction."""

clones_option = click.option(
    "--clones",
    default=f"{CACHE}/hstar-transcripts/{{owner}}/{{name}}",
    metavar="PATTERN",
    help="Where each repository's clone is, with {owner} and {name} in it. One that is missing is fetched.",
)
manifest_option = click.option("--manifest", type=click.Path(exists=True, path_type=Path), default=MANIFEST)


class Source(BaseModel):
    repository: str = Field(pattern=r"^[\w-]+/[\w.-]+$")
    commit: str = Field(pattern="^[0-9a-f]{40}$")
    use: Literal["fit", "test"]
    paths: list[str]


def recordings(manifest: Path, clones: str, use: str) -> Iterator[Recording]:
    """Each is named for its repository and path."""
    for source in _sources(manifest, use):
        clone = _clone_of(source, clones)
        for path in source.paths:
            data = _git(clone, "cat-file", "blob", f"{source.commit}:{path}")
            yield from map(_cut, Loader().parse(f"{source.repository}:{path}", data))


def _sources(manifest: Path, use: str) -> list[Source]:
    try:
        sources = TypeAdapter(list[Source]).validate_python(yaml.safe_load(manifest.read_bytes()))
    except (yaml.YAMLError, ValidationError) as error:
        raise click.ClickException(f"{manifest}: {error}") from None
    if not (wanted := [source for source in sources if source.use == use]):
        raise click.ClickException(f"{manifest}: no repository has `use: {use}`")
    return wanted


def _clone_of(source: Source, clones: str) -> Path:
    """A new clone starts with no file's contents, and git fetches each when it is read."""
    owner, name = source.repository.split("/")
    clone = Path(clones.replace("{owner}", owner).replace("{name}", name))
    if not clone.exists():
        click.echo(f"Fetching {source.repository}", err=True)
        draft = clone.with_name(f"{name}.part")
        draft.mkdir(parents=True, exist_ok=True)
        _git(draft, "init", "--bare")
        _git(draft, "config", "remote.origin.url", f"https://github.com/{source.repository}")
        _git(draft, "fetch", "--depth=1", "--filter=blob:none", "origin", source.commit)
        draft.rename(clone)
    return clone


def _git(clone: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=False)
    if done.returncode:
        raise click.ClickException(f"git {arguments[0]} in {clone}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def _cut(recording: Recording) -> Recording:
    totals = accumulate(item.size for item in Reader().items(recording.messages))
    count = sum(1 for _ in takewhile(lambda total: total <= MOST_TOKENS, totals))
    return replace(recording, messages=recording.messages[:count])
