"""What the rules find in a young network, and what they say."""

import numpy as np
import pytest

from densewatch.demo import incidents
from densewatch.demo.incidents import ipv4, merged
from densewatch.demo.network import DAY, HOUR, Habit
from densewatch.demo.traffic import normal_traffic
from densewatch.flows.records import clock_times
from densewatch.flows.schema import ABSENT, HISTORY
from tests.support import incident_flows
from tests.support.attacks import MONDAY, habit_of
from tests.support.detection import Watch, alerts_on, waking
from tests.support.disguises import AIMED_AT_VICTIM, changed, disguises, variants
from tests.support.incident_flows import split_by_direction

AT, HOST = MONDAY + 700, "10.0.7.7"


def quiet(seconds):
    return normal_traffic(MONDAY, seconds, rate=0.05)


@pytest.mark.parametrize("view", [merged, split_by_direction])
@pytest.mark.parametrize("forms", [variants, disguises])
def test_every_form_of_an_incident_is_one_alert_on_its_host(office, rng, view, forms):
    for name, incident, attack in forms(rng, AT, HOST):
        alerts = waking(alerts_on(view(merged(office[:3000], attack))))
        side = "dst_addr" if incident in AIMED_AT_VICTIM else "src_addr"
        assert [(getattr(alert, side), alert.host) for alert in alerts] == [(HOST, HOST)], name
        began, ended = clock_times(attack)[[0, -1]]
        if len(attack) >= ended - began and ("scan" in incident or incident in AIMED_AT_VICTIM):
            assert alerts[0].raised - began < 30, name


@pytest.mark.parametrize(
    ("attack", "summary", "flows"),
    [
        (
            lambda rng: incidents.port_scan(rng, AT, size=1000, seconds=25, target="10.0.8.8"),
            "10.0.0.5 tried 1,000 ports on 10.0.8.8 in 25 s without success; usual is none",
            1000,
        ),
        (
            lambda rng: incident_flows.huge_upload(rng, AT, size=23_400_000_000, seconds=3000),
            "10.0.0.7 sent 23.4 GB to 198.51.100.44 on tcp/443 in 50 min; usual is none",
            1,
        ),
        (
            lambda rng: changed(
                incidents.forged_flood(rng, AT, size=3000),
                bytes=50,
                src_lo=ipv4("198.18.0.0") + np.arange(3000),
            ),
            "10.0.0.80 received 3,000 failed connections on tcp/443 from 3,000 hosts in 60 s "
            "(20 kbit/s and 50 packets/s on average); usual is none",
            3000,
        ),
        (
            lambda rng: incident_flows.password_guessing(rng, AT, size=600, seconds=298),
            "203.0.113.7 made 600 short connections of like size to 10.0.0.22 on tcp/22 in 5 min; "
            "usual is none",
            600,
        ),
    ],
)
def test_an_alert_counts_and_times_the_whole_incident(office, rng, attack, summary, flows):
    (alert,) = waking(alerts_on(merged(office, attack(rng))))
    assert (alert.summary, alert.flows) == (summary, flows)
    assert max(value for _, value in alert.gauge.points) >= alert.gauge.limit


def test_flows_of_varied_sizes_that_two_rules_count_are_counted_once(office, rng):
    calls = incidents.beacon(rng, AT, period=10, seconds=2500)
    sizes = rng.uniform(1.5e6, 2.5e6, len(calls))
    (alert,) = waking(alerts_on(merged(office, changed(calls, bytes=sizes, packets=sizes / 1400))))
    assert alert.rules == ("exfiltration", "beacon")
    assert alert.flows == alert.top_sources[0].flows == len(calls)


def test_a_flood_that_is_spread_over_a_network_is_one_alert_with_all_its_flows(office, rng):
    flood = incidents.forged_flood(rng, AT, size=6000, seconds=200)
    flood["dst_lo"] = ipv4("10.0.16.0") + rng.integers(1024, size=6000)
    (alert,) = waking(alerts_on(merged(office, flood)))
    assert (alert.rule, alert.flows, alert.dst_addr) == ("flood", 6000, None)


def test_two_scans_of_one_host_are_no_flood_but_large_packets_to_any_port_are(office, rng):
    scans = [incidents.port_scan(rng, AT, source=f"10.0.7.{number}") for number in (1, 2)]
    assert [alert.rule for alert in waking(alerts_on(merged(office, *scans)))] == ["scan", "scan"]
    flood = changed(incidents.port_scan(rng, AT, source="198.18.0.1"), proto=17, bytes=1400, rev_packets=0)
    assert [alert.rule for alert in waking(alerts_on(merged(office, flood)))] == ["flood"]


def one_way(flows):
    return changed(flows, rev_bytes=ABSENT, rev_packets=ABSENT)


def after_a_good_connection(rng):
    good = incident_flows.password_guessing(
        rng, AT - 50, size=1, seconds=1, source="198.18.0.1", target="10.0.0.80", port=443
    )
    return merged(good, changed(incidents.forged_flood(rng, AT), src_lo=ipv4("198.18.0.1")))


def after_one_request(rng):
    asked = habit_of("10.0.0.81", Habit(("198.18.0.1", 1), 123, 20, 76, 76, 0, 0, 17, "steady"), AT - 30, 20)
    replies = changed(incident_flows.reflection(rng, AT, size=6), src_lo=ipv4("198.18.0.1"))
    return merged(asked, changed(replies, duration=10, packets=3e6, bytes=1.4e9))


@pytest.mark.parametrize(
    "flood",
    [
        lambda rng: changed(incidents.forged_flood(rng, AT), tcp_flags=16),
        lambda rng: changed(incidents.forged_flood(rng, AT), tcp_flags=4),
        lambda rng: changed(incidents.forged_flood(rng, AT), bytes=900),
        lambda rng: changed(
            incidents.forged_flood(rng, AT, size=5), tcp_flags=24, packets=1e6, bytes=1e9, duration=10
        ),
        lambda rng: one_way(
            changed(incident_flows.reflection(rng, AT, size=30, port=443), packets=1e6, bytes=1e9)
        ),
        after_a_good_connection,
        after_one_request,
    ],
    ids=["ACK", "RST", "SYN with data", "ACK in few flows", "QUIC", "known client", "known server"],
)
def test_floods_that_resemble_replies_or_known_traffic_are_found(office, rng, flood):
    (alert,) = waking(alerts_on(merged(office[:3000], flood(rng))))
    assert alert.rule == "flood"
    assert " 0 failed" not in alert.summary


def halves_apart(proto):
    """A long download, whose two directions are exported 20 s apart."""
    habit = Habit(("198.51.100.9", 1), 51_820, 60, 10_000_000, 400_000_000, 60, 0, proto, "steady")
    halves = split_by_direction(changed(habit_of(HOST, habit, AT, 900), tcp_flags=16 * (proto == 6)))
    halves["time"][1::2] += 20
    return halves


@pytest.mark.parametrize(
    "ordinary",
    [
        lambda rng: halves_apart(6),
        lambda rng: halves_apart(17),
        lambda rng: changed(
            incidents.port_scan(rng, AT, size=36, seconds=5),
            proto=17,
            rev_packets=0,
            dst_port=33_434 + np.arange(36),
        ),
        lambda rng: changed(
            incidents.forged_flood(rng, AT, size=900, target="10.0.1.255"), proto=17, src_lo=ipv4(HOST)
        ),
        lambda rng: changed(
            incidents.forged_flood(rng, AT, size=900),
            tcp_flags=19,
            packets=3,
            bytes=164,
            rev_packets=2,
            rev_bytes=112,
        ),
        lambda rng: one_way(
            changed(incidents.forged_flood(rng, AT, size=900), tcp_flags=ABSENT, packets=ABSENT, bytes=ABSENT)
        ),
        lambda rng: habit_of(
            HOST, Habit(("198.51.100.9", 1), 993, 100, 1900, 4000, 1, 0.02, timing="steady"), AT, 2800
        ),
        lambda rng: habit_of(
            HOST,
            Habit(("198.51.100.9", 1), 3478, 1800, 6 * 10**8, 6 * 10**7, 1800, 0, 17, "steady"),
            AT,
            1800,
        ),
    ],
    ids=[
        "TCP halves",
        "UDP halves",
        "traceroute",
        "broadcast",
        "health check",
        "no counters",
        "mail",
        "call",
    ],
)
def test_ordinary_things_wake_nobody(office, rng, ordinary):
    assert not waking(alerts_on(merged(office, ordinary(rng))))


@pytest.mark.parametrize(
    "earlier", [[300], [DAY + 3 * HOUR + night * DAY for night in range(4)]], ids=["warm-up", "job"]
)
def test_a_small_habit_excuses_no_huge_upload(rng, earlier):
    small = [incident_flows.huge_upload(rng, MONDAY + start, size=300_000_000) for start in earlier]
    late = MONDAY + earlier[-1] + DAY
    (alert,) = waking(
        alerts_on(merged(quiet(6 * DAY), *small, incident_flows.huge_upload(rng, late, size=8 * 10**10)))
    )
    assert alert.last_seen > late


def test_a_few_huge_replies_are_a_flood_of_the_host_that_gets_them(office, rng):
    replies = changed(incident_flows.reflection(rng, AT, size=6), duration=60, packets=3e6, bytes=1.4e9)
    (alert,) = waking(alerts_on(split_by_direction(merged(office, replies))))
    assert (alert.rule, alert.host, alert.dst_addr) == ("flood", "10.0.0.81", "10.0.0.81")
    assert "8.4 GB of udp/123 replies" in alert.summary


def test_samples_show_a_flood_at_its_true_size_and_a_download_as_nothing(office, rng):
    one_way = {"rev_bytes": ABSENT, "rev_packets": ABSENT, "sampling_rate": 1000, "packets": 1, "duration": 0}
    flood = changed(incident_flows.reflection(rng, AT, size=2000), bytes=500, **one_way)
    download = changed(
        incidents.forged_flood(rng, AT, size=4000, target="10.0.1.20"), bytes=1500, tcp_flags=16, **one_way
    )
    download = changed(download, src_lo=ipv4("198.18.0.9"), src_port=443, dst_port=50_000)
    (alert,) = waking(alerts_on(merged(office, flood, download)))
    assert "10.0.0.81 received 1 GB of udp/123 replies" in alert.summary
    assert "estimated from samples" in alert.summary


def test_one_hosts_backup_and_the_internets_scans_hide_nothing(office, rng):
    early = MONDAY + 30
    usual = (
        incident_flows.huge_upload(rng, early, source="10.0.3.20"),
        incidents.port_scan(rng, early, source="198.18.0.1"),
    )
    attacks = (
        incident_flows.huge_upload(rng, AT + 600, target="198.51.7.7"),
        incidents.port_scan(rng, AT + 600),
    )
    found = {(alert.rule, alert.host) for alert in waking(alerts_on(merged(office, *usual, *attacks)))}
    assert found == {("exfiltration", "10.0.0.7"), ("scan", "10.0.0.5")}


def test_hundreds_of_slow_scanners_are_one_incident_and_hide_no_other(office, rng):
    worm = [
        incident_flows.host_sweep(rng, AT, size=40, seconds=1800, source=f"10.7.0.{n}") for n in range(1, 201)
    ]
    alerts = waking(alerts_on(merged(office, *worm, incidents.port_scan(rng, AT + 2000, target="10.0.8.8"))))
    assert [alert.flows for alert in alerts] == [200 * 40, 700]
    assert alerts[0].summary.endswith("The incident involves 199 more hosts")


def test_two_rules_on_one_host_are_one_incident(office, rng):
    both = incidents.port_scan(rng, AT, source=HOST), incident_flows.huge_upload(rng, AT + 300, source=HOST)
    (alert,) = waking(alerts_on(merged(office, *both)))
    assert alert.rules == ("exfiltration", "scan")
    assert "sent 2 GB" in alert.summary
    assert "tried 700 ports" in alert.summary


@pytest.mark.parametrize(
    "attack",
    [
        lambda rng: incidents.beacon(rng, MONDAY, seconds=HOUR, source=HOST),
        lambda rng: incident_flows.host_sweep(rng, MONDAY, size=3000, source=HOST),
        lambda rng: incident_flows.dns_tunnel(rng, MONDAY, size=3000, seconds=HOUR, source=HOST),
        lambda rng: habit_of(
            HOST, Habit(("198.51.100.9", 1), 80, 60, 750_000_000, 0, 60, 0, 17, "steady"), MONDAY, HOUR
        ),
        lambda rng: habit_of(HOST, Habit(("198.51.100.9", 1), 443, 60, 170_000_000, 10**6, 50), MONDAY, HOUR),
    ],
)
def test_a_host_that_is_infected_from_its_first_flow_shows(office, rng, attack):
    assert [alert.host for alert in waking(alerts_on(merged(office, attack(rng))))] == [HOST]


@pytest.mark.parametrize(
    "habit",
    [
        Habit(("10.0.0.10", 1), 88, 40, 500, 420, 0.01, 0.05),
        Habit(("198.51.100.9", 1), 443, 300, 3_000_000, 60_000, 5, 0.4),
        Habit(("10.20.0.1", 200), 445, 30, 60, 0, 0, 0),
    ],
    ids=["guessing", "upload", "sweep that goes round again"],
)
def test_an_attack_that_lasts_a_week_is_still_one_open_alert(habit):
    (alert,) = waking(alerts_on(merged(quiet(8 * DAY), habit_of(HOST, habit, MONDAY + DAY, 7 * DAY))))
    assert alert.last_seen > MONDAY + 8 * DAY - HOUR


@pytest.mark.parametrize(("confirmed", "nights"), [(False, 3), (True, 6)])
def test_a_nightly_job_is_one_alert_and_then_usual_unless_it_is_confirmed(rng, confirmed, nights):
    jobs = [incident_flows.huge_upload(rng, MONDAY + night * DAY + 8 * HOUR) for night in range(6)]
    flows, watch = merged(quiet(6 * DAY), *jobs), Watch()
    watch.feed(flows[clock_times(flows) < MONDAY + DAY])
    watch.stage.accept([], [p for finding in watch.findings for p in finding.patterns] * confirmed)
    (alert,) = waking(watch.feed(flows[clock_times(flows) >= MONDAY + DAY]).alerts())
    assert alert.flows == nights
    assert f"on {nights} days at about this hour" in alert.summary


@pytest.mark.parametrize("rate", [2, 20])
def test_like_sizes_that_come_by_chance_are_no_guessing(rate):
    for seed in range(8):
        assert not waking(alerts_on(normal_traffic(MONDAY, HOUR, rate, seed))), seed


def test_sensitivity_moves_the_number_of_alerts(office, rng):
    scans = [
        incidents.port_scan(rng, AT, size=size, source=f"10.0.7.{size}", target=f"10.0.8.{size}")
        for size in (10, 25, 100)
    ]
    alerts = [alerts_on(merged(office, *scans), sensitivity=value) for value in (0.3, 1, 2)]
    assert [sum(alert.rule == "scan" for alert in found) for found in alerts] == [1, 2, 3]


def test_a_service_that_is_new_to_the_network_is_an_info(office):
    sensors = habit_of(("10.0.4.10", 30), Habit(("10.0.3.60", 1), 8883, 60, 520, 210, 1), AT, 900)
    (alert,) = [alert for alert in alerts_on(merged(office, sensors)) if alert.rule == "new_traffic"]
    assert (alert.kind, alert.severity, alert.dst_addr) == ("new_cluster", "info", "10.0.3.60")


@pytest.mark.parametrize(("replayed_until", "is_history"), [(HOUR, True), (730, False)])
def test_an_alert_is_history_only_if_all_of_it_was_replayed(office, rng, replayed_until, is_history):
    flows = merged(office, incidents.port_scan(rng, AT))
    flows["traits"] = HISTORY * (clock_times(flows) < MONDAY + replayed_until)
    assert [alert.history for alert in waking(alerts_on(flows))] == [is_history]
