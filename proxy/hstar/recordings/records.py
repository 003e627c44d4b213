"""The JSON values in a file, which is one document, several in a row, or one value on each line."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from hstar.jsonio import loads

_VALUE_START = re.compile(r"\S")
_GOES_ON = (b"[", b"{", b",")
"""How the first line of a document ends, if the document has more."""

Records = list[tuple[int, Any]]
"""Each value with the line that it starts on."""


class RecordingError(Exception):
    """Names the file, the place in it and the cause."""


def read_records(name: str, data: bytes) -> tuple[Records, int]:
    """The values, and how many lines were broken. A client that is killed leaves half a line."""
    lines = [
        (at, line) for at, line in enumerate(data.removeprefix(BOM_UTF8).splitlines(), 1) if line.strip()
    ]
    records = [(at, value) for at, line in lines if isinstance(value := _parsed(line), dict | list)]
    broken = len(lines) - len(records)
    if broken and (broken > len(records) or lines[0][1].rstrip().endswith(_GOES_ON)):
        return list(_documents(name, data)), 0
    return records, broken


def _parsed(line: bytes) -> Any:
    try:
        return loads(line)
    except ValueError:
        return None


def _documents(name: str, data: bytes) -> Iterator[tuple[int, Any]]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise RecordingError(f"{name}: not UTF-8 text ({error.reason} at byte {error.start})") from None
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            _, end = decoder.raw_decode(text, start)
            yield line, loads(text[start:end])
        except json.JSONDecodeError as error:
            # Only the standard library's errors count lines from the top of the file.
            at = error.lineno if error.doc is text else line + error.lineno - 1
            raise RecordingError(f"{name}, line {at}: not JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise RecordingError(f"{name}, line {line}: nested too deeply, or a number is too long") from None
