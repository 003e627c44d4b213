"""A real Prometheus scrapes hstar under traffic, with the shipped config, and answers every dashboard."""

import json
import math
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from string import Template

import httpx
import pytest
import yaml

from tests.support.backend import refuses, says, scripted, simulated_backend
from tests.support.processes import started
from tests.support.proxy import eventually, proxy
from tests.support.real import free_port, require
from tests.support.workload import prompts

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config/prometheus"
DASHBOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "grafana/dashboards").glob("*.json"))]
QUERIES = [
    pytest.param(target["expr"], id=f"{panel['title']} {target['refId']}")
    for dashboard in DASHBOARDS
    for panel in dashboard["panels"]
    for target in panel["targets"]
]
KEY = {"authorization": "Bearer dev-key"}
SCRAPE_KEY = "scrape-key"
PRICE = {"input": 3, "output": 15, "cache_read": 0.3}


@contextmanager
def prometheus_scraping(url, folder):
    config = yaml.safe_load((CONFIG / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(CONFIG / name) for name in config["rule_files"]]
    config["scrape_configs"][0] |= {
        "static_configs": [{"targets": [url.removeprefix("http://")]}],
        "authorization": {"credentials": SCRAPE_KEY},
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [require("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with (
        started([*command, f"--web.listen-address={address}", "--log.level=error"], 0, cwd=folder),
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False) as api,
    ):
        yield api


def ask(api, query, workspace=".*", model=".*"):
    filled = Template(query).substitute(workspace=workspace, model=model, __range="1h", __rate_interval="5m")
    reply = api.get("/query", params={"query": filled}).raise_for_status()
    return [float(series["value"][1]) for series in reply.json()["data"]["result"]]


def await_scrape(api):
    asked = time.time()

    def scraped():
        time.sleep(0.1)
        try:
            return any(moment > asked for moment in ask(api, "timestamp(up) and up == 1"))
        except httpx.HTTPError:
            return False

    eventually(scraped, 60)


def work(hstar, cloud, seed):
    """An agent long enough to compact, a fallback, JSON to mend, and a turn budget that runs out."""
    turns = prompts(60_000, seed)
    for messages in turns:
        hstar.chat(messages, KEY, model="simulated", stream=True).raise_for_status()
    hstar.chat(turns[3], KEY | {"x-hstar-turn-limit": "1"}, model="simulated").raise_for_status()
    cloud.script += [refuses(429), says(), says('```json\n{"done": true}\n```')]
    hstar.chat("Hello", KEY, model="large").raise_for_status()
    hstar.chat("Hello", KEY, model="large", response_format={"type": "json_object"}).raise_for_status()


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with (
        simulated_backend() as local,
        scripted() as cloud,
        proxy(
            local.url,
            folder / "state",
            retries=0,
            metrics_key=SCRAPE_KEY,
            workspaces={"dev": {"keys": ["dev-key"]}},
            upstreams={"cloud": {"url": cloud.url}},
            models={
                "simulated": {"price": PRICE},
                "large": {"upstream": "cloud", "price": PRICE, "cheaper": "small"},
                "small": {"upstream": "cloud", "price": PRICE},
            },
        ) as hstar,
        prometheus_scraping(hstar.url, folder) as api,
    ):
        for seed in range(2):  # a rate needs two samples of each series
            work(hstar, cloud, seed)
            await_scrape(api)
        yield hstar, api


@pytest.mark.parametrize("query", QUERIES)
def test_a_panel_has_data_and_follows_the_variables(watched, query):
    _, api = watched
    values = [value for value in ask(api, query, workspace="dev") if math.isfinite(value)]
    assert values
    assert max(values) > 0 or "loss_seconds" in query or "refetch_ratio" in query  # nothing need be refetched
    assert ask(api, query, workspace="absent", model="absent") == []


def test_the_variables_have_values(watched):
    _, api = watched
    offered = {}
    for variable in (each for dashboard in DASHBOARDS for each in dashboard["templating"]["list"]):
        metric, label = variable["query"].removeprefix("label_values(").removesuffix(")").split(", ")
        offered[label] = api.get(f"/label/{label}/values", params={"match[]": metric}).json()["data"]
    assert offered == {"workspace": ["dev"], "model": ["large", "simulated", "small"]}


def test_the_rules_run_and_healthy_traffic_raises_no_alert(watched):
    _, api = watched
    [group] = api.get("/rules").json()["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert api.get("/alerts").json()["data"]["alerts"] == []


def promtool(*arguments, text=None):
    done = subprocess.run([require("promtool"), *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics(watched):
    hstar, _ = watched
    promtool(
        "check", "metrics", text=hstar.http.get("/metrics", auth=("", SCRAPE_KEY)).raise_for_status().text
    )


def test_promtool_accepts_the_config_and_sees_each_alert_fire():
    promtool("check", "config", CONFIG / "prometheus.yml")
    promtool("test", "rules", ROOT / "tests/deploy/alerts.test.yml")
