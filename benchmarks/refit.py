"""Fits the offline step's constants again, and cross-validates the fit.

    python -m benchmarks.refit [GENERATIONS [FOLDS]]

Each set is learnt once, so a trial costs only the offline step. The search is an evolution strategy on the
logarithms. It starts from the constants in use, rounded to one digit, which keeps a little of what they
learnt from every fold. A fold holds whole kinds of data, which its fit never sees.
"""

import sys
from typing import NamedTuple

import numpy as np

from benchmarks.common import print_table, unit_scaled
from densewatch import DenStream, HSDStream
from densewatch.clustering.offline import division, noise
from densewatch.clustering.offline.bottlenecks import steadiest
from densewatch.clustering.offline.constants import FITTED, Constants
from densewatch.clustering.offline.graph import MOST_SITES, NARROWEST, Graph, Sites
from densewatch.clustering.online.index import Finder
from tests.support import hard_tables, tables
from tests.support.cluster_scores import agreement
from tests.support.public_vectors import battery, chameleon, kdd99
from tests.support.shapes import hard_shapes, shapes

SEEDS, SCORED = range(3), 5000
PAIRS, FIRST_STEP = 6, 0.25  # of mirrored trials in a generation, and their spread in logarithms
START = Constants(*(float(f"{value:.1g}") for value in FITTED))


class Case(NamedTuple):
    sites: Sites
    nearest: np.ndarray  # the site of each scored record
    distances: np.ndarray
    truth: np.ndarray
    epsilon: float
    mixtures: dict | None  # of the last grouping, since they cost most; None if the model seeks none

    @classmethod
    def of(cls, model, X, truth):
        micro, rows = model.micro_clusters(), slice(-SCORED, None)
        plain = micro.preferred is None
        weights = np.ones_like(micro.centers) if plain else np.where(micro.preferred, 1, 1 / model.rho)
        nearest, squares = Finder(micro.centers, weights, micro.scales)(np.ascontiguousarray(X[rows]), np.inf)
        sites, mixtures = Sites.of(micro, weights, MOST_SITES), {} if plain and not model.epsilon else None
        return cls(sites, nearest, np.sqrt(squares), truth[rows], model.epsilon or 0.0, mixtures)

    def score(self, constants):
        graph = Graph.of(self.sites, np.hypot(NARROWEST, self.epsilon / self.sites.unit), constants)
        factor, labels = steadiest(graph, constants)
        groups = noise.without_noise(graph, labels, 1.0, None, constants)
        if factor >= 1 and self.mixtures is not None:
            if (key := groups.tobytes()) not in self.mixtures:
                self.mixtures.clear()
                self.mixtures[key] = division.candidates(self.sites, groups)
            groups = division.divide(groups, self.mixtures[key], 1.0, constants)
        reaches = np.maximum(noise.reaches(graph, groups, constants), self.epsilon)
        within = self.distances <= reaches[self.nearest]
        return agreement(self.truth, np.where(within, groups[self.nearest], -1))


def kinds():
    sets = {name: [data] for name, data in battery().items()}
    generated = (*tables.KINDS, *hard_tables.KINDS)
    sets |= {kind.__name__: [tables.table(kind, seed) for seed in SEEDS] for kind in generated}
    sets |= {name: [chameleon(name, seed) for seed in SEEDS] for name in ("t4-8k", "t7-10k")}
    sets |= {kind.__name__: [kind(seed) for seed in SEEDS] for kind in (shapes, hard_shapes)}
    cases = {
        name: [Case.of(DenStream().partial_fit(X), X, y) for X, y in each] for name, each in sets.items()
    }
    raw = kdd99()[0]
    models = (DenStream(), raw), (HSDStream(), raw), (DenStream(0.1), unit_scaled(raw))
    return cases | {"KDD'99": [case for model, X in models for case in intrusions(model, X)]}


def intrusions(model, X):
    truth, seen = np.unique(kdd99()[1], return_inverse=True)[1], 0
    for end in [end for end in range(SCORED, len(X), 1000) if np.ptp(truth[end - SCORED : end])][::8]:
        yield Case.of(model.partial_fit(X[seen:end]), X[:end], truth[:end])
        seen = end


def mean_score(some_kinds, constants):
    return float(np.mean([np.mean([case.score(constants) for case in cases]) for cases in some_kinds]))


def fit(some_kinds, generations):
    random, logs = np.random.default_rng(0), np.log(START)

    def constants(values):
        return Constants(*np.exp(values).tolist())

    for step in np.linspace(FIRST_STEP, FIRST_STEP / 3, generations):
        moves = step * random.normal(size=(PAIRS, len(logs)))
        trials = logs + np.vstack([moves, -moves])
        ranks = np.argsort([mean_score(some_kinds, constants(trial)) for trial in trials])
        logs = np.average(trials[ranks[PAIRS:]], axis=0, weights=1 + np.arange(PAIRS))
    return constants(logs)


def main(generations=12, folds=3):
    everything = list(kinds().values())

    def validate(fold):
        rest = [cases for number, cases in enumerate(everything) if number % folds != fold]
        found, left_out = fit(rest, generations), everything[fold::folds]
        return fold, mean_score(rest, found), *(mean_score(left_out, each) for each in (START, found, FITTED))

    header = ["Fold", "Fitted kinds", "Left out: round numbers", "Refitted", "Constants in use"]
    print_table("Mean ARI, cross-validated", header, map(validate, range(folds)))
    found = fit(everything, generations)
    rows = [*zip(Constants._fields, FITTED, found, strict=True)]
    rows.append(("mean ARI", mean_score(everything, FITTED), mean_score(everything, found)))
    print_table("Fitted to everything", ["Constant", "In use", "Refitted"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
