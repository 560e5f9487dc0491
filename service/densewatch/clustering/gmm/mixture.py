"""What can be asked of published components, wherever they came from: p-values, membership and grouping."""

from collections.abc import Iterator

import numpy as np
import scipy  # its parts load on first use

from densewatch.arrays import Floats, Ints
from densewatch.clustering.gmm import kernels
from densewatch.clustering.gmm.gaussians import Gaussians
from densewatch.clustering.gmm.units import Units
from densewatch.clustering.summary import NOISE, MicroClusters

MOST_DENSITIES = 1 << 18  # held at once, however many rows and components there are
DEEPEST_DROP = 1e3  # in log density below the lowest peak, where every p-value has underflowed


class Classifier:
    """Gives each row the label of its likeliest component, or NOISE if its p-value is at most `threshold`."""

    def __init__(self, micro: MicroClusters, labels: Ints, threshold: float) -> None:
        self._mixture, self._labels = Mixture(micro) if len(micro) else None, labels
        self._cut = self._mixture.cut(threshold) if self._mixture else np.inf

    def __call__(self, rows: Floats) -> Ints:
        if self._mixture is None:
            return np.full(len(rows), NOISE)
        likeliest, log_mixture = self._mixture.evaluate(rows)
        return np.where(log_mixture > self._cut, self._labels[likeliest], NOISE)


class Mixture:
    """The density of equation (1), over at least one component."""

    def __init__(self, micro: MicroClusters) -> None:
        if micro.covariances is None:
            raise ValueError("these micro-clusters have no covariances, so they are not a HybridGMM's")
        self._units = Units(micro.centers[micro.weights.argmax()], micro.scales)
        self._gaussians = self._units.scaled(Gaussians(micro.weights, micro.centers, micro.covariances))
        self._shares = np.maximum(micro.weights / micro.weights.sum(), 1e-300)
        self._peaks, self._ranks = self._gaussians.shapes()

    def evaluate(self, rows: Floats) -> tuple[Ints, Floats]:
        """Each row's likeliest component, by equation (6), and the mixture's log density there."""
        likeliest, log_mixture = np.empty(len(rows), np.int64), np.empty(len(rows))
        for part in self._parts(len(rows)):
            densities = self._gaussians.log_densities(self._units.points(rows[part]))
            nothing_else = np.full(densities.shape[1], -np.inf)
            log_mixture[part] = kernels.posteriors(densities, self._shares, nothing_else)
            likeliest[part] = densities.argmax(axis=0)
        return likeliest, log_mixture

    def p_values(self, log_mixture: Floats) -> Floats:
        return np.minimum(kernels.p_values(log_mixture, self._shares, self._peaks, self._ranks), 1.0)

    def cut(self, threshold: float) -> float:
        """The log density that has this p-value. They rise together, so it stands for the threshold."""
        tops = self._peaks + np.log(self._shares)
        bounds = tops.min() - DEEPEST_DROP, tops.max()
        return float(
            scipy.optimize.brentq(lambda level: self.p_values(np.array([level]))[0] - threshold, *bounds)
        )

    def groups(self, reach: float) -> Ints:
        """Number from 0 the sets of components whose mean Bhattacharyya distance is within `reach`."""
        distances = kernels.separations(self._gaussians.means, self._gaussians.covariances, 2 * reach)
        if (distances > reach).all():
            return np.arange(len(self._shares))
        groups: Ints = (
            scipy.cluster.hierarchy.fcluster(
                scipy.cluster.hierarchy.linkage(distances, "average"), reach, "distance"
            ).astype(np.int64)
            - 1
        )
        return groups

    def _parts(self, size: int) -> Iterator[slice]:
        step = max(MOST_DENSITIES // len(self._shares), 256)
        return (slice(start, start + step) for start in range(0, size, step))
