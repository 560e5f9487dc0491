from densewatch.state.directory import StateDirectory
from densewatch.views.catalog import FRESH_SECONDS, Catalog
from tests.api.service import work_through
from tests.support.streams import blobs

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
