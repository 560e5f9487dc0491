"""The search stays exact on streams that strain the room it has for leaves."""

import numpy as np
import pytest
from sklearn.base import clone

from densewatch import DenStream, HSDStream, archive
from densewatch.clustering.online.index import Finder
from tests.clustering.transcription import PaperDenStream


@pytest.mark.parametrize(
    "values", [0.5 ** np.arange(300), 2.0 ** np.arange(300), np.arange(300.0), np.zeros(300)]
)
def test_centres_that_split_unevenly_are_all_found(values):
    centers = values[:, None].copy()
    slots, _ = Finder(centers, np.ones_like(centers), np.ones(1))(centers, np.inf)
    assert slots.tolist() == np.abs(centers - values).argmin(axis=1).tolist()


def test_promoting_every_outlier_between_prunings_matches_the_transcription():
    X = np.tile(np.arange(120.0), 4)[:, None]
    settings = {"epsilon": 0.1, "mu": 10, "beta": 0.21, "decay": 0.25}
    model, literal = DenStream(n_init=0, **settings), PaperDenStream(**settings)
    taken_by = model.assign(X, timestamps=0).micro_cluster
    assert taken_by.tolist() == [literal.learn(x, 0) for x in X]
    assert len(model.micro_clusters()) == 120


@pytest.mark.parametrize("kind", [DenStream, HSDStream])
@pytest.mark.parametrize("standardize", [True, False])
def test_an_index_kept_through_evictions_answers_as_a_new_one_does(kind, standardize):
    random = np.random.default_rng(0)
    X = random.standard_t(3, (30_000, 3)) + np.linspace(0, 40, 30_000)[:, None]
    kept = kind(max_micro_clusters=200, standardize=standardize)
    rebuilt = clone(kept)
    for part in np.split(X, 100):
        # Only `assign` searches beyond epsilon, and restoring builds the index afresh.
        rebuilt.assign(part)
        rebuilt = kind.from_state(archive.unpack(archive.pack(rebuilt.state())))
        kept.partial_fit(part)
    np.testing.assert_array_equal(kept.micro_clusters().ids, rebuilt.micro_clusters().ids)
    np.testing.assert_array_equal(kept.micro_clusters().centers, rebuilt.micro_clusters().centers)
