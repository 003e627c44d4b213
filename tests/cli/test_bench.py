import json
import sys
from contextlib import closing

import pytest

from hstar.evaluation.client import RequestFailed
from hstar.evaluation.sweep.harness import Harness
from hstar.learning.evidence import load_evidence
from hstar.settings import Settings
from hstar.simulator.backend import Machine
from hstar.simulator.workload import synthetic
from hstar.store.factory import open_store
from tests.support.commands import against, hstar
from tests.support.real import free_port

STEEP = Machine(prefill_s0=5000, prefill_k=1000, decode_s0=100, decode_k=1000, window=16_000)
SMALL = ("--tokens", 16_000, "--turn-tokens", 300, "--keep", 2500, "--min-growth", 300)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HSTAR_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture
def no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def written(folder):
    return json.loads((folder / "hstar-bench/sweep.json").read_text())


def test_a_sweep_learns_the_machine_and_h_star_is_near_the_best(tmp_path):
    result, served = against(STEEP, "bench", *SMALL, "--thresholds", "2900,100", "--repeats", 1, "--save")
    assert result.exit_code == 0, result.output
    assert "Leaving out 100" in result.stderr
    assert "Task success is not measured" in result.stdout
    assert (tmp_path / "hstar-bench/sweep.png").read_bytes().startswith(b"\x89PNG")

    sweep = written(tmp_path)
    assert sweep["learned"]["prefill"]["k"] == pytest.approx(STEEP.prefill_k, rel=0.1)
    arms = {"".join(arm["labels"]): arm for arm in sweep["thresholds"]}
    assert list(arms) == ["", "H*", "50%", "70%", "80%"]
    server_seconds = {name: arm["prefill_seconds"] + arm["decode_seconds"] for name, arm in arms.items()}
    assert server_seconds["H*"] < 1.1 * min(server_seconds.values())
    assert server_seconds["80%"] > 1.5 * server_seconds["H*"]
    assert arms[""]["compactions"] > arms["H*"]["compactions"] > arms["80%"]["compactions"]
    assert arms[""]["rebuild_seconds"] > arms["80%"]["rebuild_seconds"]
    assert len({arm["output_tokens"] for arm in arms.values()}) == 1
    speeds = [depth["decode"] for depth in arms["80%"]["speed_by_depth"] if depth["decode"]]
    assert speeds == sorted(speeds, reverse=True)

    with closing(open_store(Settings(state_dir=tmp_path / "state"))) as store:
        ((key, profile),) = store.profiles().items()
        assert not list(store.rows())
    evidence = load_evidence(profile)
    assert (evidence.identity.key, evidence.observations) == (key, len(served))
    assert evidence.speeds().decode.line.k == pytest.approx(STEEP.decode_k, rel=0.1)


@pytest.mark.usefixtures("no_matplotlib")
def test_recordings_are_replayed_on_the_simulated_server(tmp_path):
    (tmp_path / "talk.json").write_text(json.dumps(synthetic(1500, turn_tokens=200).messages))
    result = hstar("bench", "talk.json", "--simulated", "--repeats", 2)
    assert result.exit_code == 0, result.output
    assert "too short to learn" in result.stdout
    assert "All times are simulated" in result.stdout
    assert "[plot] extra" in result.stderr
    assert not (tmp_path / "state").exists()

    sweep = written(tmp_path)
    (arm,) = sweep["thresholds"]
    assert (sweep["simulated"], sweep["learned"]["threshold"]) == (True, None)
    assert (arm["compactions"], arm["rebuild_seconds"], arm["names_kept"]) == (0, 0, 1)
    assert (
        arm["wall_seconds_by_repeat"]
        == [pytest.approx(arm["prefill_seconds"] + arm["decode_seconds"], rel=0.01)] * 2
    )


@pytest.mark.usefixtures("no_matplotlib")
def test_a_sweep_that_fails_halfway_reports_the_runs_that_finished(tmp_path, monkeypatch):
    runs, through_proxy = [], Harness.through_proxy

    async def third_fails(*arguments):
        if len(runs) == 2:
            raise RequestFailed("the server went away")
        runs.append(await through_proxy(*arguments))
        return runs[-1]

    monkeypatch.setattr(Harness, "through_proxy", third_fails)
    result = hstar("bench", "--simulated", "--tokens", 3000, "--repeats", 3)
    assert (result.exit_code, "went away" in result.stderr) == (1, True)
    assert [len(arm["wall_seconds_by_repeat"]) for arm in written(tmp_path)["thresholds"]] == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--thresholds", "16k"], "whole numbers of tokens"),
        (["--extra-body", "[1]"], "a JSON object"),
        (["absent.json"], "absent.json: No such file"),
        (["question.json"], "no assistant turn"),
        (["--out", "question.json/plots"], "Not a directory"),
        (["--save", "--state-dir", "question.json/state"], "question.json"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, arguments, cause):
    (tmp_path / "question.json").write_text('[{"role": "user", "content": "Hi"}]')
    result = hstar("bench", "--simulated", *arguments)
    assert result.exit_code != 0
    assert cause in result.stderr
    assert "Learning" not in result.stderr


def test_a_server_that_is_down_or_lacks_the_model_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    result = hstar("bench", "--upstream", url)
    assert (result.exit_code, url in result.stderr, "--simulated" in result.stderr) == (1, True, True)
    result, _ = against(Machine(flavour="vllm"), "bench", "--model", "other")
    assert (result.exit_code, "has no model 'other'" in result.stderr) == (1, True)
