"""What both stores write the same way: a ledger row as JSON, and the format version."""

from collections.abc import Mapping
from dataclasses import fields

import orjson

from hstar.store.rows import LedgerRow

LONGEST_TEXT = 256
"""Clients choose model names and task types, and must not choose the size of the ledger."""
LARGEST_NUMBER = 1e12
"""No count, time or price is larger. Version 0.1.0 stored whatever a server said, and sums overflow."""

_FIELDS = dict.fromkeys(field.name for field in fields(LedgerRow))


class FormatError(Exception):
    """What is stored is not something that this version of hstar may use."""


def encode_row(row: LedgerRow) -> bytes:
    """Unknown values are left out."""
    return orjson.dumps(
        {
            name: value[:LONGEST_TEXT] if isinstance(value, str) else value
            for name in _FIELDS
            if (value := getattr(row, name)) is not None
        }
    )


def encoded_fields(values: Mapping[str, str]) -> list[bytes]:
    """How each stands in an encoded row. Quotes within a value are escaped, so no value can pass for one."""
    return [orjson.dumps({name: value[:LONGEST_TEXT]})[1:-1] for name, value in values.items()]


def decode_row(data: bytes | str) -> LedgerRow:
    """Fields that a later release added are skipped, so adding one needs no migration."""
    try:
        stored = orjson.loads(data).items()
        return LedgerRow(**{name: value for name, value in stored if name in _FIELDS and _is_possible(value)})
    except (ValueError, TypeError, AttributeError):
        raise FormatError("a ledger row is corrupt") from None


def _is_possible(value: object) -> bool:
    return not isinstance(value, int | float) or abs(value) < LARGEST_NUMBER


def refuse_newer(found: int, supported: int) -> None:
    if found > supported:
        raise FormatError(
            f"it was written by a newer hstar (format {found}; this one reads up to {supported}). "
            "Upgrade hstar, or give it another store"
        )
