import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


# Not for the session: Playwright keeps an event loop running, which other tests cannot share.
@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())


@pytest.fixture
def page(browser):
    """A tab in which any script error, breach of the security policy or outside request fails the test."""
    tab, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    local = ("http://127.0.0.1:", "data:", "file:")
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    tab.on(
        "console",
        lambda line: line.type != "error" or "Failed to load" in line.text or faults.append(line.text),
    )
    yield tab
    tab.close()
    assert faults == []
