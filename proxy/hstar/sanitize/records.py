"""Sanitise one logged conversation: a line of JSON in, a line of JSON out."""

import json
from typing import Any

import orjson

from hstar.jsonio import Json
from hstar.sanitize.python import syntax_error
from hstar.sanitize.text import sanitize

WHOLE_AT_START = 2
WHOLE_AT_END = 3
BYTES_PER_TOKEN = 3
ENGINE = "python"

_EXACT_INTEGERS = 2.0**63


def sanitize_line(line: bytes) -> bytes:
    """Raises ValueError, with the reason, for a line that is not a record."""
    try:
        record = orjson.loads(line)
        if not _may_be_rounded(record):
            return orjson.dumps(sanitize_record(record), option=orjson.OPT_APPEND_NEWLINE)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    return _sanitize_line_exactly(line)


def _sanitize_line_exactly(line: bytes) -> bytes:
    """The standard library is slower, but keeps integers of any size and halves of surrogate pairs."""
    try:
        record = sanitize_record(json.loads(line.decode()))
        text = json.dumps(record, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg} at column {error.pos + 1}") from None
    except UnicodeDecodeError:
        raise ValueError("not UTF-8") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return text.encode(errors="backslashreplace") + b"\n"


def _may_be_rounded(value: Any) -> bool:
    """orjson reads an integer past 64 bits as a float."""
    pending = [value]
    for value in pending:
        kind = type(value)
        if kind is str:
            continue
        if kind is dict:
            pending += value.values()
        elif kind is list:
            pending += value
        elif kind is float and abs(value) >= _EXACT_INTEGERS:
            return True
    return False


def sanitize_record(record: Any) -> Json:
    """Turns a freshly parsed record into its result, in place."""
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
        raise ValueError('not an object with a "messages" list')
    messages = record.pop("messages")
    before = after = errors = 0
    old = range(WHOLE_AT_START, len(messages) - WHOLE_AT_END)
    for index, message in enumerate(messages):
        if not isinstance(message, dict):
            raise ValueError(f"message {index + 1} is not an object")
        content, count = message.get("content"), message.get("token_count")
        count = _estimate(content) if count is None else _whole_number(count, index)
        before += count
        if isinstance(content, str):
            result, failures = sanitize(content, syntax_error, index in old)
        else:
            result, failures = _sanitize_parts(content, index in old)
        if result != content:
            message["content"], count = result, _estimate(result)
        message["token_count"] = count
        after += count
        errors += failures
    totals = {
        "compressed_messages": messages,
        "original_token_count": before,
        "compressed_token_count": after,
        "compression_ratio": round(after / before, 2) if before else 1.0,
        "ast_errors_detected": errors,
        "engine_used": ENGINE,
    }
    return {"session_id": None, **record, **totals}


def _sanitize_parts(content: Any, is_old: bool) -> tuple[Any, int]:
    if not isinstance(content, list):
        return content, 0
    parts, errors = [], 0
    for part in content:
        if _is_text(part):
            text, failures = sanitize(part["text"], syntax_error, is_old)
            part, errors = part | {"text": text}, errors + failures
        parts.append(part)
    return parts, errors


def _estimate(content: Any) -> int:
    if not isinstance(content, str):
        parts = content if isinstance(content, list) else ()
        content = "".join(part["text"] for part in parts if _is_text(part))
    size = len(content) if content.isascii() else len(content.encode(errors="surrogatepass"))
    return size // BYTES_PER_TOKEN


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def _whole_number(count: Any, index: int) -> int:
    if type(count) not in (int, float) or not 0 <= count < _EXACT_INTEGERS or count % 1:
        raise ValueError(f"the token_count of message {index + 1} is not a whole number")
    return int(count)
