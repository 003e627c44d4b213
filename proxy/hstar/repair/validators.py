"""Validators that are safe to run on any client's schema.

Left alone, `jsonschema` fetches remote references, backtracks on patterns, compares `uniqueItems`
pairwise and follows references that double at every level. Here it does none of those.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

import orjson
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from hstar.jsonio import Json
from hstar.repair.patterns import searcher, steps_per_character

CPU_SECONDS = 0.5
"""Validation runs on the event loop. What takes longer than this goes unchecked."""
MAX_MATCH_STEPS = 20_000_000
"""A match cannot be interrupted, so one that might take longer than that is not begun."""
MAX_SCHEMA_BYTES = 200_000
MAX_UNEVALUATED = 1000
"""jsonschema's `unevaluated` keywords are quadratic in a value's members, so checking stops there."""

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Json], Errors]

_NEGATING_KEYWORDS = {"not", "oneOf", "if"}
_deadline: ContextVar[float] = ContextVar("deadline")


def errors_in(value: Any, schema: Json) -> Errors:
    """Where the value breaks the schema. Raises, in many ways, if the schema cannot be applied."""
    source = orjson.dumps(schema)
    _deadline.set(time.thread_time() + CPU_SECONDS)
    validator = _compile(source) if len(source) <= MAX_SCHEMA_BYTES else None
    return validator.iter_errors(value) if validator else iter(())


def alternatives(error: ValidationError) -> list[list[ValidationError]]:
    """What is wrong by each alternative of an `anyOf` or `oneOf`."""
    branches = groupby(error.context, key=lambda cause: list(cause.relative_schema_path)[:1])
    return [list(causes) for _, causes in branches]


@lru_cache(maxsize=256)
def _compile(source: bytes) -> Validator | None:
    keywords: set[str] = set()
    patterns: set[str] = set()

    def survey(node: Json) -> Json:
        keywords.update(node)
        if isinstance(node.get("pattern"), str):
            patterns.add(node["pattern"])
        if isinstance(node.get("$schema"), str):
            del node["$schema"]  # wherever it appears, jsonschema goes back to its own keywords
        return node

    draft = validators.validator_for(orjson.loads(source), default=Draft202012Validator)
    schema = json.loads(source, object_hook=survey)
    if not _schema_checker(draft).is_valid(schema):
        return None
    if {"unevaluatedProperties", "patternProperties"} <= keywords:
        return None  # jsonschema matches these with `re`, out of our reach
    if keywords & _NEGATING_KEYWORDS and any(_found(pattern, "") is None for pattern in patterns):
        return None  # a pattern that we cannot run counts as met, which here could fail a good value
    return _hardened(draft)(schema, registry=Registry())


@cache
def _schema_checker(draft: Any) -> Any:
    meta_schema = {name: value for name, value in draft.META_SCHEMA.items() if name != "$schema"}
    return validators.extend(draft, {"uniqueItems": _unique_items})(meta_schema)  # type: ignore[no-untyped-call]


@cache
def _hardened(draft: Any) -> type[Validator]:
    keywords = draft.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    }
    guarded = {name: _guarded(name, keyword) for name, keyword in keywords.items()}
    hardened: type[Validator] = validators.extend(draft, guarded)  # type: ignore[no-untyped-call]
    return hardened


def _guarded(name: str, keyword: Keyword) -> Keyword:
    def apply(validator: Any, setting: Any, value: Any, schema: Json) -> Errors:
        _check_the_time()
        if name.startswith("unevaluated") and isinstance(value, dict | list) and len(value) > MAX_UNEVALUATED:
            raise TimeoutError
        if value is None and schema.get("nullable") is True:  # OpenAPI's spelling, common in tools
            return iter(())
        return keyword(validator, setting, value, schema)

    return apply


def _check_the_time() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError


def _found(pattern: str, text: str) -> bool | None:
    """None if there is no safe way to tell."""
    _check_the_time()
    found_in = searcher(pattern)
    return (
        found_in(text) if found_in and steps_per_character(pattern) * len(text) <= MAX_MATCH_STEPS else None
    )


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Errors:
    if isinstance(value, str) and _found(pattern, value) is False:
        yield ValidationError(f"{value!r} does not match {pattern}")


def _pattern_properties(validator: Any, schemas: Json, value: Any, schema: Json) -> Errors:
    if isinstance(value, dict):
        for pattern, subschema in schemas.items():
            for name in _names_matching(pattern, value):
                yield from validator.descend(value[name], subschema, path=name, schema_path=pattern)


def _additional_properties(validator: Any, allowed: Any, value: Any, schema: Json) -> Errors:
    if isinstance(value, dict):
        known = set(schema.get("properties", ()))
        for pattern in schema.get("patternProperties", ()):
            known.update(_names_matching(pattern, value))
        stock = Draft202012Validator.VALIDATORS["additionalProperties"]
        yield from stock(validator, allowed, value, {"properties": known})


def _names_matching(pattern: str, value: Json) -> Iterator[str]:
    for name in value:
        found = _found(pattern, name)
        if found is None:
            raise ValueError("a name cannot be matched")
        if found:
            yield name


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Json) -> Errors:
    if wanted and isinstance(value, list):
        distinct = {orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in value}
        if len(distinct) < len(value):
            yield ValidationError(f"{value!r} repeats an item")


def _multiple_of(validator: Any, step: float, value: Any, schema: Json) -> Errors:
    """In decimal, since in binary 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
