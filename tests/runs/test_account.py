"""Random turns, steers and restarts: the page's account agrees with the prompt that the server got."""

import os
import random
import re
from collections import Counter
from contextlib import ExitStack

import pytest

from hstar.messages.items import Item, Role
from tests.support.agent import Agent
from tests.support.backend import refuses, says, scripted
from tests.support.pages import act, numbers_after, page_of, text_of, whole_in
from tests.support.proxy import proxy

WINDOW, FULLEST = 16_384, 15_360
SEEDS, TURNS = int(os.environ.get("ACCOUNT_SEEDS", 2)), 60
ESTIMATE_ERROR = 0.12
"""Just after a restart, the server has counted nothing yet."""


def tokens_of(messages):
    return len(str(messages)) // 3


def counting(wire):
    tokens = tokens_of(wire.body["messages"])
    if tokens > WINDOW:
        sizes = {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": WINDOW}
        return refuses(400, "the request exceeds the available context size", **sizes)(wire)
    return says(usage={"prompt_tokens": tokens, "completion_tokens": 5})(wire)


class Session:
    """An agent, its user, and what the user has asked for."""

    def __init__(self, seed, backend):
        self.chance, self.backend, self.agent = random.Random(seed), backend, Agent()
        self.kept, self.stopped, self.restored = {}, False, False
        self.prompt, self.whole, self.sent, self.seen = [], set(), 0, Counter()

    def page(self, hstar, **query):
        return hstar.http.get(page_of(self.agent), params=query).text

    def steer(self, hstar):
        chance = self.chance
        action = chance.choice(["keep", "keep", "keep", "release", "stop", "resume", "resume", "restore"])
        if action == "keep":
            results = [
                at for at, each in enumerate(self.agent.messages[1 : self.sent]) if each["role"] == "tool"
            ]
            at = chance.choice(results)
            self.kept[at] = (
                f"{at}-{Item(Role.TOOL, self.agent.messages[at + 1]['content']).fingerprint.hex()}"
            )
            act(hstar, self.agent, action, message=self.kept[at])
        elif action == "release" and self.kept:
            act(hstar, self.agent, action, message=self.kept.pop(chance.choice(list(self.kept))))
        elif action != "release":
            act(hstar, self.agent, action)
            self.stopped = action != "resume"
            self.restored = action == "restore" or (self.restored and self.stopped)
        self.seen[action] += 1

    def grow(self):
        agent, chance = self.agent, self.chance
        if chance.random() < 0.1:
            agent.messages += [
                {"role": "assistant", "content": f"That is all for job {len(agent.messages)}."},
                {"role": "user", "content": f"Go on with job {len(agent.messages) + 1}."},
            ]
        else:
            agent.read(f"part{len(agent.messages)}", lines=chance.choices([5, 35, 190], [3, 12, 1])[0])

    def turn(self, hstar, was_steered):
        agent, promise = self.agent, text_of(self.page(hstar)) if self.prompt else ""
        growth = tokens_of(agent.messages[self.sent :])
        agent.ask(hstar)
        turn = sum(each["role"] == "assistant" for each in agent.messages) + 1
        latest = re.search(rf"Turn {turn}: .*?(?=Turn |Does the model)", text_of(self.page(hstar)))
        prompt = next(body for body in reversed(self.backend.bodies) if "max_tokens" not in body)["messages"]
        whole, new = whole_in(prompt, agent), set(range(max(0, self.sent - 1), len(agent.messages) - 1))
        if latest:
            threshold = FULLEST if self.stopped else int(agent.noted("threshold")[-1])
            is_early = "in a pause" in latest[0] and not self.stopped
            assert is_early or tokens_of(self.prompt) + growth > threshold * (1 - ESTIMATE_ERROR)
            told = numbers_after("Removed", latest[0]) | numbers_after("Shortened", latest[0])
            assert told & (self.whole | new) == (self.whole | new) - whole
            self.seen["forced" if self.stopped else "compacted"] += 1
        else:
            assert whole >= self.whole | new
            assert was_steered or prompt[: len(self.prompt)] == self.prompt
            self.seen["brought back"] += whole > self.whole | new
        if "next request. The model gets the full history" in promise:
            assert prompt == agent.messages or tokens_of(agent.messages) > FULLEST * (1 - ESTIMATE_ERROR)
        self.check_account(hstar, prompt, whole, latest is not None)
        self.prompt, self.whole, self.sent = prompt, whole, len(agent.messages)

    def check_account(self, hstar, prompt, whole, was_compacted):
        everything = set(range(len(self.agent.messages) - 1))
        page = self.page(hstar, start=self.chance.randrange(len(everything)))
        text, is_full = text_of(page), prompt == self.agent.messages
        for at, fate in re.findall(
            r"#(\d+) \w+ (whole|shortened|quoted in full|partly quoted|dropped) ", text
        ):
            assert (fate == "whole") == (int(at) in whole)

        banners = text.partition("Time saved")[0]
        assert "next request" not in banners
        assert ("only if it outgrows the window: past 15,360" in banners) == self.stopped
        assert ("The model has the full history" in banners) == (self.restored and is_full)
        assert ("does not have the full history" in banners) == (self.restored and not is_full)
        if self.restored:
            assert numbers_after("lacks", banners) | numbers_after("part of", banners) == everything - whole
        kept, waiting, large = (
            numbers_after(each, banners) for each in ("your request", "compaction", "large")
        )
        assert kept | waiting | large == self.kept.keys()
        assert kept <= whole
        assert not waiting & whole
        assert not (was_compacted and waiting)
        self.seen.update(kept=bool(kept), waiting=bool(waiting), large=bool(large))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_page_agrees_with_the_forwarded_prompt(seed, tmp_path, record_property):
    settings = {"window": WINDOW, "inspect": True, "threshold": "auto" if seed % 2 else 8000}
    settings["prewarm"] = seed % 4 > 1  # it goes by the clock, so the usual seeds are without it
    with scripted(default=counting) as backend, ExitStack() as serving:
        session, hstar = (
            Session(seed, backend),
            serving.enter_context(proxy(backend.url, tmp_path, **settings)),
        )
        session.agent.work(hstar, 3)
        session.turn(hstar, was_steered=False)
        for _ in range(TURNS):
            steers = session.chance.choices([0, 1, 3], [6, 3, 1])[0]
            for _ in range(steers):
                session.steer(hstar)
            if session.chance.random() < 0.08:
                serving.close()
                hstar = serving.enter_context(proxy(backend.url, tmp_path, **settings))
                session.seen["restart"] += 1
            session.grow()
            session.turn(hstar, steers > 0)
    record_property("seen", dict(session.seen))
    assert session.seen["brought back"]
    assert session.seen["compacted"] + session.seen["forced"]
