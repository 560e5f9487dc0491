"""The schema of alerts. They are stored as JSON and served as they are, so these models only document."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from densewatch.alerts.states import AlertState, ReviewState
from densewatch.api.paging import Page
from densewatch.findings import Kind, Rule, Severity
from densewatch.pipeline.commands import Verdict


class Reason(BaseModel):
    feature: str
    actual: float
    usual: float


class TopHost(BaseModel):
    addr: str
    flows: int


class TopPort(BaseModel):
    proto: str
    port: int | None
    flows: int


class SampleBody(BaseModel):
    partition: int
    offset: int
    record: dict[str, Any]


class GaugeBody(BaseModel):
    name: str
    unit: str
    limit: float
    usual: float | None = Field(description="The host's own peak; null while it has no history.")
    role_usual: float | None = Field(description="The peak of most hosts in its role.")
    points: list[tuple[float, float]] = Field(description="Epoch seconds and the value.")


class AlertReview(BaseModel):
    verdict: Verdict
    comment: str
    created_at: datetime


class AlertBody(BaseModel):
    id: str
    topic: str
    kind: Kind
    rule: Rule = Field(description="The gravest of `rules`.")
    rules: list[Rule]
    severity: Severity
    state: AlertState
    review: AlertReview | None = Field(description="Null while it is unreviewed.")
    host: str | None = Field(description="The home host that it is about; the first of `hosts`.")
    hosts: list[str]
    name: str | None = Field(description="The host's, from the inventory.")
    zone: str | None
    names: dict[str, str] = Field(description="The inventory's name for each address that it mentions.")
    first_seen: datetime | None = Field(description="Stream time; null if the records carry none.")
    last_seen: datetime | None
    raised: datetime | None = Field(description="The stream time at which it became an alert.")
    first_record: int | None = Field(description="A count of records, where they carry no time.")
    last_record: int | None
    pause: float = Field(description="Seconds for which it stays open after its last flow.")
    history: bool = Field(description="It was found in replayed history, so nobody is notified.")
    src_addr: str | None = Field(description="Null where there are many.")
    dst_addr: str | None
    flows: int
    summary: str
    gauge: GaugeBody | None = Field(description="What its rule measured, against the limit.")
    explanation: list[Reason]
    top_sources: list[TopHost]
    top_destinations: list[TopHost]
    top_ports: list[TopPort]
    samples: list[SampleBody]
    updated_at: datetime | None = Field(default=None, description="Only with `updated_since`.")
    supersedes: list[str] | None = Field(
        default=None, description="Its former ids. Only with `updated_since`."
    )


class AlertList(Page[AlertBody]):
    next_updated_since: datetime | None = Field(
        default=None, description="Only with `updated_since`: take it from the last page, for the next poll."
    )


class AlertCount(BaseModel):
    state: AlertState
    severity: Severity
    review: ReviewState
    count: int


class AlertCounts(BaseModel):
    items: list[AlertCount]


class AlertFlow(SampleBody):
    time: datetime | None


class AlertFlows(BaseModel):
    items: list[AlertFlow]
    total: int = Field(description="The alert's `flows`, of which these were kept.")
