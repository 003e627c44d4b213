"""Whatever was public in version 0.1.0 is still there."""

import os
import subprocess
import sys

from tests.released import interface
from tests.released.scenario import FIXTURES

RELEASED = (FIXTURES / "interface.txt").read_text().splitlines()


def released(*kinds):
    names = {name for name in RELEASED if name.split()[0] in kinds}
    assert {name.split()[0] for name in names} == set(kinds)
    return names


def test_commands_and_flags():
    assert released("flag") - set(interface.flags(sys.executable)) == set()


def test_settings_and_their_choices():
    assert released("setting") - set(interface.settings(sys.executable)) == set()


def test_variables(tmp_path):
    names = {name.split()[1].partition(".")[0] for name in released("setting")} | {"config", "unheard_of"}
    variables = {f"HSTAR_{name.upper()}": "" for name in names}
    command = [sys.executable, "-m", "hstar", "profiles", "--state-dir", tmp_path]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
    assert result.stderr == "Warning: HSTAR_UNHEARD_OF is not a setting\n"


def test_routes_headers_events_metrics_and_fields(tmp_path):
    wanted = released("route", "header", "event", "metric", "field")
    assert wanted - set(interface.served(sys.executable, tmp_path)) == set()
