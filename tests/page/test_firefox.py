"""The main paths in a second engine."""

from densewatch.analysis.run import analyze_files
from densewatch.pipeline.options import StreamOptions
from tests.alerts.examples import eventually
from tests.page.firefox import running_firefox
from tests.page.steps import blobs, raise_alerts, scan


def test_the_live_page_and_a_report_work_in_firefox(office, state, api, tmp_path):
    (tmp_path / "profile").mkdir()
    (tmp_path / "points.json").write_bytes(b"\n".join(blobs(["x", "y"])))
    analyze_files([tmp_path / "points.json"], StreamOptions(), tmp_path / "out")
    [alert] = raise_alerts(state, api, scan())
    fill = "getComputedStyle(document.querySelector('#map .glow')).fill"

    with running_firefox(tmp_path / "profile") as firefox:
        for url in (str(office.base_url), (tmp_path / "out" / "report.html").as_uri()):
            firefox.goto(url)
            firefox.find("//*[@id='timeline']/*[name()='polygon']")
            firefox.click("//*[@id='clusters']//td")
            firefox.find("//*[@id='map']/*[contains(@class, 'dimmed')]")
            assert firefox.evaluate(fill) not in ("rgb(0, 0, 0)", "none")
            firefox.click("//nav/a[.='Status']")
            firefox.find("//*[@id='partitions']//td[.='done']")

        firefox.goto(str(api.base_url))
        firefox.click("//li[contains(@class, 'alert')]/a")
        firefox.find("//*[@id='gauge']//*[name()='circle']")
        firefox.click("//button[.='Confirm as hostile']")
        firefox.type("//dialog//input[@name='comment']", "seen")
        firefox.click("//dialog//button[.='Confirm']")
        review = eventually(lambda: api.get(f"/v1/alerts/{alert['id']}").json()["review"])
        assert (review["verdict"], review["comment"]) == ("confirmed", "seen")
        firefox.find("//*[@id='alert']//*[.='hostile']")
