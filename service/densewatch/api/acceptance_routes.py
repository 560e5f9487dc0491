"""What operators have accepted as normal. An acceptance outlives its alert."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel, Field

from densewatch.api.paging import Cursor, Limit, Page, paged
from densewatch.api.parameters import TopicName, date_of
from densewatch.api.sidecar import CurrentSidecar
from densewatch.pipeline.commands import Undo

router = APIRouter(prefix="/acceptances", tags=["alerts"])


class Acceptance(BaseModel):
    id: str
    topic: str
    alert_id: str
    summary: str = Field(description="The alert's, when it was accepted.")
    created_at: datetime


@router.get("", response_model=Page[Acceptance])
def list_acceptances(
    sidecar: CurrentSidecar, topic: TopicName | None = None, limit: Limit = None, cursor: Cursor = None
) -> Any:
    """Those in force, newest first."""
    items = (
        Acceptance(
            id=a.id, topic=a.topic, alert_id=a.alert_id, summary=a.summary, created_at=date_of(a.created)
        )
        for a in sidecar.alerts.acceptances()
        if topic in (None, a.topic)
    )
    return paged(items, lambda item: (-item.created_at.timestamp(), item.id), limit, cursor)


@router.delete("/{acceptance_id}", status_code=204)
def delete_acceptance(sidecar: CurrentSidecar, acceptance_id: Annotated[str, Path(max_length=100)]) -> None:
    """Every worker of the topic forgets it, and the behaviour counts as unusual again."""
    acceptance = next((one for one in sidecar.alerts.acceptances() if one.id == acceptance_id), None)
    if acceptance is None:
        raise HTTPException(404, "there is no such acceptance; /v1/acceptances lists those in force")
    sidecar.alerts.submit(Undo.of(acceptance))
