"""Filtered pages of alerts, read in the order of an index."""

import heapq
import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import groupby, islice, product
from sqlite3 import Connection
from typing import Any, NamedTuple, get_args

import msgspec

from densewatch.alerts.database import bounds
from densewatch.alerts.states import AlertState, ReviewState
from densewatch.alerts.times import iso
from densewatch.findings import Kind, Rule, Severity
from densewatch.hosts.inventory import Inventory

# With fewer hosts than this in a network or zone, sorting their alerts is quicker than walking all.
_FEW_HOSTS = 40_000
_CLASS = ("topic", "state", "severity", "kind")
_HOST_FILTERS = {
    "host": "FROM subjects WHERE address BETWEEN :host_low AND :host_high",
    "cidr": "FROM hosts WHERE address BETWEEN :cidr_low AND :cidr_high",
    "zone": "FROM subjects WHERE zone = :zone",
}
_BETWEEN = "first_seen >= :earliest AND (first_seen, id) < (:latest, :last_id)"
_ORDER = "ORDER BY first_seen DESC, id DESC"

Position = tuple[float, str]  # what a list is ordered by, and an id
_Rows = Generator[tuple[float, str, int], None, None]  # a position, and its incident


@dataclass(frozen=True, kw_only=True)
class AlertFilter:
    """Alerts must match each field that is given."""

    topic: str | None = None
    states: Sequence[AlertState] = get_args(AlertState)
    severities: Sequence[Severity] = get_args(Severity)
    kinds: Sequence[Kind] = get_args(Kind)
    rules: Sequence[Rule] = ()  # one of them is among its own
    reviews: Sequence[ReviewState] = ()
    cidr: str | None = None  # holds one of its top hosts
    host: str | None = None  # holds one of the home hosts that it is about
    zone: str | None = None  # likewise
    since: float | None = None  # it overlaps this period of stream time
    until: float | None = None
    updated_since: float | None = None  # by the wall clock


class AlertPage(NamedTuple):
    documents: list[bytes]  # JSON
    end: Position | None  # of the last of them
    more: bool
    next_update: float  # no later change will bear an earlier time


class _Address(msgspec.Struct):
    addr: str


class _Addresses(msgspec.Struct):
    host: str | None
    hosts: list[str]
    src_addr: str | None
    dst_addr: str | None
    top_sources: list[_Address]
    top_destinations: list[_Address]


_decode_addresses = msgspec.json.Decoder(_Addresses).decode


def list_alerts(
    database: Connection, inventory: Inventory, wanted: AlertFilter, limit: int, after: Position | None
) -> AlertPage:
    """Newest first by when they began, which holds still; or with `updated_since` in order of change."""
    topics = _topics(database) if wanted.topic is None else [wanted.topic]
    classes = set(product(topics, wanted.states, wanted.severities, wanted.kinds))
    changes = wanted.updated_since is not None
    conditions, values = _conditions(database, wanted, None if changes else after)
    sources = [source for name, source in _HOST_FILTERS.items() if getattr(wanted, name) is not None]
    conditions += "".join(f" AND EXISTS (SELECT 1 {one} AND incident = alerts.incident)" for one in sources)
    few = (
        s
        for s in sources
        if not database.execute(f"SELECT 1 {s} LIMIT 1 OFFSET {_FEW_HOSTS}", values).fetchall()
    )
    if wanted.updated_since is not None:
        start = round(1000 * wanted.updated_since, 0), ""
        values["updated"], values["updated_id"] = max(start, after or start)
        rows = _by_update(database, classes, conditions, values)
    elif source := next(few, None):
        rows = _by_host(database, source, classes, conditions, values)
    else:
        rows = _by_class(database, classes, conditions, values)
    # An open cursor would pin the connection to this snapshot.
    with closing(rows):
        found = list(islice(rows, limit + 1))
    documents = [document_of(database, inventory, row[2], change=changes) for row in found[:limit]]
    (updated,) = database.execute("SELECT updated FROM progress").fetchone()
    end = found[:limit][-1][:2] if found else None
    return AlertPage(list(filter(None, documents)), end, len(found) > limit, (updated + 1) / 1000)


def document_of(
    database: Connection, inventory: Inventory, incident: int, *, change: bool = False
) -> bytes | None:
    """The stored JSON, and what may change without a new finding.

    With `change` it also has what differs between sidecars: when this one saw it change, and under which ids.
    """
    row = database.execute(
        "SELECT a.id, state, updated, r.document, i.document FROM alerts a "
        "JOIN incidents i ON number = incident LEFT JOIN reviews r ON r.id = review WHERE incident = ?",
        (incident,),
    ).fetchone()
    if row is None:
        return None
    alert_id, state, updated, review, document = row
    alert, names = _decode_addresses(document), {}  # SQLite does not notice damage within a value
    if inventory:
        tops = (top.addr for top in (*alert.top_sources, *alert.top_destinations))
        mentioned = (alert.host, *alert.hosts, alert.src_addr, alert.dst_addr, *tops)
        names = {address: name for address in mentioned if (name := inventory.lookup(address).name)}
    added = inventory.lookup(alert.host)._asdict()
    added |= {"names": names, "review": review and msgspec.Raw(review), "state": state}
    if change:
        ids = database.execute("SELECT id FROM listed_ids WHERE incident = ? ORDER BY id", (incident,))
        added |= {"updated_at": iso(updated / 1000), "supersedes": [old for (old,) in ids if old != alert_id]}
    return b"%b,%b" % (document[:-1], msgspec.json.encode(added)[1:])


def _by_class(database: Connection, classes: set[Any], conditions: str, values: dict[str, Any]) -> _Rows:
    """The index keeps each class in order, so merging them reads only what is returned."""
    query = (
        "SELECT first_seen, id, incident FROM alerts INDEXED BY alerts_in_order "
        "WHERE topic = :topic AND state = :state AND severity = :severity AND kind = :kind "
        f"AND {_BETWEEN} AND {conditions} {_ORDER}"
    )
    with ExitStack() as stack:
        cursors = [
            stack.enter_context(
                closing(database.execute(query, values | dict(zip(_CLASS, one, strict=True))))
            )
            for one in classes
        ]
        yield from heapq.merge(*cursors, reverse=True)


def _by_host(
    database: Connection, source: str, classes: set[Any], conditions: str, values: dict[str, Any]
) -> _Rows:
    lookup = f"SELECT {', '.join(_CLASS)} FROM alerts WHERE incident = :incident AND {conditions}"
    query = f"SELECT first_seen, id, incident {source} AND {_BETWEEN} {_ORDER}"
    with closing(database.execute(query, values)) as rows:
        for row, _ in groupby(rows):
            if database.execute(lookup, values | {"incident": row[2]}).fetchone() in classes:
                yield row


def _by_update(database: Connection, classes: set[Any], conditions: str, values: dict[str, Any]) -> _Rows:
    query = (
        f"SELECT updated, id, incident, {', '.join(_CLASS)} FROM alerts INDEXED BY alerts_by_update "
        f"WHERE (updated, id) > (:updated, :updated_id) AND {_BETWEEN} AND {conditions} ORDER BY updated, id"
    )
    with closing(database.execute(query, values)) as rows:
        yield from (row[:3] for row in rows if row[3:] in classes)


def _topics(database: Connection) -> list[str]:
    topics, query = [""], "SELECT min(topic) FROM alerts WHERE topic > ?"
    while topic := database.execute(query, topics[-1:]).fetchone()[0]:
        topics.append(topic)
    return topics


def _conditions(
    database: Connection, wanted: AlertFilter, after: Position | None
) -> tuple[str, dict[str, Any]]:
    """Those on an alert's own row beyond `_BETWEEN` and its class, and the values for every query."""
    earliest, end = -math.inf, (math.inf if wanted.until is None else wanted.until, "~")  # follows every id
    conditions = ["1" if wanted.since is None and wanted.until is None else "timed"]
    if wanted.since is not None:
        # No alert that began more than the longest one's length earlier can reach into the period.
        (longest,) = database.execute("SELECT max(last_seen - first_seen) FROM alerts WHERE timed").fetchone()
        earliest = wanted.since - (longest or 0.0) - 1
        conditions.append("last_seen >= :since")
    values: dict[str, Any] = {"since": wanted.since, "earliest": earliest, "zone": wanted.zone}
    values["latest"], values["last_id"] = min(end, after or end)
    values["cidr_low"], values["cidr_high"] = bounds(wanted.cidr)
    values["host_low"], values["host_high"] = bounds(wanted.host)
    for column, choices in (("rules", wanted.rules), ("verdict", wanted.reviews)):
        named = {f"{column}_{place}": f",{choice}," for place, choice in enumerate(choices)}
        values |= named
        conditions.append(" OR ".join(f"instr(',' || {column} || ',', :{name})" for name in named) or "1")
    return " AND ".join(f"({condition})" for condition in conditions), values
