"""What the mixture remembers from window to window, and how one window changes it."""

from dataclasses import dataclass

import numpy as np

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering.gmm.gaussians import Gaussians
from densewatch.clustering.gmm.search import NEW, Search
from densewatch.clustering.gmm.units import ColumnStatistics, Units, background
from densewatch.clustering.summary import MicroClusters

# A component's share is the last window's, which calibrates the noise test, with this much of its past.
PAST_IN_SHARE = 0.01
MOST_CUTS = 4


@dataclass(frozen=True, slots=True)
class MixtureRules:
    fade: float
    standardize: bool
    resolution: float
    least: int  # members that a new component needs
    most: int  # components

    @property
    def enough(self) -> int:
        """Rows on which a mixture can be judged."""
        return 20 * self.least


@dataclass(frozen=True, slots=True)
class Memory:
    """In the units of the input."""

    ids: Ints
    gaussians: Gaussians  # the faded moments of equations (8) to (10)
    weights: Floats  # the faded count of all members, divided by the components' present shares
    spreads: Floats  # of each axis; 0 while it has been constant
    scales: Floats
    records: float = 0.0  # faded, with noise
    next_id: int = 0

    @classmethod
    def empty(cls, width: int) -> "Memory":
        return cls(np.empty(0, np.int64), Gaussians.none(width), np.empty(0), np.zeros(width), np.ones(width))

    def micro_clusters(self) -> MicroClusters:
        covariances = self.gaussians.covariances.copy()
        return MicroClusters(
            ids=self.ids.copy(),
            centers=self.gaussians.means.copy(),
            weights=self.weights.copy(),
            variances=covariances.diagonal(axis1=1, axis2=2).copy(),
            scales=self.scales.copy(),
            covariances=covariances,
        )

    def after(self, rows: Floats, fresh: int, rules: MixtureRules) -> "Memory":
        """The memory after a window, which is the last `fresh` of `rows`. The rest were learnt before."""
        columns, records = ColumnStatistics.of(rows), rules.fade * self.records + fresh
        spreads = _blend(self.spreads, columns.spreads, fresh / records)
        scales = columns.scales(spreads if rules.standardize else np.ones_like(spreads), rules.resolution)
        units = Units(columns.medians, scales)
        distinct, copy_of = _distinct(rows)
        points = units.points(distinct)
        weights, fresh_weights = (
            np.bincount(part, minlength=len(distinct)).astype(np.float64)
            for part in (copy_of, copy_of[-fresh:])
        )

        # If most rows come in copies, the copies are no fresh evidence, and each would pass for a cluster.
        copies = max(1.0, min(float(np.median(weights)), len(rows) / rules.enough))
        earlier = units.scaled(self.gaussians)
        paused = (spreads / scales)[(columns.spreads == 0) & (spreads > 0)]
        noise = background(points, columns.extents / scales, paused)
        search = Search(points, weights / copies, noise, rules.least, rules.most)
        search.run(earlier.with_counts(self.weights / max(self.records, 1.0) * len(rows) / copies))

        old, responsibilities = search.origins != NEW, search.fit.responsibilities
        past = earlier[search.origins[old]]
        present = Gaussians.of(points, weights, responsibilities)
        past = _credible(
            past.with_counts(rules.fade * past.counts), present[old], rules.least, len(rows), copies
        )
        pooled = past.pooled(Gaussians.of(points, fresh_weights, responsibilities[old]))
        # With very small windows the faded moments rest on fewer rows than were just judged together.
        gaussians = present.replaced(np.flatnonzero(old), pooled, pooled.counts >= present.counts[old])

        born = np.count_nonzero(~old)
        ids = np.append(self.ids, NEW)[search.origins]
        ids[~old] = self.next_id + np.arange(born)
        shares = present.counts + PAST_IN_SHARE * gaussians.counts
        members = rules.fade * self.weights.sum() + (responsibilities @ fresh_weights).sum()
        # A component that is seldom fed lasts until it has faded to less than a record.
        kept = np.argsort(ids)
        kept = kept[gaussians.counts[kept] >= 1]
        return Memory(
            ids=ids[kept],
            gaussians=units.unscaled(gaussians[kept]),
            weights=max(members, 1.0) * shares[kept] / shares[kept].sum(),
            spreads=spreads,
            scales=scales,
            records=records,
            next_id=self.next_id + int(born),
        )

    def state(self) -> State:
        return {
            "ids": self.ids,
            "counts": self.gaussians.counts,
            "means": self.gaussians.means,
            "covariances": self.gaussians.covariances,
            "weights": self.weights,
            "spreads": self.spreads,
            "scales": self.scales,
            "records": self.records,
            "next_id": self.next_id,
        }

    @classmethod
    def from_state(cls, state: State) -> "Memory":
        rest = dict(state)
        return cls(
            gaussians=Gaussians(rest.pop("counts"), rest.pop("means"), rest.pop("covariances")), **rest
        )


def _credible(past: Gaussians, present: Gaussians, least: int, records: int, copies: float) -> Gaussians:
    """Shrink each component's past until, by BIC, one Gaussian fits both it and the window's members."""
    prices = copies * present.with_counts(present.counts / copies).prices(records / copies)
    past_fit, present_fit = past.mean_log_densities(), present.counts * present.mean_log_densities()
    for _ in range(MOST_CUTS):
        pooled = past.pooled(present)
        loss = past.counts * past_fit + present_fit - pooled.counts * pooled.mean_log_densities()
        contradicted = (loss > prices) & (present.counts >= least * copies)
        if not contradicted.any():
            return past
        past = past.with_counts(np.where(contradicted, past.counts / 4, past.counts))
    return past.with_counts(np.where(contradicted, 0.0, past.counts))


def _blend(old: Floats, new: Floats, share: float) -> Floats:
    """A geometric mean, which one wild window moves little. Zero stands for unknown."""
    return np.where((old > 0) & (new > 0), old ** (1 - share) * new**share, np.maximum(old, new))


def _distinct(rows: Floats) -> tuple[Floats, Ints]:
    """The distinct rows, and which of them each row is. Traffic repeats itself, so they are often few."""
    whole_rows = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))[:, 0]
    _, first, copy_of = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows[first], copy_of
