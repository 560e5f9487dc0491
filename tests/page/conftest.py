import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from densewatch.analysis.run import analyze_files
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.tally import Tally
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import START, report
from tests.api.network import DESK, FLOWS, INVENTORY, work
from tests.api.service import messages_of, office_with_a_scan, serving, work_through
from tests.page.steps import MARKUP, keep_alive, report_hosts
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
    tab, faults = browser.new_page(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Tokyo"), []
    local = ("http://127.0.0.1:", "data:", "file:", "blob:")
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    tab.on(
        "console",
        lambda line: line.type != "error" or "Failed to load" in line.text or faults.append(line.text),
    )
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture(scope="session")
def worked(tmp_path_factory):
    state = StateDirectory(tmp_path_factory.mktemp("worked"))
    work_through(state, "office", office_with_a_scan(), partitions=2)
    state.journal.close()
    return state.root


@pytest.fixture(scope="module")
def office(worked, tmp_path_factory):
    """The API over an office's half hour with a scan, for tests that change nothing."""
    state = StateDirectory(shutil.copytree(worked, tmp_path_factory.mktemp("office") / "state"))
    keep_alive(state)
    with serving(state) as api:
        yield api


@pytest.fixture
def state(tmp_path):
    """A topic that is being judged, and has no alert."""
    state = StateDirectory(tmp_path / "state")
    report(state, topic="office", at=1800, tally=Tally(accepted=100, judged=80, judged_since=START + 600))
    report_hosts(state)
    keep_alive(state)
    return state


@pytest.fixture
def api(state):
    with serving(state) as api:
        yield api


@pytest.fixture(scope="session")
def worked_network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    (folder / "names.csv").write_text(f"{INVENTORY}{DESK},{MARKUP},desks\n", "utf-8")
    (folder / "flows.json").write_bytes(b"\n".join(messages_of(FLOWS)))
    analyze_files([folder / "flows.json"], StreamOptions(), folder / "out", inventory=folder / "names.csv")
    work(StateDirectory(folder / "state")).journal.close()
    return folder


@pytest.fixture(scope="module")
def network(worked_network, tmp_path_factory):
    """The URLs of the live page and of a report, both on the same desks and cameras."""
    folder = shutil.copytree(worked_network, tmp_path_factory.mktemp("network") / "copy")
    with serving(StateDirectory(folder / "state"), inventory=folder / "names.csv") as api:
        yield {"live": str(api.base_url), "report": (folder / "out" / "report.html").as_uri()}
