import pytest

from densewatch import archive
from densewatch.demo.incidents import merged, port_scan
from densewatch.findings import Pattern
from densewatch.flows.records import clock_times
from tests.support.attacks import MONDAY
from tests.support.detection import Watch, alerts_of, waking
from tests.support.incident_flows import huge_upload

FIRST, LATER = MONDAY + 700, MONDAY + 3 * 3600


def alerts_after_accepting(office, first, later, patterns=None, **options):
    """The acceptance is made before a restart, and the later attack comes after it."""
    watch = Watch(**options).feed(merged(office, first))
    watch.stage.accept(
        [p for finding in watch.findings for p in finding.patterns] if patterns is None else patterns
    )
    stored, watch.stage = archive.unpack(archive.pack(watch.stage.state())), Watch(**options).stage
    watch.stage.restore(stored)
    watch.findings = []
    watch.feed(later).alerts()
    return [alert for alert in waking(alerts_of(watch.findings)) if alert.last_seen > LATER]


@pytest.mark.parametrize(
    ("source", "target", "alerts"),
    [
        ("10.0.0.5", "10.0.8.8", 0),
        ("10.0.0.6", "10.0.8.8", 1),
        ("10.0.0.5", "10.0.8.9", 1),
        ("10.0.0.6", "10.0.0.5", 1),
    ],
)
def test_accepting_a_scan_covers_that_scanner_and_that_target(office, rng, source, target, alerts):
    first = port_scan(rng, FIRST, source="10.0.0.5", target="10.0.8.8")
    assert (
        len(alerts_after_accepting(office, first, port_scan(rng, LATER, source=source, target=target)))
        == alerts
    )


@pytest.mark.parametrize(
    ("target", "alerts"), [("198.51.100.44", 0), ("198.51.100.45", 1), ("203.0.113.250", 1)]
)
def test_accepting_an_upload_covers_that_destination(office, rng, target, alerts):
    later = huge_upload(rng, LATER, target=target)
    assert len(alerts_after_accepting(office, huge_upload(rng, FIRST), later)) == alerts


def test_accepting_one_rule_leaves_the_others(office, rng):
    first = port_scan(rng, FIRST, source="10.0.0.7", target="198.51.100.44")
    (alert,) = alerts_after_accepting(office, first, huge_upload(rng, LATER))
    assert alert.rule == "exfiltration"


def test_an_alert_teaches_nothing_so_it_comes_again_unless_accepted(office, rng):
    assert len(alerts_after_accepting(office, port_scan(rng, FIRST), port_scan(rng, LATER), patterns=[])) == 1


@pytest.mark.parametrize("source", ["10.0.0.5", "198.51.100.5"])
def test_after_an_undoing_the_same_scan_alerts_at_once(office, rng, source):
    flows = merged(
        office, *(port_scan(rng, start, source=source, size=1024) for start in (FIRST, FIRST + 600))
    )
    watch, before = Watch(), clock_times(flows) < FIRST + 300
    watch.stage.accept([Pattern(rule="scan")])
    assert not watch.feed(flows[before]).findings
    watch.stage.accept([])
    assert [alert.rule for alert in waking(watch.feed(flows[~before]).alerts())] == ["scan"]


def test_accepting_the_internets_scanning_leaves_a_scan_of_a_private_host(office, rng):
    probes = port_scan(rng, FIRST, source="198.18.0.1", target="192.0.2.1")
    later = port_scan(rng, LATER, source="198.18.0.2", target="10.0.8.8")
    (alert,) = alerts_after_accepting(office, probes, later, home_networks=["10.0.0.0/8", "192.0.2.0/24"])
    assert alert.host == "10.0.8.8"


def test_a_confirmation_beats_an_acceptance(office, rng):
    watch = Watch()
    watch.stage.accept([Pattern(rule="scan")], [Pattern(rule="scan", host="10.0.0.6")])
    scans = [port_scan(rng, FIRST, source=f"10.0.0.{number}") for number in (5, 6)]
    assert [alert.host for alert in waking(watch.feed(merged(office, *scans)).alerts())] == ["10.0.0.6"]


def test_a_format_1_acceptance_of_a_scan_covers_its_probes_and_no_upload(office, rng):
    box = Pattern(low=(0.0,) * 16, high=(0.5, 0.5, 8.0, 1.6, 1.5, *(3.0,) * 11), host="10.0.0.7")
    later = merged(port_scan(rng, LATER, source="10.0.0.7"), huge_upload(rng, LATER))
    (alert,) = alerts_after_accepting(office, office[:0], later, patterns=[box])
    assert alert.rules == ("exfiltration",)


@pytest.mark.parametrize(("hours", "alerts"), [("03:00-04:00", 0), ("04:00-05:00", 1)])
def test_a_declared_exception_holds_in_its_hours(office, rng, hours, alerts):
    exceptions = [{"rule": "scan", "host": "10.0.0.0/29", "weekdays": ["mon"], "hours": hours}]
    assert (
        len(alerts_after_accepting(office, office[:0], port_scan(rng, LATER), exceptions=exceptions))
        == alerts
    )
