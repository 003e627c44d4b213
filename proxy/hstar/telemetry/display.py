"""Quantities as people read them. An unknown one is a dash, never a zero."""

from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

UNKNOWN = "–"
MINUTE = 60
HOUR = 3600


def count(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(time: float, zone: tzinfo | None = None) -> str:
    """By default in this machine's time zone."""
    return f"{datetime.fromtimestamp(time, zone):%d %b %H:%M:%S}"


def numbered(stretches: Iterable[Sequence[int]]) -> str:
    """Messages, as a run's page numbers them: #2–9, #12."""
    return ", ".join(f"#{first}" if first == last else f"#{first}–{last}" for first, last in stretches)


def brief(value: float | None, figures: int = 3) -> str:
    """A few significant figures: 0.25, 812, 24.6K, 1.05M."""
    if value is None:
        return UNKNOWN
    value = float(f"{value:.{figures}g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "K")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if abs(seconds) >= HOUR:
        return f"{seconds / HOUR:,.1f} h"
    if abs(seconds) >= MINUTE:
        return f"{seconds / MINUTE:.1f} min"
    return f"{seconds:z.1f} s"


def money(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return f"{amount:.4f}" if 0 < abs(amount) < 1 else f"{amount:,.2f}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def printable(text: str) -> str:
    """Control characters in a client's text would otherwise drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
