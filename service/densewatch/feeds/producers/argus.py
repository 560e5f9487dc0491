"""Argus, as `ra` prints it."""

import numpy as np

from densewatch.arrays import Bools, Floats
from densewatch.feeds.schema import Feed, Form, RoleValues, Source, one_of

_PROTOCOLS = {"rtp": 17, "rtcp": 17, "udt": 17, "ipip": 4}
# Without -n it names ports. Others than these are absent.
_SERVICES = {"ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "http": 80, "www": 80, "ntp": 123}
_SERVICES |= {"snmp": 161, "ldap": 389, "https": 443, "microsoft-ds": 445, "imaps": 993}


def _adjust(record: RoleValues) -> None:
    """Often only the totals and the source's bytes are printed. Totals stand in where no share is known."""

    def fill(role: str, values: Floats) -> None:
        record.put(role, values, np.isnan(record[role]))

    fill("rev_bytes", record["total_bytes"] - record["bytes"])
    fill("rev_packets", record["total_packets"] - record["packets"])
    fill("rev_packets", np.where(record["rev_bytes"] == 0, 0, np.nan))
    fill("bytes", record["total_bytes"] - np.nan_to_num(record["rev_bytes"]))
    undivided = np.where(np.isnan(record["rev_bytes"]), 0, record["rev_packets"])
    fill("packets", record["total_packets"] - undivided)


def _not_ip(record: RoleValues) -> Bools:
    """ARP and Argus's own status have IP addresses. Other frames have MAC addresses in their place."""
    unaddressed = record.has("src_addr") & np.isnan(record["src_addr"]) & np.isnan(record["dst_addr"])
    return record.says("not_ip") | (unaddressed & ~np.isin(record["proto"], (1, 6, 17)))


FLOWS = Feed(
    "argus",
    {
        "time": ("StartTime", "stime"),
        "end": ("LastTime", "ltime"),
        "duration": "Dur",
        "src_addr": ("SrcAddr", "saddr"),
        "dst_addr": ("DstAddr", "daddr"),
        "src_port": Source("Sport", Form.CODE, words=_SERVICES),
        "dst_port": Source("Dport", Form.CODE, words=_SERVICES),
        "proto": Source("Proto", words=_PROTOCOLS),
        "bytes": ("SrcBytes", "sbytes"),
        "packets": ("SrcPkts", "spkts"),
        "rev_bytes": ("DstBytes", "dbytes"),
        "rev_packets": ("DstPkts", "dpkts"),
        "total_bytes": "TotBytes",
        "total_packets": "TotPkts",
        "tcp_flags": Source("State", Form.SIDED_FLAGS),  # with -Z b
        "not_ip": one_of("Proto", "arp", "rarp", "man"),
    },
    marks=("TotBytes", "SrcBytes", "sbytes"),
    needs=("src_addr", "dst_addr"),
    nullable=("time",),
    needs_any=("bytes", "total_bytes"),
    adjust=_adjust,
    not_flows=_not_ip,
    has_numeric_extracts=True,
)
