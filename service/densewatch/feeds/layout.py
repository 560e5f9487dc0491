"""The layout of some records: which feed it is and how it spells the fields."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Literal, TypeAlias

import msgspec

from densewatch.feeds.catalogue import feeds_named
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.producers.native import mapped_feed
from densewatch.feeds.schema import Feed, FieldPath, plain

Syntax: TypeAlias = Literal["json", "json-array", "words", "commas", "table", "protobuf", "prefixed-protobuf"]


class FeedLayout(msgspec.Struct, frozen=True):
    feed: str
    syntax: Syntax
    fields: tuple[FieldPath, ...] = ()  # a row's columns in order, or the useful keys of the first object
    wrapper: FieldPath = ()  # the keys under which a shipper has put the record
    features: tuple[int, ...] = ()  # of vectors, as positions in `fields`
    clock: int | None = None  # likewise their time
    unused_clock: str | None = None  # the name of a field that could have been
    enveloped: bool = False  # each message must be opened first: see `envelopes`


def allowed_feeds(options: FeedOptions) -> list[Feed]:
    if options.field_map:
        return [mapped_feed(options.field_map)]
    return [] if options.columns else feeds_named(options.feed)


def plain_path(path: FieldPath) -> str:
    return plain("".join(path))


def keys_to_try(name: str, feed: Feed, layout: FeedLayout) -> list[FieldPath]:
    """Where objects may hold a field: as the first one did, in that one's style, or as the producer does."""
    depth = len(layout.wrapper)
    seen = [path for path in layout.fields if plain_path(path[depth:]) == plain(name)]
    usual = tuple(name.split(".")) if feed.nested else (name,)
    styled = layout.wrapper + _style(feed, tuple(path[depth:] for path in layout.fields))(name)
    return list(dict.fromkeys([*(seen or [styled]), usual]))


@lru_cache(64)
def _style(feed: Feed, seen: tuple[FieldPath, ...]) -> Callable[[str], FieldPath]:
    """The spelling that best explains the fields seen, for those that the first record left out."""

    def spelling(case: Callable[[str], str], dot: str) -> Callable[[str], FieldPath]:
        return lambda name: (case(name).replace(".", dot),) if dot else tuple(case(name).split("."))

    dots = ("", ".", "_") if feed.nested else (".", "_", "")
    cases: list[Callable[[str], str]] = [str, str.upper, str.title, str.lower]
    styles = [spelling(case, dot) for case, dot in product(cases, dots)]
    names = feed.field_names()
    return max(styles, key=lambda style: len({*map(style, names)} & {*seen}))
