"""What the page would ask the API for, answered in advance so that report.html needs no server."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from densewatch.alerts.store import AlertStore
from densewatch.findings import SEVERITIES
from densewatch.views.hosts import HostFilter, HostView
from densewatch.views.topic import Query, TopicView

REPORTED_ALERTS, REPORTED_MOMENTS = 1000, 6
LISTED_HOSTS, REPORTED_HOSTS = 2000, 100


def alert_answers(store: AlertStore, topic: str, alerts: list[dict[str, Any]]) -> dict[str, Any]:
    """The gravest alerts with their flows, and a count of all."""
    ranked = sorted(alerts, key=lambda alert: (-SEVERITIES.index(alert["severity"]), -alert["flows"]))
    reported = ranked[:REPORTED_ALERTS]
    return {
        "alerts": {"items": reported},
        "flows": {alert["id"]: store.flows(alert["id"]) for alert in reported},
        "counts": {"items": store.counts(topic)},
    }


def cluster_answers(view: TopicView) -> dict[str, Any]:
    """With a few positions of each slider."""

    def picture(query: Query) -> dict[str, Any]:
        return {"clusters": view.clusters(query), "micro-clusters": view.micro_clusters(query)}

    timeline = view.timeline()
    moments = [at if isinstance(at, int) else at.timestamp() for at in timeline.history]
    return picture(Query()) | {
        "timeline": timeline,
        "outliers": {"items": view.outliers()},
        "events": {"items": view.events()},
        "past": [picture(Query(at=at)) for at in moments[:: len(moments) // REPORTED_MOMENTS + 1]],
        "granularities": [picture(Query(granularity=granularity)) for granularity in (0.5, 2.0)],
    }


def host_answers(hosts: HostView, view: TopicView, alerts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The hosts of alerts get pages first, then the busiest of each role, and then the busiest of all."""
    found = hosts.find(HostFilter())
    listed = hosts.page(found, LISTED_HOSTS, None)[0]
    addresses = chain(
        (alert["host"] for alert in alerts if alert["host"]),
        (role.members[0].address for role in hosts.roles.items),
        (host.address for host in listed),
    )
    profiles = filter(
        None, (hosts.profile(address, view.clusters_of) for address in dict.fromkeys(addresses))
    )
    return {
        "hosts": {"items": listed, "total": len(found), "next_cursor": None},
        "host": {p.address: dict(p, alerts=[], silences=[]) for p in islice(profiles, REPORTED_HOSTS)},
        "roles": hosts.roles,
    }
