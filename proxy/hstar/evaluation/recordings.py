"""Conversations that a user recorded, as chat completion requests or bare lists of messages."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hstar.dialects.chat.items import ROLES, read_messages
from hstar.dialects.registry import CHAT
from hstar.dialects.shapes import BadShape, dig, objects, optional
from hstar.jsonio import loads
from hstar.simulator.workload import Recording

MAX_FILE_BYTES = 256 * 1024 * 1024
_VALUE_START = re.compile(r"\S")
_EXPECTED = 'expected {"messages": [...]} or a list of messages, in the form of OpenAI chat completions'


class RecordingError(Exception):
    """Names the file, the place in it and the cause."""


def load_recordings(path: Path) -> list[Recording]:
    """The conversations in a JSON or JSONL file.

    A log of requests holds each conversation many times over, a turn longer each time. Where a
    request extends the one before it, only the longer one counts.
    """
    records = list(_records(path))
    if records and all(_is_message(record) for _, record in records):
        records = [(str(path), [record for _, record in records])]
    conversations: list[Recording] = []
    for place, record in records:
        conversation = _conversation(place, record)
        previous = conversations[-1].messages if conversations else None
        if previous and conversation.messages[: len(previous)] == previous:
            conversations.pop()
        conversations.append(conversation)
    if not conversations:
        raise RecordingError(f"{path}: holds no conversation; {_EXPECTED}")
    return conversations


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each message or conversation at the top of the file, with its place."""
    values = list(_values(path))
    if len(values) != 1:
        return ((f"{path}, line {line}", value) for line, value in values)
    only = values[0][1]
    if isinstance(only, list) and not any(map(_is_message, only)):
        return ((f"{path}, entry {number}", entry) for number, entry in enumerate(only, 1))
    return iter([(str(path), only)])


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    """JSON values that follow one another, each with the line that it starts on."""
    text, decoder = _read(path), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            _, end = decoder.raw_decode(text, start)
            yield line, loads(text[start:end])
        except json.JSONDecodeError as error:
            # Only the standard library's errors count lines from the top of the file.
            at = error.lineno if error.doc is text else line + error.lineno - 1
            raise RecordingError(f"{path}, line {at}: not JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise RecordingError(f"{path}, line {line}: nested too deeply, or a number is too long") from None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise RecordingError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise RecordingError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise RecordingError(f"{path}: not UTF-8 text ({error.reason} at byte {error.start})") from None


def _is_message(record: Any) -> bool:
    return isinstance(record, dict) and "role" in record and "messages" not in record


def _conversation(place: str, record: Any) -> Recording:
    body = {"messages": record} if isinstance(record, list) else record
    if not isinstance(body, dict) or "messages" not in body:
        raise RecordingError(f"{place}: {_EXPECTED}")
    try:
        messages, tools = read_messages(body), optional(body, "tools", list)
        for index, message in enumerate(messages):
            CHAT.items_of(message, f"messages[{index}]")
            if message["role"] not in ROLES:
                raise BadShape(f"messages[{index}].role", f"one of {', '.join(ROLES)}")
            if any(dig(part, str, "type") == "tool_use" for part in objects(message, "content")):
                raise RecordingError(f"{place}: this is in the form of Anthropic's Messages; {_EXPECTED}")
    except BadShape as error:
        raise RecordingError(f"{place}: {error}") from None
    return Recording(place, messages, tools or None)
