"""A run's page in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.agent import Agent, prompts_of
from tests.support.backend import scripted, simulated_backend, tool_call
from tests.support.browser import WORKSPACES, find, fits, photograph, press, tab_to, tick, visit
from tests.support.pages import page_of
from tests.support.proxy import eventually, proxy
from tests.support.redis_server import redis_server

SETTINGS = {"inspect": True, "threshold": 9000, "keep": 3000}
SEARCH = "Search the history"


@pytest.fixture(scope="module")
def backend():
    with simulated_backend() as backend:
        yield backend


def working(hstar, turns, **options):
    return Agent(model="simulated", max_tokens=20, **options).work(hstar, turns)


@pytest.mark.parametrize(("device", "width"), [("desktop", 1200), ("phone", 380)])
def test_a_dropped_line_is_found_and_brought_back(browser, backend, tmp_path, device, width):
    with proxy(backend.url, tmp_path, workspaces=WORKSPACES, **SETTINGS) as hstar:
        system = "You are a careful engineer.\nWorking directory: /srv/billing"
        agent = working(
            hstar, 40, system=system, headers={"x-api-key": "dev-key", "user-agent": "opencode/1.2"}
        )

        def next_prompt():
            agent.work(hstar, 1)
            return json.dumps(prompts_of(backend)[-1])

        prompt = next_prompt()
        lines = [line.strip() for line in agent.messages[9]["content"].splitlines()]
        lost = next(line for line in lines if line not in prompt)
        with visit(browser, hstar, "dev-key", page_of(agent), width, device_scale_factor=1.5) as page:
            find(page, SEARCH, lost)
            expect(page.locator("#text .alert")).to_contain_text("No. The client sent it")
            assert fits(page)
            photograph(page, f"run-{device}")

            press(page, "Keep this message")
            expect(page.get_by_role("button", name="Stop keeping it")).to_be_focused()
            assert lost in next_prompt()
            tick(page)
            expect(page.locator("#text .alert")).to_contain_text("Yes.")

            press(page, "Restore the full history")
            expect(page.get_by_role("button", name="Resume compacting")).to_be_visible()
            assert next_prompt() == json.dumps(agent.messages[:-2])


@pytest.mark.parametrize("script", [True, False])
def test_keep_stays_at_its_message(browser, backend, tmp_path, script):
    with proxy(backend.url, tmp_path, **SETTINGS) as hstar:
        agent = working(hstar, 20)
        with visit(browser, hstar, path=page_of(agent), java_script_enabled=script) as page:
            message = page.locator("#message-12")
            message.get_by_role("button").focus()
            top = message.bounding_box()["y"]
            press(page, "Keep this message", message)
            expect(message.get_by_role("button", name="Stop keeping it")).to_be_in_viewport()
            if script:
                assert message.bounding_box()["y"] == pytest.approx(top, abs=2)
                page.keyboard.press("Tab")
                page.keyboard.press("Enter")
                agent.work(hstar, 1)
                tick(page)
                expect(page.locator(".tile", has_text="Requests")).to_contain_text("21")
                expect(message.locator("details[open] summary")).to_be_focused()


def test_search_finds_text_that_json_escapes(browser, tmp_path):
    text = 'say "héllo" to C:\\new\\table\n\tand then go'
    nested = json.dumps({"edits": [{"new": text}]})
    for_each = {
        "nested": (nested, "Done"),
        "twice": (json.dumps({"body": nested}), "Done"),
        "result": ("{}", nested),
    }
    with scripted() as backend, proxy(backend.url, tmp_path, **SETTINGS) as hstar:
        for task, (arguments, result) in for_each.items():
            agent = Agent(task)
            agent.messages += [
                {"role": "assistant", "tool_calls": [tool_call(arguments)]},
                {"role": "tool", "tool_call_id": "call_1", "content": result},
            ]
            agent.ask(hstar)
            with visit(browser, hstar, path=page_of(agent)) as page:
                for words, answer in [(" ".join(text.split()), "Yes."), ('say "héllo" to D:', "No.")]:
                    find(page, SEARCH, words)
                    expect(page.locator("#text .alert b")).to_have_text(answer)


def test_a_long_message_says_where_it_stops_and_can_be_read_whole(browser, tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, inspect=True) as hstar:
        agent = Agent("word " * 30_000 + "<b>the end</b>")
        agent.ask(hstar)
        with visit(browser, hstar, path=page_of(agent)) as page:
            tab_to(page, page.get_by_text("The first 100,000 of its 150,014 characters"))
            page.keyboard.press("Enter")
            tab_to(page, page.get_by_role("link", name="All of it"))
            with page.expect_navigation():
                page.keyboard.press("Enter")
            assert page.inner_text("body").endswith("word <b>the end</b>")


def test_each_compaction_tells_what_it_took_from_the_prompt_before(browser, backend, tmp_path):
    with proxy(backend.url, tmp_path, prewarm=False, **SETTINGS) as hstar:
        agent = working(hstar, 40)
        turn, (before, after) = agent.compactions[-1], prompts_of(backend)[agent.compactions[-1] - 41 :][:2]
        assert len(agent.compactions) >= 3
        ids_before, ids_after = ({each.get("tool_call_id") for each in prompt} for prompt in (before, after))
        gone = [
            at
            for at, each in enumerate(agent.messages[1:])
            if each.get("tool_call_id") in ids_before - ids_after
        ]
        with visit(browser, hstar, path=page_of(agent)) as page:
            latest = page.locator(".compaction").first
            expect(latest).to_contain_text(f"Turn {turn + 1}:")
            first, last = map(int, re.search(r"Removed #(\d+)–(\d+)\.", latest.inner_text()).groups())
            assert first == gone[0] - 1
            assert last in (gone[-1], gone[-1] + 2)  # the newest step but one was never in a prompt before
            stayed_and_went = latest.locator("td:nth-of-type(-n + 2)").all_inner_texts()
            size_before = re.search(r"([\d,]+) →", latest.inner_text())[1]
        assert sum(int(each.replace(",", "")) for each in stayed_and_went) == pytest.approx(
            int(size_before.replace(",", "")), rel=0.1
        )


def test_with_redis_down_a_run_is_not_said_to_be_unknown(browser, backend, tmp_path):
    with redis_server(tmp_path) as redis, proxy(backend.url, tmp_path, store_url=redis.url) as hstar:
        agent = working(hstar, 2)
        eventually(lambda: redis.client.zcard("hstar:ledger") == 2)
        with visit(browser, hstar, path=page_of(agent)) as page:
            redis.stop()
            tick(page)
            expect(page.locator("#stale")).to_contain_text("The store is failing")
            assert page.reload().status == 503
            expect(page.locator("main")).to_contain_text("The store is failing")
