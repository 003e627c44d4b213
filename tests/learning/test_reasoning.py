from random import Random

import pytest

from hstar.conversation.shown import prompt_as_shown, sizes_by_rule
from hstar.learning.reasoning import Shown
from tests.support.agent import Agent
from tests.support.conversations import FRESH, measured, prompt_of


@pytest.mark.parametrize("scale", [0.8, 1.0, 1.3])
@pytest.mark.parametrize("presumed", Shown)
@pytest.mark.parametrize("rule", Shown)
def test_the_templates_rule_is_found_whatever_was_presumed(rule, presumed, scale):
    agent, state, random = Agent(system="Be careful. " * 300, lines=10), FRESH, Random(0)
    for turn in range(14):
        whole = prompt_of(agent.messages)
        state, _ = state.reading(whole.transcript, presumed)
        prompt, tokens = prompt_as_shown(whole, state.shown), round(scale * sizes_by_rule(whole)[rule])
        estimate, state = state.calibration.tokens(prompt.size), state.served(prompt, measured(tokens))
        agent.read(f"part{turn}")
        agent.messages[-2]["reasoning_content"] = "Let me think about it. " * random.randint(20, 120)
        agent.messages += [{"role": "user", "content": "Go on."}] * (turn % 4 == 3)
    assert state.shown is rule and estimate == pytest.approx(tokens, rel=0.03)


def test_reasoning_that_has_no_size_is_forwarded_all_the_same():
    agent = Agent()
    agent.read("part")
    agent.messages[-2]["reasoning_content"] = "Let me think."
    whole = prompt_of(agent.messages)
    hidden = prompt_as_shown(whole, Shown.NONE)
    assert hidden.size < whole.size and hidden.kept() == whole.kept()
