"""A hybrid model behind a template that drops earlier reasoning, judged by llama-server's own counts."""

import json
from itertools import pairwise

import pytest

from tests.support.agent import Agent, source_file
from tests.support.commands import hstar as command
from tests.support.proxy import proxy, stored_profiles
from tests.support.real import THINKING_TEMPLATE, llama_server

KEEP, THRESHOLD = 3500, 7000
ONE_TOKEN = {"max_tokens": 1, "logit_bias": {"260": 100}}
THOUGHT = "The export may drop rows where the join finds no match, so I should look at how it is built. "


@pytest.fixture(scope="module")
def url():
    with llama_server("hybrid", window=32_768, template=THINKING_TEMPLATE) as url:
        yield url


def output_as_user(agent, turn):
    said = {"role": "assistant", "content": f"```bash\ncat part{turn}.py\n```"}
    said["reasoning_content"] = THOUGHT * (10 + 35 * (turn % 3))
    agent.messages += [said, {"role": "user", "content": "Observation:\n" + source_file(f"part{turn}", 12)}]


def inline(agent, turn):
    output_as_user(agent, turn)
    said = agent.messages[-2]
    said["content"] = f"<think>{said.pop('reasoning_content')}</think>{said['content']}"


def tools_and_requests(agent, turn):
    agent.read(f"part{turn}", lines=12)
    agent.messages[-2]["reasoning_content"] = THOUGHT * (5 + 5 * (turn % 3))
    if turn % 5 == 4:
        agent.messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]


@pytest.mark.parametrize("step", [output_as_user, inline, tools_and_requests])
def test_compactions_land_on_their_aim_and_are_not_repeated(url, tmp_path, step):
    agent = Agent(**ONE_TOKEN)
    for _ in range(2):  # the second run goes by the stored profile
        with proxy(url, tmp_path, threshold=THRESHOLD, keep=KEEP, prewarm=False) as hstar:
            for _ in range(24):
                agent.ask(hstar)
                step(agent, len(agent.responses))
    tokens = [response.json()["usage"]["prompt_tokens"] for response in agent.responses]
    compactions = agent.compactions
    assert len(compactions) >= 2 and all(later - earlier > 3 for earlier, later in pairwise(compactions))
    assert [tokens[turn] for turn in compactions] == pytest.approx([KEEP] * len(compactions), rel=0.15)
    assert min(tokens[turn - 1] for turn in compactions) > 0.85 * THRESHOLD


@pytest.mark.parametrize(("flags", "head_is_kept"), [([], False), (["--ctx-checkpoints", 128], True)])
def test_a_lost_head_is_noticed_and_the_doctors_flag_mends_it(tmp_path, flags, head_is_kept):
    agent = Agent(system=THOUGHT * 150, lines=4, **ONE_TOKEN)
    with llama_server("hybrid", window=32_768, extra=flags) as url:
        with proxy(url, tmp_path, threshold=9500, keep=5000, prewarm=False) as hstar:
            while not agent.compactions:
                agent.work(hstar, 1)
            agent.work(hstar, 20)
        checkup = command("doctor", "--upstream", url, "--state-dir", tmp_path, "--no-probe", "--json")
    advice = [each["change"] for each in json.loads(checkup.output) if each["topic"] == "rebuild"]
    [profile] = stored_profiles(tmp_path)
    assert (profile.typical.head_reuse > 0.7) == head_is_kept
    assert ["--ctx-checkpoints" in each for each in advice] == ([] if head_is_kept else [True])
