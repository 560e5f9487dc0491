"""Clusters in the user's units."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from densewatch.arrays import Array, Floats
from densewatch.records import ABSENT, address_text
from densewatch.views.pooling import Pool, is_provisional
from densewatch.views.shapes import Cluster, Share, TypicalFlow

LISTED_VALUES, LEAST_SHARE = 3, 0.05
_PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 47: "GRE", 50: "ESP", 58: "ICMPv6", 132: "SCTP"}


def describe_clusters(pool: Pool, features: Sequence[str]) -> list[Cluster]:
    """Largest first."""
    clustering, micro = pool.clustering, pool.clustering.micro_clusters
    exemplar_rows, exemplar_weights, flows = pool.exemplars
    exemplar_clusters, preferred = clustering.labels[exemplar_rows], clustering.preferred
    overall_center = np.average(micro.centers, axis=0, weights=micro.weights)
    clusters = []
    for index, (cluster, center) in enumerate(zip(clustering.ids.tolist(), clustering.centers, strict=True)):
        members, examples = clustering.labels == cluster, exemplar_clusters == cluster
        weights = micro.weights[members]
        variance = np.average(micro.variances[members] + (micro.centers[members] - center) ** 2, 0, weights)
        typical = typical_flow(flows[examples], exemplar_weights[examples]) if examples.any() else None
        standing_out = np.abs(center - overall_center) / micro.scales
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


def typical_flow(flows: Array, weights: Floats) -> TypicalFlow:
    ports = np.where(np.isin(flows["proto"], (1, 58)), ABSENT, flows["dst_port"])
    return TypicalFlow(
        **{name: _median(flows[name], weights) for name in ("bytes", "packets", "rev_bytes", "duration")},
        protocols=_commonest(
            flows["proto"].tolist(), weights, lambda n: None if n == ABSENT else _PROTOCOLS.get(n, str(n))
        ),
        ports=_commonest(ports.tolist(), weights, lambda port: None if port == ABSENT else str(port)),
        sources=_commonest(
            flows[["src_hi", "src_lo"]].tolist(), weights, lambda halves: address_text(*halves)
        ),
        destinations=_commonest(
            flows[["dst_hi", "dst_lo"]].tolist(), weights, lambda halves: address_text(*halves)
        ),
    )


def flow_label(typical: TypicalFlow) -> str:
    """Such as "TCP 443, 2.1 kB out, 48 kB back"."""
    service = "/".join(protocol.value for protocol in typical.protocols if protocol.share >= 0.2) or "Flows"
    ports = [port for port in typical.ports if port.share >= 0.15]
    if sum(port.share for port in ports) >= 0.6:
        service += " " + "/".join(port.value for port in ports)
    elif not service.startswith("ICMP"):
        service += " on many ports"
    if typical.bytes is None:
        return service
    if typical.rev_bytes is None:
        return f"{service}, {typical.bytes:.0f} B"
    return f"{service}, {typical.bytes:.0f} B out, " + (
        f"{typical.rev_bytes:.0f} B back" if typical.rev_bytes else "no reply"
    )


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
