"""A topic as its latest checkpoints show it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from densewatch.arrays import Array, Floats, Ints
from densewatch.clustering.engine import Engine
from densewatch.clustering.summary import NOISE
from densewatch.errors import InputError
from densewatch.flows.features import FLOW_FEATURES, RETURNED, SENT, service_name
from densewatch.flows.records import Batch
from densewatch.pipeline.chunk import Chunk
from densewatch.pipeline.flow_tracker import FormerCluster
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.models import model_class
from densewatch.pipeline.partition import Pipeline, Stages, features_of
from densewatch.pipeline.vector_tracker import ClusterExtent
from densewatch.state.history import History
from densewatch.views import describe
from densewatch.views.caching import kept
from densewatch.views.describe_flows import describe_flows
from densewatch.views.past import Past
from densewatch.views.pooling import FlowPool, Pool, VectorPool, topic_id
from densewatch.views.shapes import (
    Cluster,
    ClusterEvent,
    ClusterRef,
    Clusters,
    MicroClusterMap,
    Outlier,
    RecordScore,
    Timeline,
    moment_of,
    reference_to,
)
from densewatch.views.snapshot import PartitionSnapshot

KEPT_ANSWERS = 4
MOST_MICRO_CLUSTERS, MOST_OUTLIERS = 50_000, 500  # in one answer

ColumnNames = tuple[str, ...] | None  # None for flows


class Query(NamedTuple):
    partition: int | None = None  # all of them by default
    method: str | None = None
    granularity: float = 1.0
    at: float | None = None  # epoch seconds, or a record count for untimed streams

    @property
    def is_default(self) -> bool:
        return self == Query(self.partition)


WHOLE_TOPIC = Query()


class TopicView:
    """Answers are cached, so make a new view when the pipelines move on. Bad requests raise InputError.

    Given `snapshots`, it reads a pipeline only to score records or to run the model's offline step.
    `names` are what operators call clusters, by id.
    """

    def __init__(
        self,
        topic: str,
        pipelines: Mapping[int, Pipeline],
        history: Callable[[int], History],
        snapshots: Mapping[int, PartitionSnapshot] | None = None,
        names: Mapping[int, str] | None = None,
    ) -> None:
        self.topic, self.pipelines, self._history, self.names = topic, pipelines, history, names or {}
        self.snapshots = snapshots or {
            number: PartitionSnapshot.of(pipelines[number]) for number in pipelines
        }
        # A stray partition may hold another kind of record, so the busiest one says what the topic is.
        self._lead = max(sorted(self.snapshots), key=lambda n: self.snapshots[n].accepted, default=None)
        lead = None if self._lead is None else self.snapshots[self._lead]
        self._model_name = lead.model if lead else None
        self._columns = lead.columns if lead else None
        self._alike = {
            number: snapshot
            for number, snapshot in sorted(self.snapshots.items())
            if snapshot.moment is not None
            and snapshot.model == self._model_name
            and _same_columns(snapshot.columns, self._columns)
        }
        self._features = list(self._columns or FLOW_FEATURES) if self._alike else []

    @property
    def lead(self) -> Pipeline | None:
        """The busiest partition's pipeline."""
        return None if self._lead is None else self.pipelines[self._lead]

    def clusters(self, query: Query = WHOLE_TOPIC, *, ended: bool = False) -> Clusters:
        """Largest first. Those that have `ended` come last, if they are asked for."""
        pool, clusters = self._pool(query), self._described(query)
        clusters = [cluster for cluster in clusters if ended or cluster.state != "ended"]
        return Clusters(
            **self._heading(query),
            model=self._model_name,
            method=self._method(query),
            granularity=query.granularity,
            noise_share=max(0.0, 1 - sum(cluster.share for cluster in clusters)) if pool else 0.0,
            clusters=sorted(clusters, key=lambda cluster: (cluster.state == "ended", -cluster.size)),
        )

    @kept(1)
    def micro_clusters(
        self, query: Query = WHOLE_TOPIC, after: float = -np.inf, most: int = MOST_MICRO_CLUSTERS
    ) -> MicroClusterMap:
        """In order of id, from the first past `after`."""
        if (pool := self._pool(query)) is None:
            return MicroClusterMap(**self._heading(query), items=[], outliers=[])
        by_id = np.argsort(pool.micro.ids)
        features, records = self._highest(query, True)
        if self._columns:
            axes, default_axes = [], describe.separating_features(pool, self._columns)
        else:
            axes, default_axes = describe.FLOW_AXES, [FLOW_FEATURES[SENT], FLOW_FEATURES[RETURNED]]
        return MicroClusterMap(
            **self._heading(query),
            axes=axes,
            default_axes=default_axes,
            items=describe.describe_micro_clusters(pool, by_id[pool.micro.ids[by_id] > after][:most]),
            outliers=features.tolist(),
            outlier_records=records,
        )

    def outliers(self, partition: int | None = None) -> list[Outlier]:
        """The highest-scoring recent records, highest first."""
        records = self._highest(Query(partition), False)[1]
        return sorted(filter(None, records), key=lambda record: -record.score)

    @kept(KEPT_ANSWERS)
    def events(self, partition: int | None = None) -> list[ClusterEvent]:
        """Newest first. For the whole topic, under the ids that `clusters` gives."""
        return past.events() if (past := self._past(partition)) else []

    @kept(KEPT_ANSWERS)
    def timeline(self, partition: int | None = None, period: float | None = None) -> Timeline:
        """What was counted in each cluster over the last `period`, by default all history."""
        if (past := self._past(partition)) is None:
            return Timeline(times=[], series=[], history=[])
        # Partitions keep frames of much the same moments, so those of the fullest history stand for all.
        history = max((self._history(number).moments() for number in self._chosen(partition)), key=len)
        return past.timeline(period, history)

    def clusters_of(self, services: Iterable[tuple[int, int]]) -> list[ClusterRef]:
        """The clusters that answered flows of these protocols and ports belong to, largest first."""
        wanted = {(service_name(protocol, 0), port or None) for protocol, port in services}
        living = [(c, c.traffic) for c in self.clusters().clusters if c.traffic]
        # A service that never answers, such as syslog, has no other cluster than its unanswered one.
        answered = {
            (kind.protocol, kind.port) for _, kind in living if kind.ports != "many" and not kind.unanswered
        }
        own = {(kind.protocol, kind.port) for _, kind in living if kind.ports != "many"}
        scattered = {protocol for protocol, port in wanted - own if port}
        return [
            reference_to(cluster)
            for cluster, kind in living
            if (
                kind.protocol in scattered and not kind.unanswered
                if kind.ports == "many"
                else (kind.protocol, kind.port) in (wanted - answered if kind.unanswered else wanted)
            )
        ]

    def ids_of(self, cluster: int) -> list[int]:
        """The topic's id for a cluster, then every other id that it has had. Empty if it is unknown."""
        aliases = self._aliases(None)
        pooled = aliases.get(cluster, cluster)
        if all(known.id != pooled for known in self._described(WHOLE_TOPIC)):
            return []
        return [pooled, *(own for own, alias in aliases.items() if alias == pooled != own)]

    def score(self, batch: Batch, partition: int | None = None) -> list[RecordScore]:
        """Judge records against one partition's baseline, by default the busiest's, and learn nothing."""
        if not len(batch) or not self._chosen(partition):
            rows = batch.offsets.tolist()
            return [RecordScore(row, NOISE, score=0, p_value=1, outlier=False) for row in rows]
        stages = self._busiest(partition)
        if not _same_columns(stages.columns, None if batch.holds_flows else batch.columns):
            wanted = f"vectors of {', '.join(stages.columns)}" if stages.columns else "flows"
            raise InputError(f"{self.topic} holds {wanted}: send records of that kind")
        pooled, own = _with_columns(batch, self._columns).records, _with_columns(batch, stages.columns)
        features = features_of(own)
        clusters = self._locate(Query(partition), pooled, pooled if self._columns else features)
        columns = (batch.offsets, clusters, *stages.detector.score(own, features))
        return list(map(RecordScore, *(column.tolist() for column in columns)))

    def _locate(self, query: Query, records: Array, features: Floats) -> Ints:
        pool = self._pool(query)
        if isinstance(pool, FlowPool):
            return pool.locate(records, features)
        if pool is None:
            return np.full(len(features), NOISE)
        return self._model(query.partition).locate(pool.clustering, features)

    def _chosen(self, partition: int | None) -> dict[int, PartitionSnapshot]:
        return {number: snapshot for number, snapshot in self._alike.items() if partition in (None, number)}

    def _busiest(self, partition: int | None) -> Stages:
        chosen = self._chosen(partition)
        return cast(Stages, self.pipelines[max(chosen, key=lambda number: chosen[number].accepted)].stages)

    def _model(self, partition: int | None) -> Engine:
        return self._busiest(partition).learner.model

    def _method(self, query: Query) -> str | None:
        if not self._alike or self._model_name is None:
            return query.method
        methods = model_class(self._model_name).methods
        if query.method not in (None, *methods):
            raise InputError(f"method must be one of {', '.join(methods)} for this topic's model")
        return query.method or methods[0]

    def _pool(self, query: Query) -> Pool | None:
        # Pools are large, so only one is kept beside that of the default query.
        return self._default_pool(query) if query.is_default else self._other_pool(query)

    @kept(KEPT_ANSWERS)
    def _default_pool(self, query: Query) -> Pool | None:
        return self._build_pool(query)

    @kept(1)
    def _other_pool(self, query: Query) -> Pool | None:
        return self._build_pool(query)

    def _build_pool(self, query: Query) -> Pool | None:
        method, frames = self._method(query), self._frames(query)
        if method is None or (first := next(frames, None)) is None:
            return None
        if self._columns:
            return VectorPool(dict([first, *frames]), self._model(query.partition), method, query.granularity)
        pool = FlowPool(chain([first], frames))
        if (method, query.granularity) != (self._method(WHOLE_TOPIC), 1) and len(pool.labels):
            pool.regroup(self._model(query.partition), method, query.granularity)
        return pool

    def _frames(self, query: Query) -> Iterator[tuple[int, Frame]]:
        for number, snapshot in self._chosen(query.partition).items():
            if query.at is None or query.at >= (snapshot.moment or 0) - 1e-3:
                frame = snapshot.frame()
            else:
                frame = self._history(number).at(query.at)
            if frame and (len(frame.micro) or frame.births):
                order = _order(snapshot.columns, self._columns)
                yield number, frame.with_columns(order) if order else frame

    def _former(self, partition: int | None) -> dict[int, Any]:
        former = {}
        for number, snapshot in self._chosen(partition).items():
            order = _order(snapshot.columns, self._columns)
            for serial, known in (snapshot.former or {}).items():
                if isinstance(known, FormerCluster) and known.successor != NOISE:
                    known = known._replace(successor=topic_id(known.successor, number))
                elif isinstance(known, ClusterExtent) and order:
                    known = ClusterExtent(known.center[order], known.spread[order])
                former[topic_id(serial, number)] = known
        return former

    @kept(KEPT_ANSWERS)
    def _aliases(self, partition: int | None) -> dict[int, int]:
        """For each partition's own id, the cluster that stands for it now."""
        pool = self._pool(Query(partition))
        aliases = dict(pool.aliases) if pool else {}
        # Newest first, since a cluster's successor may have merged into another since.
        for own, remembered in reversed(self._former(partition).items()):
            if isinstance(remembered, FormerCluster) and remembered.successor != NOISE:
                aliases[own] = aliases.get(remembered.successor, remembered.successor)
        return aliases

    @kept(KEPT_ANSWERS)
    def _described(self, query: Query) -> list[Cluster]:
        if (pool := self._pool(query)) is None:
            return []
        former = self._former(query.partition) if query.is_default else {}
        if isinstance(pool, FlowPool):
            clusters = describe_flows(pool, former)
        else:
            clusters = describe.describe_vectors(pool, self._features, former)
        if self.names:
            aliases = self._aliases(None)
            names = {aliases.get(own, own): name for own, name in self.names.items()} | dict(self.names)
            for cluster in clusters:
                # A part of a named flow cluster, or a union with others, is not what was named.
                if cluster.part_of is None and (self._columns or cluster.traffic):
                    cluster.name = names.get(aliases.get(cluster.id, cluster.id))
                    cluster.title = cluster.name or cluster.title
        describe.tell_apart(sorted(clusters, key=lambda cluster: cluster.name is None))
        return clusters

    def _heading(self, query: Query) -> dict[str, Any]:
        pool = self._pool(query)
        newest = pool.newest if pool else None
        return {
            "topic": self.topic,
            "partitions": list(pool.frames) if pool else [],
            "at": newest and moment_of(newest.moment, timed=newest.time is not None),
            "warming_up": all(snapshot.warming_up for snapshot in self._chosen(query.partition).values()),
            "features": self._features,
        }

    @kept(KEPT_ANSWERS)
    def _highest(self, query: Query, outliers_only: bool) -> tuple[Floats, list[Outlier | None]]:
        if (pool := self._pool(query)) is None:
            return np.empty((0, 0)), []
        chunks = {number: frame.highest for number, frame in pool.frames.items()}
        records = Chunk.joined(chunks.values())
        partitions = np.repeat(list(chunks), [chunk.size for chunk in chunks.values()])
        rows = np.flatnonzero(records.outliers | (not outliers_only))
        rows = records.varied(rows[np.argsort(-records.scores[rows], kind="stable")], MOST_OUTLIERS)
        records = records.part(rows)
        originals = records.flows if records.holds_flows else records.features
        clusters = self._locate(query, originals, records.features)
        described = describe.describe_records(records, partitions[rows], clusters, self._features)
        return records.features, described

    def _past(self, partition: int | None) -> Past | None:
        pool, clusters = self._pool(Query(partition)), self._described(Query(partition))
        return Past(self._chosen(partition), pool, self._aliases(partition), clusters) if pool else None


def _same_columns(these: ColumnNames, those: ColumnNames) -> bool:
    """In whatever order: a partition takes that of the keys in its first JSON object."""
    return these == those or sorted(these or ()) == sorted(those or ())


def _order(own: ColumnNames, wanted: ColumnNames) -> list[int]:
    """Where each wanted column is among its own. Empty if they are in that order already."""
    places = {name: place for place, name in enumerate(own or ())}
    return [] if own == wanted else [places[name] for name in wanted or ()]


def _with_columns(batch: Batch, wanted: ColumnNames) -> Batch:
    order = _order(batch.columns, wanted) if wanted else []
    return replace(batch, records=batch.records.take(order, 1), columns=wanted or ()) if order else batch
