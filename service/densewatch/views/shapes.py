"""The public shapes of cluster answers, shared by the API and by `analyze`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

# A place in a stream: a date, or a record count where the records carry no time.
Moment = datetime | int


def moment_of(value: float, *, timed: bool) -> Moment:
    return datetime.fromtimestamp(value, UTC) if timed else int(value)


class Share(BaseModel):
    value: str
    share: float = Field(description="Of the cluster's flows, at least.")
    error: float = Field(default=0, description="The true share is at most this much higher.")


class TypicalFlow(BaseModel):
    """Medians and the commonest values among a cluster's flows; null where the feed lacks the field."""

    bytes: float | None = Field(description="From the client.")
    packets: float | None
    rev_bytes: float | None = Field(description="From the server.")
    duration: float | None
    protocols: list[Share]
    ports: list[Share] = Field(description="Services, such as tcp/443; empty where there are many.")
    sources: list[Share] = Field(description="Clients.")
    destinations: list[Share] = Field(description="Servers.")


class Counts(BaseModel):
    since: Moment = Field(description="The first flow counted.")
    last_seen: Moment
    flows: int
    bytes: int = Field(description="Both ways, multiplied by the sampling rate.")
    clients: int = Field(description="Distinct addresses, with a standard error of 5%.")
    servers: int
    partial: bool = Field(description="Some partitions began to count later or never did: there may be more.")


class TrafficDescription(BaseModel):
    """The kind of traffic that a cluster's id stands for."""

    protocol: str
    port: int | None = Field(description="The server's.")
    ports: Literal["one", "many", "none"]
    unanswered: bool = Field(description="The server stayed silent or refused.")
    service: str | None = Field(description="What is usual on that port, such as HTTPS.")


class Identity(BaseModel):
    title: str = Field(description="Short, and distinct in the topic. It is the name, if there is one.")
    name: str | None = Field(default=None, description="What an operator called it.")
    traffic: TrafficDescription | None = Field(
        default=None, description="Null for vectors, and for mixed traffic."
    )


class Cluster(Identity):
    id: int
    provisional: bool = Field(description="No tracked cluster matches it yet, so its id may change.")
    state: Literal["active", "quiet", "ended"] = Field(description="Quiet: no flow for an hour.")
    label: str
    named_by: list[str] = Field(default=[], description="The features in a vector cluster's label.")
    part_of: int | None = Field(default=None, description="The flow cluster that it divides or merged into.")
    size: float = Field(description="Records, each fading with age.")
    share: float
    micro_clusters: int
    center: dict[str, float] = Field(description="By feature. A vector's features are its own columns.")
    spread: dict[str, float] = Field(description="Standard deviation by feature.")
    preferred_features: list[str] | None = Field(
        default=None, description="Where it is tight; projected models only."
    )
    typical: TypicalFlow | None = Field(default=None, description="Flow topics only.")
    counts: Counts | None = Field(default=None, description="Flow topics only, and not for a part.")


class ClusterRef(Identity):
    cluster: int
    label: str | None = Field(description="Null for a cluster that ended too long ago.")


def reference_to(cluster: Cluster) -> ClusterRef:
    shared = {name: getattr(cluster, name) for name in (*Identity.model_fields, "label")}
    return ClusterRef(cluster=cluster.id, **shared)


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


@dataclass(slots=True)
class MicroCluster:
    """Not a pydantic model, which takes too much memory for the number that an answer holds."""

    id: int
    partition: int
    cluster: Annotated[int, Field(description="-1 for noise.")]
    center: list[float]
    weight: float
    radius: float
    example: Annotated[dict[str, Any] | None, Field(description="Its latest flow of its cluster's kind.")]


class Axis(BaseModel):
    """A feature on a log scale: position x stands for floor * (2 ** (x / steps) - 1) of the unit."""

    feature: str
    unit: str
    steps: float
    floor: float


class Outlier(BaseModel):
    score: float
    outlier: bool = Field(description="Whether the score was high enough to count as one.")
    time: datetime | None = Field(description="When it ended.")
    partition: int
    offset: int
    cluster: int = Field(description="-1 for noise.")
    src_addr: str | None
    dst_addr: str | None
    flow: dict[str, Any] | None = Field(description="In the native layout; null for a vector.")
    values: dict[str, float] | None = Field(description="A vector's columns.")


class MicroClusterMap(Answer):
    axes: list[Axis] = []
    default_axes: list[str] | None = Field(default=None, description="The two features that show most.")
    items: list[MicroCluster]
    outliers: list[list[float]] = Field(description="Features of the highest-scoring recent outliers.")
    outlier_records: list[Outlier | None] = Field(default=[], description="Which record each of those is.")


class ClusterEvent(ClusterRef):
    kind: str = Field(description="birth, death, merge or split.")
    others: list[int] = Field(description="The clusters that merged into it or split from it.")
    size: float
    at: Moment
    partition: int


class Series(ClusterRef):
    ended: bool
    shares: list[float] = Field(description="Of each interval's records.")
    flows: list[int] = Field(description="Records in each interval.")
    bytes: list[int] | None


class Timeline(BaseModel):
    times: list[Moment] = Field(description="The start of each interval. The last is still filling.")
    interval: int | None = Field(default=None, description="In seconds, or else in records.")
    earliest: Moment | None = Field(default=None, description="The start of all history.")
    counted_since: Moment | None = Field(
        default=None, description="After an upgrade: earlier intervals have estimated shares and no counts."
    )
    flows: list[int] = Field(default=[], description="All records in each interval, in a cluster or not.")
    bytes: list[int] | None = Field(default=None, description="Null for vectors.")
    series: list[Series]
    history: list[Moment] = Field(description="The moments that `at` can answer for.")


@dataclass(slots=True)
class RecordScore:
    """Not a pydantic model, which would cost more to build than the record does to score."""

    index: Annotated[int, Field(description="The record's place in the request.")]
    cluster: Annotated[int, Field(description="-1 for noise.")]
    score: float
    p_value: float
    outlier: bool
