"""Vector clusters, micro-clusters and outliers in the user's units, and labels that tell clusters apart."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import compress

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.flows import features as flow
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.flows.schema import native_flow
from densewatch.pipeline.chunk import NO_OFFSET, Chunk
from densewatch.pipeline.vector_tracker import ClusterExtent
from densewatch.views.pooling import Pool, is_provisional
from densewatch.views.shapes import Axis, Cluster, MicroCluster, Outlier

FEWEST_NAMED, MOST_NAMED = 2, 4  # features in a label
FEWEST_DIGITS, MOST_DIGITS = 4, 12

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


def describe_vectors(
    pool: Pool, features: Sequence[str], former: Mapping[int, ClusterExtent]
) -> list[Cluster]:
    """The pool's clusters, and those that have ended."""
    clustering, micro = pool.clustering, pool.micro
    ids, preferred = clustering.ids.tolist(), clustering.preferred
    extents = {cluster: ClusterExtent.of(micro, pool.labels == cluster) for cluster in ids}
    # Not the mean, which one flood pulls so far that every other cluster is labelled by the same features.
    middle = np.median(clustering.centers, axis=0) if ids else 0.0
    named = _naming_features(features, extents, middle, micro.scales)
    named |= _naming_features(features, former, middle, micro.scales)
    clusters = []
    for index, (cluster, extent) in enumerate((extents | dict(former)).items()):
        weights, ended = micro.weights[pool.labels == cluster], cluster in former
        label = _vector_label(features, extent, named[cluster])
        clusters.append(
            Cluster(
                id=cluster,
                provisional=is_provisional(cluster),
                state="ended" if ended else "active",
                title=label,
                label=label,
                named_by=[features[axis] for axis in named[cluster]],
                size=weights.sum(),
                share=weights.sum() / micro.weights.sum(),
                micro_clusters=len(weights),
                center=dict(zip(features, extent.center.tolist(), strict=True)),
                spread=dict(zip(features, extent.spread.tolist(), strict=True)),
                preferred_features=(
                    None if preferred is None or ended else list(compress(features, preferred[index]))
                ),
            )
        )
    return clusters


def tell_apart(clusters: Sequence[Cluster]) -> None:
    """Add the id to any title or label that an earlier cluster in the list has."""
    for field in ("title", "label"):
        taken = set()
        for cluster in clusters:
            if (text := getattr(cluster, field)) in taken:
                setattr(cluster, field, f"{text} (#{cluster.id})")
            taken.add(text)


def separating_features(pool: Pool, features: Sequence[str]) -> list[str] | None:
    """The two features in which the clusters lie furthest apart for their spread, in their own order."""
    if len(features) < 2:
        return None
    clustering, micro = pool.clustering, pool.micro
    contrast = np.zeros(len(features))
    if len(clustering) > 1:
        centers = clustering.centers
        between = np.average(
            (centers - np.average(centers, 0, clustering.weights)) ** 2, 0, clustering.weights
        )
        total = ClusterExtent.of(micro, np.isin(pool.labels, clustering.ids)).spread ** 2
        np.divide(between, total, out=contrast, where=total > 1e-20 * (centers**2).max(axis=0))
    return [features[axis] for axis in sorted(np.argsort(-contrast, kind="stable")[:2])]


def describe_micro_clusters(pool: Pool, rows: Ints) -> list[MicroCluster]:
    micro = pool.micro
    ids, radii = micro.ids[rows], np.sqrt(micro.variances[rows].sum(axis=1))
    columns = (ids, ids % MOST_PARTITIONS, pool.labels[rows], micro.centers[rows], micro.weights[rows], radii)
    examples = (None if kept is None else native_flow(kept) for kept in pool.examples(rows))
    return list(map(MicroCluster, *(column.tolist() for column in columns), examples))


def describe_records(
    records: Chunk, partitions: Ints, clusters: Ints, features: Sequence[str]
) -> list[Outlier | None]:
    described: list[Outlier | None] = []
    for row in range(records.size):
        if records.offsets[row] == NO_OFFSET:
            described.append(None)
            continue
        native = native_flow(records.flows[row]) if records.holds_flows else {}
        time = records.times[row] if np.isfinite(records.times[row]) else records.stream_times[row]
        described.append(
            Outlier(
                score=records.scores[row],
                outlier=bool(records.outliers[row]),
                time=datetime.fromtimestamp(time, UTC) if np.isfinite(time) else None,
                partition=partitions[row],
                offset=records.offsets[row],
                cluster=clusters[row],
                src_addr=native.get("src_addr"),
                dst_addr=native.get("dst_addr"),
                flow=native or None,
                values=None if native else dict(zip(features, records.features[row].tolist(), strict=True)),
            )
        )
    return described


def _naming_features(
    features: Sequence[str], extents: Mapping[int, ClusterExtent], middle: Floats | float, scales: Floats
) -> dict[int, list[int]]:
    """The features that most set each cluster apart: more of them where two would read the same."""
    ranked = {
        c: np.argsort(-np.abs(extent.center - middle) / scales).tolist() for c, extent in extents.items()
    }
    named = {cluster: sorted(axes[:FEWEST_NAMED]) for cluster, axes in ranked.items()}
    for count in range(FEWEST_NAMED + 1, MOST_NAMED + 1):
        labels = {cluster: _vector_label(features, extents[cluster], axes) for cluster, axes in named.items()}
        uses = Counter(labels.values())
        named |= {c: sorted(ranked[c][:count]) for c, label in labels.items() if uses[label] > 1}
    return named


def _vector_label(features: Sequence[str], extent: ClusterExtent, axes: Sequence[int]) -> str:
    return ", ".join(
        f"{features[axis]} ≈ {_number(extent.center[axis], extent.spread[axis])}" for axis in axes
    )


def _number(value: float, spread: float) -> str:
    """With the digits that the spread leaves meaningful, so that tight clusters far from zero differ."""
    digits = math.ceil(math.log10(abs(value) / spread)) if value and spread > 0 else MOST_DIGITS
    return f"{value:.{min(max(digits, FEWEST_DIGITS), MOST_DIGITS)}g}"
