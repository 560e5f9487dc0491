"""The page says when it cannot be trusted, and recovers when it can."""

import re
import time

from playwright.sync_api import expect

from densewatch.errors import StateError
from densewatch.pipeline.tally import RejectedRecord, Tally
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import report
from tests.api.service import serving
from tests.page.steps import MARKUP, follow, refresh, report_hosts, restate


def test_the_page_says_when_there_is_nothing_yet_and_when_it_is_warming_up(page, tmp_path):
    state = StateDirectory(tmp_path)
    with serving(state) as api:
        page.goto(str(api.base_url))
        expect(page.locator("#notices")).to_contain_text("Nothing to show yet")
        report(state, warm_up_progress=0.4, warm_up_waiting_for="600 more flows", partition_count=3)
        refresh(page)
        expect(page.locator("#notices")).to_contain_text(re.compile("partitions 1, 2.*40%.*600 more flows"))
        expect(page.locator("#map-panel")).to_contain_text("No micro-clusters yet")
        expect(page.locator("#alert-figure")).to_contain_text("No flow has been judged")
        report(state, problem="the topic was recreated")
        refresh(page)
        expect(page.locator("#notices")).to_contain_text("the topic was recreated")
        expect(page.get_by_role("status")).to_have_text("Failing")


def test_the_page_says_when_the_worker_and_then_the_api_have_stopped(page, state):
    restate(state, updated_at=time.time() - 7200)
    with serving(state) as api:
        page.goto(f"{api.base_url}#view=status")
        expect(page.locator("#notices")).to_contain_text("No worker has reported this topic for 2 h")
        expect(page.locator("#status")).to_have_text("Stale")
    refresh(page)
    expect(page.locator("#status")).to_have_text("Offline")
    expect(page.locator("#notices")).to_contain_text(re.compile("cannot be reached.*What you see is from"))
    expect(page.locator("#partitions .chip")).to_have_text(["stale"])


def test_the_page_says_when_the_sidecar_cannot_write(page, state, monkeypatch):
    def full():
        raise StateError("no space left")

    monkeypatch.setattr(state, "check_room", full)
    with serving(state) as api:
        page.goto(str(api.base_url))
        expect(page.locator("#notices")).to_contain_text(re.compile("Stale.*no space left"))
        expect(page.locator("#status")).to_have_text("Stale")


def test_a_request_that_timed_out_is_tried_again_after_the_usual_pause(page, api):
    held = []
    page.clock.install()
    page.add_init_script("""AbortSignal.timeout = (ms) => {
        const control = new AbortController();
        setTimeout(() => control.abort(new DOMException("", "TimeoutError")), ms);
        return control.signal;
    }""")
    page.route("**/v1/status?", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/status?"):
        page.goto(str(api.base_url))
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 10)
    page.clock.run_for(100)
    expect(page.locator("#notices")).to_contain_text("did not answer within 10 s")
    with page.expect_request("**/v1/status?"):
        page.clock.run_for(2000)
    page.clock.resume()
    expect(page.locator("#judged-figure")).to_contain_text("80")
    expect(page.locator("#status")).not_to_have_text("Offline")
    held[0].abort()


def test_a_route_that_fails_is_named_and_holds_up_no_other(page, api):
    page.route("**/clusters?*", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.goto(str(api.base_url))
    expect(page.locator("#map-panel")).to_contain_text("HTTP status 502")
    expect(page.locator("#alerts")).to_contain_text("No alerts")
    page.route("**/alerts?*", lambda route: route.abort())
    refresh(page)
    expect(page.locator("#notices")).to_contain_text("Part of this page is not current")


def test_rejected_records_get_a_banner_that_leads_to_them(page, state, api):
    bad = RejectedRecord(7, "malformed", "not JSON", MARKUP)
    restate(
        state, tally=Tally(accepted=10_000, rejected=50, latest_rejected=[bad]), recent_rejected_share=0.5
    )
    page.goto(str(api.base_url))
    expect(page.locator("#notices")).to_contain_text("50 records rejected (0.5%, and lately up to 50%)")
    follow(page.locator("#notices"), "Details")
    expect(page.locator("#rejected")).to_contain_text(f"malformed: not JSON{MARKUP}")


def test_inactive_rules_home_networks_and_wrong_clocks_are_shown(page, state, api):
    clocks = {"10.0.0.1": 3600.0, "10.0.0.2": -90.0}
    report_hosts(
        state, inactive_rules={"lateral": 7200.0}, learning_rules={"scan": 60.0}, clock_errors=clocks
    )
    page.goto(str(api.base_url))
    expect(page.locator("#alerts")).to_contain_text("Not yet active: lateral movement")
    expect(page.locator("#notices")).to_contain_text("2 exporters have wrong clocks. 10.0.0.1 is 1 h slow")
    follow(page.locator("#notices"), "Details")
    for text in (
        "10.0.0.0/8",
        "Lateral movement: needs 2 h",
        "learningScan: needs 1 min",
        "0.2: 1.5 min fast",
    ):
        expect(page.locator("#host-stage")).to_contain_text(text)


def test_only_the_pages_own_files_are_served(tmp_path):
    with serving(StateDirectory(tmp_path)) as api:
        assert "default-src 'none'" in api.get("/").headers["content-security-policy"]
        assert api.get("/assets/live.js").headers["content-type"].startswith("text/javascript")
        assert {api.get(f"/assets/{name}").status_code for name in ("..%2Frender.py", "no.js")} == {404}
