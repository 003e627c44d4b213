"""Decode values that a model wrote as strings, such as `"[1, 2]"`, where the schema allows no string."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem

import orjson
from jsonschema import ValidationError

from hstar.jsonio import Json, loads
from hstar.repair.spelling import respell
from hstar.repair.validators import alternatives, errors_in


def unquote(text: str, schema: Json) -> str | None:
    """The document with those strings decoded, or None if it has none."""
    # A client's schema can be wrong in any way at all, and a document can be too deep to write again.
    with suppress(Exception):
        refused = _refused_strings(errors_in(loads(text), schema))
        decoded = {tuple(each.absolute_path): inner for each in refused if (inner := _decoded(each.instance))}
        if decoded and () not in decoded:
            # Numbers stay as they were written, since a float would round the long ones.
            document = json.loads(text, parse_int=orjson.Fragment, parse_float=orjson.Fragment)
            for (*parents, last), inner in decoded.items():
                reduce(getitem, parents, document)[last] = orjson.Fragment(inner)
            return orjson.dumps(document).decode()
    return None


def _refused_strings(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    for error in errors:
        if isinstance(error.instance, str) and _refuses_the_type(error):
            yield error
        elif error.context:
            possible = [branch for branch in alternatives(error) if not _rules_out(branch)]
            if len(possible) == 1:  # of several, one might want the string as it is
                yield from _refused_strings(possible[0])


def _refuses_the_type(error: ValidationError) -> bool:
    return all(map(_rules_out, alternatives(error))) if error.context else error.validator == "type"


def _rules_out(branch: list[ValidationError]) -> bool:
    """Whether an alternative takes no value of this type at all."""
    return any(not cause.relative_path and _refuses_the_type(cause) for cause in branch)


def _decoded(string: object) -> str | None:
    text = str(string).strip()
    with suppress(ValueError):
        if text.startswith(("[", "{")):
            loads(text := respell(text))
            return text
        # Only a number's one plain spelling: "1.000" may be a thousand, and "1e5" a name.
        if not text.startswith('"') and orjson.dumps(loads(text)).decode() == text:
            return text
    return None
