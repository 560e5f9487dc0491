"""Limits and cursors. A cursor names the last item given, so pages hold while the list changes."""

import base64
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
from fastapi import Depends, Query
from pydantic import BaseModel, Field

from densewatch.alerts.listing import Position
from densewatch.errors import InputError

T = TypeVar("T")

Cursor = Annotated[str | None, Query(max_length=1000, description="`next_cursor` of the page before.")]
NextCursor = Annotated[str | None, Field(description="Null on the last page.")]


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


class Paging(NamedTuple):
    limit: int | None
    after: Position | None

    def of(self, items: Iterable[T], key: Callable[[T], Position]) -> dict[str, Any]:
        """The fields of a Page of items in rising order of `key`. Those with the same key stay in order."""
        placed: list[tuple[Position, T]] = []
        for (first, second), equals in groupby(sorted(items, key=key), key):
            placed += [((first, f"{second} {place:06}"), item) for place, item in enumerate(equals)]
        remaining = [pair for pair in placed if self.after is None or pair[0] > self.after]
        shown = remaining[: self.limit]
        end = shown[-1][0] if len(remaining) > len(shown) else None
        return {"items": [item for _, item in shown], "next_cursor": encode_cursor(end)}


async def _paging(
    limit: Annotated[
        int | None, Query(ge=1, le=100_000, description="By default the whole list, which is bounded.")
    ] = None,
    cursor: Cursor = None,
) -> Paging:
    return Paging(limit, decode_cursor(cursor))


CurrentPaging = Annotated[Paging, Depends(_paging)]
