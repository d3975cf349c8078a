"""A real browser that can reach only files and this machine's own servers."""

import shutil
from contextlib import contextmanager

import pytest

PHONE, LAPTOP = 390, 1366


@contextmanager
def browser_page(width: int = LAPTOP):
    if not (
        program := next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
        )
    ):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=program).new_context(
            viewport={"width": width, "height": 800}
        )
        context.set_default_timeout(120_000)
        context.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:", "data:")),
            lambda route: route.abort(),
        )
        yield context.new_page()
