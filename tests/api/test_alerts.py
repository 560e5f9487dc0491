from contextlib import ExitStack

import numpy as np
import pytest

from densewatch.api import review_routes, silence_routes
from densewatch.api.alert_shapes import AlertBody
from densewatch.demo.incidents import merged
from densewatch.demo.traffic import normal_traffic
from densewatch.pipeline.commands import Accept
from tests.alerts.examples import START, eventually, finding
from tests.api.service import SCANNER, messages_of, serving, work_through
from tests.support.incident_flows import host_sweep
from tests.support.programs import free_port
from tests.support.servers import alertmanager


def alerts(api, **parameters):
    return api.get("/v1/alerts", params=parameters).raise_for_status().json()["items"]


def test_a_scan_over_two_partitions_is_one_alert_in_the_documented_shape(api):
    [alert] = alerts(api, cidr=SCANNER, limit=1000)
    assert alert["src_addr"] == SCANNER
    assert AlertBody.model_validate(alert, extra="forbid").samples
    assert api.get(f"/v1/alerts/{alert['id']}").json() == alert
    assert (
        api.get("/v1/alerts/unknown").status_code == api.post("/v1/alerts/unknown/accept").status_code == 404
    )


def test_new_findings_appear_and_can_be_filtered_and_paged(state):
    with serving(state) as api:
        state.journal.add_findings(
            finding(
                3600 * n, src=f"10.0.{n}.1", evidence=1 + 50 * (n % 2), kind="surge" if n > 2 else "outliers"
            )
            for n in range(5)
        )
        eventually(lambda: len(alerts(api)) == 5)

        def hosts(**parameters):
            return [int(alert["src_addr"].split(".")[2]) for alert in alerts(api, **parameters)]

        assert hosts(severity="critical") == [3, 1]
        assert hosts(severity=["info", "critical"], kind="surge") == [4, 3]
        assert hosts(cidr="10.0.2.77/23") == [3, 2]
        assert hosts(since=START + 3605, until="2020-09-13T16:30:00+02:00") == [2, 1]
        assert hosts(since=START + 3605, until="2020-09-13T16:30:00 02:00") == [2, 1]  # an unescaped +
        assert hosts(state="resolved") == hosts(topic="' OR 1=1 --") == []
        assert hosts(limit=2, cursor=api.get("/v1/alerts?limit=2").json()["next_cursor"]) == [2, 1]


@pytest.mark.parametrize(
    ("path", "detail"),
    [
        ("/v1/alerts?src_cidr=10.0.0.5", "there is no parameter 'src_cidr': use topic, state,"),
        ("/v1/alerts?cidr=10.0.1", "cidr: expected an address"),
        ("/v1/topics/flows/clusters?partition=-1", "partition: must be greater"),
    ],
)
def test_a_wrong_filter_is_refused_in_one_plain_sentence(api, path, detail):
    answer = api.get(path)
    assert (answer.status_code, answer.json()["detail"][: len(detail)]) == (422, detail)
    assert ";" not in answer.text


def test_accepting_leaves_a_command_for_the_workers(worked_state):
    with serving(worked_state) as api:
        [alert] = alerts(api, cidr=SCANNER)
        assert api.post(f"/v1/alerts/{alert['id']}/accept").json()["state"] == "accepted"
        assert [one["id"] for one in alerts(api, state="accepted")] == [alert["id"]]
    [command] = worked_state.journal.commands()
    assert isinstance(command, Accept)
    assert (command.topic, bool(command.patterns)) == ("flows", True)


def test_an_acceptance_is_listed_and_undone_by_its_own_id_or_its_alerts(state, monkeypatch):
    monkeypatch.setitem(review_routes.MOST_IN_FORCE, "accepted", 1)
    state.journal.add_findings([finding(), finding(src="10.0.0.6")])
    with serving(state) as api:
        alert, other = alerts(api)
        for path in ("/v1/acceptances/{id}", "/v1/alerts/{alert_id}/accept"):
            api.post(f"/v1/alerts/{alert['id']}/accept").raise_for_status()
            assert api.post(f"/v1/alerts/{other['id']}/accept").status_code == 409
            [acceptance] = api.get("/v1/acceptances?topic=flows").json()["items"]
            assert (acceptance["alert_id"], acceptance["summary"]) == (alert["id"], alert["summary"])
            api.delete(path.format(**acceptance)).raise_for_status()
            assert (alerts(api), api.get("/v1/acceptances").json()["items"]) == ([alert, other], [])
            assert api.delete(f"/v1/acceptances/{acceptance['id']}").status_code == 404


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[::-1],
        lambda data: data[:9000],
        lambda data: data[:47] + b"\xff" + data[48:],
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
        lambda data: data.replace(b'"summary"', bytes(9)),
    ],
    ids=["header", "cut", "schema format", "pages", "value"],
)
def test_a_damaged_alerts_file_is_set_aside_and_rebuilt(state, spoil):
    path, everything = state.root / "alerts.sqlite", "/v1/alerts?state=open&state=accepted&state=silenced"
    state.journal.add_findings(finding(src=f"10.0.0.{host}") for host in range(3))
    with serving(state) as api:
        api.post("/v1/silences", json={"cidr": "10.0.0.1"}).raise_for_status()
        api.post(f"/v1/alerts/{alerts(api)[0]['id']}/accept").raise_for_status()
        before = api.get(everything).json()
    path.write_bytes(damaged := spoil(path.read_bytes()))
    with serving(state) as api:
        eventually(lambda: api.get(everything).json() == before and api.get("/readyz").is_success)
    assert len(path.with_suffix(".sqlite.damaged").read_bytes()) == len(damaged)


def test_a_silence_hides_at_once_survives_a_restart_and_can_be_deleted(state):
    state.journal.add_findings([finding()])
    with serving(state) as api:
        created = api.post("/v1/silences", json={"cidr": "10.0.0.5", "comment": "<b>scanner</b>"})
        silence = created.json()
        assert (created.status_code, silence["cidr"]) == (201, "10.0.0.5/32")
        assert (alerts(api), len(alerts(api, state="silenced"))) == ([], 1)
    with serving(state) as api:
        assert (api.get("/v1/silences").json()["items"], alerts(api)) == ([silence], [])
        assert [api.delete(f"/v1/silences/{silence['id']}").status_code for _ in range(2)] == [204, 404]
        assert [alert["state"] for alert in alerts(api)] == ["open"]


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ({}, "at least one"),
        ({"cidr": "10.0.0.0/33"}, "such as 10.0.0.5"),
        ({"cidr": "10.0.0.0/8", "prot": 22}, "prot"),
        ({"port": 22, "expires_at": "2001-01-01T00:00:00Z"}, "next ten years"),
        ({"port": 22, "expires_at": "2100-01-01T00:00:00Z", "duration": 5}, "not both"),
    ],
)
def test_a_doubtful_silence_is_refused(api, body, hint):
    response = api.post("/v1/silences", json=body)
    assert (response.status_code, hint in response.json()["detail"]) == (422, True)


def test_silences_are_bounded(state, monkeypatch):
    monkeypatch.setattr(silence_routes, "MOST_SILENCES", 1)
    with serving(state) as api:
        assert [api.post("/v1/silences", json={"port": port}).status_code for port in (1, 2)] == [201, 409]


@pytest.mark.parametrize(
    ("body", "status"), [('{"port": 22}', 201), ("port=22", 422), ("[" * 9999, 422)], ids=range(3)
)
def test_a_silence_needs_json_but_not_its_content_type(state, body, status):
    with serving(state) as api:
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        foreign = api.post("/v1/silences", content=body, headers=form | {"Origin": "http://other.example"})
        assert (foreign.status_code, api.post("/v1/silences", content=body, headers=form).status_code) == (
            403,
            status,
        )
        assert [one["port"] for one in api.get("/v1/silences").json()["items"]] == [22] * (status == 201)


def test_silencing_a_few_hosts_does_not_hide_a_sweep_that_passes_them(state):
    sweep = host_sweep(np.random.default_rng(0), START + 1500, size=600, seconds=60)
    work_through(state, "flows", messages_of(merged(normal_traffic(START, 1800, 3), sweep)))
    with serving(state) as api:
        [alert] = alerts(api, cidr="10.20.0.0/16")
        for cidr, expected in (("10.20.0.0/24", alert["state"]), ("10.20.0.0/22", "silenced")):
            api.post("/v1/silences", json={"dst_cidr": cidr}).raise_for_status()
            assert api.get(f"/v1/alerts/{alert['id']}").json()["state"] == expected


def test_every_alertmanager_is_told_although_one_is_down(state, tmp_path, monkeypatch):
    monkeypatch.setattr("densewatch.alerts.alertmanager.SETTLING_SECONDS", 0)
    down, *ports = (free_port() for _ in range(3))
    (tmp_path / "urls").write_text(f"http://127.0.0.1:{ports[1]}\n")
    urls = (f"http://127.0.0.1:{down}", f"http://127.0.0.1:{ports[0]}")
    state.journal.add_findings([finding()])
    with ExitStack() as stack:
        instances = [stack.enter_context(alertmanager(tmp_path, port)) for port in ports]
        api = stack.enter_context(serving(state, alertmanager=urls, alertmanager_file=tmp_path / "urls"))
        eventually(lambda: all(instance.get("/api/v2/alerts").json() for instance in instances))
        eventually(lambda: f"deliver alerts to http://127.0.0.1:{down}" in api.get("/readyz").text)
