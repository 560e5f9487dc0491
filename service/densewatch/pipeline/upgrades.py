"""From the learners and frames of earlier releases, which tracked flows by descent and counted nothing."""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State, joined_rows
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import Lineage, stored_events
from densewatch.clustering.summary import NOISE, MicroClusters
from densewatch.flows.features import flow_features
from densewatch.flows.schema import as_flows
from densewatch.flows.services import on_any_port
from densewatch.pipeline import flow_table
from densewatch.pipeline.chunk import NO_OFFSET, Chunk, StreamPosition
from densewatch.pipeline.exemplars import Exemplars
from densewatch.pipeline.flow_tracker import FlowTracker
from densewatch.pipeline.intervals import IntervalCounts


class FadedShares(NamedTuple):
    """The share of all weight that the largest clusters held at a moment before counting began."""

    moment: float
    weight: float
    clusters: list[int]
    shares: list[float]


def name_the_fields_of_flows(state: State) -> State:
    """A learner of version 1 kept each cluster's flow as bare bytes."""
    layout = [("time", "<f8"), ("duration", "<f8")]
    layout += [(name, "<u8") for name in ("src_hi", "src_lo", "dst_hi", "dst_lo")]
    layout += [(name, "<i8") for name in ("bytes", "packets", "rev_bytes", "rev_packets")]
    layout += [(name, "<i4") for name in ("src_port", "dst_port", "proto", "tcp_flags")]
    rows = state.pop("portraits")
    flows = np.frombuffer(b"".join(rows.values()), layout)
    return state | {"representatives": {"clusters": list(rows), "flows": flows}}


def begin_counting(state: State) -> State:
    """The part of a learner's step from version 2 that needs no model. `adopt` is the rest."""
    tracker, nothing = state["tracker"], IntervalCounts().state()
    return state | {
        "tracker": tracker | {"former": {}, "intervals": nothing, "unplaced": nothing},
        "faded_shares": tracker["timeline"],
        "micro_clusters": len(tracker["lineage"]["tracked"]["ids"]),
        "frame_records": tracker["last_records"],
        "frame_elapsed": tracker["last_elapsed"],
    }


def adopt(state: State, model: Engine, exemplars: Exemplars, now: StreamPosition, *, flows: bool) -> State:
    """Give each cluster of flows, under its old id, the kind of traffic that its kept flows show."""
    highest = _outliers(state["outliers"], flows=flows)
    state = state | {"highest": highest.state(), "chunk": highest.part(slice(0)).state()}
    if not flows:
        return state
    old, lineage, micro = state["tracker"], Lineage(), model.micro_clusters()
    lineage.restore(old["lineage"])
    table = _table(micro, lineage.ancestors(micro), old["births"], *exemplars.of(micro, model))
    table["first_busy"], table["last_busy"] = now.elapsed - (now.moment - table["born"]), now.elapsed
    kept = state["representatives"]
    successors = {other: e.cluster for e in lineage.events if e.kind == "merge" for other in e.others}
    kinds = zip(kept["clusters"], flow_table.kinds_of(as_flows(kept["flows"])).tolist(), strict=True)
    tracker = FlowTracker().state() | {
        "table": table,
        "events": stored_events(old["lineage"]["events"]),
        "former": {c: (kind, successors.get(c, NOISE)) for c, kind in kinds if c not in table["id"]},
        "total_size": float(micro.weights.sum()),
        "next_id": old["lineage"]["next_id"],
        "elapsed": now.elapsed,
    }
    return state | {"tracker": tracker}


def upgrade_frame(state: State) -> State:
    flows = as_flows(state["exemplars"])
    state = state | {"highest": _outliers(state["outliers"], flows=len(flows) > 0).state()}
    if not len(flows):
        return state
    micro = MicroClusters.from_state(state["micro"])
    table = _table(micro, state["ancestors"], state["births"], state["exemplar_rows"], flows)
    return state | {"flow_clusters": table, "total_size": float(micro.weights.sum())}


def _outliers(features: Floats, *, flows: bool) -> Chunk:
    """Only their places on the map were kept. Any record that is scored from now on outranks them."""
    chunk = Chunk.blank(len(features), features.shape[1], flows=flows)._replace(features=features)
    chunk.offsets[:], chunk.outliers[:], chunk.times[:] = NO_OFFSET, True, math.nan
    return chunk


def _table(
    micro: MicroClusters, ancestors: Ints, births: dict[int, float], rows: Ints, flows: Array
) -> Array:
    kinds, features = flow_table.kinds_of(flows), flow_features(flows)
    weights = micro.weights[rows] / np.bincount(rows)[rows]
    table = [np.empty(0, flow_table.FLOW_CLUSTER)]
    for cluster, born in sorted(births.items()):
        if not (own := ancestors[rows] == cluster).any():
            continue
        kind, share = _heaviest(kinds[own], weights[own])
        if share < 0.5:
            kind, _ = _heaviest(on_any_port(kinds[own]), weights[own])
        row = flow_table.new_cluster(kind, flow_table.bounds_around(features[own], weights[own]), born, 0)
        row["id"], row["size"] = cluster, micro.weights[ancestors == cluster].sum()
        # The kept flows give its medians until it has counted flows of its own, which outweigh them.
        sample, zeros = row.copy(), np.zeros(np.count_nonzero(own), np.int64)
        flow_table.count(sample, zeros, kinds[own], flows[own], features[own], *np.zeros((2, len(zeros))))
        row["histograms"] = sample["histograms"] / (2 * len(zeros))
        table.append(row)
    return joined_rows(*table)


def _heaviest(kinds: Ints, weights: Floats) -> tuple[int, float]:
    distinct, places = np.unique(kinds, return_inverse=True)
    totals = np.bincount(places, weights)
    return int(distinct[totals.argmax()]), float(totals.max() / totals.sum())
