"""Firewall events (IPFIX element 233), as a Cisco ASA exports them through any collector."""

import numpy as np

from densewatch.arrays import Bools
from densewatch.feeds.schema import FINAL, OPENING, UPDATE, Form, RoleValues, Source
from densewatch.flows.schema import DENIED

_CREATED, _DELETED, _DENIED, _ALERT, _UPDATED = range(1, 6)
_NAMES = {"created": _CREATED, "deleted": _DELETED, "denied": _DENIED, "alert": _ALERT, "update": _UPDATED}


def event_roles(event: str, connection: str, time: Source | str) -> dict[str, tuple[Source, ...]]:
    """The roles that `adjust_events` needs, from the collector's names for these fields."""
    words = {f"flow {name}": code for name, code in _NAMES.items()}
    return {
        "firewall_event": (Source(event, Form.CODE, words=words),),
        "connection": (Source(connection, Form.KEY),),
        "event_time": ((Source(time, Form.TIME) if isinstance(time, str) else time)._replace(optional=True),),
        "sensor": (),
        "report": (),
    }


def adjust_events(record: RoleValues) -> None:
    """An update holds the bytes since the one before, and a deletion holds the totals."""
    event = record["firewall_event"]
    events, denied = event > 0, event == _DENIED
    if not events.any():
        return
    for code, report in ((_CREATED, OPENING), (_UPDATED, UPDATE), (_DELETED, FINAL)):
        record.put("report", report, event == code)
    record.put("end", record["event_time"], events & np.isnan(record["end"]))
    record.put("bytes", 0, events & np.isnan(record["bytes"]))
    # Older firewalls count no packets, which collectors print as zero.
    uncounted = events & (record["packets"] == 0)
    record.put("packets", np.nan, uncounted)
    record.put("rev_packets", np.nan, uncounted & (record["rev_bytes"] > 0))
    record.put("tcp_flags", np.nan, events & (record["tcp_flags"] == 0))
    refuse(record, denied)


def is_alert(record: RoleValues) -> Bools:
    alerts: Bools = record["firewall_event"] == _ALERT
    return alerts


def refuse(record: RoleValues, denied: Bools) -> None:
    """For a two-way producer: these flows were stopped, so nothing came back."""
    record.mark(DENIED, denied)
    for role in ("rev_bytes", "rev_packets"):
        record.put(role, 0, denied & np.isnan(record[role]))
