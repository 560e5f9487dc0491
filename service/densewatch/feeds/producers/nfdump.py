"""nfdump's JSON and its CSV layouts. Times are local, so the `timezone` setting matters."""

import numpy as np

from densewatch.feeds.producers import firewalls
from densewatch.feeds.schema import Feed, Form, RoleValues, Source


def _one_way(record: RoleValues) -> None:
    """It prints zero for reverse counters that the exporter did not send."""
    unsent = ~(record["rev_bytes"] > 0) & ~(record["rev_packets"] > 0)
    for role in ("rev_bytes", "rev_packets"):
        record.put(role, np.nan, unsent & (record[role] == 0))


def _adjust_json(record: RoleValues) -> None:
    _one_way(record)
    for role in ("rev_bytes", "rev_packets"):  # a firewall sees both directions
        record.put(role, 0, (record["firewall_event"] > 0) & np.isnan(record[role]))
    firewalls.adjust_events(record)


def _protocol(name: str) -> Source:
    return Source(name, words={"IPIP": 4})  # also its name for 94, which nobody uses


JSON = Feed(
    "nfdump-json",
    {
        "time": ("first", "t_first"),
        "end": ("last", "t_last"),
        "received": "received",
        "src_addr": ("src4_addr", "src6_addr"),
        "dst_addr": ("dst4_addr", "dst6_addr"),
        "exporter": ("ip4_router", "ip6_router"),
        "src_port": "src_port",
        "dst_port": "dst_port",
        "proto": "proto",
        "bytes": "in_bytes",
        "packets": "in_packets",
        "rev_bytes": "out_bytes",
        "rev_packets": "out_packets",
        "tcp_flags": "tcp_flags",
        "sampling_rate": "sampled",  # 1 where nfcapd has multiplied the counters already
        **firewalls.event_roles("event_id", "connect_id", Source("t_event", Form.UNPADDED_TIME)),
    },
    marks=("src4_addr", "src6_addr"),
    needs=("src_addr", "dst_addr", "bytes"),
    nullable=("packets",),
    adjust=_adjust_json,
    not_flows=firewalls.is_alert,
)

# From 1.7.5. The csv-fast output has the same names, with times in epoch milliseconds.
CSV = Feed(
    "nfdump-csv",
    {
        "time": "firstSeen",
        "end": "lastSeen",
        "received": "received",
        "duration": "duration",
        "src_addr": "srcAddr",
        "dst_addr": "dstAddr",
        "exporter": "routerIP",
        "src_port": "srcPort",
        "dst_port": "dstPort",
        "proto": _protocol("proto"),
        "bytes": ("bytes", "inBytes"),
        "packets": ("packets", "inPackets"),
        "rev_bytes": "outBytes",
        "rev_packets": "outPackets",
        "tcp_flags": "flags",
    },
    marks=("firstSeen", "lastSeen"),
    needs_any=("time", "end"),
    adjust=_one_way,
)

# Up to 1.7.4.
WIDE_CSV = Feed(
    "nfdump-csv-wide",
    {
        "time": "ts",
        "duration": "td",
        "received": "tr",
        "src_addr": "sa",
        "dst_addr": "da",
        "exporter": "ra",
        "src_port": "sp",
        "dst_port": "dp",
        "proto": _protocol("pr"),
        "bytes": "ibyt",
        "packets": "ipkt",
        "rev_bytes": "obyt",
        "rev_packets": "opkt",
        "tcp_flags": "flg",
    },
    marks=("ibyt", "ipkt"),
    adjust=_one_way,
)
