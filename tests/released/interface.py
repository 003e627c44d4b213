"""The public interface of a version of hstar, found by using it, as lines such as `flag serve --port`."""

import json
import re
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from hstar.dialects.registry import DIALECTS
from tests.dialects.wire import WIRES
from tests.released.scenario import key_of, output_of, reports_of, serving
from tests.support.agent import Agent
from tests.support.backend import refuses, says
from tests.support.proxy import eventually

KEY = key_of("plain")
PAGES = ("/healthz", "/readyz", "/metrics", "/hstar/", "/v1/models")
SETTINGS_SCHEMA = (
    "import json; from hstar.settings import Settings; print(json.dumps(Settings.model_json_schema()))"
)


def flags(python):
    for command in re.findall(
        r"^  (\w+)", output_of(python, "--help").partition("Commands:")[2], re.MULTILINE
    ):
        for spellings in re.findall(r"^  (-.*?)(?:  |$)", output_of(python, command, "--help"), re.MULTILINE):
            yield from (f"flag {command} {flag}" for flag in re.findall(r"--[\w-]+", spellings))


def settings(python):
    schema = json.loads(subprocess.check_output([python, "-c", SETTINGS_SCHEMA]))

    def walk(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        yield from (f"setting {path} = {choice}" for choice in node.get("enum", ()))
        for name, field in node.get("properties", {}).items():
            inner = f"{path}.{name}".lstrip(".")
            yield f"setting {inner}"
            yield from walk(field, inner)
        for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from walk(inner, path)

    return walk(schema, "")


def served(python, folder):
    """Routes, headers, events, metrics, and the fields of the reports on that traffic."""
    with (
        serving(python, folder, threshold=9000, retries=1, retry_backoff=0.01) as (hstar, upstream),
        hstar.http.stream("GET", "/hstar/events", headers=KEY) as feed,
    ):
        for response in _traffic(hstar, upstream):
            route = f"{response.request.method} {response.request.url.path}"
            yield f"route {route} {response.status_code} {response.headers.get('x-hstar-action', '')}".strip()
            yield from (f"header {name}" for name in response.headers if name.startswith("x-hstar-"))
        for event in (json.loads(line[5:]) for line in feed.iter_lines() if line.startswith("data:")):
            yield from (f"event {event['type']} {field}" for field in event)
            if event["type"] == "budget_exhausted":
                break
        eventually(lambda: hstar.metric("hstar_profile_progress_ratio", KEY, model="simulated") == 1)
        for family in text_string_to_metric_families(hstar.http.get("/metrics", headers=KEY).text):
            if not family.name.startswith("hstar_process_"):  # only on Linux
                yield f"metric {family.name} {family.type}"
                yield from (f"metric {each.name} {label}" for each in family.samples for label in each.labels)
    totals = json.loads(output_of(python, "usage", "--json", "--state-dir", folder))
    for report, entries in (reports_of(python, "--state-dir", folder) | {"totals": totals}).items():
        yield from (f"field {report} {name}" for entry in entries for name in entry)


def _traffic(hstar, upstream):
    agent = Agent(lines=80, headers=KEY, model="simulated").work(hstar, 24)
    yield from agent.responses
    for route, dialect in DIALECTS.items():
        wire = WIRES[dialect.name]
        for path in (route, route.removeprefix("/v1")):
            yield hstar.http.post(path, json=wire.body(wire.user("Hello")), headers=KEY)
    upstream.script += [refuses(429), refuses(429), says(), says("[]"), says("{}"), says()]
    yield hstar.chat("Retried, then passed down", KEY, model="large")
    yield hstar.chat("Repaired", KEY, response_format={"type": "json_object"})
    yield hstar.http.post("/v1/completions", json={"model": "m", "prompt": "Relayed"}, headers=KEY)
    yield hstar.chat("Bypassed", KEY | {"x-hstar-bypass": "1"})
    for length in (2, 4):
        yield hstar.chat(
            agent.messages[:length], KEY | {"x-hstar-turn-limit": "1", "x-hstar-task-type": "research"}
        )
    for page in PAGES:
        yield hstar.http.get(page, headers=KEY)
