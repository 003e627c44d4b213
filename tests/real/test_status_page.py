"""The status page and a run's page in Chromium, with keys on.

To take the pictures in the docs again: SCREENSHOTS=FOLDER pytest THIS_FILE
"""

import json
import os
from contextlib import ExitStack, contextmanager, suppress

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.support.agent import Agent, prompts_of
from tests.support.backend import simulated_backend
from tests.support.proxy import proxy
from tests.support.real import require
from tests.support.workload import prompts

WORKSPACES = {name: {"keys": [f"{name}-key"]} for name in ("dev", "idle")}
MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture(scope="module")
def hstar(browser, tmp_path_factory):
    with (
        simulated_backend() as backend,
        proxy(backend.url, tmp_path_factory.mktemp("state"), workspaces=WORKSPACES) as hstar,
    ):
        for seed, tokens in enumerate((130_000, 50_000, 90_000)):
            for messages in prompts(tokens, seed):
                hstar.chat(
                    messages, {"x-api-key": "dev-key"}, model="simulated", max_tokens=200
                ).raise_for_status()
        yield hstar


@contextmanager
def visit(browser, hstar, key, width=1200, **options):
    """The page, which may load nothing from elsewhere and break no rule of its content security policy."""
    login = {"username": "anyone", "password": key}
    size = {"width": width, "height": 600}
    with browser.new_context(http_credentials=login, viewport=size, **options) as context:
        page, requested, complaints = context.new_page(), set(), []
        page.on("request", lambda request: requested.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.clock.install()
        assert page.goto(f"{hstar.url}/hstar/").ok
        yield page
        assert [url for url in requested if not url.startswith(f"{hstar.url}/hstar/")] == []
        assert [text for text in complaints if "Content Security Policy" in text] == []


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def fits(page):
    """Nothing has to be scrolled to sideways."""
    wider = "[...document.querySelectorAll('main *')].some(e => e.getBoundingClientRect().right > innerWidth)"
    return not page.evaluate(wider)


def test_it_shows_what_was_learned_and_saved(browser, hstar):
    threshold = hstar.metric("hstar_profile_threshold_tokens", {"x-api-key": "dev-key"}, model="simulated")
    with visit(browser, hstar, "dev-key", java_script_enabled=False, device_scale_factor=1.5) as page:
        text = page.inner_text("body")
        assert "Learned from" in text
        assert f"Compact at, H*\n{threshold:,.0f}" in text
        assert "min instead of about" in text
        assert page.locator(".run").count() == 3
        assert page.locator(".prefill circle").count() > 20
        assert page.locator(".decode circle").count() > 20
        curve, mark = (page.locator(f".cost {part}").first.bounding_box() for part in (".fit", ".threshold"))
        assert curve["x"] < mark["x"] < curve["x"] + curve["width"]
        photograph(page, "status")


def test_another_workspace_sees_none_of_those_conversations(browser, hstar):
    with visit(browser, hstar, "idle-key") as page:
        assert "Waiting for the first request" in page.inner_text("body")
        assert page.locator(".run").count() == 0


def test_a_wrong_key_is_refused(browser, hstar):
    with browser.new_context(http_credentials={"username": "dev-key", "password": "wrong"}) as context:
        page = context.new_page()
        assert page.goto(f"{hstar.url}/hstar/").status == 401
        assert "The key is missing or wrong" in page.inner_text("main")


def test_signing_out_makes_the_browser_forget_the_key(browser, hstar):
    def status_of(page, path):
        """With nobody to ask for a key, Chromium may give up on the page instead."""
        with suppress(Error):
            return page.goto(f"{hstar.url}{path}").status
        return 401

    with browser.new_context() as context:
        context.new_page().goto(hstar.url.replace("//", "//anyone:dev-key@") + "/hstar/")
        page = context.new_page()
        assert status_of(page, "/hstar/") == 200
        assert "Workspace dev" in page.inner_text("header")
        assert status_of(page, page.get_by_text("Sign out").get_attribute("href")) == 401
        assert status_of(context.new_page(), "/hstar/") == 401


def test_it_follows_the_dark_theme_and_fits_a_phone(browser, hstar):
    with visit(browser, hstar, "dev-key", width=380, color_scheme="dark") as page:
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
        assert fits(page)
        photograph(page, "status-phone")


def test_a_name_is_shown_as_text(browser, tmp_path):
    with simulated_backend(model=MARKUP) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat(model=MARKUP).raise_for_status()
        with visit(browser, hstar, "no key needed") as page:
            assert MARKUP in page.inner_text(".run")
            assert MARKUP in page.inner_text(".profile")
            assert page.locator("img").count() == 0


def test_a_refresh_keeps_the_scroll_and_the_selection_and_shows_an_outage(browser, tmp_path):
    with simulated_backend() as backend, ExitStack() as serving:
        hstar = serving.enter_context(proxy(backend.url, tmp_path))
        hstar.chat(model="simulated")
        with visit(browser, hstar, "", width=380) as page:

            def refresh():
                with page.expect_event("requestfinished"):
                    page.clock.run_for(10_000)

            page.evaluate("scrollTo(0, 300)")
            hstar.chat("Another", model="simulated")
            refresh()
            expect(page.locator(".run")).to_have_count(2)
            assert page.evaluate("scrollY") == 300

            page.evaluate("getSelection().selectAllChildren(document.querySelector('.run code'))")
            selected = page.inner_text(".run code")
            hstar.chat("A third", model="simulated")
            refresh()
            assert page.evaluate("getSelection().toString()") == selected

            expect(page.get_by_role("alert")).to_be_hidden()
            serving.close()
            page.clock.run_for(10_000)
            expect(page.get_by_role("alert")).to_contain_text("out of date")


@pytest.mark.parametrize(("device", "width"), [("desktop", 1200), ("phone", 380)])
def test_a_dropped_line_is_found_and_brought_back(browser, tmp_path, device, width):
    settings = {"workspaces": WORKSPACES, "inspect": True, "threshold": 9000, "keep": 3000}
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **settings) as hstar:
        options = {"headers": {"x-api-key": "dev-key"}, "model": "simulated", "max_tokens": 20}
        agent = Agent(**options).work(hstar, 40)
        Agent(**options).work(hstar, 3)

        def next_prompt():
            agent.work(hstar, 1)
            return json.dumps(prompts_of(backend)[-1])

        prompt = next_prompt()
        lines = [line.strip() for line in agent.messages[9]["content"].splitlines()]
        lost = next(line for line in lines if line not in prompt)
        with visit(
            browser, hstar, "dev-key", width, has_touch=device == "phone", device_scale_factor=1.5
        ) as page:
            run = agent.noted("run")[0]
            page.get_by_label("Find a run").fill(run[:6])
            page.get_by_role("button", name="Find").click()
            expect(page.locator(".run")).to_have_count(1)
            page.get_by_role("link", name=run).click()
            page.get_by_label("Search the history").fill(lost)
            page.get_by_role("button", name="Search").click()
            expect(page.locator("#text .alert")).to_contain_text("No. The client sent it")
            assert fits(page)
            photograph(page, f"run-{device}")

            page.get_by_role("button", name="Keep this message").click()
            expect(page.locator(".pair")).to_contain_text("Kept from the next request on")
            assert lost in next_prompt()
            page.reload()
            expect(page.locator("#text .alert")).to_contain_text("Yes.")

            page.get_by_role("button", name="Restore the full history").click()
            expect(page.get_by_role("button", name="Resume compacting")).to_be_visible()
            assert next_prompt() == json.dumps(agent.messages[:-2])
