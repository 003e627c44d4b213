"""A project that exists only in memory. Commands are looked up in a table, and none is ever executed."""

import re
import shlex
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

USAGE = """\
cat PATH
sed -i 's/OLD TEXT/NEW TEXT/' PATH
status SERVICE
ping SERVICE PORT
deploy SERVICE [--OPTION]
backup TABLE HOST
fetch PACKAGE MIRROR
rename PROJECT NAME"""

_SUBSTITUTION = re.compile(r"s([/|#])(.+?)\1(.*)\1g?", re.DOTALL)
_OPEN_ENDING = re.compile(r"(\.\*|\[0-9\](?:\*|\\?\+))\Z")
"""The rest of the line, or a number."""


@dataclass
class Sandbox:
    files: dict[str, str] = field(default_factory=dict)
    services: dict[str, str] = field(default_factory=dict)
    """What `status` prints for each."""
    missing: set[tuple[str, str]] = field(default_factory=set)
    """Packages, each with a mirror that lacks it."""
    log: list[list[str]] = field(default_factory=list)
    """The well-formed commands that were given, as words."""

    def fork(self) -> "Sandbox":
        """A copy with an empty log."""
        return deepcopy(Sandbox(self.files, self.services, self.missing))

    def given(self, *opening: str) -> list[list[str]]:
        """The remaining words of each command that began with these."""
        return [words[len(opening) :] for words in self.log if tuple(words[: len(opening)]) == opening]

    def run(self, command: str) -> str:
        try:
            words = shlex.split(command)
        except ValueError as error:
            return f"error: {error}"
        if not (carry_out := self._parse(words)):
            return f"error: the only commands are\n{USAGE}"
        self.log.append(words)
        return carry_out()

    def _parse(self, words: list[str]) -> Callable[[], str] | None:
        match words:
            case ["cat", path]:
                return lambda: self.files.get(path, f"error: no file {path}")
            case ["sed", "-i", script, path] if change := _SUBSTITUTION.fullmatch(script):
                return lambda: self._replace(path, change[2], change[3])
            case ["status", service]:
                return lambda: self.services.get(service, f"error: no service {service}")
            case ["ping", service, port]:
                return lambda: f"Pinged {service} on port {port}."
            case ["rename", project, name]:
                return lambda: f"Renamed {project} to {name}."
            case ["deploy", service, *_]:
                return lambda: f"Deployed {service}."
            case ["backup", table, host]:
                return lambda: f"Copied {table} to {host}."
            case ["fetch", package, mirror] if (package, mirror) in self.missing:
                return lambda: f"error: {mirror} does not carry {package}"
            case ["fetch", package, _]:
                return lambda: f"Fetched {package}."
        return None

    def _replace(self, path: str, old: str, new: str) -> str:
        """The old text is literal but for its ending, since a model's own pattern could run for ever."""
        literal, *ending = _OPEN_ENDING.split(old.removeprefix("^").removesuffix("$"))[:2]
        pattern = re.escape(literal) + "".join(ending).replace("\\", "")
        if not literal or not re.search(pattern, self.files.get(path, "")):
            return f"error: {path} does not hold that text"
        self.files[path] = re.sub(pattern, lambda _: new, self.files[path])
        return f"Edited {path}."
