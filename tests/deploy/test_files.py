"""The deployment files agree with hstar's settings and commands, and with each other."""

import json
import re
import shlex
from configparser import ConfigParser
from pathlib import Path

import click
import pytest
import yaml

from hstar.cli import main
from hstar.dialects.base import Usage
from hstar.doctor.diagnosis import CacheTest, of_cache, of_timings
from hstar.settings.sources import load_settings, unknown_variables
from hstar.telemetry.metrics import Metrics
from hstar.upstream.kinds.base import ModelInfo, ServerKind

ROOT = Path(__file__).parents[2]
DASHBOARDS = sorted((ROOT / "grafana/dashboards").glob("*.json"))


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


SERVICES = read("docker-compose.yml")["services"]
POD = read("config/kubernetes/deployment.yaml")["spec"]["template"]["spec"]
IMAGE_VARIABLES = dict(re.findall(r"(HSTAR_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))


def test_every_variable_is_a_setting():
    in_pod = {each["name"]: "" for each in POD["containers"][0]["env"]}
    assert unknown_variables(IMAGE_VARIABLES | SERVICES["hstar"]["environment"] | in_pod) == []


def test_compose_publishes_scrapes_and_drains_what_the_image_serves():
    settings = load_settings({}, IMAGE_VARIABLES, ROOT / "config/compose.yaml")
    service = SERVICES["hstar"]
    [job] = read("config/prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"hstar:{settings.port}"]}]
    assert service["ports"][0].endswith(f":{settings.port}")
    assert f"state:{settings.state_dir}" in service["volumes"]
    assert int(service["stop_grace_period"].removesuffix("s")) > settings.drain_seconds


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_stays_on_loopback_and_mounts_files_that_exist(name):
    for port in SERVICES[name].get("ports", []):
        assert port.startswith("127.0.0.1:")
    for volume in SERVICES[name].get("volumes", []):
        source = volume.partition(":")[0]
        assert source in read("docker-compose.yml")["volumes"] or (ROOT / source).exists()


@pytest.mark.parametrize("service", ["demo-backend", "demo-traffic"])
def test_the_demo_commands_parse(service):
    name, *arguments = shlex.split(SERVICES[service]["command"])
    context = main.get_command(click.Context(main), name).make_context(name, arguments)
    assert context.params["backend_only"] or context.params["drive"]


def test_the_pod_stops_its_server_only_after_hstar_has_drained():
    settings = load_settings({}, IMAGE_VARIABLES, ROOT / "config/kubernetes/hstar.yaml")
    [hstar], [server] = POD["containers"], POD["initContainers"]
    assert server["restartPolicy"] == "Always" and "lifecycle" not in server
    leaving = hstar["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert leaving + settings.drain_seconds < POD["terminationGracePeriodSeconds"]
    assert POD["containers"][0]["ports"][0]["containerPort"] == settings.port
    assert POD["enableServiceLinks"] is False


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)
def test_a_dashboard_uses_the_provisioned_source_and_its_variables(path):
    [source] = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    dashboard = json.loads(path.read_text())
    variables = dashboard["templating"]["list"]
    assert [each["name"] for each in variables] == ["workspace", "model"]
    assert {each["datasource"]["uid"] for each in dashboard["panels"] + variables} == {source["uid"]}
    for panel in dashboard["panels"]:
        assert all(re.search(r"\$(model|workspace)", target["expr"]) for target in panel["targets"])


def test_alerts_dashboards_and_the_manual_name_the_metrics_that_exist():
    exported = set(
        re.findall(r"^# TYPE hstar_(?!process_)(\w+)", Metrics(list).render().decode(), re.MULTILINE)
    )
    for path in [ROOT / "config/prometheus/alerts.yml", *DASHBOARDS]:
        assert {
            name.removesuffix("_bucket") for name in re.findall(r"hstar_(\w+)", path.read_text())
        } <= exported
    first_cells = re.findall(r"^\|([^|]*)", (ROOT / "docs/reference/monitoring.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == exported


def test_the_unit_starts_hstar_and_outwaits_its_drain():
    unit = ConfigParser(interpolation=None)
    unit.read(ROOT / "config/systemd/hstar.service")
    service = unit["Service"]
    _, name, *flags = shlex.split(service["ExecStart"])
    given = main.get_command(click.Context(main), name).make_context(name, flags).params
    assert given["state_dir"] == f"/var/lib/{service['StateDirectory']}"
    assert service.getint("TimeoutStopSec") > load_settings({}, {}, None).drain_seconds


def test_composes_servers_have_the_settings_that_the_doctor_asks_for():
    flags = re.findall(r"--[\w-]+", of_timings(ServerKind.VLLM, Usage(10)).change)
    assert flags and set(flags) <= set(SERVICES["vllm"]["command"].split())
    [advice] = of_cache(ModelInfo(ServerKind.OLLAMA, "m", None), CacheTest(1, 1, Usage()), None)
    variables = re.findall(r"(OLLAMA_\w+)=([-\w]+)", advice.change)
    assert variables and set(variables) <= SERVICES["ollama"]["environment"].items()


def test_the_pods_memory_holds_twice_what_the_server_may_cache():
    [server] = POD["initContainers"]
    cache_mib = int(server["args"][server["args"].index("--cache-ram") + 1])
    assert 0 < 2 * cache_mib <= int(server["resources"]["requests"]["memory"].removesuffix("Gi")) * 1024
