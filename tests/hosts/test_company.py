"""A week of the simulated company, with its innocent look-alikes and an attack of every kind."""

from collections import Counter

import pytest

from densewatch.demo.incidents import ipv4
from densewatch.demo.network import DAY, HOUR
from densewatch.flows.records import clock_times
from tests.support.attacks import MONDAY, attacked_company, attacks
from tests.support.detection import alerts_on, naming, waking

OUTAGE = MONDAY + 3 * DAY + 10 * HOUR


@pytest.fixture(scope="module")
def week():
    flows, planned = attacked_company(seed=3, days=6)
    ends = clock_times(flows)
    lost = (flows["dst_lo"] == ipv4("10.0.3.5")) & (ends > OUTAGE) & (ends < OUTAGE + 2 * HOUR)
    return alerts_on(flows[~lost]), planned


def about(alerts, attack):
    return naming(alerts, [attack.host], attack.start, clock_times(attack.flows).max())


@pytest.mark.parametrize("name", attacks(MONDAY))
def test_each_attack_is_one_alert_of_its_rule(week, name):
    alerts, planned = week
    assert sum(planned[name].rule in alert.rules for alert in about(alerts, planned[name])) == 1


def test_a_database_that_stops_is_silent_within_half_an_hour(week):
    (alert,) = [alert for alert in waking(week[0]) if alert.rule == "silence"]
    assert alert.host == "10.0.3.5"
    assert "has answered nothing on tcp/5432" in alert.summary
    assert OUTAGE < alert.raised < OUTAGE + 1860


def test_look_alikes_and_replaced_servers_raise_little(week):
    alerts, planned = week
    true = {alert.id for attack in planned.values() for alert in about(alerts, attack)}
    false = [alert for alert in waking(alerts) if alert.id not in true and alert.rule != "silence"]
    assert len(false) <= 3, [alert.summary for alert in false]
    assert max(Counter(alert.raised // DAY for alert in alerts if alert.severity == "info").values()) <= 10


def test_the_internets_probes_are_one_info(week):
    (alert,) = [alert for alert in week[0] if "background scanning" in alert.summary]
    assert alert.severity == "info"
