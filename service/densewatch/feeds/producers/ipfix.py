"""NetFlow and IPFIX elements by name: nProbe's names, and IANA's."""

import numpy as np

from densewatch.feeds.producers import firewalls
from densewatch.feeds.producers.uptime import date_by_uptime
from densewatch.feeds.schema import CLOCK_NEVER_SET, Feed, Form, RoleValues, Source, unless_zero

_LATEST = 2.5e9  # 2049, as epoch seconds


def _adjust(record: RoleValues) -> None:
    """nProbe writes the SWITCHED fields as dates. Other collectors leave them as the router's uptime."""
    first, last = record["first_uptime"], record["last_uptime"]
    latest = np.fmax(first, last)
    no_date = (latest < CLOCK_NEVER_SET) | ((latest > _LATEST) & (latest < 2**32))
    # In between, an uptime looks like a date. It shows only beside the router's uptime at the export.
    is_now = np.abs(record["exported"] - last) < 3600
    uptimes = no_date | ((np.abs(record["uptime"] - last) < 3_600_000) & ~is_now)
    for role, value in (("time", first), ("end", last)):
        record.put(role, np.nan, uptimes & (record[role] == value))
    date_by_uptime(record, uptimes & np.isnan(record["time"]), "exported")


NPROBE = Feed(
    "ipfix-nprobe",
    {
        "time": ("FLOW_START_MILLISECONDS", "FLOW_START_SEC", "FIRST_SWITCHED"),
        "end": ("FLOW_END_MILLISECONDS", "FLOW_END_SEC", "LAST_SWITCHED"),
        "duration": Source("FLOW_DURATION_MILLISECONDS", per_second=10**3),
        # Where the template has both families, the one not in use is zero.
        "src_addr": (unless_zero("IPV6_SRC_ADDR"), "IPV4_SRC_ADDR"),
        "dst_addr": (unless_zero("IPV6_DST_ADDR"), "IPV4_DST_ADDR"),
        "exporter": ("EXPORTER_IPV4_ADDRESS", "EXPORTER_IPV6_ADDRESS"),
        "src_port": "L4_SRC_PORT",
        "dst_port": "L4_DST_PORT",
        "proto": "PROTOCOL",
        "bytes": "IN_BYTES",
        "packets": "IN_PKTS",
        "rev_bytes": "OUT_BYTES",
        "rev_packets": "OUT_PKTS",
        "tcp_flags": "TCP_FLAGS",
        "sampling_rate": "SAMPLING_INTERVAL",
        "first_uptime": Source("FIRST_SWITCHED", optional=True, unless_epoch=True),
        "last_uptime": Source("LAST_SWITCHED", optional=True, unless_epoch=True),
        "uptime": Source("SYS_UPTIME", optional=True),
        "exported": tuple(
            Source(name, Form.TIME, optional=True) for name in ("UNIX_SECS", "UNIX_SEC", "timestamp")
        ),
    },
    marks=("IPV4_SRC_ADDR", "IPV6_SRC_ADDR"),
    needs=("src_addr", "dst_addr", "bytes"),
    adjust=_adjust,
    has_numeric_extracts=True,
)

IANA = Feed(
    "ipfix-iana",
    {
        "time": ("flowStartMilliseconds", "flowStartSeconds"),
        "end": ("flowEndMilliseconds", "flowEndSeconds"),
        "src_addr": (unless_zero("sourceIPv6Address"), "sourceIPv4Address"),
        "dst_addr": (unless_zero("destinationIPv6Address"), "destinationIPv4Address"),
        "exporter": ("exporterIPv4Address", "exporterIPv6Address"),
        "src_port": "sourceTransportPort",
        "dst_port": "destinationTransportPort",
        "proto": "protocolIdentifier",
        "bytes": ("initiatorOctets", "octetDeltaCount", "octetTotalCount"),
        "packets": ("initiatorPackets", "packetDeltaCount", "packetTotalCount"),
        "rev_bytes": ("responderOctets", "reverseOctetDeltaCount", "reverseOctetTotalCount"),
        "rev_packets": ("responderPackets", "reversePacketDeltaCount", "reversePacketTotalCount"),
        "tcp_flags": "tcpControlBits",
        "sampling_rate": "samplingInterval",
        **firewalls.event_roles("firewallEvent", "flowId", "observationTimeMilliseconds"),
    },
    marks=("sourceIPv4Address", "sourceIPv6Address"),
    needs=("src_addr", "dst_addr", "bytes"),
    adjust=firewalls.adjust_events,
    not_flows=firewalls.is_alert,
)
