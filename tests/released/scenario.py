"""What a user does to a version of hstar, from outside: the same for the release and for today's code."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from hstar.dialects.registry import DIALECTS
from tests.support.backend import scripted, simulated_backend
from tests.support.processes import started
from tests.support.proxy import Proxy

FIXTURES = Path(__file__).with_name("0.1.0")
CENTURY = 36_500
RULES = {
    "plain": {},
    "summary": {"summarize": True},
    "window": {"preset": "window"},
    "sanitize": {"preset": "sanitize"},
}
"""Each is a workspace, whose key is its name."""


def key_of(workspace):
    return {"authorization": f"Bearer {workspace}"}


def answers_in_any_dialect(wire):
    dialect = DIALECTS[wire.path]
    whole = dialect.answer("m", "The export drops rows whose key is empty.", "1", 0)
    if not dialect.read(wire.body).stream:
        return wire.send(200, whole)
    frames = b"".join(map(dialect.frame, dialect.events_of(whole, True))) + dialect.end_frame
    return wire.send(200, frames, dialect.framing.content_type)


@contextmanager
def serving(python, folder, **settings):
    """`hstar serve` under this Python, and its scripted upstream. The model `simulated` is on another."""
    with scripted(default=answers_in_any_dialect) as upstream, simulated_backend() as simulator:
        price = {"input": 3, "output": 15, "cache_read": 0.3}
        config = {
            "upstream": upstream.url,
            "upstreams": {"simulator": {"url": simulator.url}},
            "models": {"simulated": {"upstream": "simulator", "price": price}, "large": {"cheaper": "m"}},
            "workspaces": {name: {"keys": [name], "settings": rules} for name, rules in RULES.items()},
            "state_dir": str(folder),
            "port": 0,
            "prewarm": False,
            "plan_days": CENTURY,
            "ledger_days": CENTURY,
        }
        (folder / "hstar.yaml").write_text(json.dumps(config | settings))
        command = [python, "-m", "hstar", "serve", "--config", folder / "hstar.yaml"]
        with started(command, stderr=subprocess.PIPE, text=True) as process:
            url = next(
                found[1] for line in process.stderr if (found := re.search(r"base_url to (\S+)/v1", line))
            )
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                yield Proxy(url, http), upstream


def output_of(python, *arguments):
    return subprocess.check_output([python, "-m", "hstar", *map(str, arguments)], text=True)


def reports_of(python, *store):
    """The profiles and the ledger, as the commands give them."""
    return {
        "profiles": json.loads(output_of(python, "profiles", "--json", *store)),
        "ledger": json.loads(output_of(python, "usage", "--turns", "--json", *store)),
    }
