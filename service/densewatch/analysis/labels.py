"""Writes records.csv, giving each record the cluster it turned out to be in."""

import math
from typing import BinaryIO

import msgspec
import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.engine import Engine
from densewatch.clustering.summary import NOISE, Clustering
from densewatch.pipeline.flow_tracker import FlowTracker
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.learner import Learner
from densewatch.pipeline.partition import Outcome
from densewatch.views.pooling import topic_id

_CLOSING_TO_COMMA = bytes.maketrans(b"]", b",")


class RecordWriter:
    """Holds records back in blocks, because a cluster is known only some time after its first records."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._held: list[Outcome] = []
        self._counted: list[Ints] = []
        self.clusters: set[int] = set()  # those named so far
        file.write(b"cluster,score,outlier,alert\n")

    def hold(self, outcome: Outcome, learner: Learner) -> None:
        """Take what the learner's latest records led to."""
        learner.tracker.most_former = math.inf  # every cluster that is named here has to be described
        self._held.append(outcome)
        self._counted += learner.counted

    def release(self, learner: Learner) -> None:
        """Write the held records."""
        if not self._held:
            return
        last = learner.track()
        if isinstance(learner.tracker, FlowTracker):
            serials = np.concatenate(self._counted + learner.counted)
        else:
            serials = self._vector_clusters(learner, last)
        clusters = np.where(serials == NOISE, NOISE, topic_id(serials, 0))
        self.clusters.update(np.unique(clusters).tolist())
        columns = (
            clusters,
            np.concatenate([outcome.scores for outcome in self._held]).round(9),
            np.concatenate([outcome.outliers for outcome in self._held]).astype(int),
        )
        # Without its brackets a JSON array of numbers is a CSV row, and msgspec writes numbers fastest.
        lines = zip(*(column.tolist() for column in columns), strict=True)
        # The closing one becomes the comma before the alert, which is filled in at the end.
        self._file.write(msgspec.json.Encoder().encode_lines(lines).translate(_CLOSING_TO_COMMA, b"["))
        self._held, self._counted = [], []

    def _vector_clusters(self, learner: Learner, last: Frame) -> Ints:
        features = np.concatenate([outcome.features for outcome in self._held])
        clusters = _locate(learner.model, last, features)
        # A cluster that lived and died within the block still claims the records of its time.
        dead = [event.cluster for event in learner.tracker.events if event.kind == "death"]
        start = 0
        for frame in (frame for outcome in self._held for frame in outcome.frames):
            end = len(features) - (last.records - frame.records)
            if np.isin(frame.ancestors, dead).any():
                rows = start + np.flatnonzero(clusters[start:end] == NOISE)
                earlier = _locate(learner.model, frame, features[rows])
                clusters[rows] = np.where(np.isin(earlier, dead), earlier, NOISE)
            start = end
        return clusters


def _locate(model: Engine, frame: Frame, features: Floats) -> Ints:
    if not len(frame.micro):
        return np.full(len(features), NOISE)
    return model.locate(Clustering(frame.micro, frame.ancestors), features)
