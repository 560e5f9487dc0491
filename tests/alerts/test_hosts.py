"""Alerts of the host stage: their rules, hosts, zones and pauses."""

import pytest

from densewatch.alerts import listing
from densewatch.alerts.store import AlertStore
from densewatch.hosts.inventory import InventoryFile
from densewatch.hosts.status import HostStatus
from densewatch.pipeline.commands import Silence
from densewatch.state.status import ShardStatus
from tests.alerts.examples import START, episode, listed, report

ZONES = "address,name,zone\n10.0.0.0/24,,office\n10.0.9.0/24,,servers\n10.0.0.5,desk,\n10.0.9.9,db,\n"


@pytest.fixture
def inventory(tmp_path):
    (tmp_path / "inventory.csv").write_text(ZONES)
    return InventoryFile(tmp_path / "inventory.csv")


@pytest.fixture
def store(state, clock, inventory):
    store = AlertStore(state, clock, inventory)
    yield store
    store.close()


@pytest.fixture
def named(add, store):
    """Four alerts, and a function that names those that a filter finds."""
    add(
        episode(0),
        episode(1, host="10.0.0.6", flows=1000),
        episode(2, host="10.0.0.6", rule="exfiltration", dst="203.0.113.9", service="tcp/443", flows=1),
        episode(3, host="10.0.9.9", rule="flood", dst="10.0.0.5", service="udp/53"),
        episode(4, host="10.0.0.7", rule="beacon", dst="198.51.100.1", service="tcp/80", keys=("cause",)),
        episode(5, host="10.0.9.7", rule="beacon", dst="198.51.100.1", service="tcp/80", keys=("cause",)),
    )
    names = dict(zip((a["id"] for a in listed(store)), ("beacons", "flood", "joined", "scan"), strict=True))
    return lambda **wanted: {names[alert["id"]] for alert in listed(store, **wanted)}


@pytest.mark.parametrize("few_hosts", [0, 5000])
def test_a_filter_finds_an_alert_by_any_of_its_rules_and_hosts(named, monkeypatch, few_hosts):
    monkeypatch.setattr(listing, "_FEW_HOSTS", few_hosts)
    for wanted, expected in (
        ({"rules": ["scan"]}, {"scan", "joined"}),
        ({"rules": ["exfiltration", "flood"]}, {"joined", "flood"}),
        ({"host": "10.0.0.5/32"}, {"scan"}),
        ({"cidr": "10.0.0.5/32"}, {"scan", "flood"}),
        ({"host": "10.0.9.0/24"}, {"flood", "beacons"}),
        ({"zone": "servers"}, {"flood", "beacons"}),
        ({"zone": "office", "host": "10.0.9.7/32", "rules": ["beacon"]}, {"beacons"}),
        ({"zone": "office", "updated_since": 0}, {"scan", "joined", "beacons"}),
        ({"zone": "nowhere"}, set()),
    ):
        assert named(**wanted) == expected, wanted


@pytest.mark.parametrize(
    ("matchers", "hidden"),
    [
        ({"rule": "scan"}, {"scan"}),
        ({"port": 22}, {"scan"}),  # although the upload is one flow in a thousand
        ({"dst_cidr": "10.0.9.9/32"}, {"scan"}),
        ({"host": "10.0.0.6/32"}, {"joined"}),
        ({"host": "10.0.0.7/32"}, set()),
        ({"host": "10.0.0.0/16", "rule": "beacon"}, {"beacons"}),
        ({"zone": "office"}, {"scan", "joined"}),
    ],
)
def test_a_silence_must_cover_every_rule_and_host(named, store, clock, matchers, hidden):
    store.submit(Silence(expires=clock() + 60, **matchers))
    assert named(states=["silenced"]) == hidden


@pytest.mark.parametrize(
    "others", [[None], [f"10.0.0.{n}" for n in range(10, 120)] + ["10.0.9.1"]], ids=["network", "many"]
)
def test_a_silence_does_not_hide_hosts_that_an_alert_leaves_unnamed(add, store, clock, others):
    add(episode(), *(episode(n + 1, host=host, keys=("10.0.0.5",)) for n, host in enumerate(others)))
    store.submit(
        Silence(expires=clock() + 60, zone="office"), Silence(expires=clock() + 60, host="10.0.0.0/24")
    )
    [alert] = listed(store)
    assert (alert["state"], "10.0.9.1" in alert["hosts"]) == ("open", False)


def test_names_zones_and_silences_follow_the_inventory(named, store, clock, inventory, tmp_path):
    store.submit(Silence(expires=clock() + 60, zone="servers"))
    [alert] = listed(store, host="10.0.0.5/32")
    assert (alert["name"], alert["zone"], alert["names"]) == (
        "desk",
        "office",
        {"10.0.0.5": "desk", "10.0.9.9": "db"},
    )
    since = store.page(listing.AlertFilter(), 1).next_update
    (tmp_path / "inventory.csv").write_text(ZONES + "10.0.0.7,,servers\n")
    inventory.reload()
    store.catch_up()
    assert (named(states=["silenced"]), named(updated_since=since)) == ({"flood", "beacons"}, {"beacons"})


@pytest.mark.parametrize("verdict", ["acknowledged", "accepted", "confirmed"])
@pytest.mark.parametrize("joining", [{"rule": "exfiltration"}, {"host": "10.0.0.6", "keys": ("10.0.0.5",)}])
def test_only_a_confirmation_covers_a_rule_or_host_that_joins_later(add, store, verdict, joining):
    add(episode(0))
    store.review([listed(store)[0]["id"]], verdict)
    add(episode(20))
    assert listed(store, reviews=[verdict])
    add(episode(30, **joining))
    assert listed(store, states=["open"], reviews=["confirmed" if verdict == "confirmed" else "unreviewed"])


def test_acknowledging_what_joined_an_accepted_alert_keeps_the_acceptance(add, store):
    add(episode(0))
    store.review(ids := [listed(store)[0]["id"]], "accepted")
    add(episode(30, rule="exfiltration"))
    for verdict, in_force in (("acknowledged", ["accepted", "acknowledged"]), ("confirmed", ["confirmed"])):
        store.review(ids, verdict)
        assert [review.verdict for review in store.reviews()] == in_force


@pytest.mark.parametrize("by_wall_clock", [False, True])
def test_a_slow_beacon_stays_open_between_its_flows(add, store, state, clock, by_wall_clock):
    add(episode(0, rule="beacon", pause=5400.0))
    for waited, expected in ((1800, "open"), (5300, "open"), (5500, "resolved")):
        if by_wall_clock:
            clock.ahead = waited
        else:
            report(state, at=waited)
        store.catch_up()
        assert [alert["state"] for alert in listed(store)] == [expected]


def test_an_alert_stays_open_until_the_host_stage_too_has_passed_it(add, store, state, clock):
    report(state, at=9000)
    for judged_until, expected in ((100, "open"), (1000, "resolved")):
        hosts = HostStatus(stream_time=START + judged_until)
        state.shard("flows", 0).write_status(
            ShardStatus(
                topic="flows",
                shard=0,
                shards=1,
                hosts=hosts,
                offsets=[],
                merged_until=None,
                updated_at=clock(),
            )
        )
        add(episode(0))
        assert [alert["state"] for alert in listed(store)] == [expected]
