"""Recognising "this does not fit" among a server's errors.

Only llama.cpp gives the numbers as fields. The others put them in a sentence, which changes from
release to release, so the sign of an overflow and each number are looked for separately.
"""

import re
from dataclasses import dataclass
from http import HTTPStatus

from hstar.dialects.shapes import limit
from hstar.jsonio import Json, loads

MESSAGE_LIMIT = 1000  # every known wording is far shorter
REPLY_SHARE = 0.25  # a cap above this share of the window is lowered before any history is cut


@dataclass(frozen=True)
class Overflow:
    window: int | None
    prompt_tokens: int | None
    """None unless the server gave the exact count."""
    output_cap: bool
    """Whether lowering the request's `max_tokens` is the remedy."""


def _patterns(*patterns: str) -> list[re.Pattern[str]]:
    """Compile patterns in which `#` stands for the number to read."""
    return [re.compile(pattern.replace("#", r"(\d{1,9})\b"), re.IGNORECASE) for pattern in patterns]


_CODES = ("exceed_context_size_error", "context_length_exceeded")
_TOO_LONG = _patterns(
    r"maximum context length|context length (?:is|of) only|prompt (?:is )?too long",
    r"cannot truncate prompt with n_keep",
    r"(?:exceeds?|(?:longer|larger|greater) than) (?:[\w']+ ){0,3}context (?:size|length|window|limit)",
    r"(?:exceeds|longer than) the (?:max_model_len|maximum model length)",
)
_CAP_TOO_LARGE = _patterns(
    r"max_\w{0,12}tokens'? is too large",
    r"tokens=\d+ ?cannot be greater than max_model_len",
)
_WINDOW = _patterns(
    r"context (?:length|size) (?:is |of |\()(?:only )?#",
    r"(?:max_model_len[ =](?:max_total_tokens=)?|maximum model length of )#",
    r"n_ctx\W{1,4}#",
    r"tokens > # maximum",
    r"context limit: \d+ \+ \d+ > #",
    r"configured limit of #",
)
_PROMPT = _patterns(
    r"(?:request|input|input length) \(#",
    r"n_prompt_tokens\W{1,4}#",
    r"(?:request has|prompt contains) # input tokens",
    r"\(# in (?:the messages|your prompt)",
    r"(?:resulted in|too long:|context limit:|prompt \(?length) #",
    r": # tokens from the input",
)
_CAP = _patterns(r"requested # output tokens")


def read_overflow(status: int, body: bytes) -> Overflow | None:
    """What an error reply says about the window, or None if it is about something else."""
    if status < HTTPStatus.BAD_REQUEST or status == HTTPStatus.TOO_MANY_REQUESTS:
        return None
    error = _error_in(body)
    # A validation error goes on to quote the request, whose text could say anything.
    message = str(error.get("message"))[:MESSAGE_LIMIT].partition("'input':")[0]
    cap_refused = _says(_CAP_TOO_LARGE, message)
    coded = error.get("type") in _CODES or error.get("code") in _CODES
    if not (coded or cap_refused or _says(_TOO_LONG, message)):
        return None

    window = limit(error, "n_ctx") or _number(_WINDOW, message)
    prompt = limit(error, "n_prompt_tokens") or _number(_PROMPT, message)
    if window and prompt:
        return Overflow(window, prompt, output_cap=prompt < window)
    # vLLM stops counting once prompt and cap pass the window, which leaves only the cap to go by.
    cap = _number(_CAP, message)
    greedy = bool(window and cap and cap > window * REPLY_SHARE)
    return Overflow(window, prompt, output_cap=cap_refused or greedy)


def _error_in(body: bytes) -> Json:
    """The error object, whether it is wrapped, flat, a bare string or not JSON at all."""
    try:
        error = loads(body)
    except ValueError:
        error = body[:MESSAGE_LIMIT].decode(errors="replace")
    if isinstance(error, dict):
        error = error.get("error") or error.get("detail") or error
    return error if isinstance(error, dict) else {"message": error}


def _says(patterns: list[re.Pattern[str]], message: str) -> bool:
    return any(pattern.search(message) for pattern in patterns)


def _number(patterns: list[re.Pattern[str]], message: str) -> int | None:
    found = next(filter(None, (pattern.search(message) for pattern in patterns)), None)
    return (int(found[1]) or None) if found else None
