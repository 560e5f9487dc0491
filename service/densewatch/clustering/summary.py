"""What a model publishes: its micro-clusters, and their grouping into clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State
from densewatch.versions import known_fields

NOISE = -1


@dataclass(frozen=True, slots=True)
class MicroClusters:
    """A copy of the micro-clusters that clusters are formed from, in the units of the input."""

    ids: Ints  # rise with creation time and are never reused
    centers: Floats  # (n, d)
    weights: Floats  # faded record counts
    variances: Floats  # (n, d)
    scales: Floats  # (d,) the model divides each axis by this before it measures a distance
    preferred: Bools | None = None  # (n, d), from the projected models
    covariances: Floats | None = None  # (n, d, d), from the Gaussian mixture
    tight_variances: Floats | None = None  # (n,) the most that a preferred axis may vary, after scaling

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def radii(self) -> Floats:
        """Root mean square distance of each micro-cluster's records from its centre."""
        radii: Floats = np.sqrt(self.variances.sum(axis=1))
        return radii

    def state(self) -> State:
        return {column.name: getattr(self, column.name) for column in fields(self)}

    @classmethod
    def from_state(cls, state: State) -> "MicroClusters":
        return cls(**known_fields(cls, state))

    @classmethod
    def empty(cls, width: int = 0, *, projected: bool = False) -> "MicroClusters":
        none = np.empty((0, width))
        preferred, tight = (np.empty((0, width), np.bool_), np.empty(0)) if projected else (None, None)
        return cls(np.empty(0, np.int64), none, np.empty(0), none, np.ones(width), preferred, None, tight)

    @classmethod
    def concatenate(cls, parts: Sequence["MicroClusters"]) -> "MicroClusters":
        """Pool several models' micro-clusters, whose ids must not collide, on their median scale."""
        pooled = {
            column.name: np.concatenate([getattr(part, column.name) for part in parts])
            for column in fields(cls)
            if column.name != "scales" and getattr(parts[0], column.name) is not None
        }
        return cls(scales=np.median([part.scales for part in parts], axis=0), **pooled)


@dataclass(frozen=True, slots=True)
class Clustering:
    """Micro-clusters with the id of the cluster that each belongs to, or NOISE."""

    micro_clusters: MicroClusters
    labels: Ints

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Clustering(ids={self.ids.tolist()}, weights={self.weights.round(1).tolist()})"

    @property
    def ids(self) -> Ints:
        return np.unique(self.labels[self.labels != NOISE])

    @property
    def weights(self) -> Floats:
        return self._sum_by_cluster(np.ones((len(self.labels), 1)))[:, 0]

    @property
    def centers(self) -> Floats:
        return self._sum_by_cluster(self.micro_clusters.centers) / self.weights[:, None]

    @property
    def preferred(self) -> Bools | None:
        """For each cluster, the axes along which it is tight as a whole."""
        micro = self.micro_clusters
        if micro.tight_variances is None:
            return None
        centers = np.vstack([self.centers, np.zeros(len(micro.scales))])  # a spare row for noise
        gaps = micro.centers - centers[np.searchsorted(self.ids, self.labels)]
        variances = self._sum_by_cluster((micro.variances + gaps**2) / micro.scales**2)
        return variances <= self._sum_by_cluster(micro.tight_variances[:, None])

    def _sum_by_cluster(self, values: Floats) -> Floats:
        ids, members = self.ids, self.labels != NOISE
        totals = np.zeros((len(ids), values.shape[1]))
        weighted = values * self.micro_clusters.weights[:, None]
        np.add.at(totals, np.searchsorted(ids, self.labels[members]), weighted[members])
        return totals
