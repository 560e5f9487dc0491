import re
import shutil
import time

import pytest
from playwright.sync_api import expect

from densewatch.errors import StateError
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import report
from tests.api.service import SCANNER, office_with_a_scan, serving, work_through


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worked")
    work_through(StateDirectory(folder), "office", office_with_a_scan(), partitions=2)
    return folder


@pytest.fixture
def state(worked, tmp_path):
    """A copy for the test to change, whose worker seems alive and whose scan has only just ended."""
    state = StateDirectory(shutil.copytree(worked, tmp_path / "state"))
    restate(state, updated_at=time.time() + 3600, last_record_at=time.time() + 3600)
    return state


def restate(state, **fields):
    for store in state.partitions("office"):
        status = store.read_status()
        for name, value in fields.items():
            setattr(status, name, value)
        store.write_status(status)


def open_scan(page):
    scan = page.locator(".alert", has_text=SCANNER)
    scan.locator("summary").click()
    return scan


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def enter_token(page, token):
    page.locator("dialog input[type=password]").fill(token)
    press(page, "Use token")


def test_the_page_shows_what_the_api_knows(page, state):
    with serving(state) as api:
        page.goto(str(api.base_url))
        clusters = api.get("/v1/topics/office/clusters").json()["clusters"]
        expect(page.locator("#clusters tbody tr")).to_have_count(len(clusters))
        dns = page.locator("#clusters tr", has_text="udp/53").first
        expect(dns).to_contain_text(re.compile(r"DNS.*\d+ B.*\d+ ms.*10\.0\.0\.53"))
        expect(page.locator("#map")).to_contain_text(re.compile("1 kB.*DNS"))
        assert page.locator("#map .outliers").get_attribute("d")
        assert page.locator("#timeline .band").count() > len(clusters) / 2
        expect(page.locator("#partitions .chip")).to_have_text(["watching"] * 2)
        expect(page.locator("#headline")).to_contain_text("1open alert")
        expect(open_scan(page)).to_contain_text(re.compile(f"What stands out.*Sources{SCANNER}"))

        dns.click()
        expect(page.locator("#map .cluster:not(.dimmed)")).to_have_count(1)
        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_controls_ask_for_other_times_granularities_axes_and_themes(page, state):
    with serving(state) as api:
        page.goto(str(api.base_url))
        note = page.locator("#clusters-note")
        expect(note).to_contain_text("denstream")
        latest = note.inner_text()
        page.locator("#time").fill("2")
        expect(note).not_to_have_text(latest)
        page.locator("#time").press("End")
        expect(note).to_have_text(latest)
        with page.expect_response(re.compile(r"micro-clusters\?granularity=8$")) as finest:
            page.locator("#granularity").press("End")
        assert finest.value.ok

        page.locator("#y-axis").select_option(label="duration")
        expect(page.locator("#map")).to_contain_text("1 min")
        press(page, "Switch between light and dark")
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")


def test_an_operator_silences_an_alert_brings_it_back_accepts_it_and_undoes_that(page, state):
    with serving(state) as api:
        page.goto(str(api.base_url))
        scan, dialog = open_scan(page), page.locator("dialog")
        press(scan, "Silence")
        expect(dialog.get_by_label("Source")).to_have_value(SCANNER)
        dialog.get_by_label("Source").fill("not a network")
        press(dialog, "Silence")
        expect(dialog.get_by_role("alert")).to_contain_text("expected an address")
        dialog.get_by_label("Source").fill("10.66.0.0/16")
        dialog.get_by_label("Comment").fill("<b>pen test</b>")
        press(dialog, "Silence")
        expect(scan).to_have_count(0)
        expect(page.locator("#silences")).to_contain_text("<b>pen test</b>")

        press(page.locator("#silences"), "Remove")
        press(dialog, "Remove")
        for place, button in ((scan, "Undo acceptance"), (page.locator("#acceptances"), "Undo")):
            press(scan, "Accept as normal")
            press(dialog, "Accept")
            expect(scan.locator(".chip")).to_have_text("accepted")
            assert len(api.get("/v1/alerts?state=accepted").json()["items"]) == 1
            press(place, button)
            press(dialog, "Undo")
            expect(scan.locator(".chip")).not_to_have_text("accepted")
            expect(page.locator("#acceptances")).to_be_empty()


def test_a_link_from_a_notification_opens_its_alert_in_its_topic(page, state):
    report(state, topic="another")
    with serving(state) as api:
        page.goto(f"{api.base_url}?topic=office")
        expect(page.locator(".alert")).to_have_count(1)
        [alert] = api.get("/v1/alerts").json()["items"]
        page.goto(f"{api.base_url}#alert={alert['id']}")
        expect(page.locator(".alert[open]")).to_contain_text(alert["summary"])
        expect(page.locator("#topic")).to_have_value("office")


def test_the_page_asks_for_the_read_token_and_then_for_the_write_token(page, state):
    with serving(state, read_token="look", write_token="touch") as api:
        page.goto(str(api.base_url))
        enter_token(page, "guess")
        expect(page.get_by_role("alert")).to_contain_text("does not know")
        expect(page.locator("main")).to_be_hidden()
        enter_token(page, "look")
        scan = open_scan(page)
        press(scan, "Accept as normal")
        enter_token(page, "touch")
        press(page.locator("dialog"), "Accept")
        expect(scan.locator(".chip")).to_have_text("accepted")


def test_the_page_says_when_there_is_nothing_yet_and_when_it_is_warming_up(page, tmp_path):
    state = StateDirectory(tmp_path)
    with serving(state) as api:
        page.goto(str(api.base_url))
        expect(page.locator("#notices")).to_contain_text("Nothing to show yet")
        report(state, warm_up_progress=0.4, warm_up_waiting_for="600 more flows", partition_count=3)
        expect(page.locator("#notices")).to_contain_text(re.compile("partitions 1, 2.*40%.*600 more flows"))
        expect(page.locator("#map")).to_contain_text("No micro-clusters yet")
        expect(page.locator("#headline")).to_contain_text("not being judged")
        report(state, problem="the topic was recreated")
        expect(page.locator("#notices")).to_contain_text("the topic was recreated")
        expect(page.locator("#status")).to_have_text("Failing")


def test_the_page_says_when_the_worker_and_then_the_api_have_stopped(page, state):
    restate(state, updated_at=time.time() - 300)
    with serving(state) as api:
        page.goto(str(api.base_url))
        expect(page.locator("#notices")).to_contain_text("No worker has reported this topic for 5 min")
        expect(page.locator("#status")).to_have_text("Stale")
    expect(page.locator("#status")).to_have_text("Offline")
    expect(page.locator("#partitions .chip")).to_have_text(["stale"] * 2)


def test_the_page_says_when_the_sidecar_cannot_write(page, state, monkeypatch):
    def full():
        raise StateError("no space left")

    monkeypatch.setattr(state, "check_room", full)
    with serving(state) as api:
        page.goto(str(api.base_url))
        expect(page.locator("#notices")).to_contain_text(re.compile("Stale.*no space left"))
        expect(page.locator("#status")).to_have_text("Stale")


def test_only_the_pages_own_files_are_served(tmp_path):
    with serving(StateDirectory(tmp_path)) as api:
        assert "default-src 'none'" in api.get("/").headers["content-security-policy"]
        assert api.get("/assets/live.js").headers["content-type"].startswith("text/javascript")
        assert {api.get(f"/assets/{name}").status_code for name in ("..%2Frender.py", "no.js")} == {404}
