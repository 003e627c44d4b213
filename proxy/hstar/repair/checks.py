"""Check a model's JSON: syntax, then shape, then meaning. Facts are not checked."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from json import JSONDecodeError

from jsonschema import ValidationError

from hstar.jsonio import Json, loads
from hstar.repair.failure import Failure, Layer, clip, place, quote
from hstar.repair.rules import Rule
from hstar.repair.validators import alternatives, errors_in

NEARBY_CHARS = 20

_ANY_OBJECT: Json = {"type": "object"}

MESSAGE_CHARS = 600

_MEANING_KEYWORDS = frozenset(
    {"enum", "const", "pattern", "multipleOf", "uniqueItems", "not", "contains", "minContains", "maxContains"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
)


@dataclass(frozen=True)
class Expectation:
    schema: Json | None
    """None asks for any JSON object."""
    name: str = ""
    """Of the response schema or the tool."""
    rules: Sequence[Rule] = ()


def check(text: str, expectation: Expectation, *, by_line: bool = True) -> Failure | None:
    """The first failure, if any. Turn `by_line` off for a text that is not the one its reader will see."""
    try:
        value = loads(text)
    except ValueError as error:
        return Failure(Layer.SYNTAX, _syntax_message(text, error, by_line))
    if failure := _schema_failure(value, _ANY_OBJECT if expectation.schema is None else expectation.schema):
        return failure
    rules = (rule for rule in expectation.rules if rule.schema_name in (None, expectation.name))
    return next(filter(None, (rule.failure(value) for rule in rules)), None)


def _syntax_message(text: str, error: ValueError, by_line: bool) -> str:
    if not text.strip():
        return "the output is empty"
    if not isinstance(error, JSONDecodeError):
        return str(error)
    position = f" at line {error.lineno}, column {error.colno}" if by_line else ""
    nearby = error.doc[max(error.pos - NEARBY_CHARS, 0) : error.pos + NEARBY_CHARS]
    return f"{error.msg}{position}, near {quote(nearby)}"


def _schema_failure(value: object, schema: Json) -> Failure | None:
    """The first fault of shape, or else the first of meaning."""
    # A client's schema can be wrong in any way at all, and that is no fault of the reply.
    with suppress(Exception):
        return _first(errors_in(value, schema))
    return None


def _first(errors: Iterable[ValidationError]) -> Failure | None:
    first = None
    for failure in map(_describe, errors):
        if failure.layer is Layer.SHAPE:
            return failure
        first = first or failure
    return first


def _describe(error: ValidationError) -> Failure:
    if error.context:
        return _describe_alternatives(error)
    message = error.message
    if message.startswith(spelled := repr(error.instance)):
        message = quote(error.instance) + message.removeprefix(spelled)
    layer = Layer.MEANING if error.validator in _MEANING_KEYWORDS else Layer.SHAPE
    return Failure(layer, clip(f"{place(error.absolute_path)}: {message}", MESSAGE_CHARS))


def _describe_alternatives(error: ValidationError) -> Failure:
    """Of an `anyOf` or `oneOf`, speak of the alternatives whose shape the value has, if there are any."""
    failures = [failure for causes in alternatives(error) if (failure := _first(causes))]
    nearest = [failure for failure in failures if failure.layer is Layer.MEANING] or failures
    messages = dict.fromkeys(failure.message for failure in nearest)
    return Failure(nearest[0].layer, clip("; or ".join(messages), MESSAGE_CHARS))
