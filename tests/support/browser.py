"""hstar's pages in Chromium, used by keyboard.

To take the pictures in the docs again: SCREENSHOTS=FOLDER pytest tests/real/test_*_page.py
"""

import os
from contextlib import contextmanager

from playwright.sync_api import expect

WORKSPACES = {name: {"keys": [f"{name}-key"]} for name in ("dev", "idle")}
MOST_TABS = 150


def sign_in(page, key):
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")


@contextmanager
def visit(browser, hstar, key=None, path="/hstar/", width=1200, **options):
    """The page, which may load nothing from elsewhere and break no rule of its content security policy."""
    with browser.new_context(viewport={"width": width, "height": 600}, **options) as context:
        page, requested, complaints, errors = context.new_page(), set(), [], []
        page.on("request", lambda request: requested.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()
        page.goto(hstar.url + path)
        if key:
            sign_in(page, key)
        yield page
        assert [url for url in requested if not url.startswith(f"{hstar.url}/hstar/")] == []
        assert [text for text in complaints if "Content Security Policy" in text] == errors == []


def tick(page):
    """Let the page refresh itself."""
    page.clock.run_for(10_000)


def tab_to(page, control):
    element = control.element_handle()
    for _ in range(MOST_TABS):
        if element.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("the Tab key does not reach it")


def press(page, name, within=None):
    """Press one of a run's buttons, and wait until hstar has heard of it."""
    tab_to(page, (within or page).get_by_role("button", name=name))
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.keyboard.press("Enter")


def find(page, label, words):
    tab_to(page, page.get_by_label(label))
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(words)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def fits(page):
    """Nothing has to be scrolled to sideways."""
    wider = "[...document.querySelectorAll('main *')].some(e => e.getBoundingClientRect().right > innerWidth)"
    return not page.evaluate(wider)
