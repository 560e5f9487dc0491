"""Alerts in the Elastic Common Schema, for a SIEM."""

import hashlib
from typing import Any

import msgspec

ECS_VERSION = "8.11.0"
_SEVERITIES = {"info": 21, "warning": 47, "critical": 99}  # Elastic Security's low, medium and critical


def alert_link(public_url: str | None, alert_id: str) -> str | None:
    return f"{public_url.rstrip('/')}/#alert={alert_id}" if public_url else None


def events_of(change: dict[str, Any], public_url: str | None) -> list[dict[str, Any]]:
    """An event that ends each of the alert's former ids, then the alert's own. `change` is as polled."""
    alert = {name: value for name, value in change.items() if name not in ("updated_at", "supersedes")}
    # Samples may not fit a message. `names` would give a SIEM's index a new field for every address.
    del alert["samples"], alert["names"]
    former = (
        alert | {"id": old, "state": "superseded", "superseded_by": alert["id"]}
        for old in change["supersedes"]
    )
    return [_event(one, change["updated_at"], public_url) for one in (*former, alert)]


def _event(alert: dict[str, Any], updated_at: str, public_url: str | None) -> dict[str, Any]:
    services = alert["top_ports"]
    service = services[0] if len(services) == 1 else {}
    tops = (top["addr"] for top in (*alert["top_sources"], *alert["top_destinations"]))
    addresses = filter(None, (*alert["hosts"], alert["src_addr"], alert["dst_addr"], *tops))
    event = {
        "@timestamp": updated_at,
        "ecs": {"version": ECS_VERSION},
        "message": alert["summary"],
        "event": {
            "kind": "alert",
            "category": ["network", "intrusion_detection"],
            "type": ["info"],
            "module": "densewatch",
            "dataset": "densewatch.alert",
            "id": alert["id"],
            "action": alert["state"],
            "severity": _SEVERITIES[alert["severity"]],
            "start": alert["first_seen"],
            "end": alert["last_seen"],
            "url": alert_link(public_url, alert["id"]),
            "hash": hashlib.sha256(msgspec.json.encode(alert, order="sorted")).hexdigest(),
        },
        "rule": {"name": alert["rule"]},
        "host": {"ip": alert["host"] and [alert["host"]], "name": alert["name"]},
        "source": {"ip": alert["src_addr"]},
        "destination": {"ip": alert["dst_addr"], "port": service.get("port")},
        "network": {"transport": service.get("proto")},
        "related": {"ip": list(dict.fromkeys(addresses)) or None},
        "labels": {"topic": alert["topic"], "severity": alert["severity"], "zone": alert["zone"]},
    }
    return _without_nulls(event) | {"densewatch": alert}


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    cleaned = ((name, _without_nulls(v) if isinstance(v, dict) else v) for name, v in fields.items())
    return {name: value for name, value in cleaned if value not in (None, {})}
