"""Clusters the frames of several partitions together, under ids that are unique in the topic."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from densewatch.arrays import Array, Floats, Ints
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import PROVISIONAL, Descent, label_members
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.pipeline.frames import Frame

Serial = TypeVar("Serial", int, Ints)


def topic_id(serial: Serial, partition: int) -> Serial:
    return serial * MOST_PARTITIONS + partition


def is_provisional(cluster: int) -> bool:
    return cluster >= topic_id(PROVISIONAL, 0)


class Pool:
    """`frames` is keyed by partition, and is not empty."""

    def __init__(self, frames: Mapping[int, Frame], model: Engine, method: str, granularity: float) -> None:
        self.frames = frames
        micro = MicroClusters.concatenate(
            [
                replace(frame.micro, ids=frame.micro.ids * MOST_PARTITIONS + number)
                for number, frame in frames.items()
            ]
        )
        self.partitions: Ints = micro.ids % MOST_PARTITIONS
        # For each partition's own tracked cluster, the pooled cluster that most of it lies in.
        self.aliases: dict[int, int] = {}
        if (method, granularity) == (model.methods[0], 1):
            groups = model.regroup(micro, [frame.ancestors for frame in frames.values()])
        else:
            groups = model.group(micro, method, granularity)
        self.clustering = Clustering(micro, self._name(micro, groups))

    @cached_property
    def exemplars(self) -> tuple[Ints, Floats, Array]:
        """For each kept flow, oldest first: its micro-cluster's row, the weight it stands for, and itself."""
        micro = self.clustering.micro_clusters
        firsts = np.cumsum([0, *(len(frame.micro) for frame in self.frames.values())])
        rows = np.concatenate(
            [frame.exemplar_rows + firsts[n] for n, frame in enumerate(self.frames.values())]
        )
        weights = micro.weights[rows] / np.bincount(rows, minlength=len(micro))[rows]
        return rows, weights, np.concatenate([frame.exemplars for frame in self.frames.values()])

    def _name(self, micro: MicroClusters, groups: Ints) -> Ints:
        oldest: dict[int, tuple[float, int]] = {}
        heirs: dict[int, int] = {}
        for number, frame in self.frames.items():
            descent = Descent(frame.ancestors, groups[self.partitions == number], frame.micro.weights)
            for group, serial in enumerate(descent.inherited_ids().tolist()):
                if serial != NOISE:
                    claim = (frame.births.get(serial, frame.moment), topic_id(serial, number))
                    oldest[group] = min(claim, oldest.get(group, claim))
            heirs |= {topic_id(serial, number): descent.main_heir(serial) for serial in frame.births}
        ids = np.full(groups.max() + 1, NOISE)
        for group in np.unique(groups[groups != NOISE]).tolist():
            # An untracked cluster is named after its oldest micro-cluster, which holds from query to query.
            ids[group] = (
                oldest[group][1]
                if group in oldest
                else topic_id(PROVISIONAL, 0) + micro.ids[groups == group].min()
            )
        self.aliases = {own: int(ids[group]) for own, group in heirs.items() if group != NOISE}
        return label_members(groups, ids)
