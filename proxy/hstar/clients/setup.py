"""What a client's set-up is made from, and what it yields."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Protocol

from hstar.jsonio import Json

HUGE_WINDOW = 10_000_000
"""What a client is told. hstar knows the real window, and keeps the prompt inside it."""
OUTPUT_CAP = 16_384
KEY_VARIABLE = "OPENAI_API_KEY"
NO_KEY = "none"
"""Clients refuse to start without a key, even where none is asked for."""


class LaunchError(Exception):
    """The client cannot be started. The message says what to do."""


class Files(Protocol):
    def project_folders(self) -> list[str]:
        """The working folder, and the root of its repository."""

    def read(self, path: str) -> bytes:
        """Empty if there is no such file. Raises OSError."""

    def write(self, name: str, text: str) -> str:
        """Makes a temporary file, and returns its path."""


@dataclass(frozen=True)
class Launch:
    """The hstar to use, and what the client would have been started with."""

    url: str
    """Without /v1."""
    key: str
    models: Sequence[str]
    """The first is the one to use."""
    window: int | None
    """That model's real one."""
    environ: Mapping[str, str]
    arguments: Sequence[str]
    files: Files
    lean: bool = False
    """The client is to leave out what it can do without."""

    @property
    def v1(self) -> str:
        return f"{self.url}/v1"

    @property
    def model(self) -> str:
        if not self.models:
            raise LaunchError("No model was found. Start your inference server, or give --default-model.")
        return self.models[0]

    def value_of(self, *spellings: str) -> str | None:
        """The last that the user gave a flag, as `--flag value` or `--flag=value`."""
        found = None
        for argument, following in zip_longest(self.arguments, self.arguments[1:]):
            flag, joined, value = argument.partition("=")
            if flag in spellings:
                found = value if joined else following
        return found


@dataclass(frozen=True)
class Overrides:
    flags: Sequence[str] = ()
    """They go before the user's own, so that theirs win."""
    variables: Mapping[str, str] = field(default_factory=dict)


def laid_over(theirs: bytes, origin: str, ours: Json) -> str:
    try:
        under = json.loads(theirs or b"{}")
    except ValueError as error:
        raise LaunchError(f"hstar adds to {origin}, which must be plain JSON: {error}.") from None
    return json.dumps(_merged(under, ours))


def _merged(under: object, over: object) -> object:
    if isinstance(under, list) and isinstance(over, list):
        return [*under, *over]
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}
