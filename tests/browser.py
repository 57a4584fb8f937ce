"""Opening a page in headless Chromium, to see what it does."""

import os
import shutil
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from playwright.sync_api import Page, sync_playwright

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Visit(NamedTuple):
    """An open page, the other addresses that it asked for, and what it logged or raised."""

    page: Page
    requests: list[str]
    errors: list[str]


def visit(browser, path):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto(path.as_uri(), wait_until="networkidle")
    # The network is idle while a large page is still being parsed.
    page.wait_for_load_state("load")
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return Visit(page, [url for url in requests if url != path.as_uri()], errors)


@contextmanager
def chromium():
    """Yield a browser, or skip the test where there is none."""
    if (program := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as driver:
        # Chromium's sandbox does not start as root.
        yield driver.chromium.launch(
            executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0
        )
