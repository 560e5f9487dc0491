"""The search for the mixture that explains one window: assign, discover, merge, split and remove.

Every move is accepted by the BIC of the window under the Gaussians and a uniform background for its noise.
"""

import numpy as np
import scipy  # its parts load on first use

from densewatch.arrays import Bools, Floats, Ints
from densewatch.clustering.discoveries import ORDINARY_ABOVE
from densewatch.clustering.gmm import density, em, kernels
from densewatch.clustering.gmm.gaussians import Gaussians

NEW = -1
OWNED = 0.01  # partial EM ignores points for which a component is less responsible
LEAST_OVERLAP = 0.05  # the entropy, per member of the smaller, that two candidates for a merge must share
UNBEATABLE = 1e3  # a log density above any Gaussian's, since none is narrower than 1
ENTANGLED = 0.3  # and that a component must share with all others before the window is refitted without it
INCUMBENCY = 3.0  # how much more a newcomer must be worth to take a place in a full mixture
MOST_REVISED = 16  # a mixture with more components gets one round of revision, and the next window's
DISCOVERY_ROUNDS, REVISION_ROUNDS = 3, 3
FULL_STEPS, PARTIAL_STEPS = 6, 25
# EM stops when a step gains less than this share of the price of a component.
FULL_TOLERANCE, PARTIAL_TOLERANCE = 0.1, 0.02


class Search:
    """After `run`, `fit` holds the window's mixture and `origins` each component's earlier index, or NEW."""

    def __init__(self, points: Floats, weights: Floats, background: float, least: int, most: int) -> None:
        self._least, self._most = least, most
        self._records = float(weights.sum())
        self._window = em.WeightedPoints(points, weights, np.full(len(weights), background))

    def run(self, earlier: Gaussians) -> None:
        """`earlier` holds the counts that its components would have in this window if nothing had changed."""
        self._assign(earlier)
        for _ in range(DISCOVERY_ROUNDS):
            if not self._discover():
                break
        for _ in range(REVISION_ROUNDS):
            self._refit(self._balanced(), self.origins, FULL_STEPS)
            self._merge()
            self._dissolve()
            if not self._split() or len(self.origins) > MOST_REVISED:
                break
        self._remove(earlier.counts)

    def _refit(self, gaussians: Gaussians, origins: Ints, steps: int) -> None:
        tolerance = FULL_TOLERANCE * float(gaussians.prices(self._records).sum()) / max(len(gaussians), 1)
        self.fit, self.origins = em.fit(self._window, gaussians, steps, tolerance, self._least), origins

    def _balanced(self) -> Gaussians:
        """The Gaussians with the likeliest total count. EM is slow to reach it where noise is rare."""
        gaussians, weights = self.fit.gaussians, self._window.weights
        if not len(gaussians):
            return gaussians
        noise = np.exp(self._window.rival - self.fit.log_mixture)
        members = self.fit.responsibilities.sum(axis=0) * self._records / gaussians.counts.sum()
        least = 1 / (1 + self._records)

        def loss(share: float) -> float:
            return float(-weights @ np.log(share * noise + (1 - share) * members))

        share = scipy.optimize.minimize_scalar(loss, bounds=(least, 1 - least), options={"xatol": 1e-3}).x
        # The background must earn its share and its box too, or it shaves the edges off a lone cluster.
        if loss(least) - loss(share) < 2 * np.log(self._records):
            share = least
        return gaussians.with_counts(gaussians.counts * (1 - share) * self._records / gaussians.counts.sum())

    def _assign(self, earlier: Gaussians) -> None:
        """Start from the quotas of equation (7), and drop the components that this window does not bear out.

        Their shapes are still those of earlier windows, so none can stay alive by moving onto other points.
        """
        points, weights, _ = self._window
        peaks, ranks = earlier.shapes()
        inside = (
            earlier.log_densities(points) > (peaks - scipy.special.chdtri(ranks, ORDINARY_ABOVE) / 2)[:, None]
        )
        quotas = (inside @ weights + 1) / (1 - ORDINARY_ABOVE)
        quotas *= min(1.0, 0.99 * self._records / max(quotas.sum(), 1.0))
        self.fit = em.fit(self._window, earlier.with_counts(quotas), 1, 0.0, np.inf)
        self.origins = np.arange(len(earlier))
        absent = (self.fit.gaussians.counts < earlier.counts / 4) & (earlier.counts >= self._least / 2)
        self._keep(~(absent & (self._worth() < np.log(self._records))))

    def _keep(self, kept: Bools) -> None:
        if not kept.all():
            self._refit(self.fit.gaussians[kept], self.origins[kept], 0)

    def _worth(self) -> Floats:
        """The log-likelihood lost if each component were dropped and the rest shared its weight."""
        responsibilities, weights = self.fit.responsibilities, self._window.weights
        component, point = np.nonzero(responsibilities > OWNED)
        # Where a component stands alone, rounding hides how far below it the others lie.
        others = np.maximum(
            np.log(np.maximum(1 - responsibilities[component, point], 1e-12)),
            self._window.rival[point] - np.log(self._records) - self.fit.log_mixture[point],
        )
        lost = -np.bincount(component, weights[point] * others, len(responsibilities))
        worth: Floats = lost - self.fit.gaussians.counts
        return worth

    def _discover(self) -> bool:
        """Seed a Gaussian on each dense group of unexplained points, and keep those that lower the BIC."""
        points, weights, _ = self._window
        unexplained = 1 - self.fit.responsibilities.sum(axis=0)
        loose = np.flatnonzero(unexplained > 0.5)
        if weights[loose].sum() < self._least:
            return False
        points, weights, explained = points.take(loose, 1), weights[loose], self.fit.log_mixture[loose]
        taken, elsewhere = np.zeros(len(loose)), self._records - weights.sum()
        found: list[Gaussians] = []
        for group in density.dense_groups(points, weights, self._least / 2):
            if taken[group].mean() > 0.5:
                continue
            seed = Gaussians.of(points.take(group, 1), weights[group], np.ones((1, len(group))))
            if len(group) < self._least:
                # So few points span a flat Gaussian, which no other point could join.
                seed = seed.uncorrelated()
            price = float(seed.prices(self._records)[0])
            # The explained points would only pay for the newcomer's share, so one point stands for them all.
            sample = em.WeightedPoints(
                np.column_stack([points, seed.means[0]]),
                np.append(weights, elsewhere),
                np.append(explained, UNBEATABLE),
            )
            fit = em.fit(sample, seed, PARTIAL_STEPS, FULL_TOLERANCE * price, 2)
            gain = sample.weights @ (fit.log_mixture - sample.rival)
            if fit.gaussians.counts[0] >= self._least and gain > fit.gaussians.prices(self._records)[0]:
                found.append(fit.gaussians)
                taken, explained = np.maximum(taken, fit.responsibilities[0, :-1]), fit.log_mixture[:-1]
                if len(found) == self._most:
                    break
        if found:
            origins = np.append(self.origins, np.full(len(found), NEW))
            self._refit(self.fit.gaussians.joined(*found), origins, 1)
        return bool(found and weights @ (1 - taken) >= self._least)

    def _owned(self, responsibility: Floats) -> em.WeightedPoints:
        members = np.flatnonzero(responsibility > OWNED)
        weights = self._window.weights[members] * responsibility[members]
        return em.WeightedPoints(
            self._window.points.take(members, 1), weights, np.full(len(members), -np.inf)
        )

    def _merge(self) -> None:
        """Replace overlapping pairs by their pooled moments until the BIC stops falling."""
        while len(self.origins) > 1:
            responsibilities, weights = self.fit.responsibilities, self._window.weights
            gaussians = Gaussians.of(self._window.points, weights, responsibilities)
            entropy = kernels.disputes(responsibilities, weights)
            smaller = np.minimum.outer(gaussians.counts, gaussians.counts)
            first, second = np.nonzero(entropy > LEAST_OVERLAP * smaller)
            merged = gaussians[first].pooled(gaussians[second])
            own = self._score(gaussians)
            gains = self._score(merged) - own[first] - own[second] - entropy[first, second]
            used, chosen = np.zeros(len(gaussians), bool), []
            for pair in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]:
                if not used[first[pair]] and not used[second[pair]]:
                    used[[first[pair], second[pair]]] = True
                    chosen.append(pair)
            if not chosen:
                return
            # The heavier parent carries on, unless only the lighter one has a past.
            claim = gaussians.counts + self._records * (self.origins != NEW)
            heirs = np.where(claim[first] >= claim[second], first, second)[chosen]
            origins = np.append(self.origins[~used], self.origins[heirs])
            self._refit(self.fit.gaussians[~used].joined(merged[chosen]), origins, 1)

    def _dissolve(self) -> None:
        """Refit without the most entangled component while the BIC falls: no merge undoes a bridge."""
        while len(self.origins) > 1:
            entropy = kernels.disputes(self.fit.responsibilities, self._window.weights)
            shared = (entropy + entropy.T).sum(axis=0) / np.maximum(self.fit.gaussians.counts, 1.0)
            if shared.max() < ENTANGLED:
                return
            before, score = (self.fit, self.origins), self._penalised()
            others = np.arange(len(shared)) != shared.argmax()
            self._refit(self.fit.gaussians[others], self.origins[others], FULL_STEPS)
            if self._penalised() <= score:
                self.fit, self.origins = before
                return

    def _penalised(self) -> float:
        return self.fit.log_likelihood - float(self.fit.gaussians.prices(self._records).sum())

    def _score(self, gaussians: Gaussians) -> Floats:
        """Each Gaussian's log-likelihood of the very members that gave it its moments, less its price."""
        counts = np.maximum(gaussians.counts, 1e-300)
        fit = np.log(counts) + gaussians.mean_log_densities()
        scores: Floats = counts * fit - gaussians.prices(self._records)
        return scores

    def _split(self) -> bool:
        """Try every component in two, and its halves in turn, while the BIC falls."""
        untried, before = np.ones(len(self.origins), bool), len(self.origins)
        while (room := self._most - len(self.origins)) > 0:
            parents = np.flatnonzero(untried & (self.fit.gaussians.counts >= 2 * self._least))
            trials = [(*self._halves(parent), parent) for parent in parents.tolist()]
            best = sorted((trial for trial in trials if trial[0] > 0), key=lambda trial: -trial[0])[:room]
            if not best:
                break
            whole = np.ones(len(self.origins), bool)
            whole[[parent for *_, parent in best]] = False
            heirs = [origin for *_, parent in best for origin in (self.origins[parent], NEW)]
            gaussians = self.fit.gaussians[whole].joined(*(halves for _, halves, _ in best))
            self._refit(gaussians, np.append(self.origins[whole], heirs), 0)
            untried = np.arange(len(gaussians)) >= np.count_nonzero(whole)
        return len(self.origins) > before

    def _halves(self, parent: int) -> tuple[float, Gaussians]:
        """The log-likelihood that a split gains beyond its price, and the halves, larger first."""
        sample = self._owned(self.fit.responsibilities[parent])
        whole = Gaussians.of(sample.points, sample.weights, np.ones((1, len(sample.weights))))
        variances, axes = np.linalg.eigh(whole.covariances[0])
        wide = variances > 1
        if not wide.any():
            return 0.0, whole
        # Kurtosis less squared skewness is least, at 1, for two points: the axis most like that is cut.
        along = (axes[:, wide] / np.sqrt(variances[wide])).T @ (sample.points - whole.means[0][:, None])
        squares, shares = along * along, sample.weights / whole.counts[0]
        side = along[np.argmin(squares * squares @ shares - (squares * along @ shares) ** 2)] > 0
        start = Gaussians.of(sample.points, sample.weights, np.array([side, ~side], dtype=np.float64))
        price = float(whole.prices(self._records)[0])
        fit = em.fit(sample, start, PARTIAL_STEPS, PARTIAL_TOLERANCE * price, 2)
        halves = fit.gaussians[np.argsort(-fit.gaussians.counts, kind="stable")]
        if halves.counts[1] < self._least:
            return 0.0, whole
        before = whole.counts[0] * whole.mean_log_densities()[0] - price
        return fit.log_likelihood - halves.prices(self._records).sum() - before, halves

    def _remove(self, expected: Floats) -> None:
        """Drop what ended up too small or adds too little, and the least useful beyond the budget."""
        gaussians, worth, new = self.fit.gaussians, self._worth(), self.origins == NEW
        expected = np.append(expected, np.inf)[self.origins]
        kept = gaussians.counts >= np.where(new, self._least, np.minimum(self._least, expected) / 4 - 1)
        kept[
            np.argsort(np.where(kept, -worth * np.where(new, 1, INCUMBENCY), np.inf), kind="stable")[
                self._most :
            ]
        ] = False
        self._keep(kept)
