"""NetFlow and IPFIX elements by name: nProbe's names, and IANA's."""

from densewatch.feeds.producers import firewalls
from densewatch.feeds.schema import Feed, Source, unless_zero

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
    },
    marks=("IPV4_SRC_ADDR", "IPV6_SRC_ADDR"),
    needs=("src_addr", "dst_addr", "bytes"),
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
