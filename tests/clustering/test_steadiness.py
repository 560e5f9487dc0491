"""The service's clusters and events hold still unless the traffic changes."""

import numpy as np

from densewatch.clustering.lineage import Lineage
from densewatch.clustering.offline.hysteresis import settle
from tests.clustering.test_lineage import balls, track


def settled(fine, coarse, *ancestors):
    parts = [np.array(part) for part in ancestors]
    return settle(np.array(fine), np.array(coarse), np.ones(len(fine)), parts).tolist()


def test_a_close_call_stays_as_it_was():
    assert settled([0, 1], [0, 0], [7, 7]) == [0, 0]
    assert settled([0, 1], [0, 0], [7, 8]) == [0, 1]


def test_a_clear_change_is_taken_at_once():
    assert settled([0, 1], [0, 1], [7, 7]) == [0, 1]
    assert settled([0, 0], [0, 0], [7, 8]) == [0, 0]


def test_a_slight_group_lives_on_but_is_not_born():
    assert settled([0, 1, 2], [0, -1, -1], [7, 8, -1]) == [0, 1, -1]


def test_partitions_vote_on_a_close_call():
    assert settled([0, 1] * 3, [0] * 6, [7, 7], [3, 4], [5, 5]) == [0] * 6
    assert settled([0, 1] * 3, [0] * 6, [7, 8], [3, 4], [5, 5]) == [0, 1] * 3


def test_the_ids_of_draft_micro_clusters_are_not_trusted():
    lineage = Lineage()
    lineage.track(balls([0, 1], [0, 50]), np.array([0, 1]), 5.0, 100, draft=True)
    assert track(lineage, balls([0, 1], [50, 0]), [0, 1]) == ([1, 0], [])
