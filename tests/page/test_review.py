"""From an alert to a decision."""

import csv
import re
from datetime import datetime

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from densewatch.findings import Gauge
from tests.alerts.examples import START, eventually, report
from tests.api.service import serving
from tests.page.steps import MARKUP, follow, press, raise_alerts, refresh, scan


@pytest.fixture
def alert(page, state, api):
    """An open alert, on show."""
    [alert] = raise_alerts(state, api, scan())
    page.goto(f"{api.base_url}#alert={alert['id']}")
    return alert


def enter_token(page, token):
    page.locator("dialog input[type=password]").fill(token)
    press(page, "Use token")


def test_an_alert_shows_its_measure_against_the_limit_and_its_flows(page, alert):
    expect(page.locator("#gauge")).to_contain_text(re.compile("Ports tried .in a minute.*peak 30.*limit 20"))
    limit = float(page.locator("#gauge line.limit").get_attribute("y1"))
    first, last = (float(mark.get_attribute("cy")) for mark in page.locator("#gauge circle").all())
    assert last < limit < first
    row = page.locator("#flows tbody tr").nth(1)
    expect(row).to_contain_text(re.compile(r"21:55:00tcp10\.7\.0\.1:5000010\.9\.0\.9:22.*0@22"))

    with page.expect_download() as download:
        press(page, "Download CSV")
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [(row["dst_port"], row["offset"]) for row in rows] == [(port, port) for port in ("21", "22", "23")]
    assert rows[0]["time"].startswith("2020-09-13T12:55:00")


def test_what_stands_out_has_whole_counts_and_no_usual_that_was_never_measured(page, state, api):
    first, second = scan(), scan()
    gauge = Gauge("visits", "a day", 20.0, None, None, ((START + 1700, 417.2),))
    beacon = replace(first.episode, id="beacon", rule="beacon", gauge=gauge)
    state.journal.add_findings([first, replace(second, episode=beacon)])
    [alert] = eventually(
        lambda: [one for one in api.get("/v1/alerts").json()["items"] if len(one["rules"]) == 2], 20
    )
    page.goto(f"{api.base_url}#alert={alert['id']}")
    expect(page.locator("#explanation tbody td")).to_have_text(
        ["ports tried, in a minute", "30", "3", "visits, a day", "417", "none known"]
    )


def test_a_download_holds_no_formula(page, api):
    page.goto(str(api.base_url))
    with page.expect_download() as download:
        page.evaluate("""import("./assets/flows.js").then(({ downloadButton }) =>
            downloadButton([{ offset: 1, record: { '=1+"1"': -2.5, "a,b": "@x" } }], "x.csv").click())""")
    rows = list(csv.reader(download.value.path().read_text().splitlines()))
    assert rows == [['\'=1+"1"', "a,b", "offset"], ["-2.5", "'@x", "1"]]


def test_each_verdict_is_given_with_a_comment_and_can_be_undone(page, api, alert):
    detail, dialog = page.locator("#alert"), page.locator("dialog")
    for action, verdict in (
        ("Acknowledge", "acknowledged"),
        ("Confirm as hostile", "confirmed"),
        ("Accept as normal", "accepted"),
    ):
        press(detail, action)
        dialog.get_by_label("Comment").fill(f"{verdict} {MARKUP}")
        press(dialog, action.split()[0])
        expect(detail).to_contain_text(f"{verdict} {MARKUP}")
        assert api.get(f"/v1/alerts/{alert['id']}").json()["review"]["verdict"] == verdict
    press(detail, "Undo verdict")
    press(dialog, "Undo")
    expect(detail).to_contain_text("unreviewed")

    api.post(f"/v1/alerts/{alert['id']}/accept")
    follow(page, "All alerts")
    press(page.locator("#reviews"), "Undo")
    press(dialog, "Undo")
    expect(page.locator("#reviews")).to_contain_text("Nothing has been accepted")


def test_a_verdict_in_bulk_reaches_only_the_selected_alerts_on_show(page, state, api):
    raise_alerts(state, api, scan("10.7.0.1"), scan("10.7.0.2"), scan("10.7.0.3", severity="info"))
    page.goto(f"{api.base_url}#view=alerts")
    page.get_by_label("Select all").check()
    expect(page.locator(".bulk")).to_contain_text("3 selected")  # the rows are ticked a frame later
    page.locator(".alert", has_text="10.7.0.2").get_by_role("checkbox").uncheck()
    page.get_by_label("Severity").select_option("critical")
    expect(page.locator(".bulk")).to_contain_text("1 selected")
    page.locator(".alert", has_text="10.7.0.2").get_by_role("checkbox").check()
    expect(page.locator(".bulk")).to_contain_text("2 selected")
    press(page.locator(".bulk"), "Acknowledge")
    press(page.locator("dialog"), "Acknowledge")
    expect(page.locator(".alert", has_text="acknowledged")).to_have_count(2)
    assert [one["host"] for one in api.get("/v1/alerts?review=unreviewed").json()["items"]] == ["10.7.0.3"]


def test_scrolling_focus_and_a_click_under_way_survive_alerts_that_grow_and_arrive(page, state, api):
    raise_alerts(state, api, *(scan(f"10.7.0.{host}", at=1700 + host) for host in range(10, 40)))
    page.goto(f"{api.base_url}#view=alerts")
    row = page.locator(".alert a", has_text="10.7.0.20 ")
    row.focus()
    row.hover()
    place = row.bounding_box()
    page.mouse.down()
    raise_alerts(state, api, scan("10.7.0.20", at=1750, flows=99), scan("10.7.0.99", at=1790))
    refresh(page)
    expect(row).to_contain_text("99 ports")
    expect(page.locator(".alert")).to_have_count(31)
    expect(row).to_be_focused()
    assert row.bounding_box() == pytest.approx(place, abs=1)
    page.mouse.up()
    expect(page.locator("#alert h2")).to_contain_text("10.7.0.20 tried 99")


def test_a_silence_lasts_as_long_as_asked_and_a_double_click_sends_it_once(page, api, alert):
    dialog, posts = page.locator("dialog"), []
    press(page.locator("#alert"), "Silence")
    expect(dialog.get_by_label("Host")).to_have_value(alert["host"])
    dialog.get_by_label("Source").fill("not a network")
    press(dialog, "Silence")
    expect(dialog.get_by_role("alert")).to_have_text(re.compile("^Source: expected an address"))
    expect(dialog.get_by_label("Source")).to_be_focused()

    dialog.get_by_label("Source").fill("10.7.0.0/16")
    dialog.locator("[name=duration]").fill("2.5")
    dialog.get_by_label("Unit").select_option(label="hours")
    dialog.get_by_label("Comment").fill(MARKUP)
    page.route("**/v1/silences", lambda route: posts.append(route))
    dialog.get_by_role("button", name="Silence").dblclick()
    expect(dialog.get_by_role("button", name="Silence")).to_be_disabled()
    [post] = posts
    post.continue_()
    expect(page.locator("#alert .chip", has_text="silenced")).to_be_visible()
    [silence] = api.get("/v1/silences").json()["items"]
    begins, ends = (datetime.fromisoformat(silence[name]) for name in ("created_at", "expires_at"))
    assert (ends - begins).total_seconds() == pytest.approx(9000, abs=5)

    follow(page, "All alerts")
    expect(page.locator("#silences")).to_contain_text(MARKUP)
    press(page.locator("#silences"), "Remove")
    press(dialog, "Remove")
    expect(dialog).to_be_hidden()
    expect(page.locator(".alert")).to_have_count(1)


def test_a_silence_with_no_matcher_needs_consent(page, api):
    page.goto(f"{api.base_url}#view=alerts")
    dialog = page.locator("dialog")
    press(page, "New silence")
    for host, hides_all in (("10.0.0.5", False), ("0.0.0.0/0", True), ("", True)):
        dialog.get_by_label("Host").fill(host)
        expect(dialog.get_by_text("This hides every alert")).to_be_visible(visible=hides_all)
    press(dialog, "Silence")
    assert api.get("/v1/silences").json()["items"] == []
    dialog.get_by_label("Hide them all").check()
    press(dialog, "Silence")
    expect(page.locator("#notices")).to_contain_text("Alerts are hidden")


def test_a_change_that_cannot_be_sent_says_so_in_plain_words(page, alert):
    page.route("**/v1/reviews", lambda route: route.abort())
    press(page.locator("#alert"), "Acknowledge")
    press(page.locator("dialog"), "Acknowledge")
    expect(page.get_by_role("alert")).to_contain_text("The API cannot be reached")


def test_a_link_from_a_notification_opens_its_alert_in_its_topic_or_says_that_there_is_none(page, state, api):
    report(state, topic="another")
    [alert] = raise_alerts(state, api, scan())
    page.goto(f"{api.base_url}#alert={alert['id']}")
    expect(page.locator("#alert")).to_contain_text(alert["summary"])
    expect(page.locator("#topic")).to_have_value("office")
    for unknown in ("0123", "counts"):
        page.goto(f"{api.base_url}#alert={unknown}")
        expect(page.locator("main")).to_contain_text(f"There is no alert {unknown}")
    page.goto(f"{api.base_url}#topic=gone")
    expect(page.locator("#notices")).to_contain_text("No worker has reported gone")


def test_the_page_asks_for_the_read_token_and_then_for_the_write_token(page, state):
    with serving(state, read_token="look", write_token="touch") as api:
        page.goto(f"{api.base_url}#view=alerts")
        enter_token(page, "guess")
        expect(page.get_by_role("alert")).to_contain_text("does not know")
        expect(page.locator("main")).to_be_empty()
        enter_token(page, "look")
        press(page, "New silence")
        enter_token(page, "look")
        expect(page.get_by_role("alert")).to_contain_text("This is the read token")
        enter_token(page, "touch")
        page.locator("dialog").get_by_label("Port").fill("22")
        press(page.locator("dialog"), "Silence")
        expect(page.locator("#silences")).to_contain_text("port 22")


def test_a_read_only_api_offers_no_change_and_asks_for_no_write_token(page, state):
    with serving(state, read_token="look") as api:
        api.headers["Authorization"] = "Bearer look"
        [alert] = raise_alerts(state, api, scan())
        page.goto(f"{api.base_url}#alert={alert['id']}")
        enter_token(page, "look")
        expect(page.locator("#status")).to_contain_text("Read-only")
        expect(page.locator("main button")).to_have_text(["Download CSV"])
        expect(page.get_by_role("checkbox")).to_have_count(0)
