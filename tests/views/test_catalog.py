import gc
import weakref

from densewatch.scoring.detector import Detector
from densewatch.state.directory import StateDirectory
from densewatch.views.catalog import FRESH_SECONDS, Catalog
from tests.api.service import work_through
from tests.support.streams import blobs, office

POINTS = blobs([[0, 0], [30, 0]], 4000)[0]


def test_a_new_checkpoint_shows_within_a_moment_and_the_others_are_not_read_again(tmp_path):
    state, now = StateDirectory(tmp_path), 0.0
    catalog = Catalog(state, lambda: now)
    assert catalog.view("points") is None
    work_through(state, "points", POINTS, partitions=2)
    first = catalog.view("points")
    work_through(state, "points", POINTS)  # takes partition 0 further
    assert catalog.view("points") is first

    now += FRESH_SECONDS
    second = catalog.view("points")
    assert (first.clusters().at, second.clusters().at) == (2000, 4000)
    assert second.snapshots[1] is first.snapshots[1]
    now += FRESH_SECONDS
    assert catalog.view("points") is second


def test_warming_up_waits_for_a_model(tmp_path):
    state = StateDirectory(tmp_path)
    work_through(state, "points", POINTS[:20])
    assert not Catalog(state).warm_up()
    work_through(state, "points", POINTS)
    assert Catalog(state).warm_up()


def test_flow_clusters_are_answered_without_restoring_a_pipeline(tmp_path, monkeypatch):
    state = StateDirectory(tmp_path)
    work_through(state, "flows", office(seconds=700), partitions=2)
    monkeypatch.delattr(Detector, "restore")
    view = Catalog(state).view("flows")
    assert all([view.clusters().clusters, view.micro_clusters().items, view.timeline().series, view.events()])


def test_a_view_that_is_replaced_is_freed_without_the_garbage_collector(tmp_path):
    state = StateDirectory(tmp_path)
    work_through(state, "points", POINTS[:2000])
    catalog = Catalog(state)
    catalog.view("points").timeline()
    first = weakref.ref(catalog.view("points"))
    work_through(state, "points", POINTS[:2100])
    gc.disable()
    try:
        catalog.read("points", fresh=True)
        assert first() is None
    finally:
        gc.enable()
