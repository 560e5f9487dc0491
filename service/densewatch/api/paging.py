"""Limits and cursors. A cursor names the last item given, so pages hold while the list changes."""

import base64
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from fastapi import Query
from pydantic import BaseModel, Field

from densewatch.alerts.listing import Position
from densewatch.errors import InputError

T = TypeVar("T")

Cursor = Annotated[str | None, Query(max_length=1000, description="`next_cursor` of the page before.")]
NextCursor = Annotated[str | None, Field(description="Null on the last page.")]
PageSize = Annotated[
    int | None, Query(ge=1, le=100_000, description="By default the whole list, which is bounded.")
]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: NextCursor


def encode_cursor(position: Position | None) -> str | None:
    return position and base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def decode_cursor(cursor: str | None) -> Position | None:
    if not cursor:
        return None
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=Position)
    except (ValueError, msgspec.DecodeError):
        raise InputError("cursor must be the next_cursor of an earlier page") from None


def paged(
    items: Iterable[T], key: Callable[[T], Position], limit: int | None, cursor: str | None
) -> dict[str, Any]:
    """The fields of a Page of items in rising order of `key`."""
    after = decode_cursor(cursor)
    remaining = sorted((item for item in items if after is None or key(item) > after), key=key)
    shown = remaining[:limit]
    return {
        "items": shown,
        "next_cursor": encode_cursor(key(shown[-1])) if len(remaining) > len(shown) else None,
    }
