"""The schema of alerts. They are stored as JSON and served as they are, so these models only document."""

from datetime import datetime

from pydantic import BaseModel, Field

from densewatch.alerts.alert import AlertDescription
from densewatch.alerts.states import AlertState, ReviewState
from densewatch.api.paging import Page
from densewatch.findings import Kind, Rule, Sample, Severity
from densewatch.pipeline.commands import Verdict


class AlertReview(BaseModel):
    verdict: Verdict
    comment: str
    created_at: datetime


class AlertBody(BaseModel, AlertDescription):
    kind: Kind
    rule: Rule = Field(description="The gravest of `rules`.")
    rules: tuple[Rule, ...]
    state: AlertState
    review: AlertReview | None = Field(description="Null while it is unreviewed.")
    name: str | None = Field(description="The host's, from the inventory.")
    zone: str | None
    names: dict[str, str] = Field(description="The inventory's name for each address that it mentions.")
    first_seen: datetime | None = Field(description="Stream time; null if the records carry none.")
    last_seen: datetime | None
    raised: datetime | None = Field(description="The stream time at which it became an alert.")
    first_record: int | None = Field(description="A count of records, where they carry no time.")
    last_record: int | None
    updated_at: datetime | None = Field(default=None, description="Only with `updated_since`.")
    supersedes: list[str] | None = Field(default=None, description="Its former ids. With `updated_since`.")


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


class AlertFlow(BaseModel, Sample):
    time: datetime | None


class AlertFlows(BaseModel):
    items: list[AlertFlow]
    total: int = Field(description="The alert's `flows`, of which these were kept.")
