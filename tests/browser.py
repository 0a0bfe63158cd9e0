"""Headless Chromium that reaches nothing but loopback."""

import shutil
from contextlib import contextmanager

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


@contextmanager
def open_page(url):
    """The loaded page, and the URLs that it has asked for."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "install Chromium to run the slow suite"
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=FLAGS) as browser,
    ):
        page, requests = browser.new_page(viewport={"width": 1100, "height": 900}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page, requests
