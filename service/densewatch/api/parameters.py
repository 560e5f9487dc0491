"""Values that several routes take or give."""

import json
import math
import re
from datetime import UTC, datetime
from ipaddress import ip_network
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from densewatch.errors import InputError
from densewatch.hosts.inventory import LONGEST_TEXT

TIME_FORMATS = "ISO 8601 (UTC unless it says otherwise) or epoch seconds."


class Failure(BaseModel):
    detail: str = Field(description="What is wrong, and what to do.")


class JsonBody(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt field must not widen a silence

    @model_validator(mode="before")
    @classmethod
    def _parse_unlabelled(cls, body: Any) -> Any:
        """`curl -d` calls its JSON a form. The gate, not the content type, keeps other sites' forms out."""
        try:
            return json.loads(body) if isinstance(body, bytes) else body
        except (ValueError, RecursionError):
            raise ValueError("it is not JSON") from None


def _network(text: str) -> str:
    try:
        return str(ip_network(text.strip().partition("%")[0], strict=False))
    except ValueError:
        raise ValueError("expected an address or a network, such as 10.0.0.5 or 10.0.0.0/24") from None


def _date(moment: float | datetime) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)


# Given as epoch seconds. By itself, pydantic would take a far date for milliseconds.
Date = Annotated[datetime, BeforeValidator(_date)]
Cidr = Annotated[str, Field(max_length=100, examples=["10.0.0.0/24"]), AfterValidator(_network)]
TopicName = Annotated[str, Field(min_length=1, max_length=249)]
Zone = Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT)]
Comment = Annotated[str, Field(max_length=1000)]


class NewName(JsonBody):
    """Of a cluster or a role."""

    model_config = ConfigDict(str_strip_whitespace=True)

    # No control characters: a name is one line in tables and in the labels of metrics.
    name: str = Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$")


def parse_moment(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        moment = float(text)
    except ValueError:
        moment = _parse_date(text)
    if not math.isfinite(moment):
        raise InputError(f"{name} must be {TIME_FORMATS}")
    return moment


def epoch_seconds(date: datetime) -> float:
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _parse_date(text: str) -> float:
    try:
        # A URL turns the + of an offset into a space.
        return epoch_seconds(datetime.fromisoformat(re.sub(r"(:[\d.]+) (?=[\d:]+$)", r"\1+", text)))
    except ValueError:
        return math.nan
