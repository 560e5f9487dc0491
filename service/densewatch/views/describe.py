"""Clusters in the user's units."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from densewatch.alerts.wording import size_text
from densewatch.arrays import Array, Floats
from densewatch.flows import features as flow
from densewatch.flows.addresses import address_text
from densewatch.flows.schema import native_flow
from densewatch.scoring.context import roles_of
from densewatch.views.pooling import Pool, is_provisional
from densewatch.views.shapes import Axis, Cluster, MicroCluster, Share, TypicalFlow

LISTED_VALUES, LEAST_SHARE = 3, 0.05
NAMED_SHARE = 0.15  # of a cluster, for a port or protocol to appear in its label

FLOW_AXES = [
    Axis(feature=flow.FLOW_FEATURES[column], unit=unit, steps=steps, floor=floor)
    for column, unit, (steps, floor) in (
        (flow.PORT, "port", flow.PORT_SCALE),
        (flow.SENT, "bytes", flow.SIZE_SCALE),
        (flow.RETURNED, "bytes", flow.SIZE_SCALE),
        (flow.PACKETS, "packets", flow.PACKET_SCALE),
        (flow.DURATION, "seconds", flow.DURATION_SCALE),
    )
]


def describe_clusters(pool: Pool, features: Sequence[str]) -> list[Cluster]:
    """Largest first."""
    clustering, micro = pool.clustering, pool.clustering.micro_clusters
    exemplar_rows, exemplar_weights, flows = pool.exemplars
    exemplar_clusters, preferred = clustering.labels[exemplar_rows], clustering.preferred
    # Not the mean, which one flood pulls so far that every other cluster is labelled by the same features.
    middle = np.median(clustering.centers, axis=0) if len(clustering.ids) else 0.0
    clusters = []
    for index, (cluster, center) in enumerate(zip(clustering.ids.tolist(), clustering.centers, strict=True)):
        members, examples = clustering.labels == cluster, exemplar_clusters == cluster
        weights = micro.weights[members]
        variance = np.average(micro.variances[members] + (micro.centers[members] - center) ** 2, 0, weights)
        typical = typical_flow(flows[examples], exemplar_weights[examples]) if examples.any() else None
        standing_out = np.abs(center - middle) / micro.scales
        clusters.append(
            Cluster(
                id=cluster,
                provisional=is_provisional(cluster),
                label=flow_label(typical) if typical else vector_label(features, center, standing_out),
                size=weights.sum(),
                share=weights.sum() / micro.weights.sum(),
                micro_clusters=len(weights),
                center=dict(zip(features, center.tolist(), strict=True)),
                spread=dict(zip(features, np.sqrt(variance).tolist(), strict=True)),
                preferred_features=None if preferred is None else list(compress(features, preferred[index])),
                typical=typical,
            )
        )
    return sorted(clusters, key=lambda cluster: -cluster.size)


def describe_micro_clusters(pool: Pool) -> list[MicroCluster]:
    """In order of id."""
    micro, (rows, _, flows) = pool.clustering.micro_clusters, pool.exemplars
    latest = {row: place for place, row in enumerate(rows.tolist())}
    items = (
        MicroCluster(
            id=micro.ids[row],
            partition=pool.partitions[row],
            cluster=pool.clustering.labels[row],
            center=micro.centers[row].tolist(),
            weight=micro.weights[row],
            radius=radius,
            example=native_flow(flows[latest[row]]) if row in latest else None,
        )
        for row, radius in enumerate(micro.radii.tolist())
    )
    return sorted(items, key=lambda item: item.id)


def typical_flow(flows: Array, weights: Floats) -> TypicalFlow:
    services = list(zip(flows["proto"].tolist(), roles_of(flows)["port"].tolist(), strict=True))
    sources, destinations = (flows[[f"{side}_hi", f"{side}_lo"]].tolist() for side in ("src", "dst"))
    return TypicalFlow(
        **{name: _median(flows[name], weights) for name in ("bytes", "packets", "rev_bytes", "duration")},
        protocols=_commonest(
            flows["proto"].tolist(), weights, lambda protocol: flow.service_name(protocol, 0)
        ),
        ports=_commonest(
            services, weights, lambda service: flow.service_name(*service) if service[1] else None
        ),
        sources=_commonest(sources, weights, lambda halves: address_text(*halves)),
        destinations=_commonest(destinations, weights, lambda halves: address_text(*halves)),
    )


def flow_label(typical: TypicalFlow) -> str:
    """Such as "tcp/443, 2.1 kB out, 48 kB back"."""
    ports = [port for port in typical.ports if port.share >= NAMED_SHARE]
    if sum(port.share for port in ports) >= 0.5:
        label = " + ".join(port.value for port in ports)
    else:
        protocols = [protocol.value for protocol in typical.protocols if protocol.share >= NAMED_SHARE]
        label = (" + ".join(protocols) or "ip") + (" on many ports" if {"tcp", "udp"} & {*protocols} else "")
    if typical.bytes is None:
        return label
    if typical.rev_bytes is None:
        return f"{label}, {size_text(typical.bytes)}"
    reply = f"{size_text(typical.rev_bytes)} back" if typical.rev_bytes else "nothing back"
    return f"{label}, {size_text(typical.bytes)} out, {reply}"


def vector_label(names: Sequence[str], center: Floats, standing_out: Floats) -> str:
    """The values of the two features that most set the cluster apart."""
    return ", ".join(f"{names[axis]} ≈ {center[axis]:.4g}" for axis in sorted(np.argsort(-standing_out)[:2]))


def _median(values: Array, weights: Floats) -> float | None:
    known = values >= 0  # false for both ABSENT and NaN
    if not known.any():
        return None
    order = np.argsort(values[known])
    below = np.cumsum(weights[known][order])
    return float(values[known][order][np.searchsorted(below, below[-1] / 2)])


def _commonest(values: list[Any], weights: Floats, text: Callable[[Any], str | None]) -> list[Share]:
    shares: dict[Any, float] = {}
    for value, share in zip(values, (weights / weights.sum()).tolist(), strict=True):
        shares[value] = shares.get(value, 0.0) + share
    largest = sorted(shares, key=shares.__getitem__, reverse=True)[:LISTED_VALUES]
    return [
        Share(value=name, share=round(shares[value], 3))
        for value in largest
        if shares[value] >= LEAST_SHARE and (name := text(value))
    ]
