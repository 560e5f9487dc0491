"""Zeek's conn log. Bytes are counted at the IP level, as other feeds count them."""

import re
from collections.abc import Sequence

from densewatch.arrays import Bools
from densewatch.feeds.schema import Feed, Form, RoleValues, Source, one_of

_DEFAULT_HEADER = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service", "duration"),
    *("orig_bytes", "resp_bytes", "conn_state", "local_orig", "local_resp", "missed_bytes", "history"),
    *("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
)


def _is_connection(record: RoleValues) -> Bools:
    return record.has("state") | record.has("packets") | record.has("bytes")


def _adjust(record: RoleValues) -> None:
    """Zeek leaves a duration of zero unset. With many packets, the log has rather been cut down."""
    few = record["packets"] + record["rev_packets"] <= 4
    record.put("duration", 0, few & ~record.has("duration"))


CONN = Feed(
    "zeek",
    {
        "time": "ts",
        "duration": "duration",
        "src_addr": ("id.orig_h", "id_orig_h"),
        "dst_addr": ("id.resp_h", "id_resp_h"),
        "src_port": ("id.orig_p", "id_orig_p"),
        "dst_port": ("id.resp_p", "id_resp_p"),
        "proto": ("ip_proto", "proto"),
        "bytes": "orig_ip_bytes",
        "packets": "orig_pkts",
        "rev_bytes": "resp_ip_bytes",
        "rev_packets": "resp_pkts",
        "tcp_flags": Source("history", Form.HISTORY),
        "state": one_of("conn_state"),
    },
    marks=("ts", "id.orig_h"),
    needs=("time", "src_addr", "dst_addr", "bytes", "packets"),
    # In stats, capture_loss, telemetry, notice; files, x509, ocsp, pe; known_services, software, dhcp.
    report_marks=(
        *("pkts_proc", "percent_lost", "metric_type", "suppress_for"),
        *("fuid", "certificate.serial", "issuerNameHash", "compile_ts"),
        *("port_proto", "software_type", "msg_types"),
    ),
    # Other logs share the topic, either bare or wrapped under a name of their own.
    not_flows=lambda record: record.has("time") & ~_is_connection(record),
    perhaps_not_flows=lambda record: record.wrapped & ~_is_connection(record),
    adjust=_adjust,
)


def default_header(row: Sequence[str]) -> list[str]:
    """Names for a row of the standard conn log that comes without them, as from `tail`; else none."""
    extra = len(row) - len(_DEFAULT_HEADER)
    standard = extra > 0 and re.fullmatch(r"C\w+ [A-Z][A-Z\d]+ [TF-] [TF-]", " ".join([row[1], *row[11:14]]))
    return [*_DEFAULT_HEADER, *[""] * extra] if standard else []
