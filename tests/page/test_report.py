import json
import re
from typing import get_args

import numpy as np
import pytest
from playwright.sync_api import expect

from densewatch.pipeline.options import ModelName
from tests.alerts.examples import START
from tests.api.service import SCANNER, office_with_a_scan
from tests.page.steps import MARKUP, blobs, follow, open_report, press, vectors


def test_a_report_on_flows_needs_no_server_and_its_views_work(page, tmp_path):
    results = open_report(page, tmp_path, office_with_a_scan())
    expect(page.locator("#cluster-figure strong")).to_have_text(str(results.clusters))
    latest = page.locator("#map").inner_html()
    page.locator("#time").fill("2")
    expect(page.locator(".past")).to_be_visible()
    assert page.locator("#map").inner_html() != latest
    page.locator("#granularity").press("End")
    expect(page.locator("#time-text")).to_have_text("Latest")

    # Resizing can leave the charts less room than their margins.
    page.set_viewport_size({"width": 20, "height": 20})
    page.evaluate("dispatchEvent(new Event('resize'))")
    assert page.locator("#timeline .band").count() > 1
    page.set_viewport_size({"width": 1280, "height": 800})

    follow(page.locator("#alerts"), SCANNER)
    page.reload()
    expect(page.locator("main button")).to_have_text(["Download CSV"])
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.path().read_text().count(SCANNER) == page.locator("#flows tbody tr").count() > 0
    follow(page, "Outliers")
    expect(page.locator("#outliers")).to_contain_text(SCANNER)


def test_the_timeline_draws_what_each_interval_held(page, tmp_path):
    def flows(start, seconds, count, port, size):
        common = {
            "src_addr": "10.0.0.5",
            "dst_addr": "10.0.0.9",
            "proto": 6,
            "src_port": 50_000,
            "packets": 9,
        }
        times = START + start + np.linspace(0, seconds, count)
        return [json.dumps(common | {"time": at, "dst_port": port, "bytes": size}).encode() for at in times]

    hour = 3600
    lines = (
        flows(0, hour, 3000, 443, 9000)
        + flows(hour, 30, 3000, 80, 400)
        + flows(5 * hour, hour, 600, 443, 9000)
    )
    open_report(page, tmp_path, lines)
    expect(page.get_by_label("Across")).to_have_value("bytes")  # as these flows are one-way
    timeline, tooltip = page.locator("#timeline"), page.locator("#tooltip")
    timeline.scroll_into_view_if_needed()
    for share, text in ((0.5, "Nothing was counted"), (0.92, r"\dHTTPS \d+$")):
        timeline.hover(position={"x": 64 + share * (timeline.bounding_box()["width"] - 80), "y": 100})
        expect(tooltip).to_contain_text(re.compile(text))

    # The flood is one narrow step, and the tallest by flows, but not by bytes.
    tallest = """bands => {
        const corners = bands.flatMap((band) => [...band.points]);
        const top = Math.min(...corners.map(({ y }) => y));
        return corners.filter(({ y }) => y === top).map(({ x }) => x);
    }"""
    by_flows = page.locator("#timeline .band").evaluate_all(tallest)
    assert max(by_flows) - min(by_flows) < 20
    page.get_by_label("Measure").select_option(label="Bytes")
    expect(timeline).to_contain_text("MB")
    page.get_by_label("Measure").select_option(label="Share of flows")
    expect(timeline).to_contain_text("100%")


@pytest.mark.parametrize(("model", "width"), list(zip(get_args(ModelName), (1, 12, 3, 2), strict=True)))
def test_a_report_draws_vectors_of_any_width_from_every_model(page, tmp_path, model, width):
    columns = [f"f{axis}" for axis in range(width)]
    results = open_report(page, tmp_path, blobs(columns), model=model)
    assert results.clusters > 1
    expect(page.locator("#map .glow")).to_have_count(results.clusters)
    expect(page.locator("#clusters tbody tr").first).to_contain_text("±")
    expect(page.locator("#clusters .legend")).to_contain_text(f"{model} · record 6,000")
    assert {page.get_by_label(side, exact=True).input_value() for side in ("Across", "Up")} <= {*columns}
    assert not any(word in page.locator("main").inner_html() for word in ("NaN", "undefined"))
    for view in ("Overview", "Alerts", "Outliers", "Status"):
        follow(page, view)
        expect(page.locator("nav [aria-current]")).to_have_text(view)
        assert not re.search("traffic|partition|flow|host", page.inner_text("body"), re.IGNORECASE)


def test_values_that_differ_only_in_late_digits_are_told_apart(page, tmp_path):
    random = np.random.default_rng(0)
    places = np.array([[51.501, -0.12], [51.503, -0.12], [51.5045, -0.12]])
    rows = places[random.integers(3, size=6000)] + random.normal(scale=5e-5, size=(6000, 2))
    open_report(page, tmp_path, vectors(["lat", "lon"], rows))
    expect(page.locator("#clusters tbody tr")).to_have_count(3)
    for texts in ("#clusters tbody .name", "#clusters td[data-title=lat]", "#map .tick"):
        shown = [text.split(" ± ")[0] for text in page.locator(texts).all_text_contents()]
        assert len(set(shown)) == len(shown) >= 3, shown


def test_names_from_the_input_stay_text(page, tmp_path):
    open_report(page, tmp_path, blobs([MARKUP, "plain"]), name="&amp;'.json")
    expect(page.locator("#clusters thead")).to_contain_text(MARKUP)
    expect(page.locator("#subject")).to_contain_text("&amp;'.json")
    expect(page.locator("img")).to_have_count(0)


def test_a_report_says_what_it_could_not_judge_read_or_use(page, tmp_path):
    good = [f"2024-05-01T00:00:{row:02}Z,{row % 7},{row % 5}".encode() for row in range(60)]
    open_report(page, tmp_path, [b"time,x,y", *good, *[b"2024-05-01T00:01:00Z,1,"] * 60], name="few.csv")
    notices = page.locator("#notices")
    expect(notices).to_contain_text("Too little data to judge")
    expect(page.locator("#alert-figure")).to_have_text("0 alertsNo record has been judged")
    expect(page.locator("#alert-figure")).to_have_class("figure")
    expect(notices).to_contain_text("60 records rejected (50%)")
    expect(notices).to_contain_text("set --time-column time")
    follow(notices, "Details")
    expect(page.locator("#rejected tbody tr").first).to_contain_text("00:01:00Z")
