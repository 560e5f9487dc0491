"""Filtered pages of alerts, in a time that does not depend on how many are stored."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from sqlite3 import Connection
from typing import Any, NamedTuple, get_args

from densewatch.alerts.database import bounds
from densewatch.alerts.grouping import Severity
from densewatch.alerts.states import AlertState
from densewatch.detection.findings import Kind

# With fewer hosts than this in a network it is quicker to sort their alerts than to walk all in order.
_FEW_HOSTS = 5_000

Position = tuple[float, str]  # an alert's first_seen and id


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
    in_network = "FROM hosts WHERE address BETWEEN :low AND :high"
    rows: Iterable[Any]
    if (
        wanted.cidr
        and not database.execute(f"SELECT 1 {in_network} LIMIT 1 OFFSET {_FEW_HOSTS}", values).fetchall()
    ):
        query = (
            "SELECT first_seen, id, incident, topic, state, severity, kind FROM alerts NOT INDEXED "
            f"WHERE incident IN (SELECT incident {in_network}) AND {conditions} "
            "ORDER BY first_seen DESC, id DESC"
        )
        cursors = [database.execute(query, values)]
        rows = (row for row in cursors[0] if row[3:] in classes)
    else:
        if wanted.cidr:
            conditions += f" AND EXISTS (SELECT 1 {in_network} AND hosts.incident = alerts.incident)"
        # The index keeps each class in order, so merging them reads only what is returned.
        query = (
            "SELECT first_seen, id, incident FROM alerts INDEXED BY alerts_in_order WHERE topic = :topic "
            f"AND state = :state AND severity = :severity AND kind = :kind AND {conditions} "
            "ORDER BY first_seen DESC, id DESC"
        )
        names = ("topic", "state", "severity", "kind")
        cursors = [database.execute(query, values | dict(zip(names, one, strict=True))) for one in classes]
        rows = heapq.merge(*cursors, reverse=True)
    found = list(islice(rows, limit + 1))
    for cursor in cursors:
        cursor.close()  # an open one would pin the connection to this snapshot
    documents = list(documents_of(database, [row[2] for row in found[:limit]]))
    return AlertPage(documents, found[limit - 1][:2] if len(found) > limit else None)


def documents_of(database: Connection, incidents: Iterable[int]) -> Iterator[bytes]:
    query = "SELECT state, document FROM alerts JOIN incidents ON number = incident WHERE incident = ?"
    for incident in incidents:
        for state, document in database.execute(query, (incident,)).fetchall():
            yield b'%b,"state":"%b"}' % (document[:-1], state.encode())


def _topics(database: Connection) -> list[str]:
    topics, query = [""], "SELECT min(topic) FROM alerts WHERE topic > ?"
    while topic := database.execute(query, topics[-1:]).fetchone()[0]:
        topics.append(topic)
    return topics


def _period(database: Connection, wanted: AlertFilter, after: Position | None) -> tuple[str, dict[str, Any]]:
    conditions, values = ["1"], dict[str, Any]()
    if wanted.since is not None:
        # No alert that began more than the longest one's length earlier can reach into the period.
        (longest,) = database.execute("SELECT max(last_seen - first_seen) FROM alerts WHERE timed").fetchone()
        conditions.append("timed AND last_seen >= :since AND first_seen >= :earliest")
        values |= {"since": wanted.since, "earliest": wanted.since - (longest or 0.0) - 1}
    if wanted.until is not None:
        conditions.append("timed")
        after = min(after or (wanted.until, "~"), (wanted.until, "~"))  # "~" follows every id
    if after is not None:
        conditions.append("(first_seen, id) < (:first_seen, :id)")
        values |= {"first_seen": after[0], "id": after[1]}
    return " AND ".join(conditions), values
