"""The status page: one HTML document, with no script and nothing loaded from elsewhere."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from hstar.learning.report import ProfileReport
from hstar.store.rows import LedgerRow
from hstar.telemetry import display
from hstar.telemetry.usage import Totals, total
from hstar.web.status import charts

REFRESH_SECONDS = 10
MAX_PROFILES = 8
MAX_CONVERSATIONS = 10

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["charts"] = charts
_TEMPLATES.filters |= {
    "brief": display.brief,
    "duration": display.duration,
    "grouped": display.count,
    "money": display.money,
    "percent": display.percent,
}


@dataclass(frozen=True)
class ConversationRows:
    rows: Sequence[LedgerRow]
    totals: Totals


def render_status(profiles: Sequence[ProfileReport], rows: Sequence[LedgerRow], notes: Sequence[str]) -> str:
    """`rows` are the latest that the caller may see, oldest first. `notes` tell the state of things."""
    return _TEMPLATES.get_template("status.html").render(
        refresh=REFRESH_SECONDS,
        now=time.time(),
        notes=notes,
        since=rows[0].time if rows else None,
        totals=total(rows),
        cached=_cached_share(rows),
        profiles=sorted(profiles, key=lambda profile: -profile.observations)[:MAX_PROFILES],
        more_profiles=max(0, len(profiles) - MAX_PROFILES),
        conversations=_recent_conversations(rows),
    )


def _cached_share(rows: Sequence[LedgerRow]) -> float | None:
    prompts = sum(row.input_tokens or 0 for row in rows if row.cache_read_tokens is not None)
    return sum(row.cache_read_tokens or 0 for row in rows) / prompts if prompts else None


def _recent_conversations(rows: Sequence[LedgerRow]) -> list[ConversationRows]:
    newest_first: dict[tuple[str, str], list[LedgerRow]] = {}
    for row in reversed(rows):
        if row.conversation:
            newest_first.setdefault((row.workspace, row.conversation), []).append(row)
    return [
        ConversationRows(own[::-1], total(own)) for own in list(newest_first.values())[:MAX_CONVERSATIONS]
    ]
