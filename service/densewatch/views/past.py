"""Events and counts over time, combined across partitions and told under the topic's present ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from densewatch.arrays import Floats, Ints, joined_rows
from densewatch.clustering.lineage import Event, find_rows, label_members
from densewatch.clustering.summary import NOISE
from densewatch.pipeline import intervals
from densewatch.pipeline.intervals import KEPT_INTERVALS
from densewatch.pipeline.upgrades import FadedShares
from densewatch.views.pooling import FlowPool, Pool, is_provisional, renamed, topic_id
from densewatch.views.shapes import Cluster, ClusterEvent, Series, Timeline, moment_of, reference_to
from densewatch.views.snapshot import PartitionSnapshot

MOST_SERIES = 24


class Past:
    """`aliases` leads from each partition's own ids to those of `clusters`, which has the ended ones too."""

    def __init__(
        self,
        snapshots: Mapping[int, PartitionSnapshot],
        pool: Pool,
        aliases: Mapping[int, int],
        clusters: Sequence[Cluster],
    ) -> None:
        self._snapshots, self._pool, self._aliases = snapshots, pool, aliases
        self._clusters = {cluster.id: cluster for cluster in clusters}
        self._now, self._holds_flows = pool.newest, isinstance(pool, FlowPool)

    def events(self) -> list[ClusterEvent]:
        """Newest first. A change that several partitions saw is told once."""
        recorded = [
            (event.records if event.time is None else event.time, number, event)
            for number, snapshot in self._snapshots.items()
            for event in snapshot.past().events
        ]
        recorded.sort(key=lambda entry: entry[:2])
        aliases = self._aliases if len(self._snapshots) > 1 else {}
        living, first_witness, told = self._living_at_first(recorded, aliases), dict[Any, int](), []
        for moment, number, event in recorded:
            own, *own_others = (topic_id(serial, number) for serial in (event.cluster, *event.others))
            cluster = aliases.get(own, own)
            others = [c for c in dict.fromkeys(aliases.get(c, c) for c in own_others) if c != cluster]
            if self._holds_flows and event.kind == "merge":
                others = own_others  # which now stand for the cluster too
                is_news = first_witness.setdefault((event.kind, cluster), number) == number
            elif self._holds_flows and not event.others:
                # A cluster is there for as long as any partition has it.
                was_there = bool(living[cluster])
                (living[cluster].add if event.kind == "birth" else living[cluster].discard)(number)
                is_news = was_there != bool(living[cluster])
            else:
                is_news = first_witness.setdefault((event.kind, cluster, *others), number) == number
            if is_news and (others or not event.others):
                at = moment_of(moment, timed=event.time is not None)
                details = {"kind": event.kind, "others": others, "size": event.weight, "partition": number}
                told.append(ClusterEvent(**self._reference(cluster), **details, at=at))
        return told[::-1]

    def timeline(self, period: float | None, history: Sequence[float]) -> Timeline:
        timed, now = self._now.time is not None, int(self._now.moment)
        now -= not timed  # a count is one past the last record
        earliest, faded, tiers = now, {}, intervals.widths(timed=timed)
        for number, snapshot in self._snapshots.items():
            past = snapshot.past()
            earliest = min(
                earliest, *(rows["start"].min(initial=now) for rows in (past.counts, past.unplaced))
            )
            if past.faded_shares:
                faded[number] = past.faded_shares
        counted_since = int(earliest)
        earliest = min([counted_since, *(int(points[0].moment) for points in faded.values())])
        span = min(period or np.inf, now - earliest)
        width = int(tiers[np.searchsorted(KEPT_INTERVALS * tiers[:-1], span)])
        first = int(now - min(span, KEPT_INTERVALS * width)) // width
        starts = width * np.arange(first, now // width + 1)

        flows, volumes = self._counts(starts, width)
        totals = [sum(counts.values(), np.zeros(len(starts))) for counts in (flows, volumes)]
        shares = {cluster: counts / np.maximum(totals[0], 1) for cluster, counts in flows.items()}
        for cluster, estimates in self._faded(
            faded, np.where(starts + width <= counted_since, starts + width, -1)
        ).items():
            shares[cluster] = shares.get(cluster, 0) + estimates

        def prominence(cluster: int) -> float:
            overall = (
                part[cluster].sum() / max(whole.sum(), 1)
                for part, whole in zip((flows, volumes), totals, strict=True)
            )
            return float(max(shares[cluster].mean(), *overall))

        shown = sorted((c for c in shares if c != NOISE and shares[c].any()), key=prominence)[-MOST_SERIES:]
        return Timeline(
            times=[moment_of(start, timed=timed) for start in starts.tolist()],
            interval=width,
            earliest=moment_of(earliest, timed=timed),
            counted_since=moment_of(counted_since, timed=timed) if faded else None,
            flows=_whole_numbers(totals[0]),
            bytes=_whole_numbers(totals[1]) if self._holds_flows else None,
            series=[
                Series(
                    **self._reference(cluster),
                    ended=cluster not in self._clusters or self._clusters[cluster].state == "ended",
                    shares=shares[cluster].round(4).tolist(),
                    flows=_whole_numbers(flows[cluster]),
                    bytes=_whole_numbers(volumes[cluster]) if self._holds_flows else None,
                )
                for cluster in sorted(shown)
            ],
            history=[moment_of(moment, timed=timed) for moment in history],
        )

    def _counts(self, starts: Ints, width: int) -> tuple[dict[int, Floats], dict[int, Floats]]:
        """Each cluster's records and bytes in each interval."""
        flows, volumes = (defaultdict[int, Floats](lambda: np.zeros(len(starts))) for _ in range(2))
        for number, snapshot in self._snapshots.items():
            _, counts, unplaced, _ = snapshot.past()
            own = np.where(counts["cluster"] == NOISE, NOISE, topic_id(counts["cluster"], number))
            counts["cluster"] = renamed(own, self._aliases)
            if len(unplaced):
                rows = find_rows(self._pool.micro.ids, topic_id(unplaced["cluster"], number))
                unplaced["cluster"] = label_members(rows, self._pool.labels)
                counts = joined_rows(counts, unplaced)
            counts = counts[counts["start"] >= starts[0]]
            clusters, places = np.unique(counts["cluster"], return_inverse=True)
            # Stream time trails the newest records, which show in the last interval until it catches up.
            cells = places * len(starts) + np.minimum((counts["start"] - starts[0]) // width, len(starts) - 1)
            for totals, column in ((flows, "records"), (volumes, "bytes")):
                sums = np.bincount(cells, counts[column], len(clusters) * len(starts)).reshape(
                    -1, len(starts)
                )
                for cluster, row in zip(clusters.tolist(), sums, strict=True):
                    totals[cluster] += row
        return flows, volumes

    def _faded(self, faded: Mapping[int, Sequence[FadedShares]], moments: Ints) -> dict[int, Floats]:
        """The shares at these moments as an earlier release kept them: each holds until the next."""
        totals, weights = np.zeros(len(moments)), defaultdict[int, Floats](lambda: np.zeros(len(moments)))
        for number, points in faded.items():
            holding = np.searchsorted([point.moment for point in points], moments, "right") - 1
            for place in np.flatnonzero(holding >= 0):
                point = points[holding[place]]
                totals[place] += point.weight
                for serial, share in zip(point.clusters, point.shares, strict=True):
                    own = topic_id(serial, number)
                    weights[self._aliases.get(own, own)][place] += share * point.weight
        return {cluster: series / np.where(totals > 0, totals, 1) for cluster, series in weights.items()}

    def _living_at_first(
        self, recorded: Sequence[tuple[float, int, Event]], aliases: Mapping[int, int]
    ) -> defaultdict[int, set[int]]:
        """The partitions that had each cluster before the oldest event that is still kept."""
        first = {
            (aliases.get(topic_id(serial, number), topic_id(serial, number)), number): "none"
            for number, frame in self._pool.frames.items()
            for serial in frame.births
            if not is_provisional(topic_id(serial, number))
        }
        for _, number, event in reversed(recorded):
            own = topic_id(event.cluster, number)
            if not event.others:
                first[aliases.get(own, own), number] = event.kind
        living = defaultdict[int, set[int]](set)
        for (cluster, number), kind in first.items():
            if kind != "birth":
                living[cluster].add(number)
        return living

    def _reference(self, cluster: int) -> dict[str, Any]:
        if cluster in self._clusters:
            return dict(reference_to(self._clusters[cluster]))
        return {"cluster": cluster, "title": f"Cluster {cluster}", "label": None}


def _whole_numbers(counts: Floats) -> list[int]:
    return list(map(int, counts.tolist()))
