import json
from typing import get_args

import numpy as np
import pytest
from playwright.sync_api import expect

from densewatch.analysis.run import analyze_files
from densewatch.pipeline.options import ModelName, StreamOptions
from tests.api.service import SCANNER, office_with_a_scan

MARKUP = "</script><!--<img src=x onerror=alert(1)>"


def open_report(page, folder, lines, name="records.json", **settings):
    (folder / name).write_bytes(b"\n".join(lines))
    results = analyze_files([folder / name], StreamOptions(**settings), folder / "out")
    page.goto((folder / "out" / "report.html").as_uri())
    return results


def blobs(columns, count=6000):
    random = np.random.default_rng(0)
    rows = 100 + 30 * random.integers(3, size=(count, 1)) + random.normal(size=(count, len(columns)))
    return [json.dumps(dict(zip(columns, row, strict=True))).encode() for row in rows.tolist()]


def test_a_report_on_flows_needs_no_server_and_its_sliders_work(page, tmp_path):
    results = open_report(page, tmp_path, office_with_a_scan())
    expect(page.locator("#clusters tbody tr")).to_have_count(results.clusters)
    page.locator(".alert summary", has_text=SCANNER).click()
    expect(page.locator("#alerts button")).to_have_count(0)

    latest = page.locator("#map").inner_html()
    page.locator("#time").fill("2")
    assert page.locator("#map").inner_html() != latest
    page.locator("#granularity").press("End")
    expect(page.locator("#time-text")).to_have_text("Latest")

    # Printing and resizing can leave the charts less room than their margins.
    page.set_viewport_size({"width": 20, "height": 20})
    page.evaluate("dispatchEvent(new Event('resize'))")
    assert page.locator("#timeline .band").count() > 1


@pytest.mark.parametrize(("model", "width"), list(zip(get_args(ModelName), (1, 12, 3, 2), strict=True)))
def test_a_report_draws_vectors_of_any_width_from_every_model(page, tmp_path, model, width):
    results = open_report(page, tmp_path, blobs([f"f{axis}" for axis in range(width)]), model=model)
    assert results.clusters > 1
    expect(page.locator("#map .glow")).to_have_count(results.clusters)
    expect(page.locator("#clusters tbody tr").first).to_contain_text("±")
    expect(page.locator("#clusters-note")).to_contain_text(f"{model} · record 6,000")
    assert not any(word in page.locator("main").inner_html() for word in ("NaN", "undefined"))


def test_names_from_the_input_stay_text(page, tmp_path):
    open_report(page, tmp_path, blobs([MARKUP, "plain"]), name="&amp;'.json")
    expect(page.locator("#clusters thead")).to_contain_text(MARKUP)
    expect(page.locator("#subject")).to_contain_text("&amp;'.json")
    expect(page.locator("img")).to_have_count(0)


def test_a_report_on_a_few_records_says_that_it_could_not_judge_them(page, tmp_path):
    open_report(page, tmp_path, blobs(["x", "y"], count=5))
    expect(page.locator("#notices")).to_contain_text("Too little data to judge")
