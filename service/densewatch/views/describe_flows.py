"""Flow clusters in an operator's terms, from what each has counted."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from densewatch.arrays import Array, Bools, Floats
from densewatch.clustering.summary import NOISE
from densewatch.flows import features as flow
from densewatch.flows.addresses import address_text
from densewatch.flows.services import MANY_PORTS, NO_PORT, TrafficKind, on_any_port, service_title
from densewatch.hosts.wording import size_text
from densewatch.pipeline import flow_table
from densewatch.pipeline.flow_tracker import FormerCluster
from densewatch.pipeline.vector_tracker import Extent
from densewatch.scoring.distinct import estimate
from densewatch.views.pooling import FlowPool, is_provisional
from densewatch.views.shapes import Cluster, Counts, Share, Traffic, TypicalFlow, moment_of

LISTED_VALUES, LEAST_SHARE = 5, 0.02
NAMED_SHARE = 0.15  # of a cluster, for a kind of traffic to appear in its label
QUIET_SECONDS = 3600.0
_MEDIANS = (  # the field, its histogram and that histogram's unit, its feature and that feature's scale
    ("bytes", flow_table.BYTES_SENT, 1, flow.SENT, flow.SIZE_SCALE),
    ("rev_bytes", flow_table.BYTES_RETURNED, 1, flow.RETURNED, flow.SIZE_SCALE),
    ("packets", flow_table.PACKETS, 1, flow.PACKETS, flow.PACKET_SCALE),
    ("duration", flow_table.MILLISECONDS, 1e-3, flow.DURATION, flow.DURATION_SCALE),
)


def describe_flows(pool: FlowPool, former: Mapping[int, FormerCluster]) -> list[Cluster]:
    """The pool's clusters and those that have ended, in the order of their claim to a short title."""
    table, newest = pool.table, max(pool.frames.values(), key=lambda frame: frame.moment)
    timed, members_of = newest.time is not None, np.bincount(pool.rows + 1, minlength=len(table) + 1)[1:]
    # A micro-cluster stands for its share of its own cluster's size, or of the size of all that is in none.
    sizes = np.append(max(pool.total_size - table["size"].sum(), 0), table["size"])
    weights = np.bincount(pool.rows + 1, pool.weights, len(sizes))
    micro_sizes = pool.weights * sizes[pool.rows + 1] / weights[pool.rows + 1]
    preferred = None
    if newest.micro.tight_variances is not None:
        preferred = dict(zip(pool.clustering.ids.tolist(), pool.clustering.preferred, strict=True))  # type: ignore[arg-type]

    def describe(cluster: int, members: Bools, rows: Array, whole: bool) -> Cluster:
        counted = flow_table.merged(table[rows])[0] if whole else None
        size = table["size"][rows].sum() if whole else micro_sizes[members].sum()
        kinds = _kinds(pool, members, micro_sizes) if counted is None else _whole_kinds(table[rows])
        ended = counted is not None and counted["ended"]
        if counted is not None and not counted["flows"]:
            counted = None  # it comes from an earlier release
        quiet = counted is not None and newest.moment - counted["last_seen"] > QUIET_SECONDS
        typical = _typical(table[rows], counted) if counted is not None else _estimated(pool, members, kinds)
        extent = (
            _extent(counted)
            if counted is not None
            else Extent.of(pool.micro, members)
            if members.any()
            else None
        )
        return Cluster(
            id=cluster,
            provisional=is_provisional(cluster),
            state="ended" if ended else "quiet" if quiet else "active",
            **_identity(kinds, typical),
            part_of=int(table["id"][rows[0]]) if not whole and len(rows) == 1 else None,
            size=size,
            share=min(size / pool.total_size, 1) if pool.total_size else 0,
            micro_clusters=np.count_nonzero(members),
            center=dict(zip(flow.FLOW_FEATURES, extent.center.tolist(), strict=True)) if extent else {},
            spread=dict(zip(flow.FLOW_FEATURES, extent.spread.tolist(), strict=True)) if extent else {},
            preferred_features=preferred and list(compress(flow.FLOW_FEATURES, preferred.get(cluster, ()))),
            typical=typical,
            counts=None if counted is None else _counts(counted, timed=timed),
        )

    clusters, born = [], dict(table[["id", "born"]].tolist())
    for cluster in np.unique(pool.labels[pool.labels != NOISE]).tolist():
        members = pool.labels == cluster
        held = np.bincount(pool.rows[members] + 1, minlength=len(table) + 1)
        rows = np.flatnonzero(held[1:])
        clusters.append(
            describe(cluster, members, rows, not held[0] and (held[1:] == members_of)[rows].all())
        )
    none = np.zeros(len(pool.rows), np.bool_)
    clusters += [
        describe(int(table["id"][row]), none, np.array([row]), True)
        for row in np.flatnonzero(members_of == 0)
    ]
    clusters.sort(key=lambda cluster: (cluster.state == "ended", born.get(cluster.id, np.inf), cluster.id))
    _add_sizes_to_namesakes(clusters)
    return clusters + [_former(cluster, *remembered) for cluster, remembered in former.items()]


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


def _whole_kinds(rows: Array) -> dict[int, float]:
    kinds: dict[int, float] = {}
    for kind, flows in rows[["kind", "flows"]].tolist():
        kinds[kind] = kinds.get(kind, 0) + max(flows, 1)
    return kinds


def _kinds(pool: FlowPool, members: Bools, micro_sizes: Floats) -> dict[int, float]:
    """By size. A micro-cluster that is in no cluster is of the kind of its latest flow."""
    kinds: dict[int, float] = {}
    rows = np.flatnonzero(members)
    codes = np.append(pool.table["kind"], NOISE)[pool.rows[rows]]
    strays = np.flatnonzero(codes == NOISE)
    kept = {
        place: found
        for place, found in zip(strays, pool.examples(rows[strays]), strict=True)
        if found is not None
    }
    if kept:
        codes[list(kept)] = flow_table.kinds_of(np.array(list(kept.values())))
    for kind, size in zip(codes.tolist(), micro_sizes[rows].tolist(), strict=True):
        if kind != NOISE:
            kinds[kind] = kinds.get(kind, 0) + max(size, 1e-9)
    return kinds


def _identity(kinds: Mapping[int, float], typical: TypicalFlow | None) -> dict[str, Any]:
    wider = Counter[int]()
    for kind, size in kinds.items():
        wider[on_any_port(kind)] += size  # type: ignore[assignment]
    named: list[TrafficKind] = []
    for sizes in (kinds, wider):
        total = sum(sizes.values())
        largest = [k for k in sorted(sizes, key=lambda k: -sizes[k]) if sizes[k] >= NAMED_SHARE * total]
        if not named and 2 * sum(sizes[kind] for kind in largest) >= total:
            named = list(map(TrafficKind.of, largest))
    traffic = [_traffic(kind) for kind in named]
    title, label = (
        " + ".join(
            _text(kind, one.service if short else None) for kind, one in zip(named, traffic, strict=True)
        )
        or "mixed traffic"
        for short in (True, False)
    )
    only = traffic[0] if len(traffic) == 1 else None
    return {"title": title, "label": label + _sizes_text(typical, only), "traffic": only}


def _traffic(kind: TrafficKind) -> Traffic:
    port = None if kind.port in (NO_PORT, MANY_PORTS) else kind.port
    return Traffic(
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


def _sizes_text(typical: TypicalFlow | None, traffic: Traffic | None) -> str:
    if typical is None:
        return ""
    returned = None if traffic and traffic.unanswered else typical.rev_bytes
    text = (
        ""
        if typical.bytes is None
        else f", {size_text(typical.bytes)}" + " out" * (typical.rev_bytes is not None)
    )
    return text + ("" if returned is None else f", {size_text(returned) if returned else 'nothing'} back")


def _add_sizes_to_namesakes(clusters: list[Cluster]) -> None:
    """The first keeps the plain title, unless it is only a part of the cluster that has it."""
    taken = set()
    for cluster in clusters:
        if (title := cluster.title) in taken or cluster.part_of is not None:
            cluster.title += _sizes_text(cluster.typical, cluster.traffic)
        taken.add(title)


def _typical(parts: Array, counted: np.void) -> TypicalFlow:
    flows, top = int(counted["flows"]), flow_table.top_entries(counted)
    protocols = Counter[int]()
    for kind, count in parts[["kind", "flows"]].tolist():
        protocols[TrafficKind.of(kind).protocol] += count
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
            Share(value=flow.service_name(number, 0), share=round(count / flows, 3))
            for number, count in protocols.most_common(LISTED_VALUES)
        ],
        ports=_commonest(top[flow_table.PORTS], flows, port_text),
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
    protocols, ports = [], []
    if len(kinds) == 1:
        protocol, port, _ = TrafficKind.of(*kinds)
        protocols = [Share(value=flow.service_name(protocol, 0), share=1)]
        ports = [Share(value=flow.service_name(protocol, port), share=1)] * (port % MANY_PORTS > 0)
    return TypicalFlow(**medians, protocols=protocols, ports=ports, sources=[], destinations=[])


def _rounded(value: float) -> float:
    return float(f"{round(max(value, 0), 6):.3g}")


def _commonest(entries: Array, flows: int, text: Callable[[int, int], str | None]) -> list[Share]:
    shares: list[Share] = []
    for high, low, count, error in entries[
        np.argsort(entries["error"] - entries["count"], kind="stable")
    ].tolist():
        if count - error < LEAST_SHARE * flows or len(shares) == LISTED_VALUES:
            break
        # Rounded outwards, so that the true share stays within.
        least, most = 10_000 * (count - error) // flows, -(-10_000 * count // flows)
        if value := text(high, low):
            shares.append(Share(value=value, share=least / 10_000, error=(most - least) / 10_000))
    return shares


def _extent(counted: np.void) -> Extent:
    means, squares = counted["sums"] / counted["flows"]
    return Extent(means, np.sqrt(np.maximum(squares - means**2, 0)))


def _counts(counted: np.void, *, timed: bool) -> Counts:
    clients, servers = (min(estimate(registers), counted["flows"]) for registers in counted["distinct"])
    return Counts(
        since=moment_of(counted["since"], timed=timed),
        last_seen=moment_of(counted["last_seen"], timed=timed),
        flows=counted["flows"],
        bytes=int(counted["bytes"]),
        clients=clients,
        servers=servers,
    )
