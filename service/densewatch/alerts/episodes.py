"""The alert for an incident of the host stage, from the latest word on each of its episodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from densewatch.alerts.alert import SHOWN, Alert, alert_id, top_hosts, top_ports
from densewatch.findings import SEVERITIES, Episode, Finding, Rule, Standout
from densewatch.hosts.totals import DOMINANT_SHARE
from densewatch.hosts.wording import count_text

_MOST_HOSTS, _MOST_SENTENCES = 100, 3
_GRAVITY = {rule: place for place, rule in enumerate(get_args(Rule))}


def latest_episodes(findings: Iterable[Finding]) -> list[Episode]:
    """In the order in which they were raised."""
    episodes = {
        one.episode.id: one.episode for one in sorted(findings, key=lambda f: f.offset) if one.episode
    }
    return sorted(episodes.values(), key=lambda episode: (episode.raised, episode.id))


def summarise_episodes(findings: Sequence[Finding]) -> Alert:
    """`findings` is earliest first."""
    episodes = latest_episodes(findings)
    by_rule = _without_overlap(episodes)
    counted = _counted_once(by_rule)
    leads = [_lead(ones) for ones in by_rule]
    lead, hosts = leads[0], list(dict.fromkeys(e.host for e in (*leads, *episodes) if e.host))
    sources, destinations, services = (
        sum((Counter(dict(getattr(episode, name))) for episode in counted), Counter[str]())
        for name in ("top_sources", "top_destinations", "top_services")
    )
    of_lead = [finding for finding in findings if finding.episode and finding.episode.id == lead.id]
    return Alert(
        id=alert_id(findings[0]),
        topic=findings[0].topic,
        kind=of_lead[0].kind,
        severity=max((episode.severity for episode in episodes), key=SEVERITIES.index),
        first_seen=min([findings[0].first_seen, *(episode.start for episode in episodes if episode.start)]),
        last_seen=max(finding.last_seen for finding in findings),
        timed=findings[0].timed,
        src_addr=_common(lead.src_addr, [(e.src_addr, e.flows) for e in by_rule[0]]),
        dst_addr=_common(lead.dst_addr, [(e.dst_addr, e.flows) for e in by_rule[0]]),
        flows=sum(episode.flows for episode in counted),
        summary=". ".join(map(_sentence, leads[:_MOST_SENTENCES], by_rule)),
        explanation=tuple(map(_standout, leads[:SHOWN])),
        top_sources=top_hosts(sources.most_common(SHOWN) or lead.top_sources),
        top_destinations=top_hosts(destinations.most_common(SHOWN) or lead.top_destinations),
        top_ports=top_ports(services.most_common(SHOWN) or lead.top_services),
        samples=tuple(sample for finding in of_lead for sample in finding.samples)[: 2 * SHOWN],
        rule=lead.rule,
        rules=tuple(one.rule for one in leads),
        host=lead.host,
        hosts=tuple(hosts[:_MOST_HOSTS]),
        raised=episodes[0].raised,
        gauge=lead.gauge,
        history=all(episode.history for episode in episodes),
        pause=max(episode.pause for episode in episodes),
    )


def _without_overlap(episodes: Sequence[Episode]) -> list[list[Episode]]:
    """For each rule, gravest first, the episodes of one measure: its others count many of the same flows."""
    measures: dict[str, dict[str, list[Episode]]] = defaultdict(lambda: defaultdict(list))
    for episode in episodes:
        measures[episode.rule][episode.measure].append(episode)
    rules = sorted(measures, key=lambda rule: _GRAVITY.get(rule, len(_GRAVITY)))
    return [_fullest(list(measures[rule].values())) for rule in rules]


def _counted_once(by_rule: Sequence[list[Episode]]) -> list[Episode]:
    """Two rules that name the same ends and service have counted the same flows."""
    fullest: dict[object, list[Episode]] = {}
    for episodes in sorted(by_rule, key=lambda ones: -sum(episode.flows for episode in ones)):
        lead = _lead(episodes)
        fullest.setdefault((lead.src_addr, lead.dst_addr, *dict(lead.top_services[:1])), episodes)
    return [episode for episodes in fullest.values() for episode in episodes]


def _fullest(measures: Sequence[list[Episode]]) -> list[Episode]:
    """The first that was raised, of those that hold about as many flows as any."""
    flows = [sum(episode.flows for episode in ones) for ones in measures]
    return next(ones for ones, count in zip(measures, flows, strict=True) if count >= 0.99 * max(flows))


def _lead(episodes: Sequence[Episode]) -> Episode:
    """The largest of the host that came first, or the latest where it is a job that recurs."""
    own = [episode for episode in episodes if episode.host == episodes[0].host]
    return max(own, key=lambda episode: (episode.occurrence, episode.bytes))


def _sentence(lead: Episode, episodes: Sequence[Episode]) -> str:
    hosts = {episode.host for episode in episodes}
    if len(hosts) > 1:
        return f"{lead.summary}. The incident involves {count_text(len(hosts) - 1, 'more host')}"
    if len(episodes) > 1 and lead.occurrence == 1:
        return f"{lead.summary}. That is the largest of {len(episodes)} such episodes"
    return lead.summary


def _common(lead: str | None, addresses: Sequence[tuple[str | None, int]]) -> str | None:
    own = sum(flows for address, flows in addresses if address == lead)
    return lead if own >= DOMINANT_SHARE * sum(flows for _, flows in addresses) else None


def _standout(episode: Episode) -> Standout:
    gauge = episode.gauge
    highest = max((value for _, value in gauge.points), default=gauge.limit)
    return Standout(f"{gauge.name}, {gauge.unit}", highest, float(f"{gauge.usual or 0:.4g}"))
