"""No command lets stored or served text drive the terminal."""

import json

import pytest
from click.testing import CliRunner

from hstar.cli import main
from tests.support.agent import Agent
from tests.support.backend import simulated_backend
from tests.support.proxy import proxy

NAME = "qwen\x1b]0;title\x07\x1b[2J\x9b2J\r"


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    with simulated_backend(model=NAME, flavour="vllm", speed=200) as backend:
        with proxy(backend.url, folder, labels={"hardware": NAME}, prewarm=False) as hstar:
            agent = Agent(model=NAME, task=NAME).work(hstar, 12)
        for message in agent.messages[2::2]:
            message["content"] = f"Asking {NAME}."
        (folder / "chat.json").write_text(json.dumps(agent.messages))
        (folder / "bad.yaml").write_text(json.dumps({NAME: 1}))
        yield {"STATE": folder, "URL": backend.url, "CHAT": folder / "chat.json", "BAD": folder / "bad.yaml"}


@pytest.mark.parametrize(
    "command",
    [
        "profiles",
        "profiles --reset other",
        "profiles --config BAD",
        "usage",
        "usage --csv",
        "doctor --upstream URL",
        "explain CHAT --threshold 5000",
        "profiles --reset all",
    ],
)
def test_a_name_is_shown_without_its_control_characters(used, command):
    arguments = [str(used.get(word, word)) for word in f"{command} --state-dir STATE".split()]
    # With colour on, click strips nothing, as on a terminal.
    output = CliRunner().invoke(main, arguments, color=True, env={"COLUMNS": "200"}).output_bytes.decode()
    assert "qwen" in output
    assert not set(output) & set("\x1b\x07\x9b\r")
