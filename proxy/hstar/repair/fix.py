"""Fix a model's JSON where that is free and cannot change its meaning, and say what is left to do."""

from dataclasses import dataclass
from enum import StrEnum

from hstar.jsonio import Json, loads
from hstar.repair.checks import Expectation, check
from hstar.repair.extract import Ambiguous, Unterminated, extract
from hstar.repair.failure import Failure, Layer
from hstar.repair.spelling import respell
from hstar.repair.unquote import unquote


class Outcome(StrEnum):
    VALID = "valid"
    FIXED = "fixed"
    CUT_OFF = "cut_off"
    """Never completed, by us or by the model: half a file must not get written."""
    INVALID = "invalid"
    """Worth asking the model."""


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    text: str
    """The output as it came, unless it was fixed."""
    failure: Failure | None
    """If fixed, what was wrong at first. Otherwise what is wrong still."""


MAX_QUOTING_DEPTH = 3
"""Strings within strings. Each level costs another check against the schema."""

_STOPPED_EARLY = Failure(Layer.SYNTAX, "the output stops before its JSON is complete")


def repair(text: str, expectation: Expectation, *, cut_off: bool) -> Verdict:
    """`cut_off` says that the server stopped at its token cap."""
    failure = check(text, expectation)
    if failure and failure.layer is Layer.SYNTAX:
        return _repair_syntax(text, failure, expectation, cut_off)
    if cut_off and text[-1].isdigit():  # a bare number is the one document whose start is a document
        return Verdict(Outcome.CUT_OFF, text, _STOPPED_EARLY)
    if failure is None:
        return Verdict(Outcome.VALID, text, None)
    if failure.layer is Layer.SHAPE and (inner := _encoded_twice(text)):
        decoded = repair(inner, expectation, cut_off=cut_off)
        if decoded.outcome in (Outcome.VALID, Outcome.FIXED):
            return Verdict(Outcome.FIXED, decoded.text, failure)
        if decoded.outcome is Outcome.CUT_OFF:
            return Verdict(Outcome.CUT_OFF, text, _STOPPED_EARLY)
    if unquoted := _unquoted(text, failure, expectation):
        return Verdict(Outcome.FIXED, unquoted, failure)
    return Verdict(Outcome.INVALID, text, failure)


def _repair_syntax(text: str, failure: Failure, expectation: Expectation, cut_off: bool) -> Verdict:
    stopped = Verdict(Outcome.CUT_OFF, text, _STOPPED_EARLY)
    try:
        found = extract(text)
    except Unterminated:
        return stopped
    except Ambiguous as doubt:
        return stopped if cut_off else Verdict(Outcome.INVALID, text, Failure(Layer.SYNTAX, str(doubt)))
    if cut_off and (found is None or found.amid_prose):  # what it was about to say may be the answer
        return stopped
    if found:
        repaired = respell(found.value)
    elif not text.strip() and _takes_no_arguments(expectation.schema):
        repaired = "{}"
    else:
        return Verdict(Outcome.INVALID, text, failure)
    remaining = check(repaired, expectation, by_line=repaired == text.rstrip())
    if remaining is None:
        return Verdict(Outcome.FIXED, repaired, failure)
    if unquoted := _unquoted(repaired, remaining, expectation):
        return Verdict(Outcome.FIXED, unquoted, failure)
    if cut_off and remaining.layer is Layer.SYNTAX:
        return stopped
    return Verdict(Outcome.INVALID, text, remaining)


def _unquoted(text: str, failure: Failure, expectation: Expectation) -> str | None:
    """The document with its needlessly quoted values decoded, if that leaves nothing wrong."""
    for _ in range(MAX_QUOTING_DEPTH):
        if failure.layer is not Layer.SHAPE or not (decoded := unquote(text, expectation.schema or {})):
            break
        if not (remaining := check(decoded, expectation)):
            return decoded
        text, failure = decoded, remaining
    return None


def _encoded_twice(text: str) -> str | None:
    """The object or array inside a document that is one JSON string."""
    value = loads(text)
    return value if isinstance(value, str) and value.lstrip().startswith(("{", "[")) else None


def _takes_no_arguments(schema: Json | None) -> bool:
    """Only then does nothing mean `{}`. Were there optional arguments, they might have been lost."""
    if not isinstance(schema, dict) or schema.get("additionalProperties"):
        return False
    return not schema.get("properties") and ("properties" in schema or "additionalProperties" in schema)
