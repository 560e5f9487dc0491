"""The kind of traffic that a flow is: its protocol, the server's port, and whether the server answered.

A request and its reply are of one kind, whichever way their records were written.
"""

from typing import NamedTuple, Self, TypeVar

import numpy as np

from densewatch.arrays import Ints
from densewatch.flows.features import ACK, BRIEF_PACKETS, PSH, RST, SYN, TCP, service_port
from densewatch.flows.schema import ABSENT, NO_LONE_ACK
from densewatch.jit import lean_step, portable

Code = TypeVar("Code", int, Ints)

NO_PORT, MANY_PORTS = 0, 1 << 16
_PORT_BITS = (2 * MANY_PORTS - 1) << 1
_PROTOCOL_SHIFT = 18
_HEADER_BYTES = 80  # IPv6 and TCP with options: a packet this small carries next to nothing

_TITLES = {
    "icmp": "ICMP",
    "icmpv6": "ICMPv6",
    "gre": "GRE",
    "esp": "ESP",
    "udp/443": "QUIC",
    "tcp/20": "FTP data",
    "tcp/21": "FTP",
    "tcp/22": "SSH",
    "tcp/23": "Telnet",
    "tcp/25": "SMTP",
    "tcp/80": "HTTP",
    "udp/53": "DNS",
    "tcp/53": "DNS over TCP",
    "udp/67": "DHCP",
    "tcp/88": "Kerberos",
    "tcp/110": "POP3",
    "udp/123": "NTP",
    "tcp/135": "MS RPC",
    "udp/137": "NetBIOS names",
    "tcp/139": "NetBIOS sessions",
    "tcp/143": "IMAP",
    "udp/161": "SNMP",
    "tcp/179": "BGP",
    "tcp/389": "LDAP",
    "tcp/443": "HTTPS",
    "tcp/445": "SMB",
    "udp/500": "IKE",
    "tcp/502": "Modbus",
    "udp/514": "Syslog",
    "tcp/554": "RTSP",
    "tcp/587": "Mail submission",
    "tcp/636": "LDAPS",
    "tcp/873": "rsync",
    "tcp/993": "IMAPS",
    "tcp/995": "POP3S",
    "tcp/1433": "SQL Server",
    "tcp/1883": "MQTT",
    "udp/1900": "SSDP",
    "tcp/2049": "NFS",
    "tcp/3306": "MySQL",
    "tcp/3389": "RDP",
    "udp/3478": "STUN",
    "udp/5060": "SIP",
    "udp/5353": "mDNS",
    "tcp/5432": "PostgreSQL",
    "tcp/5672": "AMQP",
    "tcp/5985": "WinRM",
    "tcp/6379": "Redis",
    "tcp/6667": "IRC",
    "tcp/8883": "MQTT over TLS",
    "tcp/9092": "Kafka",
}


class TrafficKind(NamedTuple):
    """Kernels and stored tables hold it as one integer: see `kind_code`."""

    protocol: int
    port: int  # or NO_PORT, or MANY_PORTS
    unanswered: bool

    @classmethod
    def of(cls, code: int) -> Self:
        return cls((code >> _PROTOCOL_SHIFT) + ABSENT, port_of(code), bool(code & 1))


def service_title(service: str) -> str | None:
    """What is usually spoken there, such as "HTTPS" for "tcp/443"."""
    return _TITLES.get(service)


@portable
def port_of(code: Code) -> Code:
    return (code & _PORT_BITS) >> 1


@portable
def on_any_port(code: Code) -> Code:
    """The wider kind that a flow belongs to while its own port has no cluster."""
    wider: Code = code & ~_PORT_BITS | (port_of(code) != NO_PORT) * (MANY_PORTS << 1)
    return wider


@lean_step
def kind_code(flow: np.void, reply: bool) -> int:
    return _code(np.int64(flow["proto"]), service_port(flow, reply), _is_unanswered(flow, reply))  # type: ignore[arg-type]


@lean_step
def _code(protocol: int, port: int, unanswered: bool) -> int:
    return (protocol - ABSENT) << _PROTOCOL_SHIFT | port << 1 | (1 if unanswered else 0)


@lean_step
def _is_unanswered(flow: np.void, reply: bool) -> bool:
    """Whether the record shows that the server stayed silent or refused. Where it cannot tell, False."""
    packets, returned, flags = flow["packets"], flow["rev_packets"], flow["tcp_flags"]
    if flow["sampling_rate"] > 1:
        return False  # the answer may just not have been sampled
    if flow["proto"] != TCP:
        return bool(returned == 0 and not reply)
    if returned == 0:
        # An acknowledgement shows that the server spoke, if not within this record.
        return not reply and not (flags > 0 and flags & ACK)
    if returned > 0:
        bare = 0 <= flow["rev_bytes"] <= _HEADER_BYTES * returned and flow["bytes"] <= _HEADER_BYTES * packets
        refused = flags <= 0 or (flags & SYN and flags & RST and not flags & PSH)
        return bool(bare and refused and max(packets, returned) < BRIEF_PACKETS)
    if reply:
        return bool(flags == RST | ACK and packets <= BRIEF_PACKETS)
    lone_syn = flags == SYN or flags == SYN | RST
    return bool(lone_syn and (packets <= BRIEF_PACKETS or not flow["traits"] & NO_LONE_ACK))
