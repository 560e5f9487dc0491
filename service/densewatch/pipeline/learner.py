"""The clustering side of a partition: its model, lineage and exemplars."""

import math

import numpy as np

from densewatch.arrays import Array, Floats, State
from densewatch.clock import Ticks
from densewatch.clustering.engine import Engine
from densewatch.clustering.summary import NOISE, Clustering
from densewatch.flows.features import flow_features
from densewatch.flows.schema import FLOW, as_flows
from densewatch.pipeline.exemplars import Exemplars
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.models import build_model, model_class
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.tracker import Tracker
from densewatch.versions import Format

KEPT_OUTLIERS, KEPT_PORTRAITS = 100, 200


def _name_the_fields_of_flows(state: State) -> State:
    """Version 1 kept each cluster's flow as bare bytes."""
    layout = [("time", "<f8"), ("duration", "<f8")]
    layout += [(name, "<u8") for name in ("src_hi", "src_lo", "dst_hi", "dst_lo")]
    layout += [(name, "<i8") for name in ("bytes", "packets", "rev_bytes", "rev_packets")]
    layout += [(name, "<i4") for name in ("src_port", "dst_port", "proto", "tcp_flags")]
    rows = state.pop("portraits")
    flows = np.frombuffer(b"".join(rows.values()), layout)
    return state | {"representatives": {"clusters": list(rows), "flows": flows}}


_FORMAT = Format("learner", _name_the_fields_of_flows)


class Learner:
    def __init__(self, options: StreamOptions, width: int, *, flows: bool) -> None:
        self.model: Engine = build_model(options, flows=flows)
        self.model.start(width)
        self.tracker = Tracker()
        # One FLOW row for each recent cluster, by which it can be named after it has ended.
        self.portraits: dict[int, bytes] = {}
        self._model_name = options.model
        # A mixture has few components, so each needs more flows to describe it.
        self._exemplars = Exemplars(places=64 if options.model == "hybrid-gmm" else 4)
        self._outliers: Floats = np.empty((0, width))

    def learn(
        self, features: Floats, ticks: Ticks | None, flows: Array | None, outliers: Array
    ) -> list[Frame]:
        """Learn the rows, pausing to track wherever that falls due. Returns a frame for each pause."""
        frames, start = [], 0
        while start < len(features):
            seen = self.model.n_seen_
            due = start + self.tracker.records_until_due(seen, ticks.elapsed[start:] if ticks else None)
            rows = slice(start, due)
            micro_ids = self.model.learn(features[rows], ticks.elapsed[rows] if ticks else None)
            if flows is not None:
                self._exemplars.add(micro_ids, flows[rows], seen)
            if len(flagged := np.flatnonzero(outliers[rows])[-KEPT_OUTLIERS:]):
                self._outliers = np.concatenate([self._outliers, features[rows][flagged]])[-KEPT_OUTLIERS:]
            if due <= len(features):
                elapsed, calendar = (
                    (float(reading[due - 1]) for reading in ticks) if ticks else (0.0, math.nan)
                )
                frames.append(self.track(calendar, elapsed))
            start = due
        return [frame for frame in frames if len(frame.micro)]

    def track(self, calendar: float, elapsed: float) -> Frame:
        self._exemplars.retain(self.tracker.track(self.model, calendar, elapsed).micro_clusters.ids)
        frame = self.frame(calendar)
        self._keep_portraits(frame)
        return frame

    def frame(self, calendar: float) -> Frame:
        micro = self.model.micro_clusters()
        exemplar_ids, exemplars = self._exemplars.current()
        unclaimed = exemplar_ids == NOISE
        if unclaimed.any() and not np.isin(micro.ids, exemplar_ids).all():
            # Micro-clusters made from buffered records have no flows of their own yet.
            each_alone = Clustering(micro, micro.ids)
            exemplar_ids[unclaimed] = self.model.locate(each_alone, flow_features(exemplars[unclaimed]))
        live, by_id = np.isin(exemplar_ids, micro.ids), np.argsort(micro.ids)
        return Frame(
            time=None if math.isnan(calendar) else calendar,
            records=self.model.n_seen_,
            micro=micro,
            ancestors=self.tracker.lineage.ancestors(micro),
            births=self.tracker.births,
            exemplar_rows=by_id[np.searchsorted(micro.ids, exemplar_ids[live], sorter=by_id)],
            exemplars=exemplars[live],
            outliers=self._outliers,
        )

    def _keep_portraits(self, frame: Frame) -> None:
        rows = frame.exemplar_rows
        lightest_first = np.argsort(frame.micro.weights[rows], kind="stable")
        heaviest = dict(
            zip(frame.ancestors[rows[lightest_first]].tolist(), lightest_first.tolist(), strict=True)
        )
        ended = [entry for entry in self.portraits.items() if entry[0] not in heaviest][-KEPT_PORTRAITS:]
        self.portraits = dict(ended) | {
            c: frame.exemplars[n].tobytes() for c, n in heaviest.items() if c != NOISE
        }

    def state(self) -> State:
        flows = np.frombuffer(b"".join(self.portraits.values()), FLOW)
        state = {
            "model": self.model.state(),
            "tracker": self.tracker.state(),
            "exemplars": self._exemplars.state(),
            "outliers": self._outliers,
            "representatives": {"clusters": list(self.portraits), "flows": flows},
        }
        return _FORMAT.stamp(state)

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self.model = model_class(self._model_name).from_state(state["model"])
        self.tracker.restore(state["tracker"])
        self._exemplars.restore(state["exemplars"])
        self._outliers, kept = state["outliers"], state["representatives"]
        flows = as_flows(kept["flows"])
        self.portraits = {c: flow.tobytes() for c, flow in zip(kept["clusters"], flows, strict=True)}
