"""The main paths in a second engine."""

from tests.alerts.examples import eventually
from tests.page.firefox import running_firefox
from tests.page.steps import raise_alerts, scan


def test_the_live_page_and_a_report_work_in_firefox(network, state, api, tmp_path_factory):
    [alert] = raise_alerts(state, api, scan())
    fill = "getComputedStyle(document.querySelector('#map .glow')).fill"

    with running_firefox(tmp_path_factory.mktemp("profile")) as firefox:
        for url in network.values():
            firefox.goto(url)
            firefox.find("//*[@id='timeline']/*[name()='polygon']")
            firefox.click("//*[@id='clusters']//td")
            firefox.find("//*[@id='map']/*[contains(@class, 'dimmed')]")
            assert firefox.evaluate(fill) not in ("rgb(0, 0, 0)", "none")
            firefox.click("//nav/a[.='Roles']")
            firefox.click("//*[@id='roles']//a[@class='address']")
            firefox.find("//*[@id='activity']//*[name()='rect']")

        firefox.goto(str(api.base_url))
        firefox.click("//li[contains(@class, 'alert')]/a")
        firefox.find("//*[@id='gauge']//*[name()='circle']")
        firefox.click("//button[.='Confirm as hostile']")
        firefox.type("//dialog//input[@name='comment']", "seen")
        firefox.click("//dialog//button[.='Confirm']")
        review = eventually(lambda: api.get(f"/v1/alerts/{alert['id']}").json()["review"])
        assert (review["verdict"], review["comment"]) == ("confirmed", "seen")
        firefox.find("//*[@id='alert']//*[.='hostile']")
