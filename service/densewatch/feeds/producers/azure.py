"""Azure's NSG and VNet flow logs, whose flows are strings of values deep inside each record."""

import msgspec

from densewatch.feeds.producers.firewalls import refuse
from densewatch.feeds.schema import Feed, RoleValues, Source, one_of
from densewatch.flows.schema import CONTINUED

# After the direction, NSG logs have the decision and the state, and VNet logs the state and the encryption.
HEADER = (
    *("timestamp", "source", "destination", "source port", "destination port", "protocol", "direction"),
    *("decision", "state", "packets sent", "bytes sent", "packets received", "bytes received"),
)
_UNCOUNTED = 8  # the values in version 1 of NSG logs


class _Group(msgspec.Struct, gc=False, rename="camel"):
    flows: "list[_Group] | None" = None
    flow_groups: "list[_Group]" = []
    flow_tuples: list[str] = []

    def tuples(self) -> list[str]:
        inner = (one for group in (*(self.flows or ()), *self.flow_groups) for one in group.tuples())
        return [*self.flow_tuples, *inner]


_decode = msgspec.json.Decoder(_Group).decode


def tuples_in(groups: msgspec.Raw) -> list[bytes] | None:
    top, padding = _decode(groups), "," * (len(HEADER) - _UNCOUNTED)
    rows = [(one + padding * (one.count(",") == _UNCOUNTED - 1)).encode() for one in top.tuples()]
    return None if top.flows is None else rows


def is_tuple(values: list[str]) -> bool:
    return len(values) == len(HEADER) and values[6] in ("I", "O") and values[7] in tuple("ABCDE")


def _adjust(record: RoleValues) -> None:
    """Counters are those since the last report. A connection is counted as new at its end."""
    record.mark(CONTINUED, record.says("continues") | record.says("vnet_continues"))
    record.put("bytes", 0, ~record.has("bytes") & (record.says("denied") | ~record.has("begins")))
    refuse(record, record.says("denied"))


FLOWS = Feed(
    "azure",
    {
        "time": "timestamp",
        "src_addr": "source",
        "dst_addr": "destination",
        "src_port": "source port",
        "dst_port": "destination port",
        "proto": Source("protocol", words={"T": 6, "U": 17}),
        "bytes": "bytes sent",
        "packets": "packets sent",
        "rev_bytes": "bytes received",
        "rev_packets": "packets received",
        "denied": one_of("decision", "D"),
        "begins": one_of("state", "B"),
        "continues": one_of("state", "C"),
        "vnet_begins": one_of("decision", "B"),
        "vnet_continues": one_of("decision", "C"),
    },
    marks=("decision", "operationName"),
    report_marks=("flowLogVersion", "Version"),  # a minute without flows
    needs=("time", "src_addr", "dst_addr", "bytes"),
    adjust=_adjust,
    not_flows=lambda record: (
        (record.says("begins") | record.says("vnet_begins")) & ~record.says("denied") & ~(record["bytes"] > 0)
    ),
)
