"""A schema's verdict on a value: the first fault of shape, or else the first of meaning."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

from jsonschema import ValidationError

from hstar.jsonio import Json
from hstar.repair import validators
from hstar.repair.failure import Failure, Layer, clip, place, quote

MESSAGE_CHARS = 600

_MEANING_KEYWORDS = frozenset(
    {"enum", "const", "pattern", "multipleOf", "uniqueItems", "not", "contains", "minContains", "maxContains"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
)


def schema_failure(value: object, schema: Json) -> Failure | None:
    # A client's schema can be wrong in any way at all, and that is no fault of the reply.
    with suppress(Exception):
        return _first(validators.errors(value, schema))
    return None


def alternatives(error: ValidationError) -> list[list[ValidationError]]:
    """What is wrong by each alternative of an `anyOf` or `oneOf`."""
    branches = groupby(error.context, key=lambda cause: list(cause.relative_schema_path)[:1])
    return [list(causes) for _, causes in branches]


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
