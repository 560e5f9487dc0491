"""The service's clusters and events hold still unless the traffic changes."""

from collections import Counter

import numpy as np
import pytest

from densewatch.clustering.lineage import Lineage
from densewatch.clustering.offline.hysteresis import settle
from densewatch.demo.traffic import OFFICE, normal_traffic
from densewatch.feeds.files import read_batches
from densewatch.flows.features import FLOW_FEATURES, flow_features
from densewatch.pipeline.learner import Learner
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.views.pooling import Pool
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


def test_learning_the_usual_mix_is_told_as_births_alone():
    learner = Learner(StreamOptions(), len(FLOW_FEATURES), flows=True)
    flows = normal_traffic(0, 100, 60)
    learner.learn(flow_features(flows), None, flows, np.zeros(len(flows), bool))
    assert [event.kind for event in learner.tracker.lineage.events] == ["birth"] * len(OFFICE)


@pytest.mark.parametrize(
    "names", [("luflow-2020-12-17.csv.gz", "luflow-2020-12-18.csv.gz"), ("ctu-008.conn.log.gz",)]
)
def test_real_traffic_has_few_clusters_and_few_events(public_data, names):
    options = StreamOptions()
    pipeline = Pipeline(options, "flows", 0)
    for batch in read_batches([public_data / "flows" / name for name in names], options):
        pipeline.process(batch)
    learner = pipeline.stages.learner
    kinds = Counter(event.kind for event in learner.tracker.lineage.events)
    assert kinds["split"] + kinds["merge"] <= 15
    assert 5 <= len(Pool({0: pipeline.frame()}, learner.model, "hierarchical", 1.0).clustering) <= 24
