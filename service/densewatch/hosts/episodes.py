"""An episode that is still open: the evidence gathered so far, and the findings that report it."""

import hashlib
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import NamedTuple, Self

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State
from densewatch.findings import Episode, Finding, Gauge, Pattern, Sample, Severity
from densewatch.flows.addresses import address_text
from densewatch.hosts.conversation import CONVERSATION, Fact, as_record, name_of
from densewatch.hosts.levels import SUMS
from densewatch.hosts.measure import PREFIXES, Extent, Measure
from densewatch.hosts.ordering import SECONDS_PER_UNTIMED_FLOW
from densewatch.hosts.table import conformed
from densewatch.hosts.totals import Participants, Totals
from densewatch.hosts.wording import amount_text
from densewatch.versions import known_fields

_SAMPLES, _FIRST_SAMPLES, _LATER_SAMPLES = 100, 40, 10
_POINTS, _SHOWN, _FEW = 48, 5, 4
_PARTIES = ("clients", "servers", "services")


class Origin(NamedTuple):
    topic: str
    shard: int


def identity(*parts: object) -> int:
    """The same for the same episode, however the topic is partitioned."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


@dataclass
class OpenEpisode:
    id: int
    first: Array  # the one conversation that took the host over its limit
    peer_peak: float | None
    severity: Severity = "info"
    raised: float = 0.0
    folded: int = 0  # the position in the ring of evidence up to which it has been taken in
    reports: int = 0
    reported_flows: int = 0
    reported_end: float = 0.0
    samples_sent: int = 0
    strays: int = 0
    live: bool = False  # not all of it is replayed history
    samples: Array = field(default_factory=lambda: np.zeros(0, CONVERSATION))
    points: Floats = field(default_factory=lambda: np.zeros((0, 2)))
    clients: Participants = field(default_factory=Participants)
    servers: Participants = field(default_factory=Participants)
    services: Participants = field(default_factory=Participants)

    def take_in(self, conversations: Array, levels: Floats) -> None:
        records, facts = conversations["records"], conversations["facts"]
        self.clients.add(conversations["client_hi"], conversations["client_lo"], records)
        self.servers.add(conversations["server_hi"], conversations["server_lo"], records)
        self.services.add(
            np.zeros(len(records), np.uint64), conversations["service"].astype(np.uint64), records
        )
        self.strays += int(records[facts & int(Fact.STRAY) != 0].sum())
        self.live |= not (facts & int(Fact.HISTORY)).all()
        room = min(_LATER_SAMPLES if self.reports else _FIRST_SAMPLES, _SAMPLES - self.samples_sent)
        if (room := room - len(self.samples)) > 0:
            self.samples = np.concatenate([self.samples, conversations[_spread(len(records), room)]])
        points = np.concatenate([self.points, np.column_stack([conversations["end"], levels])])
        self.points = _thinned(points[np.argsort(points[:, 0], kind="stable")])

    def report(self, measure: Measure, row: np.void, origin: Origin, has_history: bool) -> Finding:
        """A finding for what is new, with the whole episode so far."""
        first, sums = self.first[0], dict(zip(SUMS, row["sums"].tolist(), strict=True))
        flows, timed = int(sums.pop("flows")), not first["facts"] & Fact.UNTIMED
        per_unit = 1.0 if timed else 1 / SECONDS_PER_UNTIMED_FLOW
        totals = Totals(
            *(self.clients, self.servers, self.services, flows, int(sums.pop("connections"))),
            **sums,
            seconds=float(row["end"] - row["start"]),
            stray=2 * self.strays > self.clients.total,
            sampled=bool(first["facts"] & Fact.SAMPLED),
        )
        hosts, peers = (self.clients, self.servers)[:: 1 if measure.part == "client" else -1]
        gauge = Gauge(
            name=measure.counts,
            unit=measure.unit,
            limit=float(row["limit"]) * measure.scale,
            usual=float(max(row["usual"], row["before"])) * measure.scale if has_history else None,
            role_usual=self.peer_peak and self.peer_peak * measure.scale,
            points=tuple(map(tuple, (self.points * (1, measure.scale)).round(3).tolist())),
        )
        # An `info` that grows into a warning leaves behind whatever it was listed with.
        name = f"{self.id:014x}{'i' * (self.severity == 'info')}"
        episode = Episode(
            id=f"{self.id:014x}",
            rule=measure.rule,
            measure=measure.name,
            host=_address(hosts),
            severity=self.severity,
            start=float(row["start"]) * per_unit,
            raised=self.raised * per_unit,
            pause=measure.pause * per_unit,
            summary=measure.sentence(totals) + _contrast(gauge, int(row["job_count"])),
            src_addr=_address(self.clients),
            dst_addr=_address(self.servers),
            flows=flows,
            bytes=int(totals.up_bytes + totals.down_bytes),
            top_sources=_top(self.clients),
            top_destinations=_top(self.servers),
            top_services=tuple((name_of(key[1]), n) for key, n in self.services.top.most_common(_SHOWN)),
            source_count=self.clients.count,
            destination_count=self.servers.count,
            gauge=gauge,
            occurrence=int(row["job_count"]),
            history=not self.live,
        )
        finding = Finding(
            id=f"{origin.topic}:{name}:{self.reports}",
            topic=origin.topic,
            partition=origin.shard,
            offset=self.reports,
            kind=measure.kind,
            first_seen=float(self.reported_end if self.reports else row["start"]) * per_unit,
            last_seen=float(row["end"]) * per_unit,
            timed=timed,
            keys=self._keys(measure, episode, peers, int(row["job"])),
            patterns=_patterns(measure, hosts, peers, self.services),
            flows=flows - self.reported_flows,
            samples=tuple(
                Sample(int(one["partition"]), int(one["offset"]), as_record(one)) for one in self.samples
            ),
            episode=episode,
        )
        self.samples_sent, self.samples = self.samples_sent + len(self.samples), self.samples[:0]
        self.reports, self.reported_flows, self.reported_end = self.reports + 1, flows, float(row["end"])
        return finding

    def _keys(self, measure: Measure, episode: Episode, peers: Participants, job: int) -> tuple[str, ...]:
        """Findings that share a key are one incident."""
        service, peer = self.services.leader(), _address(peers)
        if peer is None and measure.peer == "block":
            peer = _network(next(iter(peers.top)), "block")
        if self.severity == "info":
            return f"episode info {job:x}", f"info {measure.rule} {service if measure.by_service else ''}"
        keys = [f"episode {job:x}", *([f"host {episode.host}"] if episode.host else [])]
        if measure.shared_by == "rule":
            keys.append(measure.id)
        elif measure.shared_by == "block":  # a few flows say little of their service
            on = service if episode.flows > _FIRST_SAMPLES else None
            keys.extend(f"{measure.rule} {on} {_network(key, 'block')}" for key in self.servers.top)
        elif service and (peer or measure.shared_by == "service"):
            keys.append(f"{measure.rule} {service[1]} {peer if measure.shared_by == 'peer' else ''}")
        return tuple(dict.fromkeys(keys))

    def state(self) -> State:
        return vars(self) | {name: getattr(self, name).state() for name in _PARTIES}

    @classmethod
    def from_state(cls, state: State) -> Self:
        episode = cls(**known_fields(cls, {name: state[name] for name in state.keys() - set(_PARTIES)}))
        episode.first, episode.samples = (
            conformed(state[name], CONVERSATION) for name in ("first", "samples")
        )
        for name in _PARTIES:
            getattr(episode, name).restore(state[name])
        return episode


def _spread(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _thinned(points: Floats) -> Floats:
    """The first and the last, and the highest in each of some equal spans of time."""
    if len(points) <= _POINTS:
        return points
    times = points[:, 0] - points[0, 0]
    spans = (times * (_POINTS / 2 / max(times[-1], 1e-9))).astype(np.int64)
    order = np.lexsort((points[:, 1], spans))
    return points.take(np.union1d(order[np.diff(spans[order], append=-1) != 0], [0, len(points) - 1]), axis=0)


def _contrast(gauge: Gauge, occurrences: int) -> str:
    text = ""
    if gauge.usual is not None:
        text = "; usual is " + (
            f"up to {amount_text(gauge.usual, gauge.unit)}" if gauge.usual >= 0.5 else "none"
        )
        if gauge.role_usual and gauge.role_usual >= gauge.limit / 20:
            text += f", and for similar hosts up to {amount_text(gauge.role_usual, gauge.unit)}"
    return text + (f"; it has done this on {occurrences} days at about this hour" if occurrences > 1 else "")


def _address(hosts: Participants) -> str | None:
    leader = hosts.leader()
    return leader and address_text(*leader)


def _top(hosts: Participants) -> tuple[tuple[str, int], ...]:
    return tuple((str(address_text(*key)), count) for key, count in hosts.top.most_common(_SHOWN))


def _network(key: tuple[int, int], extent: Extent) -> str:
    address = str(address_text(*key))
    return str(ip_network((address, PREFIXES[extent][":" in address]), strict=False))


def _named(parties: Participants) -> list[tuple[int, int] | None]:
    """Each of a few, or the one that is nearly all, or else None for any."""
    return [*parties.top] if parties.count <= _FEW else [parties.leader(0.95)]


def _patterns(
    measure: Measure, hosts: Participants, peers: Participants, services: Participants
) -> tuple[Pattern, ...]:
    """What accepting the episode covers: that host in that part, that rule, service and peer."""

    # What was seen of a whole network says nothing of what may happen to one of its hosts.
    only = measure.name if measure.host != "address" and measure.peer == "any" else None

    def names(parties: Participants, extent: Extent) -> list[str | None]:
        named = [key and address_text(*key) for key in _named(parties)]
        return [_network(next(iter(parties.top)), extent)] if extent != "any" and None in named else named

    return tuple(
        Pattern(
            rule=measure.rule,
            measure=only,
            part=measure.part,
            host=host,
            peer=peer,
            service=service and service[1],
        )
        for host in names(hosts, measure.host)
        for peer in names(peers, measure.peer)
        for service in _named(services)
    )
