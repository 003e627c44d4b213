"""scripts/replay, on a repository of made-up transcripts that stands in for a public one."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import yaml

from hstar.compaction.digest import weights
from hstar.simulator.workload import synthetic
from tests.support.histories import as_items, assistant, tool_step

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", origin, *arguments], text=True).strip()

    (origin := tmp_path / "hub/some/runs").mkdir(parents=True)
    (origin / "run.json").write_text(json.dumps(synthetic(45_000).messages))
    git("init", "--quiet")
    git("config", "uploadpack.allowFilter", "true")
    git("add", ".")
    git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Runs")
    source = {"repository": "some/runs", "commit": git("rev-parse", "HEAD"), "paths": ["run.json"]}
    (manifest := tmp_path / "manifest.yaml").write_text(
        json.dumps([source | {"use": use} for use in ("fit", "test")])
    )
    redirected = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{(tmp_path / 'hub').as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }

    def run(script, *arguments):
        command = [sys.executable, ROOT / "scripts/replay" / script, "--manifest", manifest, *arguments]
        return subprocess.check_output(command, env=os.environ | redirected, text=True)

    return run


def test_the_figures_come_from_a_commit_that_is_fetched(run):
    rows = [line.split(" | ") for line in run("figures.py").splitlines()[4:]]
    (_, whole, *lost), (_, compacted, instructions, *_) = rows[:2]
    assert lost == ["100.0%", "0", "0.0%", "0.0% |"] and instructions == "100.0%"
    assert int(compacted.split()[0]) <= int(whole.split()[0])
    assert int(rows[-1][3]) > 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [("- [", "line 1"), ("- repository: some/runs", "commit"), ("[]", "no repository has `use: test`")],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, text, cause):
    (manifest := tmp_path / "manifest.yaml").write_text(text)
    recordings = runpy.run_path(ROOT / "scripts/replay/corpus.py")["recordings"]
    with pytest.raises(click.ClickException, match=cause):
        next(recordings(manifest, str(tmp_path), "test"))


@pytest.fixture
def fit(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/replay")
    return runpy.run_path(ROOT / "scripts/replay/fit.py")


def test_the_fit_writes_a_module_that_can_replace_the_weights(run, tmp_path):
    run("fit.py", "--out", tmp_path / "weights.py")
    written = runpy.run_path(tmp_path / "weights.py")
    assert (list(written["LINES"]), list(written["NAMES"])) == (list(weights.LINES), list(weights.NAMES))
    assert written["LINES"]["always"] < 0  # most lines are never needed


def test_a_name_is_needed_only_if_no_result_has_shown_it_again(fit):
    later = as_items(
        [*tool_step("bash", {"command": "ls"}, "shown_again"), assistant("shown_again one_a one_b")]
    )
    needed = fit["needs"]({"shown_again", "one_a", "one_b", "never_used"}, later, "names")
    assert needed == pytest.approx({"one_a": 0.5**0.5, "one_b": 0.5**0.5})


def test_the_regression_recovers_known_weights(fit):
    regress, sign = fit["regress"], np.linspace(-2, 2, 50)
    rows = {
        "always": np.ones(50),
        "sign": sign,
        "need": 1 / (1 + np.exp(3 - 1.5 * sign)),
        "count": np.full(50, 1e4),
    }
    assert regress([rows]) == pytest.approx({"always": -3, "sign": 1.5}, abs=0.01)


def test_no_repository_is_both_fitted_on_and_tested_on():
    repositories = [
        each["repository"] for each in yaml.safe_load((ROOT / "config/transcripts.yaml").read_text())
    ]
    assert len(repositories) == len(set(repositories))
