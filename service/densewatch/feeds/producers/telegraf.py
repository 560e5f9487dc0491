"""Telegraf's netflow input, written with `data_format = "json"`."""

import numpy as np

from densewatch.feeds.producers import firewalls
from densewatch.feeds.producers.uptime import date_by_uptime
from densewatch.feeds.schema import Feed, RoleValues, one_of, unless_zero


def _fields(*names: str) -> tuple[str, ...]:
    return tuple(f"fields.{name}" for name in names)


def _adjust(record: RoleValues) -> None:
    date_by_uptime(record, np.isnan(record["time"]) & record.has("last_uptime"), "received")
    # The top two bits of version 5's interval are the mode.
    record.put("sampling_rate", record["sampling_rate"] % 2**14, record.says("version5"))
    # An sFlow sample is one packet. Its total is the agent's, and Telegraf shows only one of its flags.
    record.put("packets", 1, record.says("sflow"))
    record.put("tcp_flags", np.nan, record.says("sflow"))
    firewalls.adjust_events(record)


NETFLOW = Feed(
    "telegraf",
    {
        "time": _fields("flow_start_ms", "flow_start", "flow_start_us", "flow_start_ns"),
        "end": _fields("flow_end_ms", "flow_end", "flow_end_us", "flow_end_ns"),
        "received": "timestamp",
        "src_addr": "fields.src",
        "dst_addr": "fields.dst",
        "exporter": ("fields.agent_ip", "tags.source"),
        "src_port": "fields.src_port",
        "dst_port": "fields.dst_port",
        "proto": "fields.protocol",
        "bytes": _fields("in_bytes", "initiator_bytes", "in_total_bytes", "l2_bytes"),
        "packets": _fields("in_packets", "initiator_packets", "in_total_packets"),
        "rev_bytes": (
            *_fields("responder_bytes", "rev_in_bytes", "rev_in_total_bytes"),
            unless_zero("fields.out_bytes"),
        ),
        "rev_packets": (
            *_fields("responder_packets", "rev_in_packets", "rev_in_total_packets"),
            unless_zero("fields.out_packets"),
        ),
        "tcp_flags": "fields.tcp_flags",
        "sampling_rate": _fields("sampling_interval", "flow_sampler_interval"),
        "first_uptime": "fields.first_switched",
        "last_uptime": "fields.last_switched",
        "uptime": "fields.sys_uptime",
        "version5": one_of("tags.version", "NetFlowV5"),
        "sflow": one_of("tags.version", "sFlowV5"),
        **firewalls.event_roles("fields.fw_event", "fields.flow_id", "fields.event_time_ms"),
    },
    marks=("fields.src", "tags.version"),
    needs=("src_addr", "dst_addr", "bytes"),
    adjust=_adjust,
    # Interface counters, options, and frames that are not IP.
    not_flows=lambda record: (
        firewalls.is_alert(record) | (record.has("sflow") & ~record.has("src_addr") & ~record.has("dst_addr"))
    ),
    report_marks=("agent_subid", "sampling_algo", "flow_sampler_id"),
    nested=True,
)
