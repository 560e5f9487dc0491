"""goflow2 v1 and v2, as JSON and as protobuf, where fields go by their numbers in `pb/flow.proto`."""

from densewatch.arrays import Bools
from densewatch.feeds.schema import Feed, RoleValues, Source

_MS, _NS = 10**3, 10**9
_TIMES = ("time", "end", "received")  # without any of them, a record is another producer's


def _time(name: str, per_second: int = 1) -> Source:
    return Source(name, per_second=per_second)


def _not_ip(record: RoleValues) -> Bools:
    """sFlow also samples frames that have no IP addresses, such as ARP."""
    return record.has("received") & ~record.has("src_addr") & ~record.has("dst_addr")


_SHARED_JSON_NAMES = ("src_addr", "dst_addr", "src_port", "dst_port", "proto", "bytes", "packets")

V2 = Feed(
    "goflow2-v2",
    {
        **{name: name for name in (*_SHARED_JSON_NAMES, "tcp_flags", "sampling_rate")},
        "time": _time("time_flow_start_ns", _NS),
        "end": _time("time_flow_end_ns", _NS),
        "received": _time("time_received_ns", _NS),
        "exporter": "sampler_address",
    },
    needs_any=_TIMES,
    not_flows=_not_ip,
    marks=("time_flow_start_ns", "time_flow_end_ns", "time_received_ns"),
)

V1 = Feed(
    "goflow2-v1",
    {
        **{name: name.title().replace("_", "") for name in (*_SHARED_JSON_NAMES, "sampling_rate")},
        "tcp_flags": ("TcpFlags", "TCPFlags"),
        "time": (_time("TimeFlowStartMs", _MS), _time("TimeFlowStart")),
        "end": (_time("TimeFlowEndMs", _MS), _time("TimeFlowEnd")),
        "received": _time("TimeReceived"),
        "exporter": "SamplerAddress",
    },
    needs_any=_TIMES,
    not_flows=_not_ip,
    marks=("TimeFlowStart", "TimeFlowStartMs", "TimeReceived"),
)

_SHARED_NUMBERS = {
    "sampling_rate": "3",
    "src_addr": "6",
    "dst_addr": "7",
    "bytes": "9",
    "packets": "10",
    "exporter": "11",
    "proto": "20",
    "src_port": "21",
    "dst_port": "22",
    "tcp_flags": "26",
}
_ADDRESSES = ("src_addr", "dst_addr")  # proto3 leaves a zero counter off the wire

V2_PROTOBUF = Feed(
    "goflow2-v2-protobuf",
    {**_SHARED_NUMBERS, "time": _time("111", _NS), "end": _time("112", _NS), "received": _time("110", _NS)},
    not_flows=_not_ip,
    marks=("110", "111", "112"),
    needs=_ADDRESSES,
    needs_any=_TIMES,
)

# Field 38 is the IP flags in v2, so v2 is tried first.
V1_PROTOBUF = Feed(
    "goflow2-v1-protobuf",
    {
        **_SHARED_NUMBERS,
        "time": (_time("63", _MS), _time("38")),
        "end": (_time("64", _MS), _time("5")),
        "received": _time("2"),
    },
    not_flows=_not_ip,
    marks=("2", "5", "38", "63"),
    needs=_ADDRESSES,
    needs_any=("end", "received"),
)
