"""What hstar's pages share. Each is one HTML document that loads nothing, and works without its script."""

import time
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hstar.clients import registry as own_compaction
from hstar.telemetry import display, failures
from hstar.web.status import charts


def _moment(time: float) -> Markup:
    """The script puts it into the reader's time zone."""
    stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")
    return Markup('<time datetime="{}">{} UTC</time>').format(stamp, display.moment(time, UTC))


_SCRIPT = (files(__package__) / "templates" / "refresh.js").read_text()
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; form-action 'self'; "
    f"frame-ancestors 'none'; script-src 'sha256-{b64encode(sha256(_SCRIPT.encode()).digest()).decode()}'"
)
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "charts": charts,
    "own_compaction": own_compaction,
    "why_failed": failures.why_failed,
    "script": Markup(_SCRIPT),
}
_TEMPLATES.filters |= {
    "brief": display.brief,
    "duration": display.duration,
    "grouped": display.count,
    "moment": _moment,
    "money": display.money,
    "percent": display.percent,
    "plural": display.plural,
}


def render(template: str, *, workspace: str | None = None, faults: Sequence[str] = (), **values: Any) -> str:
    """`workspace` is the one that the reader signed in to."""
    return _TEMPLATES.get_template(template).render(
        now=time.time(), workspace=workspace, faults=faults, **values
    )


def html(page: str, status: int = 200, headers: dict[str, str] | None = None) -> HTMLResponse:
    own = {"content-security-policy": _POLICY, "cache-control": "no-store"}
    return HTMLResponse(page, status, own | (headers or {}))


def notice(status: int, title: str, text: str) -> HTMLResponse:
    return html(render("notice.html", title=title, text=text), status)
