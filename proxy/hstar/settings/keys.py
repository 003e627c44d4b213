"""Keys, which fail in silence if a word processor, a web page or a half-written file has changed them."""

import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr

GUESSABLE_BELOW = 16
"""Characters."""

_TYPOGRAPHIC = ("C", "Z", "Pi", "Pf", "Ps", "Pd")
"""Unicode's categories of controls, spaces, quotes and dashes."""


def _as_meant(key: Any) -> Any:
    if not isinstance(key, str):
        return key
    key = key.strip()
    for position, letter in enumerate(key, 1):
        is_plain = letter.isascii() and letter.isprintable()
        if not is_plain and unicodedata.category(letter).startswith(_TYPOGRAPHIC):
            name = unicodedata.name(letter, f"U+{ord(letter):04X}")
            raise ValueError(
                f"character {position} of the key is {name}; remove it, or type it in plain ASCII"
            )
    if len(key) > 1 and key[0] == key[-1] in "\"'":
        raise ValueError("the quotes around the key would become part of it; remove them")
    return key


Key = Annotated[SecretStr, Field(min_length=1), BeforeValidator(_as_meant)]


def seems_cut_short(key: str, ends_file: bool, replaced: set[str]) -> bool:
    """`replaced` are the keys that were in force, and that the file no longer has."""
    return (ends_file and len(key) < GUESSABLE_BELOW) or any(old.startswith(key) for old in replaced)
