"""CICFlowMeter's CSV, under the names of its several releases. Bytes are those of the payload."""

from densewatch.feeds.schema import Feed, Source

FLOWS = Feed(
    "cicflowmeter",
    {
        "time": "Timestamp",
        "duration": Source("Flow Duration", per_second=10**6),
        "src_addr": ("Source IP", "Src IP"),
        "dst_addr": ("Destination IP", "Dst IP"),
        "src_port": ("Source Port", "Src Port"),
        "dst_port": ("Destination Port", "Dst Port"),
        "proto": "Protocol",
        "bytes": ("TotLen Fwd Pkts", "Total Length of Fwd Packets", "Total Length of Fwd Packet"),
        "packets": ("Tot Fwd Pkts", "Total Fwd Packets", "Total Fwd Packet"),
        "rev_bytes": ("TotLen Bwd Pkts", "Total Length of Bwd Packets", "Total Length of Bwd Packet"),
        "rev_packets": ("Tot Bwd Pkts", "Total Backward Packets", "Total Bwd packets"),
    },
    marks=("Flow Duration",),
    date_order="day-first",
    has_numeric_extracts=True,
)
