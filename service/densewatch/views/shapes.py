"""The public shapes of cluster answers, shared by the API and by `analyze`."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from pydantic import BaseModel, Field

# A place in a stream: a date, or a record count where the records carry no time.
Moment = datetime | int


def moment_of(value: float, *, timed: bool) -> Moment:
    return datetime.fromtimestamp(value, UTC) if timed else int(value)


class Share(BaseModel):
    value: str
    share: float


class TypicalFlow(BaseModel):
    """Medians and the commonest values among a cluster's flows; null where the feed lacks the field."""

    bytes: float | None
    packets: float | None
    rev_bytes: float | None
    duration: float | None
    protocols: list[Share]
    ports: list[Share] = Field(description="Services, such as tcp/443; empty where there are many.")
    sources: list[Share]
    destinations: list[Share]


class Cluster(BaseModel):
    id: int
    provisional: bool = Field(description="No tracked cluster matches it yet, so its id may change.")
    label: str
    size: float = Field(description="Records, each fading with age.")
    share: float
    micro_clusters: int
    center: dict[str, float] = Field(description="By feature. A vector's features are its own columns.")
    spread: dict[str, float] = Field(description="Standard deviation by feature.")
    preferred_features: list[str] | None = Field(description="Where it is tight; projected models only.")
    typical: TypicalFlow | None = Field(description="Flow topics only.")


class Answer(BaseModel):
    topic: str
    partitions: list[int] = Field(description="Those that the answer covers.")
    at: Moment | None = Field(description="The newest stream time in the answer.")
    warming_up: bool
    features: list[str]


class Clusters(Answer):
    model: str | None
    method: str | None
    granularity: float
    noise_share: float
    clusters: list[Cluster]


class MicroCluster(BaseModel):
    id: int
    partition: int
    cluster: int = Field(description="-1 for noise.")
    center: list[float]
    weight: float
    radius: float
    example: dict[str, Any] | None = Field(description="Its latest flow.")


class Axis(BaseModel):
    """A feature on a log scale: position x stands for floor * (2 ** (x / steps) - 1) of the unit."""

    feature: str
    unit: str
    steps: float
    floor: float


class MicroClusterMap(Answer):
    axes: list[Axis] = []
    items: list[MicroCluster]
    outliers: list[list[float]] = Field(description="Features of the latest outliers.")


class ClusterEvent(BaseModel):
    kind: str = Field(description="birth, death, merge or split.")
    cluster: int
    label: str | None
    others: list[int] = Field(description="The clusters that merged into it or split from it.")
    size: float
    at: Moment
    partition: int


class Series(BaseModel):
    cluster: int
    label: str | None = Field(description="Null for a cluster of vectors that has ended.")
    ended: bool
    shares: list[float]


class Timeline(BaseModel):
    times: list[Moment]
    series: list[Series]
    history: list[Moment] = Field(description="The moments that `at` can answer for.")


class Verdict(msgspec.Struct, gc=False):
    """Not a pydantic model, which would cost more to build than the record does to score."""

    index: int
    cluster: int
    score: float
    p_value: float
    outlier: bool
