"""Steering at the window's edge: Chromium's keyboard, and a real llama-server's own counts."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.agent import Agent
from tests.support.backend import relaying
from tests.support.browser import photograph, press, tick, visit
from tests.support.pages import numbers_after, page_of, whole_in
from tests.support.proxy import eventually, proxy
from tests.support.real import llama_server

WINDOW = int(os.environ.get("STEERING_WINDOW", 8192))
USABLE, FULLEST = WINDOW * 3 // 4, WINDOW - 1024
LINES, STEP = WINDOW // 630, WINDOW // 23
"""A step's lines, and about its tokens."""
ONE_WORD = {"grammar": 'root ::= "ok"'}
"""An output cap would leave the prompt more of the window than agents do."""


@pytest.fixture(scope="module")
def upstream():
    with llama_server(window=WINDOW) as url, relaying(lambda wire: wire.relay(url)) as tap:
        yield tap


class Run:
    def __init__(self, upstream, hstar):
        self.upstream, self.hstar, self.agent = upstream, hstar, Agent(lines=LINES, model="slim", **ONE_WORD)

    def skip(self, steps):
        for _ in range(steps):
            self.agent.read(f"part{len(self.agent.messages)}")

    def step(self):
        """The server's count, and the messages that it got whole."""
        self.skip(1)
        self.tokens = self.agent.ask(self.hstar).json()["usage"]["prompt_tokens"]
        chats = (each for each in reversed(self.upstream.everything) if each.path == "/v1/chat/completions")
        self.whole = whole_in(next(chats).body["messages"], self.agent)
        return self.tokens, self.whole

    def until(self, tokens):
        while self.step()[0] < tokens:
            assert len(self.agent.messages) < 200


def banners(page, words):
    tick(page)
    expect(page.locator("#wishes")).not_to_contain_text("next request")
    expect(page.locator("#wishes")).to_contain_text(words)
    return page.inner_text("#wishes")


def test_no_button_takes_anything_away_and_every_banner_is_true(browser, upstream, tmp_path):
    with proxy(upstream.url, tmp_path, window=WINDOW, inspect=True, prewarm=False) as hstar:
        run = Run(upstream, hstar)
        run.step()
        run.agent.read("huge", lines=9 * LINES)
        run.skip(22)
        run.until(USABLE - 4 * STEP)
        assert run.agent.compactions
        with visit(browser, hstar, path=page_of(run.agent)) as page:
            expect(page.locator("#restore-effect")).to_contain_text(f"does not fit in {FULLEST:,}")
            expect(page.locator("#message-4-effect")).to_contain_text("Too large to keep")
            expect(page.locator("#message-4 button")).to_have_count(0)

            tokens, whole = run.tokens, run.whole
            press(page, "Restore the full history")
            expect(page.locator("#wishes")).to_contain_text("takes effect on the agent's next request")
            assert run.step()[0] > tokens + 1.5 * STEP
            assert len(run.whole - whole) > 2 and run.whole > whole
            told = banners(page, "does not have the full history")
            lacking = numbers_after("lacks", told) | numbers_after("part of", told)
            assert lacking == set(range(len(run.agent.messages) - 1)) - run.whole

            whole = run.whole
            expect(page.locator("#message-8-effect")).to_contain_text("takes nothing away")
            press(page, "Keep this message", page.locator("#message-8"))
            assert run.step()[1] > whole | {8}
            banners(page, "Kept whole at your request: #8.")
            photograph(page, "steering")

            compactions, sizes = run.agent.compactions, []
            while run.agent.compactions == compactions:
                sizes.append(run.tokens)
                run.step()
            assert max(USABLE, FULLEST - 2 * STEP) < sizes[-1] <= FULLEST
            assert 8 in run.whole
            tick(page)
            expect(page.locator(".compaction").first).to_contain_text("outgrew the window")

            press(page, "Resume compacting")
            press(page, "Stop compacting this run")
            run.step()
            assert "full history" not in banners(page, f"only if it outgrows the window: past {FULLEST:,}")


def test_one_hstars_page_restores_anothers_run_up_to_the_edge(browser, upstream, tmp_path):
    settings = {"window": WINDOW, "prewarm": False}
    with (
        proxy(upstream.url, tmp_path, **settings) as first,
        proxy(upstream.url, tmp_path, **settings) as second,
    ):
        run = Run(upstream, second)
        run.step()
        run.skip(16)
        while not run.agent.compactions:
            run.step()
        eventually(lambda: "Removed #" in first.http.get(page_of(run.agent)).text)
        with visit(browser, first, path=page_of(run.agent)) as page:
            expect(page.locator("#restore-effect")).to_contain_text("The model gets the full history")
            press(page, "Restore the full history")
            assert run.step()[1] == set(range(len(run.agent.messages) - 1))
            assert run.tokens > USABLE
            eventually(lambda: "has the full history" in first.http.get(page_of(run.agent)).text)
            banners(page, "The model has the full history.")
