"""Operators' verdicts on alerts: acknowledged, accepted as normal, or confirmed as hostile."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, HTTPException, Path, Response
from pydantic import BaseModel, Field

from densewatch.api.alert_routes import AlertId, found
from densewatch.api.alert_shapes import AlertBody
from densewatch.api.paging import CurrentPaging, Page
from densewatch.api.parameters import Comment, Date, JsonBody, TopicName
from densewatch.api.sidecar import CurrentSidecar, Sidecar
from densewatch.pipeline.commands import Accept, Review, Undo, Verdict

MOST_IN_FORCE = {"acknowledged": 50_000, "accepted": 1000, "confirmed": 10_000}

router = APIRouter(tags=["review"])

ReviewId = Annotated[str, Path(max_length=100)]


class NewAcceptance(JsonBody):
    comment: Comment = ""


class NewReview(NewAcceptance):
    verdict: Verdict


class NewReviews(NewReview):
    alerts: list[Annotated[str, Field(max_length=100)]] = Field(
        min_length=1, max_length=1000, description="Ids."
    )


class ReviewedAlerts(BaseModel):
    items: list[AlertBody]


class ReviewBody(BaseModel):
    id: str
    topic: str
    alert_id: str
    verdict: Verdict
    summary: str = Field(description="The alert's, at the time.")
    comment: str
    created_at: Date = Field(validation_alias="created")


@router.post("/alerts/{alert_id}/review", response_model=AlertBody)
def review_alert(sidecar: CurrentSidecar, alert_id: AlertId, new: NewReview) -> Response:
    """Gives the alert a verdict in place of its earlier one."""
    return found(_review(sidecar, [alert_id], new.verdict, new.comment)[0])


@router.delete("/alerts/{alert_id}/review", response_model=AlertBody)
def unreview_alert(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """Undoes every verdict on the alert."""
    sidecar.alerts.unreview(alert_id)
    return found(sidecar.alerts.document(alert_id))


@router.post("/alerts/{alert_id}/accept", response_model=AlertBody)
def accept_alert(sidecar: CurrentSidecar, alert_id: AlertId, new: NewAcceptance | None = None) -> Response:
    """Declares the alert's behaviour normal. Every worker of the topic learns it."""
    return found(_review(sidecar, [alert_id], "accepted", new.comment if new else "")[0])


@router.delete("/alerts/{alert_id}/accept", response_model=AlertBody)
def unaccept_alert(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """Undoes every acceptance of the alert. Its behaviour counts as unusual again."""
    sidecar.alerts.unreview(alert_id, Accept)
    return found(sidecar.alerts.document(alert_id))


@router.post("/reviews", response_model=ReviewedAlerts)
def review_alerts(sidecar: CurrentSidecar, new: NewReviews) -> Response:
    """Gives the same verdict to all of these alerts or, if one is unknown, to none."""
    documents = _review(sidecar, list(dict.fromkeys(new.alerts)), new.verdict, new.comment)
    return found(msgspec.json.encode({"items": [msgspec.Raw(one) for one in documents if one]}))


@router.get("/reviews", response_model=Page[ReviewBody])
def list_reviews(
    sidecar: CurrentSidecar,
    paging: CurrentPaging,
    topic: TopicName | None = None,
    verdict: Verdict | None = None,
) -> Any:
    """The verdicts in force, newest first. Acceptances and confirmations outlive their alerts."""
    reviews = (
        r for r in sidecar.alerts.reviews() if topic in (None, r.topic) and verdict in (None, r.verdict)
    )
    return paging.of(reviews, lambda review: (-review.created, review.id))


@router.delete("/reviews/{review_id}", status_code=204)
def delete_review(sidecar: CurrentSidecar, review_id: ReviewId) -> None:
    """Undoes one verdict, also if its alert is gone."""
    if not _undo(sidecar, review_id, Review):
        raise HTTPException(404, "there is no such verdict; /v1/reviews lists those in force")


@router.get("/acceptances", response_model=Page[ReviewBody])
def list_acceptances(sidecar: CurrentSidecar, paging: CurrentPaging, topic: TopicName | None = None) -> Any:
    """Those in force, newest first."""
    return list_reviews(sidecar, paging, topic, "accepted")


@router.delete("/acceptances/{acceptance_id}", status_code=204)
def delete_acceptance(sidecar: CurrentSidecar, acceptance_id: ReviewId) -> None:
    """Every worker of the topic forgets it, and the behaviour counts as unusual again."""
    if not _undo(sidecar, acceptance_id, Accept):
        raise HTTPException(404, "there is no such acceptance; /v1/acceptances lists those in force")


def _review(sidecar: Sidecar, alert_ids: Sequence[str], verdict: Verdict, comment: str) -> list[bytes | None]:
    store, most, added = sidecar.alerts, MOST_IN_FORCE[verdict], 0
    with store.deciding:
        for alert_id in alert_ids:
            if (document := store.document(alert_id)) is None:
                raise HTTPException(404, f"there is no alert {alert_id!a}, or it is past retention")
            added += (msgspec.json.decode(document)["review"] or {}).get("verdict") != verdict
        if added + sum(review.verdict == verdict for review in store.reviews()) > most:
            raise HTTPException(
                409, f"at most {most} alerts can be {verdict}: delete some verdicts at /v1/reviews"
            )
        store.review(alert_ids, verdict, comment, 86_400 * sidecar.options.alert_retention_days)
    return [store.document(alert_id) for alert_id in alert_ids]


def _undo(sidecar: Sidecar, review_id: str, kind: type[Review]) -> bool:
    """False if no such verdict is in force."""
    if reviews := [one for one in sidecar.alerts.reviews() if one.id == review_id and isinstance(one, kind)]:
        sidecar.alerts.submit(*map(Undo.of, reviews))
    return bool(reviews)
