"""The host stage's invariants: order, batches, restarts, partitions, clocks and bounds."""

import numpy as np
import pytest

from densewatch import archive
from densewatch.demo import incidents
from densewatch.demo.incidents import ipv4, merged
from densewatch.demo.network import HOUR, company, simulate
from densewatch.flows.records import clock_times
from densewatch.hosts.table import Table, keyed, keys_of
from tests.support import incident_flows
from tests.support.attacks import MONDAY
from tests.support.detection import Watch, alerts_of, alerts_on, topic_findings, waking
from tests.support.disguises import changed
from tests.support.incident_flows import split_by_direction

AT = MONDAY + 2000


@pytest.fixture(scope="module")
def eventful():
    rng, start = np.random.default_rng(1), MONDAY + 9 * HOUR
    attacks = [
        attack(rng, start + 1500 + 400 * n) for n, attack in enumerate(incident_flows.INCIDENTS.values())
    ]
    return split_by_direction(
        merged(simulate(company(0.3), start, 2.5 * HOUR), *attacks, incidents.beacon(rng, start))
    )


def exported(flows, exporter, slow=0.0):
    flows = changed(flows.copy(), exporter_lo=ipv4(exporter), received=clock_times(flows) + 15)
    flows["time"] -= slow
    return flows


def as_received(*parts):
    flows = np.concatenate(parts)
    return flows[np.argsort(flows["received"], kind="stable")]


def test_batch_sizes_and_restarts_change_nothing(eventful, rng):
    whole, pieces = Watch().feed(eventful), Watch()
    for number, part in enumerate(np.split(eventful, np.sort(rng.integers(len(eventful), size=150)))):
        pieces.feed(part)
        if number % 10 == 0:
            stored, pieces.stage = archive.unpack(archive.pack(pieces.stage.state())), Watch().stage
            pieces.stage.restore(stored)
    assert len(waking(alerts_of(whole.findings))) == 8
    assert sorted(pieces.findings, key=lambda f: f.id) == sorted(whole.findings, key=lambda f: f.id)
    assert archive.pack(pieces.stage.state()) == archive.pack(whole.stage.state())


def test_partitions_their_keys_and_shards_change_no_alert(eventful):
    def alerts(*arguments, **options):
        found = alerts_of(topic_findings(eventful, *arguments, **options))
        return [(alert.id, alert.rules, alert.severity, alert.flows, alert.summary) for alert in found]

    one = alerts(1)
    assert len(one) >= 8
    assert alerts(8) == alerts(64) == alerts(8, keys=eventful["src_lo"].astype(int)) == one
    assert [alert[1:4] for alert in alerts(4, host_shards=2)] == [alert[1:4] for alert in one]


def test_a_missing_component_starts_fresh_and_an_unknown_one_is_passed_over(office, rng):
    watch = Watch().feed(office)
    stored = archive.unpack(archive.pack(watch.stage.state()))
    stored["rule.of_a_later_release"] = stored.pop("scan.inside")
    watch.stage = Watch().stage
    watch.stage.restore(stored)
    assert watch.stage.status().hosts > 100
    assert [a.rule for a in waking(watch.feed(incidents.port_scan(rng, MONDAY + HOUR)).alerts())] == ["scan"]


@pytest.mark.parametrize("slow", [2 * HOUR, -2 * HOUR, 20 * HOUR])
def test_an_exporters_wrong_clock_is_corrected_and_reported(office, rng, slow):
    flows = split_by_direction(merged(office, incidents.port_scan(rng, AT)))
    behind = flows["src_lo"] % 2 == 1
    watch = Watch().feed(
        as_received(exported(flows[~behind], "10.255.0.1"), exported(flows[behind], "10.255.0.2", slow))
    )
    (alert,) = waking(watch.alerts())
    assert alert.rule == "scan"
    assert abs(alert.first_seen - AT) < 30
    assert watch.stage.status().clock_errors == {"10.255.0.2": pytest.approx(slow, abs=30)}
    assert watch.stage.age == pytest.approx(HOUR, abs=60)


def test_copies_from_three_exporters_count_once(office, rng):
    flows = split_by_direction(merged(office, incident_flows.huge_upload(rng, AT)))
    (alert,) = waking(alerts_on(as_received(*(exported(flows, f"10.255.0.{n}") for n in (1, 2, 3)))))
    assert "sent 2 GB" in alert.summary


def test_an_exporter_that_dies_is_silent(office):
    longer = merged(office, changed(office.copy(), time=office["time"] + HOUR))
    dying = (longer["src_lo"] % 2 == 1) & (clock_times(longer) < MONDAY + 4000)
    parts = exported(longer[longer["src_lo"] % 2 == 0], "10.255.0.1"), exported(longer[dying], "10.255.0.2")
    (alert,) = waking(alerts_on(as_received(*parts)))
    assert alert.summary.startswith("Exporter 10.255.0.2 has sent nothing")


@pytest.mark.parametrize("view", [merged, split_by_direction])
@pytest.mark.parametrize(("count", "error"), [(1, 2e9), (16, 1500), (40, 2e9), (40, -9e8), (300, 86_400)])
def test_stray_dates_raise_nothing_and_hide_nothing(office, rng, view, count, error):
    flows = view(merged(office, incidents.port_scan(rng, AT)))
    flows["time"][4000 : 4000 + count] += error
    (alert,) = waking(alerts_on(flows))
    assert alert.rule == "scan"
    assert abs(alert.first_seen - AT) < 30


@pytest.mark.parametrize("view", [merged, split_by_direction])
def test_a_late_shipper_is_no_burst_and_its_attack_is_found(office, rng, view):
    flows = merged(office, incidents.port_scan(rng, AT))
    late = flows["src_lo"] % 2 == 1
    (alert,) = waking(alerts_on(np.concatenate([view(flows[~late]), view(flows[late])])))
    assert (alert.rule, alert.host) == ("scan", "10.0.0.5")


def test_flows_with_no_times_are_judged_by_their_number(office, rng):
    (alert,) = waking(
        alerts_on(changed(merged(office, incidents.port_scan(rng, MONDAY + 3000)), time=np.nan))
    )
    assert (alert.rule, alert.timed) == ("scan", False)
    assert 8800 < alert.first_seen < alert.last_seen < 10_200


def test_home_is_the_prefix_that_traffic_has_in_common(office, rng):
    flows = office.copy()
    flows["src_lo"] = ipv4("192.0.2.0") + flows["src_lo"] % 200
    flows["dst_lo"] = ipv4("11.0.0.1") + (rng.integers(1000, size=len(flows)) << 16)
    assert Watch().feed(flows).stage.status().home_networks[-1] == "192.0.2.0/24"
    given = Watch(home_networks=["192.0.2.0/25"]).feed(flows).stage.status()
    assert (given.home_networks, given.hosts <= 128) == (["192.0.2.0/25"], True)


def test_the_victim_of_a_forged_flood_from_home_does_not_stay_home(office, rng):
    longer = merged(office, changed(office.copy(), time=office["time"] + HOUR))
    watch = Watch().feed(merged(longer, incidents.forged_flood(rng, AT, target="198.51.100.9")))
    assert [alert.dst_addr for alert in waking(watch.alerts())] == ["198.51.100.9"]
    assert "198.51.100.9/32" not in watch.stage.status().home_networks


def test_ipv6_hosts_are_watched_too(office, rng):
    scan = changed(incidents.port_scan(rng, AT), src_hi=0xFD00 << 48, src_lo=5, dst_hi=0xFD00 << 48, dst_lo=9)
    scan = changed(scan, bytes=80, rev_bytes=60 * scan["rev_packets"])
    assert [(alert.host, alert.flows) for alert in waking(alerts_on(merged(office, scan)))] == [
        ("fd00::5", 700)
    ]


def test_forged_addresses_and_swept_ones_get_no_profile(office, rng):
    def sizes(*attacks):
        tables = Watch().feed(merged(office, *attacks)).stage.profiles.tables
        return len(tables.hosts.rows), len(tables.pairs.rows)

    hosts, pairs = sizes()
    assert sizes(incidents.forged_flood(rng, AT, size=50_000)) == (hosts, pairs)
    assert sizes(incident_flows.host_sweep(rng, AT, size=5000, seconds=100))[0] == hosts + 1


def test_a_full_table_evicts_what_is_worth_least_and_counts_it():
    dtype = keyed(("flows", "<f8"))
    table, rows = Table(dtype, 100, lambda rows: rows["flows"]), np.zeros(99, dtype)
    rows["tag"], rows["flows"] = np.arange(99), np.arange(99) % 4 > 0
    table.restore({"rows": rows, "evictions": 0})
    table.make_room()
    found = table.numbers_of(keys_of(99, tag=np.arange(99)))
    assert (table.evictions, np.count_nonzero(found < 0)) == (24, 24)
    assert np.array_equal(table.rows["tag"][found[rows["flows"] > 0]], rows["tag"][rows["flows"] > 0])


def test_status_names_the_rules_that_still_wait(office):
    young, older = Watch().feed(office[:300]).stage.status(), Watch().feed(office).stage.status()
    assert young.inactive_rules["scan"] == pytest.approx(500, abs=20)
    assert "scan" not in older.inactive_rules | older.learning_rules
    assert older.learning_rules["new_behaviour"] == pytest.approx(71 * HOUR, abs=20)
