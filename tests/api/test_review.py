import csv
import io

import pytest

from densewatch.api import silence_routes
from densewatch.api.alert_shapes import AlertFlows, AlertList
from densewatch.findings import Sample
from densewatch.pipeline.commands import patterns_in_force
from tests.alerts.examples import START, eventually, finding, report
from tests.api.service import serving


@pytest.fixture
def three(state):
    """The API, and the ids of its three alerts."""
    state.journal.add_findings(finding(-host, src=f"10.0.0.{host}") for host in range(3))
    with serving(state) as api:
        yield api, ids(api)


def ids(api, **parameters):
    return [
        alert["id"] for alert in api.get("/v1/alerts", params=parameters).raise_for_status().json()["items"]
    ]


def test_each_verdict_replaces_the_last_and_only_what_is_in_force_reaches_the_workers(three, state):
    api, (first, *others) = three
    for verdict, expected, taught in (
        ("acknowledged", "open", [0, 0]),
        ("accepted", "accepted", [1, 0]),
        ("confirmed", "open", [0, 1]),
        ("accepted", "accepted", [1, 0]),
        ("acknowledged", "open", [0, 0]),
    ):
        for _ in range(2):
            alert = api.post(f"/v1/alerts/{first}/review", json={"verdict": verdict, "comment": "é"}).json()
        assert (alert["state"], alert["review"]["verdict"], alert["review"]["comment"]) == (
            expected,
            verdict,
            "é",
        )
        assert (ids(api, review=verdict), ids(api, review="unreviewed")) == ([first], others)
        assert [one["verdict"] for one in api.get("/v1/reviews").json()["items"]] == [verdict]
        assert list(map(len, patterns_in_force(state.journal.commands(), "flows"))) == taught
    assert api.delete(f"/v1/alerts/{first}/review").json()["review"] is None


def test_a_bulk_verdict_is_all_or_nothing_and_is_counted(three):
    api, every = three
    refused = api.post("/v1/reviews", json={"alerts": [*every, "gone"], "verdict": "confirmed"})
    assert (refused.status_code, "'gone'" in refused.text, ids(api, review="unreviewed")) == (
        404,
        True,
        every,
    )
    answer = api.post("/v1/reviews", json={"alerts": every[:2] * 2, "verdict": "confirmed"}).json()
    assert [alert["id"] for alert in answer["items"]] == ids(api, review="confirmed") == every[:2]
    counts = api.get("/v1/alerts/counts?topic=flows").json()["items"]
    assert [(row["review"], row["count"]) for row in counts] == [("confirmed", 2), ("unreviewed", 1)]
    review, _ = api.get("/v1/reviews?verdict=confirmed").json()["items"]
    assert [api.delete(f"/v1/{kind}/{review['id']}").status_code for kind in ("acceptances", "reviews")] == [
        404,
        204,
    ]
    assert len(ids(api, review="unreviewed")) == 2


def test_a_comment_on_accepting_is_kept(three):
    api, (first, *_) = three
    api.post(f"/v1/alerts/{first}/accept", content='{"comment": "our scanner"}').raise_for_status()
    assert api.post(f"/v1/alerts/{first}/accept").json()["review"]["comment"] == "our scanner"
    assert [one["comment"] for one in api.get("/v1/acceptances").json()["items"]] == ["our scanner"]


def test_an_acknowledged_alert_that_becomes_graver_is_unreviewed_again(add_to, three):
    api, (first, *_) = three
    api.post(f"/v1/alerts/{first}/review", json={"verdict": "acknowledged"})
    for evidence, flows, review in ((0, 60, "acknowledged"), (9, 90, "unreviewed")):
        add_to(api, first, flows, finding(5, src="10.0.0.0", evidence=evidence))
        assert first in ids(api, review=review)


@pytest.fixture
def add_to(state):
    def add_to(api, alert_id, flows, new):
        state.journal.add_findings([new])
        eventually(lambda: api.get(f"/v1/alerts/{alert_id}").json()["flows"] == flows)

    return add_to


def test_a_poller_hears_of_every_change_once(three, state, add_to):
    api, (first, second, third) = three
    since = "0"

    def poll():
        nonlocal since
        page, seen = {"next_cursor": ""}, {}
        while page["next_cursor"] is not None:
            page = api.get(
                "/v1/alerts", params={"updated_since": since, "limit": 2, "cursor": page["next_cursor"]}
            ).json()
            seen |= {
                alert.id: (alert.state, alert.supersedes)
                for alert in AlertList.model_validate(page, extra="forbid").items
            }
        since = page["next_updated_since"]
        return seen

    assert (poll().keys(), poll()) == ({first, second, third}, {})
    add_to(api, first, 60, finding(5, src="10.0.0.0"))
    assert poll() == {first: ("open", [])}
    api.post("/v1/silences", json={"src_cidr": "10.0.0.1"})
    assert poll() == {second: ("silenced", [])}
    api.post(f"/v1/alerts/{first}/review", json={"verdict": "confirmed"})
    assert poll() == {first: ("open", [])}
    add_to(api, first, 120, finding(9, keys=("10.0.0.0", "10.0.0.2")))
    assert poll() == {third: ("open", [first])}
    report(state, at=2000)
    assert (eventually(poll), poll()) == ({third: ("resolved", [first])}, {})


def test_an_alerts_flows_are_bounded_in_order_and_safe_in_a_spreadsheet(state):
    def flow(n):
        return Sample(n % 2, n, {"time": START + n, "src_addr": "10.0.0.5", "proto": 6})

    columns = {"=cmd|' /C calc'!A0": -1.5, "a;@b": 2.0, " +x": 3.0, "time": 4.0, "Größe": 5.0}
    state.journal.add_findings(
        [
            *(finding(n, samples=tuple(map(flow, range(20 * n + 29, 20 * n - 1, -1)))) for n in range(9)),
            finding(topic="points", traffic=None, samples=(Sample(0, 7, columns),)),
        ]
    )
    with serving(state) as api:
        [scan], [points] = ids(api, topic="flows"), ids(api, topic="points")
        flows = AlertFlows.model_validate(api.get(f"/v1/alerts/{scan}/flows").json(), extra="forbid")
        offsets = [flow.offset for flow in flows.items]
        assert (len(offsets), flows.total, offsets) == (100, 270, sorted(set(offsets)))

        def table(alert_id):
            download = api.get(f"/v1/alerts/{alert_id}/flows.csv")
            assert download.headers["content-disposition"] == f'attachment; filename="alert-{alert_id}.csv"'
            return list(csv.reader(io.StringIO(download.content.decode("utf-8-sig"))))

        assert table(scan)[:2] == [
            ["time", "partition", "offset", "src_addr", "proto"],
            ["2020-09-13T12:26:40.000Z", "0", "0", "10.0.0.5", "6"],
        ]
        assert table(points) == [
            ["partition", "offset", "'=cmd|' /C calc'!A0", "a;'@b", "' +x", "time", "Größe"],
            ["0", "7", "-1.5", "2.0", "3.0", "4.0", "5.0"],
        ]
        assert api.get("/v1/alerts/gone/flows.csv").status_code == 404


def test_the_same_silence_twice_is_one_and_a_later_repeat_renews_it(state, monkeypatch):
    with serving(state) as api:

        def post(**fields):
            return api.post("/v1/silences", json={"cidr": "10.0.0.5", "duration": 600} | fields).json()

        first = post()
        assert post() == post(cidr="10.0.0.5/32") == first
        others = [post(duration=700), post(comment="mine"), post(port=22)]
        monkeypatch.setattr(silence_routes, "REPEAT_SECONDS", 0)
        renewed = post()
        assert renewed["expires_at"] > first["expires_at"]
        assert api.get("/v1/silences").json()["items"] == [renewed, *others[::-1]]
        assert [
            len(api.get(f"/v1/silences?host={host}").json()["items"]) for host in ("10.0.0.5", "::1")
        ] == [4, 0]


def test_a_silence_that_hides_everything_says_so(state):
    with serving(state) as api:
        for matchers, warning in (
            ({"topic": "flows"}, "This silence hides every alert of flows."),
            ({"cidr": "0.0.0.0/0"}, "This silence hides every IPv4 alert that has addresses."),
            ({"src_cidr": "::/0"}, "This silence hides every alert that has addresses."),
            ({"host": "0.0.0.0/0"}, "This silence hides every IPv4 alert that is about a host."),
            ({"host": "::/0", "topic": "a"}, "This silence hides every alert of a that is about a host."),
            ({"topic": "flows", "port": 0}, None),
            ({"cidr": "0.0.0.0/0", "rule": "scan"}, None),
        ):
            assert api.post("/v1/silences", json=matchers).json()["warning"] == warning


def test_every_route_refuses_a_parameter_or_a_field_that_it_does_not_know(three):
    api, (first, *_) = three
    paths = api.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 25
    for method, template in routes:
        path = "/".join(first if part.startswith("{") else part for part in template.split("/"))
        answer = api.request(method, path, params={"colour": "red"})
        assert (answer.status_code, "no parameter 'colour'" in answer.text) == (422, True), template
        if not path.endswith("/score"):  # whose body is records
            answer = api.request(method, path, json={"colour": "red"})
            assert (answer.status_code, "colour" in answer.text or "no body" in answer.text) == (422, True), (
                template
            )
    assert "only once" in api.get("/v1/alerts?cidr=10.0.0.1&cidr=10.0.0.2").text


def test_scoring_refuses_an_unknown_field_beside_its_records(api):
    answer = api.post("/v1/topics/points/score", json={"records": [[0, 0]], "partition": 0})
    assert (answer.status_code, answer.json()["detail"]) == (
        422,
        "there is no field 'partition' beside records",
    )


def test_errors_name_fields_in_plain_words(three):
    api, _ = three
    answer = api.post(
        "/v1/silences", json={"src_cidr": "10.0", "port": "ssh", "duration": 0, "hots": 1}
    ).json()
    assert answer["fields"] == {
        "src_cidr": "expected an address or a network, such as 10.0.0.5 or 10.0.0.0/24",
        "port": "expected a whole number",
        "duration": "must be greater than 0",
        "hots": "there is no such field",
    }
    assert answer["detail"].startswith("src_cidr: expected an address")
    assert api.post("/v1/reviews", json=[]).json()["detail"] == "the body: expected a JSON object"


@pytest.mark.parametrize(("tokens", "read_only"), [("", False), ("rw", False), ("r", True)])
def test_status_says_when_nobody_can_write(state, tokens, read_only):
    with serving(state, **dict(zip(("read_token", "write_token"), tokens, strict=False))) as api:
        assert api.get("/v1/status", headers={"Authorization": "Bearer r"}).json()["read_only"] == read_only
