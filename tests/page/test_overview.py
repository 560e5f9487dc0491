"""The map, the timeline and the clusters, and the URL that holds what was chosen."""

import re
import shutil
from datetime import datetime
from itertools import pairwise

from playwright.sync_api import expect

from densewatch.state.directory import StateDirectory
from tests.api.service import SCANNER, serving
from tests.page.steps import MARKUP, follow, keep_alive, press

COLORS = """rows => Object.fromEntries(rows.map(row =>
    [row.querySelector(".name").textContent, row.querySelector(".dot").style.cssText]))"""


def open_overview(page, api, fragment=""):
    page.goto(f"{api.base_url}#{fragment}")
    expect(page.locator("#timeline .band").first).to_be_attached()
    expect(page.locator("#map .cluster").first).to_be_attached()


def test_the_page_shows_what_the_api_knows(page, office):
    open_overview(page, office)
    clusters = office.get("/v1/topics/office/clusters").json()["clusters"]
    clusters.sort(key=lambda cluster: -cluster["counts"]["flows"])
    expect(page.locator("#clusters tbody .name")).to_have_text([cluster["title"] for cluster in clusters])
    dns = page.locator("#clusters tr", has_text="udp/53").first
    expect(dns).to_contain_text(re.compile(r"DNS.*\d+ B.*\d+ ms.*10\.0\.0\.53"))
    expect(page.locator("#map")).to_contain_text(re.compile("1 kB.*DNS"))
    dns.locator(".name").click()
    expect(page.locator("#map .cluster:not(.dimmed)")).to_have_count(1)


def test_a_cross_says_which_flow_it_is_and_leads_to_the_outliers(page, office):
    open_overview(page, office)
    x, y = re.match(r"M(\S+) (\S+?)m", page.locator("#map .outliers").get_attribute("d")).groups()
    page.locator("#map").hover(position={"x": float(x), "y": float(y)})
    expect(page.locator("#tooltip")).to_contain_text(re.compile(r"Outlier, score .*offset \d@\d+.*\d → \d"))
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#outliers tbody")).to_contain_text(SCANNER)
    top = office.get("/v1/topics/office/outliers").json()["items"][0]
    expect(page.locator("#outliers tbody tr").first).to_contain_text(f"{top['partition']}@{top['offset']}")


def test_every_choice_is_in_the_url_and_survives_a_reload_with_its_colours(page, office):
    open_overview(page, office)
    colors = page.locator("#clusters tbody tr").evaluate_all(COLORS)
    page.locator("#time").fill("2")
    page.locator("#granularity").press("End")
    page.get_by_label("Up").select_option(label="duration")
    page.get_by_label("Measure").select_option(label="Bytes")
    press(page, "Switch between light and dark")
    moment = page.locator("#time-text").inner_text()

    with page.expect_response(re.compile(r"micro-clusters\?at=.*granularity=8$")):
        page.reload()
    expect(page.locator("#time-text")).to_have_text(moment)
    expect(page.locator("#map")).to_contain_text("duration")
    expect(page.locator("#timeline")).to_contain_text("MB")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")

    follow(page.locator("nav"), "Overview")
    expect(page.locator("#clusters tbody .name")).to_have_text(list(colors))
    assert page.locator("#clusters tbody tr").evaluate_all(COLORS) == colors
    page.go_back()
    expect(page.locator("#time-text")).to_have_text(moment)


def test_a_past_moment_is_not_called_live_and_has_a_way_back(page, office):
    open_overview(page, office)
    note = page.locator("#clusters .legend")
    latest = note.inner_text()
    page.locator("#timeline").click(position={"x": 200, "y": 80})
    expect(page.get_by_role("status")).to_have_text("Past")
    expect(note).not_to_have_text(latest)
    follow(page, "Back to now")
    expect(note).to_have_text(latest)
    expect(page.get_by_role("status")).not_to_have_text("Past")

    # The two partitions were looked at together, which must not put each moment on the slider twice.
    history = office.get("/v1/topics/office/timeline").json()["history"]
    moments = [datetime.fromisoformat(moment).timestamp() for moment in history]
    assert int(page.locator("#time").get_attribute("max")) == len(moments) > 2
    assert min(later - earlier for earlier, later in pairwise(moments)) > 10


def test_granularity_changes_neither_the_timeline_nor_past_events(page, office):
    open_overview(page, office, "granularity=0.125")
    told = page.locator("#timeline-panel, #changes")
    expect(page.locator("#changes .row").first).to_be_visible()
    before, coarse = [one.inner_html() for one in told.all()], page.locator("#clusters tbody tr").count()
    page.locator("#granularity").press("End")
    expect(page.locator("#clusters tbody tr")).not_to_have_count(coarse)
    assert [one.inner_html() for one in told.all()] == before


def test_a_cluster_can_be_named_and_the_name_taken_away(page, worked, tmp_path):
    state = StateDirectory(shutil.copytree(worked, tmp_path / "state"))
    keep_alive(state)
    with serving(state) as api:
        open_overview(page, api)
        row = page.locator("#clusters tr", has_text="udp/53").first
        for name, title in ((MARKUP, MARKUP), ("", "DNS")):
            press(row, "Name")
            page.locator("dialog").get_by_label("Name").fill(name)
            press(page, "Save")
            expect(row.locator(".name")).to_have_text(title)
            expect(page.locator("#timeline-panel .keys")).to_contain_text(title)
