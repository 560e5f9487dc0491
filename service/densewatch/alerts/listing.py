"""Filtered pages of alerts, read in the order of an index."""

import heapq
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import groupby, islice, product
from sqlite3 import Connection
from typing import Any, NamedTuple, get_args

import msgspec

from densewatch.alerts.database import bounds
from densewatch.alerts.grouping import Severity
from densewatch.alerts.states import AlertState
from densewatch.findings import Kind

# With fewer hosts than this in a network it is quicker to sort their alerts than to walk all in order.
_FEW_HOSTS = 40_000
_CLASS = ("topic", "state", "severity", "kind")
_IN_NETWORK = "FROM hosts WHERE address BETWEEN :low AND :high"
_BETWEEN = "first_seen >= :earliest AND (first_seen, id) < (:latest, :last_id)"
_ORDER = "ORDER BY first_seen DESC, id DESC"

Position = tuple[float, str]  # an alert's first_seen and id
_Rows = Generator[tuple[float, str, int], None, None]  # a position, and its incident


@dataclass(frozen=True, kw_only=True)
class AlertFilter:
    """Alerts must match each field that is given."""

    topic: str | None = None
    states: Sequence[AlertState] = get_args(AlertState)
    severities: Sequence[Severity] = get_args(Severity)
    kinds: Sequence[Kind] = get_args(Kind)
    cidr: str | None = None  # holds one of its top hosts
    since: float | None = None  # it overlaps this period of stream time
    until: float | None = None


class AlertPage(NamedTuple):
    documents: list[bytes]  # JSON
    last: Position | None  # where the next page starts, if there is one


def list_alerts(database: Connection, wanted: AlertFilter, limit: int, after: Position | None) -> AlertPage:
    """Newest first, by when they began, which holds still while an alert grows."""
    topics = _topics(database) if wanted.topic is None else [wanted.topic]
    classes = set(product(topics, wanted.states, wanted.severities, wanted.kinds))
    conditions, values = _period(database, wanted, after)
    values["low"], values["high"] = bounds(wanted.cidr)
    if wanted.cidr is None:
        rows = _by_class(database, classes, conditions, values)
    elif database.execute(f"SELECT 1 {_IN_NETWORK} LIMIT 1 OFFSET {_FEW_HOSTS}", values).fetchall():
        conditions += f" AND EXISTS (SELECT 1 {_IN_NETWORK} AND hosts.incident = alerts.incident)"
        rows = _by_class(database, classes, conditions, values)
    else:
        rows = _by_host(database, classes, conditions, values)
    # An open cursor would pin the connection to this snapshot.
    with closing(rows):
        found = list(islice(rows, limit + 1))
    documents = list(documents_of(database, [row[2] for row in found[:limit]]))
    return AlertPage(documents, found[limit - 1][:2] if len(found) > limit else None)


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


def _by_host(database: Connection, classes: set[Any], conditions: str, values: dict[str, Any]) -> _Rows:
    lookup = f"SELECT {', '.join(_CLASS)} FROM alerts WHERE incident = :incident AND {conditions}"
    query = f"SELECT first_seen, id, incident {_IN_NETWORK} AND {_BETWEEN} {_ORDER}"
    with closing(database.execute(query, values)) as rows:
        for row, _ in groupby(rows):
            if database.execute(lookup, values | {"incident": row[2]}).fetchone() in classes:
                yield row


def documents_of(database: Connection, incidents: Iterable[int]) -> Iterator[bytes]:
    query = "SELECT state, document FROM alerts JOIN incidents ON number = incident WHERE incident = ?"
    for incident in incidents:
        for state, document in database.execute(query, (incident,)).fetchall():
            msgspec.json.decode(document, type=msgspec.Raw)  # SQLite does not notice damage within a value
            yield b'%b,"state":"%b"}' % (document[:-1], state.encode())


def _topics(database: Connection) -> list[str]:
    topics, query = [""], "SELECT min(topic) FROM alerts WHERE topic > ?"
    while topic := database.execute(query, topics[-1:]).fetchone()[0]:
        topics.append(topic)
    return topics


def _period(database: Connection, wanted: AlertFilter, after: Position | None) -> tuple[str, dict[str, Any]]:
    """The conditions on time beyond `_BETWEEN`, and the values for both."""
    earliest, end = -math.inf, (math.inf if wanted.until is None else wanted.until, "~")  # follows every id
    conditions = "1" if wanted.since is None and wanted.until is None else "timed"
    if wanted.since is not None:
        # No alert that began more than the longest one's length earlier can reach into the period.
        (longest,) = database.execute("SELECT max(last_seen - first_seen) FROM alerts WHERE timed").fetchone()
        earliest = wanted.since - (longest or 0.0) - 1
        conditions += " AND last_seen >= :since"
    latest, last_id = min(end, after or end)
    return conditions, {"since": wanted.since, "earliest": earliest, "latest": latest, "last_id": last_id}
