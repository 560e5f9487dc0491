from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densewatch import archive
from densewatch.clustering.lineage import KEPT_EVENTS, PROVISIONAL, Lineage
from densewatch.clustering.summary import MicroClusters


def balls(ids, places=None, weights=None):
    """Micro-clusters of radius 1 on a line, by default far apart."""
    places = 100.0 * np.array(ids) if places is None else places
    return MicroClusters(
        ids=np.array(ids, np.int64),
        centers=np.array(places, float).reshape(-1, 1),
        weights=np.ones(len(ids)) if weights is None else np.array(weights, float),
        variances=np.ones((len(ids), 1)),
        scales=np.ones(1),
    )


def track(lineage, micro, groups):
    """The ids, and the events that this step added."""
    known = len(lineage.events)
    labels = lineage.track(micro, np.array(groups, np.int64), 5.0, 100)
    return labels.tolist(), [event[:3] for event in list(lineage.events)[known:]]


def started(micro, groups):
    track(lineage := Lineage(), micro, groups)
    return lineage


def test_the_heaviest_cluster_is_born_first():
    assert track(Lineage(), balls([0, 1, 2], weights=[1, 5, 9]), [0, 1, -1]) == (
        [1, 0, -1],
        [("birth", 0, ()), ("birth", 1, ())],
    )


def test_ids_do_not_depend_on_how_groups_are_numbered():
    lineage = started(balls([0, 1, 2]), [0, 0, 1])
    assert track(lineage, balls([0, 1, 2]), [7, 7, 2]) == ([0, 0, 1], [])


def test_a_cluster_outlives_all_its_micro_clusters():
    lineage = started(balls([0, 1], [0, 50]), [0, 1])
    assert track(lineage, balls([2, 3], [51, 1]), [0, 1]) == ([1, 0], [])


def test_the_larger_part_of_a_split_keeps_the_id_and_takes_it_into_a_merge():
    micro = balls([0, 1, 2])
    lineage = started(micro, [0, 0, 0])
    assert track(lineage, micro, [0, 1, 1]) == ([1, 0, 0], [("split", 0, (1,))])
    assert track(lineage, micro, [0, 0, 0]) == ([0, 0, 0], [("merge", 0, (1,))])


def test_a_cluster_whose_micro_cluster_was_absorbed_has_merged():
    lineage = started(balls([0, 1], [0, 5]), [0, 1])
    assert track(lineage, balls([0], [2.5]), [0]) == ([0], [("merge", 0, (1,))])


def test_a_cluster_that_leaves_only_a_remnant_to_its_neighbour_has_died():
    lineage = started(balls([0, 1, 2, 3], weights=[9, 1, 2, 2]), [0, 1, 1, 1])
    assert track(lineage, balls([0, 1], weights=[9, 1]), [0, 0]) == ([0, 0], [("death", 1, ())])
    assert lineage.events[-1][3:] == (5.0, 5.0, 100)


def test_a_cluster_that_returns_gets_a_new_id():
    lineage = started(balls([0]), [0])
    assert track(lineage, balls([]), []) == ([], [("death", 0, ())])
    assert track(lineage, balls([0]), [0]) == ([1], [("birth", 1, ())])


def test_gaussians_apart_on_one_of_many_axes_are_not_kin():
    def gaussians(ids, centers):
        variances = np.ones((len(ids), 30))
        micro = replace(balls(ids), centers=centers, variances=variances, scales=np.full(30, 0.01))
        return replace(micro, covariances=variances[:, None] * np.eye(30))

    centers = np.outer([0, 8], np.eye(30)[0])
    lineage = started(gaussians([0], centers[:1]), [0])
    assert track(lineage, gaussians([0, 1], centers), [0, 1]) == ([0, 1], [("birth", 1, ())])


def test_naming_changes_nothing_and_gives_the_same_ids_again():
    micro = balls([4, 5, 6])
    lineage = started(micro, [0, 0, 0])
    before = archive.pack(lineage.state())
    for _ in range(2):
        assert lineage.name(micro, np.array([0, 0, 1])).tolist() == [0, 0, PROVISIONAL + 6]
    assert archive.pack(lineage.state()) == before


def test_events_are_bounded():
    ids = range(KEPT_EVENTS + 5)
    assert len(started(balls(ids), ids).events) == KEPT_EVENTS


@given(st.lists(st.dictionaries(st.integers(0, 9), st.integers(-1, 3), max_size=8), max_size=8))
def test_events_account_for_every_id_and_a_restart_changes_none(steps):
    lineage, restarted, alive, ever = Lineage(), Lineage(), set(), set()
    for step in steps:
        micro, groups = balls(list(step), [3 * place for place in step]), list(step.values())
        labels, events = track(lineage, micro, groups)
        assert track(restarted, micro, groups) == (labels, events)
        stored, restarted = archive.pack(restarted.state()), Lineage()
        restarted.restore(archive.unpack(stored))
        for kind, cluster, others in events:
            changed = set(others or [cluster])
            if kind in ("birth", "split"):
                assert not changed & ever
                alive, ever = alive | changed, ever | changed
            else:
                assert changed <= alive
                alive -= changed
        assert alive == set(labels) - {-1}
        assert len(alive) == len(set(groups) - {-1})
