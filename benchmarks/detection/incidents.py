"""How soon generated incidents are found in benign traffic, most of it real."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.common import print_table
from densewatch.demo.incidents import merged
from densewatch.demo.traffic import normal_traffic
from densewatch.flows.addresses import address_text
from densewatch.flows.records import clock_times
from tests.support.detection import alerts_on, waking
from tests.support.disguises import AIMED_AT_VICTIM, disguises, variants
from tests.support.incident_flows import INCIDENTS, split_by_direction
from tests.support.public_flows import desktop, real

NEWCOMER, SCANNED = "10.77.0.99", "10.0.0.9"


class Outcome(NamedTuple):
    alerts: int  # that name the right host
    others: int  # beyond those that the background raises alone
    delay: float | None  # stream seconds from the incident's first record to its alert
    fast: bool  # a record a second or more


def backgrounds():
    yield from (desktop("011"), desktop("008"), real("luflow-2020-12-17"), real("luflow-2020-12-26"))
    yield normal_traffic(1.7e9, 4 * 3_600, rate=5)


def trials(background, one_way, attacks, seed):
    """Odd seeds involve the background's own busiest host."""
    rng, view = np.random.default_rng(seed), split_by_direction if one_way else merged
    sources = Counter(background[["src_hi", "src_lo"]].tolist()).most_common(2)
    busiest = next(host for key, _ in sources if (host := address_text(*key)) != SCANNED)
    host, flows = busiest if seed % 2 else NEWCOMER, view(background)
    ends = clock_times(flows)
    start = max(ends[rng.integers(1_100, (1_100 + len(flows)) // 2)], ends[0] + 700)
    for name, incident, attack in attacks(rng, start, host):
        began, ended = clock_times(attack)[[0, -1]]
        before = flows[ends <= ended + 900]
        alerts = waking(alerts_on(merged(before, view(attack))))
        side = "dst_addr" if incident in AIMED_AT_VICTIM else "src_addr"
        right = [alert for alert in alerts if getattr(alert, side) == host and alert.last_seen >= began]
        others = len(alerts) - len(right)
        others = max(others - len(waking(alerts_on(before))), 0) if others else 0
        delay = max(right[0].raised - began, 0.0) if right else None
        yield name, Outcome(len(right), others, delay, len(attack) >= 0.99 * (ended - began))


def rows(one_way):
    outcomes = defaultdict(list)
    for seed, background in enumerate(backgrounds(), start=101 + one_way):
        for name, outcome in (
            *trials(background, one_way, variants, seed),
            *trials(background, one_way, disguises, seed),
        ):
            outcomes[name if name in INCIDENTS else "disguised forms"].append(outcome)
    for name, results in outcomes.items():
        found = [result for result in results if result.alerts]
        delays = [result.delay for result in found] or [np.nan]
        yield [
            name,
            f"{len(found)} of {len(results)}",
            max(result.alerts for result in results),
            sum(result.others for result in results),
            np.median(delays),
            max(delays),
            max((result.delay for result in found if result.fast), default="none"),
        ]


def main():
    header = [
        "Incident",
        "Found",
        "Most alerts",
        "Other alerts",
        "Median delay (s)",
        "Longest",
        "Longest if fast",
    ]
    for one_way in (False, True):
        print_table(f"Incidents in {'one' if one_way else 'two'}-way flows", header, rows(one_way))
