"""Every test in this folder needs scripts/install-servers, so `-m "not real"` leaves them all out."""

from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.real import require


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.real)


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright holds the thread's event loop while it lasts."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))
