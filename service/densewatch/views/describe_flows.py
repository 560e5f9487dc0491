"""Flow clusters in an operator's terms, from what each has counted."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from densewatch.arrays import Array, Bools, Ints
from densewatch.clustering.lineage import label_members
from densewatch.clustering.summary import NOISE
from densewatch.flows import features as flow
from densewatch.flows.addresses import address_text
from densewatch.flows.services import MANY_PORTS, NO_PORT, TrafficKind, service_title
from densewatch.hosts.wording import size_text
from densewatch.pipeline import flow_table
from densewatch.pipeline.flow_tracker import FormerCluster
from densewatch.pipeline.vector_tracker import ClusterExtent
from densewatch.scoring.distinct import estimate
from densewatch.views.pooling import FlowPool, is_provisional
from densewatch.views.shapes import Cluster, Counts, Share, TrafficDescription, TypicalFlow, moment_of

LISTED_VALUES, LEAST_SHARE = 5, 0.02
NAMED_SHARE = 0.15  # of a cluster, for a kind of traffic to appear in its label
MIXED = "mixed traffic"
QUIET_SECONDS = 3600.0
_MEDIANS = (  # the field, its histogram and that histogram's unit, its feature and that feature's scale
    ("bytes", flow_table.BYTES_SENT, 1, flow.SENT, flow.SIZE_SCALE),
    ("rev_bytes", flow_table.BYTES_RETURNED, 1, flow.RETURNED, flow.SIZE_SCALE),
    ("packets", flow_table.PACKETS, 1, flow.PACKETS, flow.PACKET_SCALE),
    ("duration", flow_table.MILLISECONDS, 1e-3, flow.DURATION, flow.DURATION_SCALE),
)


def describe_flows(pool: FlowPool, former: Mapping[int, FormerCluster]) -> list[Cluster]:
    """The pool's clusters and those that have ended, in the order of their claim to a short title."""
    describer, table = _Describer(pool), pool.table
    all_members = np.bincount(pool.rows + 1, minlength=len(table) + 1)
    clusters = []
    for cluster in np.unique(pool.labels[pool.labels != NOISE]).tolist():
        members = pool.labels == cluster
        held = np.bincount(pool.rows[members] + 1, minlength=len(table) + 1)
        rows = np.flatnonzero(held[1:])
        is_whole = not held[0] and (held == all_members)[rows + 1].all()
        clusters.append((describer.whole if is_whole else describer.part)(cluster, members, table[rows]))
    none = np.zeros(len(pool.rows), np.bool_)
    for row in np.flatnonzero(all_members[1:] == 0):
        clusters.append(describer.whole(int(table["id"][row]), none, table[row : row + 1]))
    born = dict(table[["id", "born"]].tolist())
    clusters.sort(key=lambda cluster: (cluster.state == "ended", born.get(cluster.id, np.inf), cluster.id))
    _add_sizes_to_namesakes(clusters)
    return clusters + [_former(cluster, *remembered) for cluster, remembered in former.items()]


class _Describer:
    """`members` marks a cluster's micro-clusters, and `rows` holds the tracked clusters that they are in."""

    def __init__(self, pool: FlowPool) -> None:
        self._pool, self._preferred = pool, None
        # A micro-cluster stands for its share of its cluster's size, or of the size of all that is in none.
        sizes = np.append(max(pool.total_size - pool.table["size"].sum(), 0), pool.table["size"])
        weights = np.bincount(pool.rows + 1, pool.weights, len(sizes))
        self._micro_sizes = pool.weights * sizes[pool.rows + 1] / weights[pool.rows + 1]
        if pool.newest.micro.tight_variances is not None and (tight := pool.clustering.preferred) is not None:
            self._preferred = dict(zip(pool.clustering.ids.tolist(), tight, strict=True))

    def whole(self, cluster: int, members: Bools, rows: Array) -> Cluster:
        """One tracked cluster, or several together, from what they have counted."""
        counted, now = flow_table.merged(rows)[0], self._pool.newest
        kinds = _summed(rows["kind"], np.maximum(rows["flows"], 1))
        extent = _extent(counted) if counted["flows"] else self._extent(members)
        described = self._cluster(cluster, members, counted["size"], kinds, _typical(kinds, counted), extent)
        if counted["flows"]:  # or else it comes from an earlier release
            partial = not self._pool.partial.isdisjoint(rows["id"].tolist())
            described.counts = _counts(counted, timed=now.time is not None, partial=partial)
            is_quiet = now.moment - counted["last_seen"] > QUIET_SECONDS
            described.state = "quiet" if is_quiet else "active"
        if counted["ended"]:
            described.state = "ended"
        return described

    def part(self, cluster: int, members: Bools, rows: Array) -> Cluster:
        """A group that was not counted by itself, from its micro-clusters."""
        size, kinds = self._micro_sizes[members].sum(), self._kinds(np.flatnonzero(members))
        typical = _estimated(self._pool, members, kinds)
        described = self._cluster(cluster, members, size, kinds, typical, self._extent(members))
        described.part_of = int(rows["id"][0]) if len(rows) == 1 else None
        return described

    def _extent(self, members: Bools) -> ClusterExtent | None:
        return ClusterExtent.of(self._pool.micro, members) if members.any() else None

    def _kinds(self, micro_rows: Ints) -> dict[int, float]:
        """By size. A micro-cluster that is in no cluster is of the kind of its latest flow."""
        codes = label_members(self._pool.rows[micro_rows], self._pool.table["kind"])
        strays = np.flatnonzero(codes == NOISE)
        examples = zip(strays, self._pool.examples(micro_rows[strays]), strict=True)
        if kept := {place: example for place, example in examples if example is not None}:
            codes[list(kept)] = flow_table.kinds_of(np.array(list(kept.values())))
        return _summed(codes[codes != NOISE], np.maximum(self._micro_sizes[micro_rows][codes != NOISE], 1e-9))

    def _cluster(
        self,
        cluster: int,
        members: Bools,
        size: float,
        kinds: Mapping[int, float],
        typical: TypicalFlow,
        extent: ClusterExtent | None,
    ) -> Cluster:
        names, total, preferred = flow.FLOW_FEATURES, self._pool.total_size, self._preferred
        return Cluster(
            id=cluster,
            provisional=is_provisional(cluster),
            state="active",
            **_identity(kinds, typical),
            size=size,
            share=min(size / total, 1) if total else 0,
            micro_clusters=np.count_nonzero(members),
            center=dict(zip(names, extent.center.tolist(), strict=True)) if extent else {},
            spread=dict(zip(names, extent.spread.tolist(), strict=True)) if extent else {},
            preferred_features=None
            if preferred is None
            else list(compress(names, preferred.get(cluster, ()))),
            typical=typical,
        )


def _former(cluster: int, kind: int, successor: int) -> Cluster:
    return Cluster(
        id=cluster,
        provisional=False,
        state="ended",
        **_identity({kind: 1}, None),
        part_of=None if successor == NOISE else successor,
        size=0,
        share=0,
        micro_clusters=0,
        center={},
        spread={},
    )


def _summed(keys: Ints, amounts: Array) -> dict[int, float]:
    """Largest first."""
    distinct, places = np.unique(keys, return_inverse=True)
    sums = zip(distinct.tolist(), np.bincount(places, amounts).tolist(), strict=True)
    return dict(sorted(sums, key=lambda pair: -pair[1]))


def _identity(kinds: Mapping[int, float], typical: TypicalFlow | None) -> dict[str, Any]:
    total = sum(kinds.values())
    largest = [kind for kind, size in kinds.items() if size >= NAMED_SHARE * total]
    named = list(map(TrafficKind.of, largest))
    others = " + others" * (sum(kinds[kind] for kind in largest) < (1 - NAMED_SHARE) * total)
    title = " + ".join(_text(kind, _traffic(kind).service) for kind in named) + others if named else MIXED
    label = " + ".join(_text(kind, None) for kind in named) + others if named else MIXED
    only = _traffic(named[0]) if len(named) == 1 and not others else None
    return {"title": title, "label": label + _sizes_text(typical, only), "traffic": only}


def _traffic(kind: TrafficKind) -> TrafficDescription:
    port = None if kind.port in (NO_PORT, MANY_PORTS) else kind.port
    return TrafficDescription(
        protocol=flow.service_name(kind.protocol, 0),
        port=port,
        ports="one" if port else "many" if kind.port == MANY_PORTS else "none",
        unanswered=kind.unanswered,
        service=service_title(flow.service_name(kind.protocol, port or 0)),
    )


def _text(kind: TrafficKind, service: str | None) -> str:
    text = service or flow.service_name(kind.protocol, kind.port % MANY_PORTS)
    if kind.port == MANY_PORTS:
        text += " on many ports"
    elif kind.port == NO_PORT and kind.protocol in (flow.TCP, flow.UDP):
        text += " with no port"
    return text + ", unanswered" * kind.unanswered


def _sizes_text(typical: TypicalFlow | None, traffic: TrafficDescription | None) -> str:
    if typical is None:
        return ""
    text = "" if typical.bytes is None else f", {size_text(typical.bytes)} out"
    if typical.rev_bytes is None or (traffic and traffic.unanswered):
        return text
    return f"{text}, {size_text(typical.rev_bytes) if typical.rev_bytes else 'nothing'} back"


def _add_sizes_to_namesakes(clusters: list[Cluster]) -> None:
    """The first keeps the plain title, unless it is only a part of the cluster that has it."""
    taken = set()
    for cluster in clusters:
        if (title := cluster.title) in taken or cluster.part_of is not None:
            cluster.title += _sizes_text(cluster.typical, cluster.traffic)
        taken.add(title)


def _typical(kinds: Mapping[int, float], counted: np.void) -> TypicalFlow:
    flows, top = int(counted["flows"]), flow_table.top_entries(counted)
    protocols = _summed(
        np.array([TrafficKind.of(kind).protocol for kind in kinds]), np.array([*kinds.values()])
    )
    protocol = next(iter(protocols)) if len(protocols) == 1 else None

    def port_text(_: int, port: int) -> str | None:
        return None if not port else f"port {port}" if protocol is None else flow.service_name(protocol, port)

    medians = {}
    for name, quantity, unit, _, _ in _MEDIANS:
        counts, sums = counted["histograms"][quantity].T
        place = np.searchsorted(np.cumsum(counts), counts.sum() / 2)
        medians[name] = _rounded(unit * sums[place] / counts[place]) if counts.any() else None
    return TypicalFlow(
        **medians,
        protocols=[
            Share(value=flow.service_name(number, 0), share=round(count / sum(protocols.values()), 4))
            for number, count in list(protocols.items())[:LISTED_VALUES]
        ],
        ports=_commonest(top[flow_table.PORTS], flows, port_text) if flows else _only_port(kinds),
        sources=_commonest(top[flow_table.CLIENTS], flows, address_text),
        destinations=_commonest(top[flow_table.SERVERS], flows, address_text),
    )


def _estimated(pool: FlowPool, members: Bools, kinds: Mapping[int, float]) -> TypicalFlow:
    """For what was not counted by itself: medians over its micro-clusters, and no shares but certain ones."""
    centers, weights = pool.micro.centers[members], pool.weights[members]
    medians: dict[str, float | None] = {}
    for name, _, _, axis, scale in _MEDIANS:
        known = np.flatnonzero(centers[:, axis] > -1e-9)
        known = known[np.argsort(centers[known, axis])]
        below = np.cumsum(weights[known])
        middle = centers[known[np.searchsorted(below, below[-1] / 2)], axis] if len(known) else None
        medians[name] = None if middle is None else _rounded(flow.quantity(middle, scale))
    numbers = {TrafficKind.of(kind).protocol for kind in kinds}
    protocols = [
        Share(value=flow.service_name(number, 0), share=1) for number in numbers if len(numbers) == 1
    ]
    return TypicalFlow(**medians, protocols=protocols, ports=_only_port(kinds), sources=[], destinations=[])


def _only_port(kinds: Mapping[int, float]) -> list[Share]:
    services = {TrafficKind.of(kind)[:2] for kind in kinds}
    certain = [(protocol, port) for protocol, port in services if len(services) == 1 and port % MANY_PORTS]
    return [Share(value=flow.service_name(*service), share=1) for service in certain]


def _rounded(value: float) -> float:
    return float(f"{round(max(value, 0), 6):.3g}")


def _commonest(entries: Array, flows: int, text: Callable[[int, int], str | None]) -> list[Share]:
    shares: list[Share] = []
    for high, low, count, error in entries[
        np.argsort(entries["error"] - entries["count"], kind="stable")
    ].tolist():
        if count - error <= LEAST_SHARE * flows or len(shares) == LISTED_VALUES:
            break
        # Rounded outwards, so that the true share stays within.
        least, most = 10_000 * (count - error) // flows, -(-10_000 * count // flows)
        if value := text(high, low):
            shares.append(Share(value=value, share=least / 10_000, error=(most - least) / 10_000))
    return shares


def _extent(counted: np.void) -> ClusterExtent:
    means, squares = counted["sums"] / counted["flows"]
    return ClusterExtent(means, np.sqrt(np.maximum(squares - means**2, 0)))


def _counts(counted: np.void, *, timed: bool, partial: bool) -> Counts:
    clients, servers = (min(estimate(registers), counted["flows"]) for registers in counted["distinct"])
    return Counts(
        since=moment_of(counted["since"], timed=timed),
        last_seen=moment_of(counted["last_seen"], timed=timed),
        flows=counted["flows"],
        bytes=int(counted["bytes"]),
        clients=clients,
        servers=servers,
        partial=partial,
    )
