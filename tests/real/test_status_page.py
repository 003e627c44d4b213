"""The status page in Chromium."""

import signal
import time
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from hstar.settings import Settings
from hstar.store.factory import open_store
from tests.support.backend import refuses, says, scripted, simulated_backend
from tests.support.browser import WORKSPACES, find, fits, photograph, sign_in, tab_to, tick, visit
from tests.support.ledger import row
from tests.support.proxy import eventually, proxy, serve_process
from tests.support.workload import prompts

MARKUP = "<img src=x>"
JOBS = [
    ("claude-cli/2.1", "/srv/billing", "Find out why the nightly export drops rows, and fix it.", 130_000),
    ("codex_cli_rs/0.9", "/srv/shop", "Move the cart to the new pricing API.", 50_000),
    ("opencode/1.2", "/srv/search", "Make the indexer survive a restart.", 90_000),
]


@pytest.fixture(scope="module")
def hstar(browser, tmp_path_factory):
    settings = {"workspaces": WORKSPACES, "inspect": True, "price_per_hour": 0.6, "currency": "EUR"}
    with (
        simulated_backend() as backend,
        proxy(backend.url, tmp_path_factory.mktemp("state"), **settings) as hstar,
    ):
        for seed, (client, folder, task, tokens) in enumerate(JOBS):
            for system, _, *steps in prompts(tokens, seed):
                system = system | {"content": f"{system['content']}\nWorking directory: {folder}"}
                messages = [system, {"role": "user", "content": task}, *steps]
                headers = {"x-api-key": "dev-key", "user-agent": client}
                hstar.chat(messages, headers, model="simulated", max_tokens=200).raise_for_status()
        yield hstar


def test_it_shows_what_was_learned_and_saved(browser, hstar):
    threshold = hstar.metric("hstar_profile_threshold_tokens", {"x-api-key": "dev-key"}, model="simulated")
    with visit(browser, hstar, "dev-key", java_script_enabled=False, device_scale_factor=1.5) as page:
        text = page.inner_text("body")
        assert "Learned from" in text
        assert f"Compact at, H*\n{threshold:,.0f}" in text
        assert "min instead of about" in text
        expect(page.locator(".tile", has_text="Cost")).to_contain_text(" EUR")
        expect(page.locator(".cost")).to_contain_text("% more time")
        assert page.locator(".run").count() == 3
        assert page.locator(".prefill circle").count() > 20
        assert page.locator(".decode circle").count() > 20
        curve, mark = (page.locator(f".cost {part}").first.bounding_box() for part in (".fit", ".threshold"))
        assert curve["x"] < mark["x"] < curve["x"] + curve["width"]
        photograph(page, "status")


def test_a_run_is_found_by_its_task_folder_or_client(browser, hstar):
    with visit(browser, hstar, "dev-key") as page:
        for words in ("CART pricing", "/srv/shop", "codex"):
            find(page, "Find a run", words)
            expect(page.locator(".run")).to_contain_text("Move the cart to the new pricing API.")
            expect(page.locator(".run")).to_contain_text("Codex in /srv/shop")
        tab_to(page, page.locator(".run a"))
        page.keyboard.press("Enter")
        expect(page.locator("header")).to_contain_text("Codex in /srv/shop")


def test_another_workspace_sees_none_of_those_conversations(browser, hstar):
    with visit(browser, hstar, "idle-key") as page:
        assert "Waiting for the first request" in page.inner_text("body")
        assert page.locator(".run").count() == 0


def test_it_follows_the_dark_theme_and_fits_a_phone(browser, hstar):
    with visit(browser, hstar, "dev-key", width=380, color_scheme="dark") as page:
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
        assert fits(page)
        photograph(page, "status-phone")


def test_a_wrong_key_is_explained_and_signing_out_always_works(browser, hstar):
    with visit(browser, hstar, "dev-key") as page:
        link = hstar.url + page.locator(".run a").first.get_attribute("href") + "?q=indexer"
        for _ in range(2):
            tab_to(page, page.get_by_role("link", name="Sign out"))
            page.keyboard.press("Enter")
            expect(page.get_by_label("Key")).to_be_visible()
            assert page.goto(link).status == 401
            sign_in(page, "dev-kay")
            expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
            photograph(page, "sign-in")
            sign_in(page, "dev-key")
            assert page.url == link
        assert "dev-key" not in str(page.context.cookies())
        assert page.evaluate("document.cookie") == ""


def test_a_withdrawn_key_takes_the_data_off_the_screen(browser, tmp_path):
    config = tmp_path / "hstar.yaml"
    config.write_text("workspaces: {dev: {keys: [old-long-key, new-long-key]}}")
    with scripted() as backend, serve_process(backend.url, tmp_path, "--config", config) as hstar:
        hstar.chat(headers={"x-api-key": "old-long-key"})
        with visit(browser, hstar, "old-long-key") as page:
            expect(page.locator(".run")).to_have_count(1)
            config.write_text("workspaces: {dev: {keys: [new-long-key]}}")
            hstar.process.send_signal(signal.SIGHUP)
            eventually(lambda: hstar.http.get("/hstar/", auth=("", "old-long-key")).status_code == 401)
            tick(page)
            expect(page.get_by_role("alert")).to_contain_text("its key was withdrawn")
            expect(page.locator(".run")).to_have_count(0)
            sign_in(page, "new-long-key")
            expect(page.locator(".run")).to_have_count(1)


def test_a_name_is_shown_as_text(browser, tmp_path):
    with simulated_backend(model=MARKUP) as backend, proxy(backend.url, tmp_path, inspect=True) as hstar:
        hstar.chat(MARKUP, {"user-agent": MARKUP}, model=MARKUP).raise_for_status()
        with visit(browser, hstar) as page:
            assert page.inner_text(".run").count(MARKUP) == 3
            assert MARKUP in page.inner_text(".profile")
            assert page.locator("img").count() == 0


def test_times_are_in_the_browsers_zone_and_are_found_so(browser, tmp_path):
    noon = (time.time() // 86_400 - 1) * 86_400 + 12 * 3600
    with closing(open_store(Settings(state_dir=tmp_path))) as store:
        store.add_rows(
            [row(workspace="default", run=name, time=noon + at) for name, at in [("a", 0), ("b", 7200)]]
        )
    with (
        scripted() as backend,
        proxy(backend.url, tmp_path) as hstar,
        visit(browser, hstar, timezone_id="Asia/Tokyo") as page,
    ):
        find(page, "Find a run", "21:00:00")
        expect(page.locator(".run time")).to_have_text(time.strftime("%d %b 21:00:00", time.gmtime(noon)))


def test_a_refresh_keeps_focus_typing_selection_and_scroll(browser, tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        first = [{"role": "user", "content": "First"}]
        run = hstar.chat(first).headers["x-hstar-run"]
        with visit(browser, hstar, width=380) as page:
            link, box = page.get_by_role("link", name=run), page.get_by_label("Find a run")

            def refreshed(task, runs):
                hstar.chat(task)
                tick(page)
                expect(page.locator(".run")).to_have_count(runs)

            page.evaluate("scrollTo(0, 100)")
            refreshed("Second", 2)
            assert page.evaluate("scrollY") == 100

            tab_to(page, box)
            page.keyboard.type("half a wor")
            refreshed("Third", 3)
            expect(box).to_be_focused()
            expect(box).to_have_value("half a wor")

            tab_to(page, link)
            link.locator("code").evaluate("code => getSelection().selectAllChildren(code)")
            hstar.chat("Fourth")
            refreshed(
                [*first, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "More"}], 4
            )
            expect(page.locator(".run").first).to_contain_text(run)
            expect(link).to_be_focused()
            assert page.evaluate("getSelection().toString()") == run


def test_a_dead_server_and_a_dead_hstar_show_while_the_page_is_in_use(browser, tmp_path):
    with ExitStack() as upstream, ExitStack() as serving:
        hstar = serving.enter_context(proxy(upstream.enter_context(simulated_backend()).url, tmp_path))
        hstar.chat(model="simulated")
        with visit(browser, hstar, width=380) as page:
            tab_to(page, page.get_by_label("Find a run"))
            page.keyboard.type("x")
            page.evaluate("getSelection().selectAllChildren(document.querySelector('.facts'))")
            page.evaluate("scrollTo(0, document.body.scrollHeight)")
            expect(page.locator(".up")).to_have_count(1)
            upstream.close()
            tick(page)
            expect(page.get_by_text("does not answer")).to_be_in_viewport(ratio=1)
            expect(page.locator(".up")).to_have_count(0)
            assert page.evaluate("scrollY") > 600

            serving.close()
            tick(page)
            expect(page.get_by_text("hstar has stopped answering")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("status", [404, 500])
def test_a_failed_first_request_leaves_the_steps_and_says_why(browser, tmp_path, status):
    with scripted(default=refuses(status)) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat()
        with visit(browser, hstar) as page:
            expect(page.locator(".welcome")).to_contain_text("hstar run -- COMMAND")
            expect(page.locator("#failure")).to_contain_text(f"The server answered {status}.")
            expect(page.locator("#faults")).to_contain_text("lists its models, but failed its latest")
            expect(page.locator(".up")).to_have_count(0)
            photograph(page, "first-failure")

            backend.default = says()
            hstar.chat()
            tick(page)
            expect(page.locator(".up")).to_have_count(1)
            expect(page.locator(".welcome, #faults p")).to_have_count(0)


def test_totals_and_finished_runs_hold_past_any_number_of_requests(browser, tmp_path):
    def add(run, turns, **fields):
        with closing(open_store(Settings(state_dir=tmp_path))) as store:
            store.add_rows([row(workspace="default", run=run, input_tokens=9, **fields)] * turns)

    add("finished", 100, time=time.time() - 7200, action="compact", estimated_seconds_saved=6)
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar, visit(browser, hstar) as page:
        figures = page.locator("#run-finished dd").all_inner_texts()
        add("busy", 5100)
        tick(page)
        expect(page.locator(".tile", has_text="Requests")).to_contain_text("5,200")
        expect(page.locator(".tile", has_text="Time saved")).to_contain_text("10.0 min")
        assert page.locator("#run-finished dd").all_inner_texts() == figures


def test_a_key_that_is_held_to_one_model_is_shown_only_that(browser, tmp_path):
    workspaces = {"ci": {"keys": ["ci-key"], "model": "small"}, "dev": {"keys": ["dev-key"]}}
    with simulated_backend(model="small.gguf") as small, simulated_backend(model="secret") as secret:
        settings = {
            "upstreams": {"private": {"url": secret.url}},
            "models": {"secret": {"upstream": "private"}},
        }
        with proxy(small.url, tmp_path, workspaces=workspaces, **settings) as hstar:
            for key, model in (("ci-key", "small"), ("dev-key", "secret")):
                hstar.chat("Hello " * 500, {"x-api-key": key}, model=model).raise_for_status()
            eventually(lambda: hstar.metric("hstar_profile_info", {"x-api-key": "dev-key"}) == 2)
            for key, sees_all in (("ci-key", False), ("dev-key", True)):
                with visit(browser, hstar, key) as page:
                    routes = ("/metrics", "/v1/models")
                    shown = page.content() + "".join(
                        hstar.http.get(each, headers={"x-api-key": key}).text for each in routes
                    )
                assert small.url in shown
                assert 'model="small.gguf",outcome="ok",workspace="ci"' in shown
                assert 'hstar_profile_observations{model="small.gguf"' in shown
                assert [each in shown for each in ("secret", "private", secret.url, '"dev"')] == [
                    sees_all
                ] * 4
