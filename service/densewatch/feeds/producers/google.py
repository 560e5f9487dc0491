"""Google Cloud's VPC flow logs. Bytes are those of the payload, and Google has made up for its sampling."""

from densewatch.feeds.schema import Feed, one_of
from densewatch.flows.schema import DENIED

VPC = Feed(
    "gcp-vpc",
    {
        "time": "start_time",
        "end": "end_time",
        "src_addr": "connection.src_ip",
        "dst_addr": "connection.dest_ip",
        "src_port": "connection.src_port",
        "dst_port": "connection.dest_port",
        "proto": "connection.protocol",
        "bytes": ("bytes_sent", "bytes_dropped"),
        "packets": ("packets_sent", "packets_dropped"),
        "dropped": one_of("disposition", "DROPPED"),
    },
    marks=("connection.src_ip",),
    needs=("src_addr", "dst_addr", "bytes"),
    adjust=lambda record: record.mark(DENIED, record.says("dropped")),
    nested=True,
)
