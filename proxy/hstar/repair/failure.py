"""What is wrong with an output, in words that a person or a model can act on."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from hstar.jsonio import Json

QUOTED_CHARS = 60


class Layer(StrEnum):
    SYNTAX = "syntax"
    SHAPE = "shape"
    MEANING = "meaning"


@dataclass(frozen=True)
class Failure:
    layer: Layer
    message: str


def place(path: Iterable[str | int]) -> str:
    """A position in a document, such as `$.items[2].name`."""
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def quote(value: object) -> str:
    """A value as JSON, short enough for a message."""
    return clip(json.dumps(value, ensure_ascii=False), QUOTED_CHARS)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def holds_nothing(output: str) -> bool:
    """A repair prompt has none of the conversation, so from this a model could only make values up."""
    return re.fullmatch(r"(```\w*+\s*+(```)?)?", output.strip()) is not None


def repair_prompt(output: str, failure: Failure, schema: Json | None) -> str:
    """For JSON that cannot be fixed for free. The instruction comes last, where a small model heeds it."""
    sections = [f"Output:\n{output}", f"Error ({failure.layer}):\n{failure.message}"]
    if schema is not None:
        sections.insert(0, f"JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}")
    wanted = "one JSON object" if schema is None else "JSON that fits the schema"
    sections.append(
        f"Rewrite the output as {wanted}. Fix the error and keep every other value as it is. "
        "Reply with the JSON alone."
    )
    return "\n\n".join(sections)
