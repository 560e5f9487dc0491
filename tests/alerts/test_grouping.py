"""Findings become alerts by a pure function of their set."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densewatch.alerts.alert import alert_id, alert_json
from densewatch.alerts.grouping import linking_gap, summarise
from densewatch.findings import Finding, Standout
from tests.alerts import examples
from tests.support.incidents import group


def finding(number, first, keys="a", length=0.0, **fields):
    defaults = {
        "topic": "flows",
        "partition": number % 3,
        "offset": number,
        "kind": "outliers",
        "timed": True,
    }
    return Finding(
        id=str(number), first_seen=first, last_seen=first + length, keys=tuple(keys), **defaults | fields
    )


def ids(groups):
    return {frozenset(finding.id for finding in members) for members in groups}


@given(
    st.lists(
        st.tuples(st.integers(0, 8_000), st.text("abcd", max_size=2), st.integers(0, 2_000)), max_size=20
    )
)
def test_groups_are_the_connected_sets_of_near_findings_that_share_a_key(rows):
    findings = [finding(number, *row) for number, row in enumerate(rows)]

    def linked(one, other):
        pause = max(one.first_seen, other.first_seen) - min(one.last_seen, other.last_seen)
        return pause <= linking_gap(one) and set(one.keys) & set(other.keys)

    expected = []
    for new in findings:
        joined = [members for members in expected if any(linked(new, old) for old in members)]
        expected = [members for members in expected if members not in joined]
        expected.append([new, *(old for members in joined for old in members)])
    assert ids(group(findings)) == ids(expected)


def test_topics_stay_apart_and_a_replayed_finding_counts_once():
    first, other = finding(0, 10), finding(1, 10, topic="other")
    assert group([first, other, first]) == [[first], [other]]


def test_thin_evidence_alerts_only_when_partitions_add_up():
    findings = [finding(number, number, evidence=0.25) for number in range(4)]
    assert summarise(findings[:3]) is None
    assert summarise(findings).flows == 4


def test_an_alert_keeps_its_id_as_it_grows_whatever_the_order():
    values = np.random.default_rng(0).random(40).tolist()
    findings = [
        finding(n, n // 2, score=value, standouts=(Standout("x", value, 0),))
        for n, value in enumerate(values)
    ]
    alert = summarise(findings)
    assert summarise(random.Random(0).sample(findings, len(findings))) == alert
    assert alert.id == summarise(findings[:2]).id == alert_id(findings[0])
    assert alert.explanation == (Standout("x", max(values), 0),)


@pytest.mark.parametrize(("evidence", "severity"), [(1, "info"), (5, "warning"), (500, "critical")])
def test_severity_follows_the_evidence(evidence, severity):
    assert summarise([finding(0, 0, evidence=evidence)]).severity == severity


def test_the_public_shape_has_dates_or_else_record_numbers():
    timed = json.loads(alert_json(summarise([finding(0, 1.7e9, length=1.5)])))
    untimed = json.loads(alert_json(summarise([finding(0, 6_000, timed=False)])))
    assert (timed["first_seen"], timed["last_seen"]) == (
        "2023-11-14T22:13:20.000Z",
        "2023-11-14T22:13:21.500Z",
    )
    assert (untimed["first_seen"], untimed["first_record"], untimed["raised"]) == (None, 6_000, None)


def test_a_summary_never_names_more_hosts_than_flows(monkeypatch):
    monkeypatch.setattr("densewatch.alerts.wording.count_distinct", lambda _: (1580, 1, 1))
    alert = summarise([examples.finding(src=["10.0.0.1", "10.0.0.2"], flows=1566)])
    assert "1,566 flows on tcp/22 from 1,500 hosts" in alert.summary
