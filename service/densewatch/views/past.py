"""Events and shares over time, combined across partitions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from densewatch.arrays import Floats
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.flows.schema import FLOW
from densewatch.pipeline.learner import Learner
from densewatch.pipeline.tracker import TIMELINE_CLUSTERS, TIMELINE_POINTS
from densewatch.views.describe import flow_label, typical_flow
from densewatch.views.pooling import topic_id
from densewatch.views.shapes import ClusterEvent, Clusters, Series, Timeline, moment_of


class Past:
    """Told under the ids and labels of `now`, to which `aliases` leads from each partition's own ids."""

    def __init__(self, learners: Mapping[int, Learner], aliases: Mapping[int, int], now: Clusters) -> None:
        self._learners, self._aliases, self._now = learners, aliases, now
        self._trackers = {number: learner.tracker for number, learner in learners.items()}
        self._labels = {cluster.id: cluster.label for cluster in now.clusters}

    def events(self) -> list[ClusterEvent]:
        """Newest first. A change that several partitions saw is told once."""
        aliases = self._aliases if len(self._learners) > 1 else {}
        recorded = [
            (event.records if event.time is None else event.time, number, event)
            for number, tracker in self._trackers.items()
            for event in tracker.lineage.events
        ]
        told = []
        first_witness: dict[tuple[object, ...], int] = {}
        for moment, number, event in sorted(recorded, key=lambda entry: entry[:2]):
            own_ids = (topic_id(serial, number) for serial in (event.cluster, *event.others))
            cluster, *others = (aliases.get(own, own) for own in own_ids)
            others = [other for other in dict.fromkeys(others) if other != cluster]
            if first_witness.setdefault((event.kind, cluster, *others), number) != number or (
                event.others and not others
            ):
                continue
            at = moment_of(moment, timed=event.time is not None)
            told.append(
                ClusterEvent(
                    kind=event.kind,
                    label=self._label(cluster),
                    cluster=cluster,
                    others=others,
                    size=event.weight,
                    at=at,
                    partition=number,
                )
            )
        return told[::-1]

    def timeline(self, history: Sequence[Sequence[float]]) -> Timeline:
        now = self._now
        moments = _spread(
            [[point.moment for point in tracker.timeline] for tracker in self._trackers.values()]
        )
        totals = np.zeros(len(moments))
        weights: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(len(moments)))
        for number, tracker in self._trackers.items():
            # A partition's shares hold until it is next tracked.
            starts = np.searchsorted(moments, [point.moment for point in tracker.timeline]).tolist()
            for point, start, end in zip(tracker.timeline, starts, [*starts[1:], len(moments)], strict=False):
                totals[start:end] += point.weight
                for serial, share in zip(point.clusters, point.shares, strict=True):
                    own = topic_id(serial, number)
                    weights[self._aliases.get(own, own)][start:end] += share * point.weight
        timed, current = isinstance(now.at, datetime), {cluster.id: cluster.share for cluster in now.clusters}
        times = [moment_of(moment, timed=timed) for moment in moments]
        shares = {cluster: weights[cluster] / totals for cluster in {*weights, *current}}
        if now.at is not None and now.at not in times[-1:]:
            # Tracking runs at intervals, and what has changed since is what an operator looks for.
            times.append(now.at)
            shares = {
                cluster: np.append(series, current.get(cluster, 0)) for cluster, series in shares.items()
            }
        largest = sorted(shares, key=lambda cluster: -shares[cluster].max())[:TIMELINE_CLUSTERS]
        return Timeline(
            times=times,
            series=[
                Series(
                    cluster=c,
                    label=self._label(c),
                    ended=c not in current,
                    shares=shares[c].round(4).tolist(),
                )
                for c in sorted(largest)
            ],
            history=[moment_of(moment, timed=timed) for moment in _spread(history)],
        )

    def _label(self, cluster: int) -> str | None:
        serial, number = divmod(cluster, MOST_PARTITIONS)
        if cluster not in self._labels and (portrait := self._learners[number].portraits.get(serial)):
            self._labels[cluster] = flow_label(typical_flow(np.frombuffer(portrait, FLOW).copy(), np.ones(1)))
        return self._labels.get(cluster)


def _spread(moments_by_partition: Sequence[Sequence[float]]) -> list[float]:
    """A bounded, even selection of all the moments, which keeps the first and the last."""
    moments = sorted({moment for moments in moments_by_partition for moment in moments})
    count = min(len(moments), TIMELINE_POINTS)
    return [moments[round(place)] for place in np.linspace(0, len(moments) - 1, count)]
