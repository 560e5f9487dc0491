"""The headline is green only if everything was judged, and nothing is open, unreviewed or hidden."""

import re

import pytest
from playwright.sync_api import expect

from densewatch.pipeline.tally import Tally
from tests.page.steps import follow, raise_alerts, refresh, report_hosts, restate, scan

GREEN = re.compile(r"\bgood\b")


def test_it_says_what_was_judged_over_which_period_in_which_time_zone(page, api):
    page.goto(str(api.base_url))
    judged = re.compile(r"80 flows judged13 Sept? 2020, 21:36:40 to 21:56:40 \(Asia/Tokyo\) · 100 read")
    expect(page.locator("#judged-figure")).to_contain_text(judged)
    expect(page.locator("#alert-figure")).to_contain_text("No alert on the flows judged")
    expect(page.locator("#alert-figure")).to_have_class(GREEN)


@pytest.mark.parametrize(
    ("status", "note"),
    [
        ({"tally": Tally(accepted=100)}, "No flow has been judged"),
        ({"warm_up_progress": 0.5, "warm_up_waiting_for": "time"}, "Warm-up is not over"),
        ({"updated_at": 0.0}, "Not all flows are being judged"),
    ],
)
def test_it_is_not_green_while_flows_go_unjudged(page, state, api, status, note):
    restate(state, **status)
    page.goto(str(api.base_url))
    expect(page.locator("#alert-figure")).to_contain_text(note)
    expect(page.locator("#alert-figure")).not_to_have_class(GREEN)


def test_it_is_not_green_while_the_rules_cannot_apply(page, state, api):
    page.goto(str(api.base_url))
    for status, note in (
        ({"inactive_rules": {"beacon": 60.0}}, "1 rule not yet active"),
        ({"hosts": 0}, "No home host has been seen"),
        ({"age": 7200}, "Not all flows are being judged"),
    ):
        report_hosts(state, **status)
        refresh(page)
        expect(page.locator("#alert-figure")).to_contain_text(note)
        expect(page.locator("#alert-figure")).not_to_have_class(GREEN)
    expect(page.locator("#notices")).to_contain_text("No worker has reported the host stage for 2 h")


def test_it_counts_alerts_that_ended_unreviewed_or_are_silenced(page, state, api):
    [alert] = raise_alerts(state, api, scan(at=0))
    page.goto(str(api.base_url))
    figure = page.locator("#alert-figure")
    expect(figure).to_have_text("0 open alerts1 ended unreviewed (1 critical)")
    expect(figure).to_have_class(re.compile("critical"))

    silence = api.post("/v1/silences", json={"host": alert["host"]}).json()
    refresh(page)
    expect(figure).to_have_text("0 open alerts1 silenced")
    expect(figure).not_to_have_class(GREEN)
    follow(figure, "1 silenced")
    expect(page.locator(".alert")).to_contain_text(alert["summary"])
    page.go_back()

    api.delete(f"/v1/silences/{silence['id']}")
    api.post(f"/v1/alerts/{alert['id']}/review", json={"verdict": "acknowledged"})
    refresh(page)
    expect(figure).to_contain_text("Every alert has been reviewed")
    expect(figure).to_have_class(GREEN)


@pytest.mark.parametrize(
    ("matchers", "hidden"),
    [({"topic": "office"}, "alert of office"), ({"host": "0.0.0.0/0"}, "IPv4 alert that is about a host")],
)
def test_a_silence_of_everything_is_announced_even_before_it_hides_anything(page, api, matchers, hidden):
    api.post("/v1/silences", json=matchers)
    page.goto(str(api.base_url))
    expect(page.locator("#notices")).to_contain_text(f"A silence hides every {hidden}, until")
    expect(page.locator("#alert-figure")).to_contain_text(f"A silence hides every {hidden}")
    expect(page.locator("#alert-figure")).not_to_have_class(GREEN)
