"""Zeek's conn log. Bytes are counted at the IP level, as other feeds count them."""

from densewatch.feeds.schema import Feed, Form, Source, one_of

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
    not_flows=lambda record: (
        (record.has("time") | record.wrapped)
        & ~(record.has("state") | record.has("packets") | record.has("bytes"))
    ),
)
