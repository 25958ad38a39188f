"""A browser with no network."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def offline_page(path):
    """Its `events` are the requests, messages, dialogs and errors."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_context(offline=True).new_page()
        page.events = []
        for kind in ("request", "console", "dialog", "pageerror"):
            page.on(kind, lambda event: page.events.append(getattr(event, "url", event)))
        page.goto(path.as_uri())
        yield page
        browser.close()
