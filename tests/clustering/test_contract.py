"""What every model promises."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from densewatch import DenStream, HDDStream, HSDStream, HybridGMM, archive
from densewatch.errors import CorruptStateError, NewerStateError

MODELS = {
    "DenStream": DenStream,
    "DenStream-paper": partial(DenStream, 0.7, mu=10, beta=0.2),
    "DenStream-small-budget": partial(DenStream, max_micro_clusters=256),
    "HDDStream": HDDStream,
    "HSDStream": HSDStream,
    "HybridGMM": partial(HybridGMM, window=500, fdr=0.01),
}
TRUTH = np.arange(3000) % 3
CENTERS = np.array([[0, 0, 0], [14, 0, 14], [0, 14, 28]]) + 1000.0
X = np.random.default_rng(0).normal(CENTERS[TRUTH])
X.flags.writeable = False
TIMES = 1.7e9 + np.random.default_rng(1).exponential(0.1, len(X)).cumsum()


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


def packed(model):
    return archive.pack(model.state())


def test_it_finds_separate_blobs_and_calls_a_far_point_noise(make):
    model = make().fit(X)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.93
    assert model.predict([[1e6, 1e6, 1e6]]).tolist() == [-1]


@pytest.mark.parametrize("times", [None, TIMES], ids=["counted", "timed"])
def test_batch_sizes_change_nothing(make, times):
    model = make()
    for rows in np.split(np.arange(len(X)), [1, 2, 2, 9, 999, 1000, 1001, 1777]):
        model.partial_fit(X[rows], timestamps=None if times is None else times[rows])
    assert packed(model) == packed(make().partial_fit(X, timestamps=times))


def test_queries_change_no_micro_cluster(make):
    asked = make()
    for part in np.split(X, 10):
        asked.partial_fit(part).predict(part)
    learnt = (model.state()["learnt"]["model"] for model in (asked, make().partial_fit(X)))
    assert len(set(map(archive.pack, learnt))) == 1


@pytest.mark.parametrize("stop", [0, 1, 499, 999, 1700])
def test_a_saved_model_continues_like_an_unbroken_one(make, stop, tmp_path):
    model = make().partial_fit(X[:stop], timestamps=TIMES[:stop])
    assert model.predict(X[:2]).shape == (2,)
    assert model.warming_up or stop > 499
    model.save(tmp_path / "model")
    copies = [model, type(model).load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    for each in copies:
        each.partial_fit(X[stop:], timestamps=TIMES[stop:]).predict(X)
    assert len(set(map(packed, copies))) == 1


def test_another_process_continues_a_saved_model(tmp_path):
    model = DenStream().fit(X[:1700])
    model.save(tmp_path / "model")
    np.save(tmp_path / "rest.npy", X[1700:])
    script = "import densewatch, numpy; densewatch.DenStream.load('model').partial_fit(numpy.load('rest.npy')).save('model')"  # noqa: E501
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "model").read_bytes() == packed(model.partial_fit(X[1700:]))


def test_a_truncated_file_is_refused(make, tmp_path):
    model = make().fit(X)
    (tmp_path / "model").write_bytes(packed(model)[:-9])
    with pytest.raises(CorruptStateError):
        type(model).load(tmp_path / "model")


def test_an_unfitted_model_has_no_clusters(make):
    model = make()
    assert (model.warming_up, len(model.micro_clusters()), model.n_clusters_) == (True, 0, 0)
    assert model.predict(X[:2]).tolist() == [-1, -1]


@pytest.mark.parametrize("bad", [[[0, 0, np.nan]], [[0, np.inf, 0]], [[1e300, 0, 0]], [[0.0, 0]]])
def test_a_bad_batch_is_refused_and_leaves_no_trace(make, bad):
    model = make().fit(X)
    before = packed(model)
    with pytest.raises(ValueError, match=r"NaN|infinity|features"):
        model.partial_fit(np.array(bad))
    assert packed(model) == before


def test_ids_last_while_the_clusters_do(make):
    model = make().fit(X)
    before = model.predict(CENTERS)
    assert model.partial_fit(X[::-1]).predict(CENTERS).tolist() == before.tolist()
    assert len(set(before) - {-1}) == 3


def test_an_unchanged_model_clusters_once(make):
    model = make().fit(X)
    assert model.cluster() is model.cluster()


def test_constant_columns_and_duplicates_are_survived(make):
    model = make().fit(np.column_stack([X, np.full(len(X), 7.0)]))
    assert model.n_clusters_ == 3
    assert np.isfinite(model.fit(np.ones((2000, 2))).micro_clusters().centers).all()


def test_it_follows_scikit_learn_and_takes_data_frames(make):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = clone(make()).fit(frame)
    assert model.get_params() == make().get_params()
    assert model.feature_names_in_.tolist() == list("abc")
    assert model.predict(frame).tolist() == make().fit_predict(X).tolist()
    labels = make_pipeline(StandardScaler(with_std=False), make()).fit(frame).predict(frame)
    assert adjusted_rand_score(TRUTH, labels) > 0.93


@pytest.mark.parametrize("mmap_mode", [None, "r", "r+"])
def test_a_model_loaded_by_joblib_goes_on_learning(make, mmap_mode, tmp_path):
    model = make().partial_fit(X[:1700])
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode=mmap_mode)
    assert packed(loaded.partial_fit(X[1700:])) == packed(model.partial_fit(X[1700:]))


def test_a_copy_learns_apart_from_its_original(make):
    model = make().partial_fit(X[:1700])
    before, copies = packed(model), [copy.copy(model), copy.deepcopy(model)]
    learnt = {packed(each.partial_fit(X[1700:])) for each in copies}
    assert packed(model) == before
    assert learnt == {packed(model.partial_fit(X[1700:]))}


def test_threads_that_learn_and_ask_at_once_take_turns(make):
    model, alone = make(), make()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: model.partial_fit(X[:500]).predict(CENTERS), range(8)))
    for _ in range(8):
        alone.partial_fit(X[:500])
    assert len({archive.pack(each.state()["learnt"]["model"]) for each in (model, alone)}) == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_labels_are_of_the_rows_as_they_were_given(make, method):
    rows = X.copy()
    model = getattr(make(), method)(rows)
    rows[:] = 0
    assert model.labels_.tolist() == model.predict(X).tolist()


def test_a_pickle_holds_the_labels_of_the_last_batch_and_not_its_rows():
    rows = np.random.default_rng(0).normal(CENTERS[np.arange(100_000) % 3])
    model = DenStream().partial_fit(rows)
    before, pickled = packed(model), pickle.dumps(model)
    assert len(pickled) < rows.nbytes / 10
    assert packed(model) == before
    assert pickle.loads(pickled).labels_.tolist() == model.labels_.tolist()


@pytest.mark.parametrize("kind", [DenStream, HDDStream, HSDStream, HybridGMM])
def test_it_passes_scikit_learns_estimator_checks(kind):
    reason = "before its first record a stream has no clusters, so everything is noise"
    check_estimator(kind(), expected_failed_checks={"check_estimators_unfitted": reason}, on_skip=None)


def test_the_service_imports_no_scikit_learn():
    script = "import sys, densewatch.pipeline.partition, densewatch.views.topic; assert 'sklearn' not in sys.modules"  # noqa: E501
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_model_saved_by_a_later_release_is_refused_as_such(make):
    model = make().fit(X)
    state = model.state()
    state["version"] += 1
    with pytest.raises(NewerStateError):
        type(model).from_state(state)
