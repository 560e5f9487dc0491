import json
import random
import sqlite3
import time
from ipaddress import ip_address, ip_network

import pytest

from densewatch.alerts import incidents, listing
from densewatch.alerts.alert import alert_json
from densewatch.alerts.grouping import summarise
from densewatch.alerts.listing import AlertFilter
from densewatch.alerts.store import AlertStore
from densewatch.errors import NewerStateError
from densewatch.pipeline.commands import Silence, Undo
from densewatch.pipeline.tally import Tally
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import START, finding, listed, report
from tests.support.incidents import group

DAY = 86_400


def states_of(store):
    return [alert["state"] for alert in listed(store)]


def tangle(seed, count=150):
    """Findings on a grid of times, so that many lie exactly one linking gap apart."""
    dice = random.Random(seed)
    return [
        finding(
            300 * dice.randrange(80),
            length=300 * dice.choice((0, 0, 1, 9)),
            src=f"10.0.{dice.randrange(3)}.{dice.randrange(4)}",
            keys=tuple(dice.sample("abcdefghijkl", dice.randrange(3))),
            topic=dice.choice(("flows", "flows", "other")),
            timed=dice.random() < 0.9,
            partition=dice.randrange(8),
            kind=dice.choice(("outliers", "surge", "new_cluster")),
            evidence=dice.choice((0.25, 0.5, 3.0, 60.0)),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_arrival_gives_the_alerts_of_the_pure_grouping(seed, add, store):
    findings, unnamed = tangle(seed), {"name": None, "zone": None, "names": {}, "review": None}
    alerts = filter(None, map(summarise, group(findings)))
    expected = [json.loads(alert_json(alert)) | unnamed | {"state": "open"} for alert in alerts]
    assert 10 < len(expected) < len(group(findings)) < len(findings)
    for start in range(0, len(findings), 7):
        add(*findings[max(0, start - 2) : start + 7])
    assert {alert["id"]: alert for alert in store.documents()} == {alert["id"]: alert for alert in expected}


def test_an_id_holds_as_the_alert_grows_and_stays_as_an_alias_after_a_merge(add, store):
    add(finding(0), finding(1500))
    later, earlier = (alert["id"] for alert in listed(store))
    add(finding(1600))
    assert [alert["id"] for alert in listed(store)] == [later, earlier]
    add(finding(800, partition=3))
    [merged] = listed(store)
    assert (merged["id"], merged["flows"]) == (earlier, 120)
    assert json.loads(store.document(later)) == merged


def test_thin_findings_alert_once_partitions_add_up(add, store):
    add(*(finding(partition=number, evidence=0.25) for number in range(3)))
    assert listed(store) == []
    add(finding(partition=3, evidence=0.25))
    assert len(listed(store)) == 1


def test_an_endless_incident_keeps_its_id_and_count_in_bounded_space(add, store, state, monkeypatch):
    monkeypatch.setattr(incidents, "KEPT_AT_EACH_END", 3)
    add(finding(0))
    [first] = listed(store)
    for step in range(1, 20):
        add(finding(100 * step))
    [alert] = listed(store)
    assert (alert["id"], alert["flows"]) == (first["id"], 600)
    with sqlite3.connect(state.root / "alerts.sqlite") as database:
        assert database.execute("SELECT count(finding) FROM findings").fetchone() == (6,)


def test_a_restart_and_a_second_sidecar_add_no_duplicate(add, store, state):
    add(finding(0))
    other = AlertStore(state)
    state.journal.add_findings([finding(20)])
    other.catch_up()
    store.catch_up()
    assert [alert["flows"] for alert in listed(store)] == [60]
    assert listed(other) == listed(store)


def test_an_alert_resolves_when_the_slowest_busy_partition_has_passed_it(add, store, state):
    report(state, 0, at=5000)
    report(state, 1, at=500)
    report(state, 2, at=0, last_record_at=time.time() - 60)
    add(finding(0))
    assert states_of(store) == ["open"]
    report(state, 1, at=911)
    store.catch_up()
    assert states_of(store) == ["resolved"]
    add(finding(900))
    assert states_of(store) == ["open"]


@pytest.mark.parametrize("timed", [True, False])
def test_an_idle_streams_alert_resolves_by_the_wall_clock(add, store, state, clock, timed):
    report(state, at=10, **({} if timed else {"stream_time": None}))
    add(finding(0) if timed else finding(first_seen=50, last_seen=90, timed=False))
    for clock.ahead, expected in ((880, "open"), (920, "resolved")):
        store.catch_up()
        assert states_of(store) == [expected]


def test_an_untimed_alert_resolves_by_record_count(add, store, state):
    add(finding(first_seen=50, last_seen=90, timed=False))
    for accepted, expected in ((9_000, "open"), (9_100, "resolved")):
        report(state, stream_time=None, tally=Tally(accepted=accepted))
        store.catch_up()
        assert states_of(store) == [expected]


def test_retention_runs_from_when_an_alert_was_found_not_from_its_stream_time(add, store, clock):
    add(finding(0), finding(0, src="10.0.0.6", evidence=0.5))
    [alert] = listed(store)
    clock.ahead = 29 * DAY
    store.prune(30 * DAY, 100)
    add(finding(0, src="10.0.0.6", evidence=0.5))  # its other half was forgotten
    assert [one["id"] for one in listed(store)] == [alert["id"]]
    clock.ahead = 31 * DAY
    store.prune(30 * DAY, 100)
    assert listed(store) == []
    assert store.document(alert["id"]) is None


def test_the_oldest_alerts_go_when_there_are_too_many(add, store):
    for host in range(5):
        add(finding(host, src=f"10.0.0.{host}"))
        time.sleep(0.002)
    store.prune(DAY, 2)
    assert [alert["src_addr"] for alert in listed(store)] == ["10.0.0.4", "10.0.0.3"]


@pytest.mark.parametrize("few_hosts", [0, 5000])
def test_filters_and_pages_agree_with_a_plain_scan(add, store, state, monkeypatch, few_hosts):
    monkeypatch.setattr(listing, "_FEW_HOSTS", few_hosts)
    findings = tangle(1, 300)
    report(state, at=12_000)
    add(*findings)
    alerts = [alert for members in group(findings) if (alert := summarise(members))]
    alerts.sort(key=lambda alert: (alert.first_seen, alert.id), reverse=True)
    resolved = {alert["id"] for alert in store.documents() if alert["state"] == "resolved"}
    network, since, until = ip_network("10.0.1.0/31"), START + 6000, START + 15_000

    def in_network(alert):
        return any(ip_address(host.addr) in network for host in alert.top_sources)

    for wanted, matches in (
        (AlertFilter(), lambda alert: True),
        (AlertFilter(topic="other", kinds=["surge"]), lambda a: (a.topic, a.kind) == ("other", "surge")),
        (AlertFilter(severities=["info", "critical"]), lambda alert: alert.severity != "warning"),
        (AlertFilter(states=["resolved"]), lambda alert: alert.id in resolved),
        (AlertFilter(cidr=str(network)), in_network),
        (AlertFilter(cidr=str(network), topic="flows"), lambda a: in_network(a) and a.topic == "flows"),
        (
            AlertFilter(since=since, until=until),
            lambda a: a.timed and since <= a.last_seen and a.first_seen <= until,
        ),
    ):
        documents = (page := store.page(wanted, 3)).documents
        while page.more:
            documents += (page := store.page(wanted, 3, page.end)).documents
        expected = [alert.id for alert in alerts if matches(alert)]
        assert len(expected) > 3
        assert [json.loads(document)["id"] for document in documents] == expected


@pytest.mark.parametrize(
    ("matchers", "hidden"),
    [
        ({"cidr": "10.0.0.0/24"}, {"guess", "scan"}),
        ({"cidr": "10.0.9.9/32"}, {"guess", "flood"}),
        ({"src_cidr": "10.0.9.9/32"}, set()),
        ({"dst_cidr": "2001:db8::/32"}, {"six"}),
        ({"cidr": "0.0.0.0/0"}, {"guess", "scan", "flood"}),
        ({"src_cidr": "10.0.0.7/32"}, set()),  # only a bystander in the flood
        ({"port": 22}, {"guess", "six"}),  # but not the scan that passes by it
        ({"port": 22, "src_cidr": "10.0.0.0/8"}, {"guess"}),
        ({"kind": "surge"}, {"flood"}),
        ({"topic": "other"}, set()),
    ],
)
def test_a_silence_hides_earlier_and_later_alerts_until_it_expires(add, store, clock, matchers, hidden):
    incidents = {
        "guess": finding(0),
        "scan": finding(1, src="10.0.0.6", dst="10.1.1.1", service=["tcp/22", "tcp/23", "tcp/25"]),
        "flood": finding(2, src=["10.0.0.7", "192.0.2.1", "203.0.113.9"], service="udp/53", kind="surge"),
        "six": finding(3, src="2001:db9::1", dst="2001:db8::2"),
    }
    add(*list(incidents.values())[::2])
    store.submit(Silence(expires=clock() + 60, **matchers))
    add(*list(incidents.values())[1::2])
    states = dict(zip(incidents, reversed(states_of(store)), strict=True))
    assert {name for name, state in states.items() if state == "silenced"} == hidden
    clock.ahead = 61
    store.catch_up()
    assert states_of(store) == ["open"] * 4


def test_an_alert_stays_hidden_until_its_last_silence_is_lifted(add, store, clock):
    add(finding())
    silences = [Silence(expires=clock() + 60, port=22), Silence(expires=clock() + 60, kind="outliers")]
    for silence in silences:
        store.submit(silence)
    for silence, expected in zip(silences, ("silenced", "open"), strict=True):
        store.submit(Undo.of(silence))
        assert states_of(store) == [expected]


def test_accepting_gives_one_command_that_another_sidecar_follows(add, store, state, tmp_path):
    findings = [finding(100), finding(200), finding(0, partition=1)]
    add(*findings[:2])
    [alert] = listed(store)
    for _ in range(2):
        store.review([alert["id"]], "accepted")
        assert states_of(store) == ["accepted"]
    [command] = state.journal.commands()
    assert set(command.patterns) == {*findings[0].patterns, *findings[1].patterns}

    # The other hears of the command first, and never knows the alert under that id.
    elsewhere = StateDirectory(tmp_path / "elsewhere")
    other = AlertStore(elsewhere)
    other.submit(command)
    elsewhere.journal.add_findings(findings)
    other.catch_up()
    add(findings[2])
    assert states_of(other) == ["accepted"]
    assert listed(other) == listed(store)


def test_an_accepted_alert_opens_again_if_other_behaviour_keeps_it_growing(add, store):
    add(finding(0))
    store.review([listed(store)[0]["id"]], "accepted")
    for at, expected in ((600, "accepted"), (1200, "open")):
        add(finding(at))
        assert states_of(store) == [expected]


def test_undoing_opens_an_alert_that_was_accepted_twice_under_other_ids(add, store):
    add(finding(0), finding(1500))
    for alert in listed(store):
        store.review([alert["id"]], "accepted")
    add(finding(800))
    assert (states_of(store), len(store.reviews())) == (["accepted"], 2)
    store.unreview(listed(store)[0]["id"])
    assert (states_of(store), store.reviews()) == (["open"], [])


def test_a_newer_file_is_refused(state):
    with sqlite3.connect(state.root / "alerts.sqlite") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(NewerStateError, match="upgrade"):
        AlertStore(state)
