"""Alerts on benign traffic, alone and with generated incidents mixed in."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.common import print_table
from benchmarks.detection.disguises import disguises
from benchmarks.detection.harness import DAY, Topic, alerts_of, desktop, end_times, luflow, repeated
from densewatch.demo.incidents import INCIDENTS, merged, split_by_direction
from densewatch.demo.traffic import normal_traffic
from densewatch.flows.addresses import address_text

# Small, middling and large: (size, seconds).
VARIANTS = {
    "port scan": [(100, 300), (700, 90), (20_000, 20)],
    "slow host sweep": [(120, 7_200), (250, 3_600), (2_000, 1_800)],
    "forged-source flood": [(1_000, 120), (10_000, 60), (50_000, 10)],
    "reflection": [(500, 120), (5_000, 60), (30_000, 20)],
    "password guessing": [(100, 600), (300, 300), (3_000, 120)],
    "huge upload": [(300_000_000, 60), (2_000_000_000, 120), (50_000_000_000, 1_800)],
    "DNS tunnel": [(300, 600), (1_500, 300), (10_000, 200)],
}
AIMED_AT_VICTIM = ("forged-source flood", "reflection")
OUTSIDER = "192.0.2.99"


class Outcome(NamedTuple):
    alerts: list  # that name the right host
    others: list  # beyond those that the background raises alone
    delay: float | None  # stream seconds from the incident's first record to its alert
    fast: bool  # a record a second or more


def backgrounds():
    return {
        "desktop 011": desktop("011"),
        "desktop 008": desktop("008"),
        "LUFlow 17": luflow(17)[0],
        "LUFlow 26": luflow(26)[0],
        "generated office": normal_traffic(1.7e9, 4 * 3_600, rate=5),
    }


def busiest_host(flows):
    return address_text(*Counter(flows[["src_hi", "src_lo"]].tolist()).most_common(1)[0][0])


def names(alert, incident, host):
    if incident in AIMED_AT_VICTIM:
        return alert.dst_addr == host and alert.src_addr is None
    return alert.src_addr == host


def time_of_alert(findings, incident, host, began):
    """When the findings so far first made an alert on the host. Findings are dated by their last record."""
    ordered = sorted(findings, key=lambda finding: finding.last_seen)
    return next(
        finding.last_seen
        for count, finding in enumerate(ordered, start=1)
        if finding.last_seen >= began
        and any(
            names(alert, incident, host) and alert.last_seen >= began for alert in alerts_of(ordered[:count])
        )
    )


def variants(rng, start, host):
    for incident, sizes in VARIANTS.items():
        role = "target" if incident in AIMED_AT_VICTIM else "source"
        for size, seconds in sizes:
            yield (
                incident,
                incident,
                INCIDENTS[incident](rng, start, size=size, seconds=seconds, **{role: host}),
            )


def trials(background, partitions, one_way, attacks, seed=0):
    """Each attack on a copy of a warm topic. Odd seeds involve the background's own busiest host."""
    rng, view = np.random.default_rng(seed), split_by_direction if one_way else merged
    host = busiest_host(background) if seed % 2 else OUTSIDER
    warm_up = 1_100 * partitions
    flows = view(repeated(background, warm_up + 300))
    ends = end_times(flows)
    start = max(ends[rng.integers(warm_up, (warm_up + len(flows)) // 2)], ends[0] + 700)
    topic = Topic(partitions)
    topic.findings(flows[ends <= start])
    for name, incident, attack in attacks(rng, start, host):
        fast = len(attack) >= 0.99 * np.ptp(end_times(attack))
        attack = view(attack)
        began, ended = end_times(attack)[[0, -1]]
        during = flows[(ends > start) & (ends <= ended + 900)]
        findings = topic.fork().findings(merged(during, attack))
        alerts = alerts_of(findings)
        right = [alert for alert in alerts if names(alert, incident, host) and alert.last_seen >= began]
        others = [alert for alert in alerts if alert not in right]
        others = others[len(topic.fork().alerts(during)) :] if others else []
        delay = max(time_of_alert(findings, incident, host, began) - began, 0.0) if right else None
        yield name, Outcome(right, others, delay, fast)


def incident_rows(partitions, one_way, attacks):
    outcomes = defaultdict(list)
    for seed, background in enumerate(backgrounds().values(), start=100 + partitions + one_way):
        for name, outcome in trials(background, partitions, one_way, attacks, seed):
            outcomes[name if attacks is variants else "disguised forms"].append(outcome)
    for name, results in outcomes.items():
        delays = [result.delay for result in results if result.alerts] or [np.nan]
        yield [
            name,
            f"{sum(bool(result.alerts) for result in results)} of {len(results)}",
            max(len(result.alerts) for result in results),
            sum(len(result.others) for result in results),
            round(np.median(delays)),
            round(max(delays)),
            max((round(result.delay) for result in results if result.alerts and result.fast), default="none"),
        ]


def swapped_midway(flows):
    """Strictly alternating requests and replies. One is lost midway, which swaps what each partition sees."""
    halves = split_by_direction(flows[(flows["packets"] > 0) & (flows["rev_packets"] > 0)])
    return np.delete(halves, len(halves) // 2)


def alerts_a_day_after_a_swap(flows, partitions=8):
    halves = swapped_midway(repeated(flows, 3_000 * partitions))
    return len(Topic(partitions).alerts(halves)) * DAY / np.ptp(end_times(halves))


def benign_rows():
    streams = {f"desktop {capture}": desktop(capture) for capture in ("008", "011")}
    streams |= {f"LUFlow {day}": luflow(day)[0] for day in (17, 18, 26)}
    streams["generated office"] = normal_traffic(1.7e9, DAY, rate=1)
    for name, flows in streams.items():
        days = np.ptp(end_times(flows)) / DAY
        yield [
            name,
            len(flows),
            days,
            *(len(Topic().alerts(view)) for view in (flows, split_by_direction(flows))),
            alerts_a_day_after_a_swap(flows),
        ]


def main():
    header = ["Stream", "Flows", "Days", "Two-way", "One-way", "One-way on 8 partitions, a day"]
    print_table("Alerts on benign traffic", header, benign_rows())
    header = [
        "Incident",
        "Found",
        "Most alerts",
        "Other alerts",
        "Median delay (s)",
        "Longest",
        "Longest if fast",
    ]
    for partitions, one_way in ((1, False), (1, True), (8, False), (8, True), (64, False)):
        title = f"Incidents in {'one' if one_way else 'two'}-way flows, {partitions} round-robin partition(s)"
        kinds = (variants, disguises) if partitions < 64 else (variants,)
        print_table(
            title, header, (row for kind in kinds for row in incident_rows(partitions, one_way, kind))
        )
