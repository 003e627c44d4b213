"""Finding the conversations in files and folders, whatever wrote them."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from hstar.clients import opencode
from hstar.clients.registry import LOGGING
from hstar.dialects.shapes import BadShape, objects
from hstar.recordings.recording import Recording
from hstar.recordings.records import RecordingError, Records, read_records
from hstar.recordings.requests import is_request, read_request

MAX_FILE_BYTES = 256 * 1024 * 1024
INTERLEAVED = 100
"""How many other conversations may come between two requests of one in a log."""
_SQLITE = b"SQLite format 3\0"
_IN_FOLDERS = ("*.json", "*.jsonl", "opencode*.db")
_EXPECTED = "expected a request, a list of messages, or a transcript of Claude Code, Codex, opencode or pi"


@dataclass
class Loader:
    """Counts what it has had to skip."""

    broken_lines: int = 0
    other_files: int = 0

    @property
    def skipped(self) -> str:
        counts = {"broken lines": self.broken_lines, "files with no conversation": self.other_files}
        return " ".join(f"Skipped {what}: {count:,}." for what, count in counts.items() if count)

    def load(self, path: Path) -> Iterator[Recording]:
        """One file's conversations at a time, since a folder may hold gigabytes. Raises RecordingError."""
        found = False
        try:
            for recording in self._folder(path) if path.is_dir() else self._file(path):
                found = True
                yield recording
        except BadShape as error:
            raise RecordingError(f"{path}: {error}") from None
        if not found:
            raise RecordingError(f"{path}: holds no conversation; {_EXPECTED}")

    def parse(self, name: str, data: bytes) -> list[Recording]:
        """Raises RecordingError."""
        records, broken = read_records(name, data)
        values = objects(_entries(records))
        if client := next((client for client in LOGGING if any(map(client.wrote, values))), None):
            gathered, unread = client.read(values)
            recordings, broken = [Recording.of(name, gathered)], broken + unread
        else:
            recordings = _longest(self._readable(self._requests(name, records)))
        self.broken_lines += broken
        return [recording for recording in recordings if recording.messages]

    def _folder(self, folder: Path) -> Iterator[Recording]:
        for path in sorted(
            path for pattern in _IN_FOLDERS for path in folder.rglob(pattern) if path.is_file()
        ):
            found = False
            with suppress(RecordingError):
                for recording in (each for each in self.load(path) if each.turns):
                    found = True
                    yield recording
            self.other_files += not found

    def _file(self, path: Path) -> Iterable[Recording]:
        data = _read(path)
        return self._database(path) if data == _SQLITE else self.parse(str(path), data)

    def _database(self, path: Path) -> Iterator[Recording]:
        """opencode's. Nothing is written to it."""
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
                for name, rows in groupby(database.execute(opencode.PARTS_QUERY), itemgetter(0)):
                    gathered, broken = opencode.read_rows(rows)
                    self.broken_lines += broken
                    if gathered.items:
                        yield Recording.of(f"{path}, {name}", gathered)
        except sqlite3.Error as error:
            raise RecordingError(f"{path}: not a readable database of opencode's: {error}") from None

    def _requests(self, name: str, records: Records) -> list[tuple[str, Any]]:
        """Each request or list of messages in the file, with its place."""
        values = [value for _, value in records]
        if any(map(_is_message, values)):
            messages = [value for value in objects(values) if "role" in value or "type" in value]
            self.broken_lines += len(values) - len(messages)
            return [(name, messages)]
        if len(values) != 1:
            return [(f"{name}, line {line}", value) for line, value in records]
        if isinstance(values[0], list) and not any(map(_is_message, values[0])):
            return [(f"{name}, entry {number}", entry) for number, entry in enumerate(values[0], 1)]
        return [(name, values[0])]

    def _readable(self, requests: list[tuple[str, Any]]) -> Iterator[Recording]:
        """If none can be read, raises the first one's RecordingError."""
        errors = []
        for place, record in requests:
            try:
                yield _request(place, record)
            except RecordingError as error:
                errors.append(error)
        if errors and len(errors) == len(requests):
            raise errors[0]
        self.broken_lines += len(errors)


def _read(path: Path) -> bytes:
    """Of a database, only the opening that marks it as one."""
    try:
        with path.open("rb") as file:
            data = file.read(len(_SQLITE))
            data += b"" if data == _SQLITE else file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise RecordingError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise RecordingError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MiB")
    return data


def _entries(records: Records) -> list[Any]:
    """A transcript's lines, which may have been gathered into one list."""
    values = [value for _, value in records]
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def _is_message(record: Any) -> bool:
    return isinstance(record, dict) and "role" in record and "messages" not in record


def _request(place: str, record: Any) -> Recording:
    if opencode.is_export(record):
        return Recording.of(place, opencode.read_export(record))
    if not is_request(record):
        raise RecordingError(f"{place}: {_EXPECTED}")
    try:
        return read_request(place, record)
    except BadShape as error:
        raise RecordingError(f"{place}: {error}") from None


def _longest(requests: Iterable[Recording]) -> list[Recording]:
    """A log of requests holds each conversation many times over, a turn longer each time."""
    kept: list[Recording] = []
    for request in requests:
        kept[-INTERLEAVED:] = [each for each in kept[-INTERLEAVED:] if not _extends(request, each)]
        kept.append(request)
    return kept


def _extends(request: Recording, earlier: Recording) -> bool:
    return request.messages[: len(earlier.messages)] == earlier.messages
