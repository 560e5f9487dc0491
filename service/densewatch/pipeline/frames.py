"""A partition's micro-clusters at one moment, and the thinning of such moments with age."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from densewatch.arrays import Array, Ints, State
from densewatch.clustering.summary import MicroClusters
from densewatch.flows.schema import as_flows
from densewatch.pipeline.chunk import Chunk
from densewatch.pipeline.upgrades import upgrade_frame
from densewatch.versions import Format, known_fields

_FORMAT = Format("frame", upgrade_frame)


@dataclass(frozen=True, slots=True)
class Frame:
    """All that is needed to cluster, name and describe a partition's traffic as it was."""

    time: float | None  # stream time in epoch seconds, if the records carry one
    records: int
    micro: MicroClusters
    ancestors: Ints  # the tracked cluster that each micro-cluster descends from, or NOISE
    births: dict[int, float]  # the moment at which each tracked cluster appeared
    exemplar_rows: Ints  # the micro-cluster that each exemplar stands for
    exemplars: Array
    highest: Chunk  # the highest-scoring recent records
    flow_clusters: Array | None = None  # FLOW_CLUSTER rows
    total_size: float = 0.0  # of recent flows, in clusters or not
    tracked: bool = False  # whether `ancestors` is the clustering of these very micro-clusters

    @property
    def moment(self) -> float:
        """Its place in the stream: the time, or else the record count."""
        return self.records if self.time is None else self.time

    def with_columns(self, order: list[int]) -> "Frame":
        """The same frame of vectors, with its columns in another order."""
        micro = self.micro
        by_axis = {name: getattr(micro, name) for name in ("centers", "variances", "scales", "preferred")}
        moved = {name: values.take(order, -1) for name, values in by_axis.items() if values is not None}
        if micro.covariances is not None:
            moved["covariances"] = micro.covariances.take(order, 1).take(order, 2)
        highest = self.highest._replace(features=self.highest.features.take(order, 1))
        return replace(self, micro=replace(micro, **moved), highest=highest)

    def state(self) -> State:
        values = {column.name: getattr(self, column.name) for column in fields(self)}
        return _FORMAT.stamp(values | {"micro": self.micro.state(), "highest": self.highest.state()})

    @classmethod
    def from_state(cls, state: State) -> "Frame":
        values = known_fields(cls, _FORMAT.upgrade(state))
        values["micro"] = MicroClusters.from_state(values["micro"])
        values["exemplars"] = as_flows(values["exemplars"])
        values["highest"] = Chunk.from_state(values["highest"])
        return cls(**values)


def least_missed(moments: Sequence[float]) -> int:
    """Which of these rising moments to drop so that their spacing grows with age. Never the first or last."""
    times = np.asarray(moments)
    gaps_left = times[2:] - times[:-2]
    return 1 + int(np.argmin(gaps_left / np.sqrt(times[-1] - times[:-2] + 1e-9)))
