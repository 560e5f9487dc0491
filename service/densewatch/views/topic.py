"""A topic as its latest checkpoints show it."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.summary import NOISE
from densewatch.errors import InputError
from densewatch.flows.records import Batch
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.partition import Pipeline, Stages, features_of
from densewatch.state.history import History
from densewatch.views.describe import FLOW_AXES, describe_clusters, describe_micro_clusters
from densewatch.views.past import Past
from densewatch.views.pooling import Pool
from densewatch.views.shapes import ClusterEvent, Clusters, MicroClusterMap, Timeline, Verdict, moment_of

KEPT_ANSWERS = 4


class Query(NamedTuple):
    partition: int | None = None  # all of them by default
    method: str | None = None
    granularity: float = 1.0
    at: float | None = None  # epoch seconds, or a record count for untimed streams


WHOLE_TOPIC = Query()


class TopicView:
    """Answers are cached, so make a new view when the pipelines move on. Bad requests raise InputError."""

    def __init__(
        self, topic: str, pipelines: Mapping[int, Pipeline], history: Callable[[int], History]
    ) -> None:
        self.topic, self.pipelines, self._history = topic, pipelines, history
        # A stray partition may hold another kind of record, so the busiest one says what the topic is.
        self.lead = max(pipelines.values(), key=lambda pipeline: pipeline.tally.accepted, default=None)
        self._stages = {
            number: pipeline.stages
            for number, pipeline in sorted(pipelines.items())
            if pipeline.stages and self.lead and _kind(pipeline) == _kind(self.lead)
        }
        self._pool = lru_cache(KEPT_ANSWERS)(self._build_pool)
        self._clusters = lru_cache(KEPT_ANSWERS)(self._build_clusters)
        self._micro_clusters = lru_cache(KEPT_ANSWERS)(self._build_micro_clusters)

    def clusters(self, query: Query = WHOLE_TOPIC) -> Clusters:
        return self._clusters(query)

    def micro_clusters(self, query: Query = WHOLE_TOPIC) -> MicroClusterMap:
        return self._micro_clusters(query)

    def events(self, partition: int | None = None) -> list[ClusterEvent]:
        """Newest first. For the whole topic, under the ids that `clusters` gives."""
        return self._past(partition).events()

    def timeline(self, partition: int | None = None) -> Timeline:
        """Cluster shares over time."""
        history = [self._history(number).moments() for number in self._chosen(partition)]
        return self._past(partition).timeline(history)

    def score(self, batch: Batch, partition: int | None = None) -> list[Verdict]:
        """Judge records against one partition's baseline, by default the busiest's, and learn nothing."""
        if not len(batch):
            return []
        if not self._chosen(partition):
            return [
                Verdict(index=row, cluster=NOISE, score=0, p_value=1, outlier=False)
                for row in batch.offsets.tolist()
            ]
        stages = self._busiest(partition)
        if stages.columns != (None if batch.holds_flows else batch.columns):
            wanted = f"vectors of {', '.join(stages.columns)}" if stages.columns else "flows"
            raise InputError(f"{self.topic} holds {wanted}: send records of that kind")
        features = features_of(batch)
        columns = (batch.offsets, self._locate(features, partition), *stages.detector.score(batch, features))
        return list(map(Verdict, *(column.tolist() for column in columns)))

    @cached_property
    def _frames_now(self) -> dict[int, Frame]:
        return {number: frame for number in self._stages if (frame := self.pipelines[number].frame())}

    def _locate(self, features: Floats, partition: int | None) -> Ints:
        pool = self._pool(Query(partition))
        if pool is None:
            return np.full(len(features), NOISE)
        return self._busiest(partition).learner.model.locate(pool.clustering, features)

    def _past(self, partition: int | None) -> Past:
        learners = {number: stages.learner for number, stages in self._chosen(partition).items()}
        pool = self._pool(Query(partition))
        return Past(learners, pool.aliases if pool else {}, self.clusters(Query(partition)))

    def _chosen(self, partition: int | None) -> dict[int, Stages]:
        return {number: stages for number, stages in self._stages.items() if partition in (None, number)}

    def _busiest(self, partition: int | None) -> Stages:
        return max(self._chosen(partition).values(), key=lambda stages: stages.learner.model.n_seen_)

    def _method(self, query: Query) -> str | None:
        if not self._stages:
            return query.method
        methods = self._busiest(None).learner.model.methods
        if query.method not in (None, *methods):
            raise InputError(f"method must be one of {', '.join(methods)} for this topic's model")
        return query.method or methods[0]

    def _build_pool(self, query: Query) -> Pool | None:
        method, frames = self._method(query), {}
        for number in self._chosen(query.partition):
            now = self._frames_now[number]
            frame = (
                now
                if query.at is None or query.at >= now.moment - 1e-3
                else self._history(number).at(query.at)
            )
            if frame and len(frame.micro):
                frames[number] = frame
        if not frames or method is None:
            return None
        return Pool(frames, self._busiest(query.partition).learner.model, method, query.granularity)

    def _heading(self, query: Query) -> dict[str, Any]:
        pool, chosen = self._pool(query), self._chosen(query.partition)
        newest = max(pool.frames.values(), key=lambda frame: frame.moment) if pool else None
        return {
            "topic": self.topic,
            "partitions": list(pool.frames) if pool else [],
            "at": newest and moment_of(newest.moment, timed=newest.time is not None),
            "warming_up": all(stages.learner.model.warming_up for stages in chosen.values()),
            "features": list(self._busiest(None).feature_names) if self._stages else [],
        }

    def _build_clusters(self, query: Query) -> Clusters:
        pool, heading = self._pool(query), self._heading(query)
        clusters = describe_clusters(pool, heading["features"]) if pool else []
        return Clusters(
            **heading,
            model=self.lead and self.lead.options.model,
            method=self._method(query),
            granularity=query.granularity,
            noise_share=max(0.0, 1 - sum(cluster.share for cluster in clusters)) if pool else 0.0,
            clusters=clusters,
        )

    def _build_micro_clusters(self, query: Query) -> MicroClusterMap:
        pool = self._pool(query)
        if pool is None:
            return MicroClusterMap(**self._heading(query), items=[], outliers=[])
        outliers = np.concatenate([frame.outliers for frame in pool.frames.values()])
        return MicroClusterMap(
            **self._heading(query),
            axes=[] if self._busiest(None).columns else FLOW_AXES,
            items=describe_micro_clusters(pool),
            outliers=outliers.tolist(),
        )


def _kind(pipeline: Pipeline) -> object:
    return pipeline.options.model, pipeline.stages and pipeline.stages.feature_names
