"""FLOW rows written as each producer writes them, with all the fields that densewatch has no use for.

`MESSAGES[name](flows)` gives one Kafka message for each flow, and `FILES[name](flows)` a file's bytes.
"""

from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from ipaddress import ip_address

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from densewatch.flows.schema import native_flow

NAMES = {1: "ICMP", 6: "TCP", 17: "UDP", 47: "GRE", 58: "IPv6-ICMP"}
MAC = "02:00:5e:10:20:30"
encode = msgspec.json.encode


class Flow:
    """Whole microseconds in place of float seconds, and zero for what the flow lacks."""

    def __init__(self, row):
        self.native = native_flow(row)
        vars(self).update({name: value or 0 for name, value in self.native.items()})
        self.start = round(self.time * 1e6)
        self.end = self.start + round(self.duration * 1e6)
        self.version = 6 if ":" in self.src_addr else 4
        self.name = NAMES.get(self.proto, str(self.proto))
        self.has_ports = self.native["src_port"] is not None


def moment(micros, zone=UTC):
    return datetime.fromtimestamp(0, zone) + timedelta(microseconds=micros)


def wall(micros, separator=" ", timespec="milliseconds"):
    return moment(micros).replace(tzinfo=None).isoformat(separator, timespec)


def goflow2_v2(flow):
    return {
        "type": "IPFIX",
        "time_received_ns": flow.end * 1000 + 787_460_121,
        "sequence_num": flow.end % 100_000,
        "sampling_rate": 0,
        "sampler_address": "192.0.2.1",
        "time_flow_start_ns": flow.start * 1000,
        "time_flow_end_ns": flow.end * 1000,
        **{name: getattr(flow, name) for name in ("bytes", "packets", "src_addr", "dst_addr")},
        "etype": f"IPv{flow.version}",
        "proto": flow.name,
        "src_port": flow.src_port,
        "dst_port": flow.dst_port,
        "in_if": 11,
        "out_if": 12,
        "src_mac": MAC,
        "dst_mac": MAC,
        **zeros("src_vlan dst_vlan vlan_id ip_tos forwarding_status ip_ttl ip_flags"),
        "tcp_flags": flow.tcp_flags,
        **zeros("icmp_type icmp_code ipv6_flow_label fragment_id fragment_offset src_as dst_as"),
        "next_hop": "0.0.0.0",
        "next_hop_as": 0,
        "src_net": "0.0.0.0/0",
        "dst_net": "0.0.0.0/0",
        "bgp_next_hop": "",
        **zeros("bgp_communities as_path mpls_ttl mpls_label mpls_ip", ()),
        **zeros("observation_domain_id observation_point_id"),
        **zeros("layer_stack layer_size ipv6_routing_header_addresses", ()),
        "ipv6_routing_header_seg_left": 0,
    }


def zeros(names, zero=0):
    return dict.fromkeys(names.split(), zero)


def goflow2_v1(flow):
    return {
        "Type": "NETFLOW_V9",
        "TimeReceived": flow.end // 10**6 + 3,
        "SequenceNum": 7,
        "SamplingRate": 0,
        "SamplerAddress": "192.0.2.1",
        "TimeFlowStart": flow.start // 10**6,
        "TimeFlowEnd": flow.end // 10**6,
        "TimeFlowStartMs": flow.start // 1000,
        "TimeFlowEndMs": flow.end // 1000,
        "Bytes": flow.bytes,
        "Packets": flow.packets,
        "SrcAddr": flow.src_addr,
        "DstAddr": flow.dst_addr,
        "Etype": 2048,
        "Proto": flow.proto,
        "SrcPort": flow.src_port,
        "DstPort": flow.dst_port,
        "InIf": 11,
        "OutIf": 12,
        "SrcMac": MAC,
        "DstMac": MAC,
        "TcpFlags": flow.tcp_flags,
        **zeros("SrcVlan DstVlan VlanId IngressVrfId EgressVrfId IpTos ForwardingStatus IpTtl IcmpType"),
        **zeros("IcmpCode Ipv6FlowLabel FragmentId FragmentOffset BiFlowDirection SrcAs DstAs SrcNet DstNet"),
    }


@cache
def protobuf_class(numbers):
    file = descriptor_pb2.FileDescriptorProto(name="flow.proto", syntax="proto3")
    message = file.message_type.add(name="FlowMessage")
    for number in numbers:
        field = message.field.add(name=f"f{number}", number=number)
        field.type = field.TYPE_BYTES if number in (6, 7, 11, 12) else field.TYPE_UINT64
    return message_factory.GetMessageClass(
        descriptor_pool.DescriptorPool().Add(file).message_types_by_name["FlowMessage"]
    )


def goflow2_protobuf(flow, version, prefixed):
    fields = {1: 4, 4: 65361, 11: bytes([192, 0, 2, 1]), 12: bytes(4), 18: 11, 19: 12, 30: 2048, 999: 1}
    fields |= {6: ip_address(flow.src_addr).packed, 7: ip_address(flow.dst_addr).packed, 27: 2**45, 28: 2**45}
    fields |= {9: flow.bytes, 10: flow.packets, 20: flow.proto, 21: flow.src_port, 22: flow.dst_port}
    fields[26] = flow.tcp_flags
    if version == 2:
        fields |= {38: 2, 110: flow.end * 1000 + 10**9, 111: flow.start * 1000, 112: flow.end * 1000}
    else:
        fields |= {2: flow.end // 10**6 + 3, 38: flow.start // 10**6, 5: flow.end // 10**6}
        fields |= {63: flow.start // 1000, 64: flow.end // 1000}
    body = protobuf_class(tuple(fields))(
        **{f"f{n}": value for n, value in fields.items()}
    ).SerializeToString()
    length = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes(length) + body if prefixed else body


def pmacct(flow):
    return {
        "event_type": "purge",
        "peer_ip_src": "192.0.2.1",
        "iface_in": 11,
        "iface_out": 12,
        "ip_src": flow.src_addr,
        "ip_dst": flow.dst_addr,
        "port_src": flow.src_port,
        "port_dst": flow.dst_port,
        "tcp_flags": str(flow.tcp_flags),
        "ip_proto": flow.name.lower(),
        "tos": 0,
        "timestamp_start": wall(flow.start, timespec="microseconds"),
        "timestamp_end": wall(flow.end, timespec="microseconds"),
        "packets": flow.packets,
        "bytes": flow.bytes,
        "writer_id": "default_kafka/1234",
    }


def zeek(flow, dot=".", ts=lambda micros: micros / 1e6):
    history = "".join(
        letter for letter, bit in zip("SADFR", (2, 16, 8, 1, 4), strict=True) if flow.tcp_flags & bit
    )
    return {
        "ts": ts(flow.start),
        "uid": "CHhAvVGS1DHFjwGM9",
        f"id{dot}orig_h": flow.src_addr,
        f"id{dot}orig_p": flow.src_port if flow.has_ports else 8,
        f"id{dot}resp_h": flow.dst_addr,
        f"id{dot}resp_p": flow.dst_port,
        "proto": {1: "icmp", 58: "icmp", 6: "tcp", 17: "udp"}.get(flow.proto, "unknown_transport"),
        "service": "ssl",
        "duration": flow.duration,
        "orig_bytes": 1,
        "resp_bytes": 1,
        "conn_state": "SF",
        "local_orig": True,
        "local_resp": False,
        "missed_bytes": 0,
        "history": history,
        "orig_pkts": flow.packets,
        "orig_ip_bytes": flow.bytes,
        "resp_pkts": flow.rev_packets,
        "resp_ip_bytes": flow.rev_bytes,
        "ip_proto": flow.proto,
    }


def suricata(flow, kind="flow"):
    zone = timezone(timedelta(hours=-8))
    start, end = (f"{moment(at, zone):%Y-%m-%dT%H:%M:%S.%f%z}" for at in (flow.start, flow.end))
    counters = {"pkts": flow.packets, "bytes": flow.bytes}
    if kind == "flow":
        counters = {"pkts_toserver": flow.packets, "pkts_toclient": flow.rev_packets}
        counters |= {"bytes_toserver": flow.bytes, "bytes_toclient": flow.rev_bytes}
    return {
        "timestamp": end,
        "flow_id": flow.start,
        "in_iface": "eth0",
        "event_type": kind,
        "src_ip": flow.src_addr,
        "dest_ip": flow.dst_addr,
        "proto": flow.name,
        **({"src_port": flow.src_port, "dest_port": flow.dst_port} if flow.has_ports else {"icmp_type": 8}),
        kind: {**counters, "start": start, "end": end, "age": int(flow.duration), "state": "closed"},
        **({"tcp": {"tcp_flags": f"{flow.tcp_flags:02x}", "syn": True}} if flow.proto == 6 else {}),
    }


def ecs(flow):
    start, end = (wall(at, "T", "microseconds") + "Z" for at in (flow.start, flow.end))
    return {
        "@timestamp": end,
        "agent": {"id": "0b5e5c1e-8f0a-4a53-9d0c-1c2b3a495867", "type": "packetbeat", "version": "8.17.0"},
        "destination": {"bytes": flow.rev_bytes, "ip": flow.dst_addr, "packets": flow.rev_packets}
        | ({"port": flow.dst_port} if flow.has_ports else {}),
        "ecs": {"version": "8.11.0"},
        "event": {"action": "network_flow", "category": ["network"], "kind": "event", "start": start}
        | {"end": end, "duration": (flow.end - flow.start) * 1000, "type": ["connection", "end"]},
        "flow": {"final": True, "id": "EAT/////AP//////CP8AAAHAAAIBwAACAlAAuwE"},
        "host": {"name": "sensor", "architecture": "x86_64", "os": {"family": "debian", "type": "linux"}},
        "network": {"bytes": flow.bytes + flow.rev_bytes, "packets": flow.packets + flow.rev_packets}
        | {"iana_number": str(flow.proto), "transport": flow.name.lower(), "type": f"ipv{flow.version}"},
        "source": {"bytes": flow.bytes, "ip": flow.src_addr, "packets": flow.packets}
        | ({"port": flow.src_port} if flow.has_ports else {}),
        "type": "flow",
    }


def aws(flow):
    values = flow.src_addr, flow.dst_addr, flow.src_port, flow.dst_port, flow.proto, flow.packets, flow.bytes
    words = 2, 111122223333, "eni-0a1b2c3d4e5f60718", *values, flow.start // 10**6, flow.end // 10**6
    return " ".join(map(str, (*words, "ACCEPT", "OK"))).encode()


def letters(flags):
    return "".join(letter if flags & 128 >> at else "." for at, letter in enumerate("CEUAPRSF"))


def nfdump_json(flow):
    ports = {"tcp_flags": letters(flow.tcp_flags), "src_port": flow.src_port, "dst_port": flow.dst_port}
    return {
        "type": "FLOW",
        "first": wall(flow.start, "T"),
        "last": wall(flow.end, "T"),
        "in_packets": flow.packets,
        "in_bytes": flow.bytes,
        "proto": flow.proto,
        **(ports if flow.has_ports else {"icmp_type": 8, "icmp_code": 0}),
        f"src{flow.version}_addr": flow.src_addr,
        f"dst{flow.version}_addr": flow.dst_addr,
    }


def nfdump_csv(flow):
    return {
        "firstSeen": wall(flow.start),
        "duration": f"{flow.duration:.3f}",
        "proto": flow.proto,
        "srcAddr": flow.src_addr,
        "srcPort": flow.src_port,
        "dstAddr": flow.dst_addr,
        "dstPort": flow.dst_port if flow.has_ports else "3.1",
        "packets": flow.packets,
        "bytes": flow.bytes,
        "flows": 1,
    }


def nfdump_wide_csv(flow):
    return {
        "ts": wall(flow.start, timespec="seconds"),
        "te": wall(flow.end, timespec="seconds"),
        "td": f"{flow.duration:.3f}",
        "sa": flow.src_addr,
        "da": flow.dst_addr,
        "sp": flow.src_port,
        "dp": flow.dst_port if flow.has_ports else 2048,
        "pr": flow.name,
        "flg": letters(flow.tcp_flags),
        "fwd": 0,
        "stos": 0,
        "ipkt": flow.packets,
        "ibyt": flow.bytes,
        "opkt": 0,
        "obyt": 0,
    }


def azure(flow, vnet):
    counters = flow.packets, flow.bytes, flow.rev_packets, flow.rev_bytes
    ends = flow.src_addr, flow.dst_addr, flow.src_port, flow.dst_port
    if vnet:
        values = flow.start // 1000, *ends, flow.proto, "O", "E", "NX", *counters
    else:
        values = (
            flow.start // 10**6,
            *ends,
            {6: "T", 17: "U"}.get(flow.proto, flow.proto),
            "O",
            "A",
            "E",
            *counters,
        )
    group = {"rule": "Allow", "flowTuples": [",".join(map(str, values))]}
    record = {"time": wall(flow.end, "T") + "Z", "macAddress": "00005E0053AF"}
    if vnet:
        return record | {
            "flowLogVersion": 4,
            "flowRecords": {"flows": [{"aclID": "0", "flowGroups": [group]}]},
        }
    return {
        "records": [record | {"properties": {"Version": 2, "flows": [{"rule": "Allow", "flows": [group]}]}}]
    }


def google(flow):
    connection = {"src_ip": flow.src_addr, "dest_ip": flow.dst_addr, "protocol": flow.proto}
    connection |= {"src_port": flow.src_port, "dest_port": flow.dst_port} if flow.has_ports else {}
    start, end = (wall(at, "T", "microseconds") + "000Z" for at in (flow.start, flow.end))
    payload = {"bytes_sent": str(flow.bytes), "packets_sent": str(flow.packets), "reporter": "SRC"}
    return {
        "insertId": "1a2b3c",
        "jsonPayload": payload | {"connection": connection, "start_time": start, "end_time": end},
        "logName": "projects/example/logs/compute.googleapis.com%2Fvpc_flows",
        "resource": {"type": "gce_subnetwork", "labels": {"location": "us-east1-b", "subnetwork_id": "7"}},
        "timestamp": end,
    }


def telegraf(flow):
    fields = {
        "src": flow.src_addr,
        "dst": flow.dst_addr,
        "src_port": flow.src_port,
        "dst_port": flow.dst_port,
    }
    fields |= {"protocol": flow.name.lower(), "in_bytes": flow.bytes, "in_packets": flow.packets}
    fields |= {"flow_start_ms": flow.start // 1000, "flow_end_ms": flow.end // 1000, "src_tos": "0x00"}
    return {
        "fields": fields
        | {"tcp_flags": "........" + letters(flow.tcp_flags), "flow_end_reason": "end of flow"},
        "name": "netflow",
        "tags": {"host": "collector", "source": "192.0.2.1", "version": "IPFIX"},
        "timestamp": flow.end // 10**6 + 2,
    }


def nprobe(flow):
    addresses = {
        "IPV4_SRC_ADDR": "0.0.0.0",
        "IPV4_DST_ADDR": "0.0.0.0",
        "IPV6_SRC_ADDR": "::",
        "IPV6_DST_ADDR": "::",
    }
    addresses |= {f"IPV{flow.version}_SRC_ADDR": flow.src_addr, f"IPV{flow.version}_DST_ADDR": flow.dst_addr}
    names = "L4_SRC_PORT L4_DST_PORT PROTOCOL IN_BYTES IN_PKTS OUT_BYTES OUT_PKTS TCP_FLAGS"
    return (
        addresses
        | named(flow, names)
        | {"FIRST_SWITCHED": flow.start // 10**6, "LAST_SWITCHED": flow.end // 10**6}
    )


def named(flow, names):
    """The ports, protocol, counters and flags, in the native order. A dash leaves one out."""
    values = [getattr(flow, name) for name in list(flow.native)[4:12]]
    return {name: value for name, value in zip(names.split(), values, strict=True) if name != "-"}


def ipfix(flow):
    names = "sourceTransportPort destinationTransportPort protocolIdentifier octetTotalCount packetTotalCount"
    return {
        "flowStartMilliseconds": wall(flow.start),
        "flowEndMilliseconds": wall(flow.end),
        f"sourceIPv{flow.version}Address": flow.src_addr,
        f"destinationIPv{flow.version}Address": flow.dst_addr,
        **named(flow, f"{names} reverseOctetTotalCount reversePacketTotalCount tcpControlBits"),
    }


def argus(flow):
    ports = (flow.src_port, flow.dst_port) if flow.has_ports else ("0x0008", "0x0a01")
    return {
        "StartTime": f"{moment(flow.start):%Y/%m/%d %H:%M:%S.%f}",
        "Dur": f"{flow.duration:.6f}",
        "Proto": flow.name.lower(),
        "SrcAddr": flow.src_addr,
        "Sport": ports[0],
        "Dir": "   ->",
        "DstAddr": flow.dst_addr,
        "Dport": ports[1],
        "State": letters(flow.tcp_flags).replace(".", "") + "_" if flow.proto == 6 else "CON",
        "TotPkts": flow.packets + flow.rev_packets,
        "TotBytes": flow.bytes + flow.rev_bytes,
        "SrcBytes": flow.bytes,
        "SrcPkts": flow.packets,
    }


def silk(flow):
    record = {
        "sIP": flow.src_addr,
        "dIP": flow.dst_addr,
        **named(flow, "sPort dPort pro bytes packets - - -"),
    }
    record |= {"flags": letters(flow.tcp_flags)[::-1].replace(".", " ")}
    record |= {
        "sTime": wall(flow.start, "T").replace("-", "/"),
        "duration": f"{flow.duration:.3f}",
        "sen": "S0",
    }
    return {f"{name:>12}": f"{value:>12}" for name, value in record.items()} | {"": ""}


def cicflowmeter(flow):
    return {
        "Flow ID": f"{flow.src_addr}-{flow.dst_addr}-{flow.src_port}-{flow.dst_port}-{flow.proto}",
        "Src IP": flow.src_addr,
        "Src Port": flow.src_port,
        "Dst IP": flow.dst_addr,
        "Dst Port": flow.dst_port,
        "Protocol": flow.proto,
        "Timestamp": f"{moment(flow.start):%d/%m/%Y %I:%M:%S %p}",
        "Flow Duration": flow.end - flow.start,
        "Tot Fwd Pkts": flow.packets,
        "Tot Bwd Pkts": flow.rev_packets,
        "TotLen Fwd Pkts": f"{flow.bytes}.0",
        "TotLen Bwd Pkts": f"{flow.rev_bytes}.0",
        "Flow Byts/s": "Infinity",
        "Label": "No Label",
    }


def pmacct_csv(flow):
    return {
        "PEER_SRC_IP": "192.0.2.1",
        "SRC_IP": flow.src_addr,
        "DST_IP": flow.dst_addr,
        **named(flow, "SRC_PORT DST_PORT - BYTES PACKETS - - TCP_FLAGS"),
        "PROTOCOL": flow.name.lower(),
        "TIMESTAMP_START": wall(flow.start, timespec="microseconds"),
        "TIMESTAMP_END": wall(flow.end, timespec="microseconds"),
    }


def filebeat(line):
    shipper = {
        "@timestamp": "2026-01-01T00:00:00.000Z",
        "ecs": {"version": "8.0.0"},
        "agent": {"type": "filebeat"},
    }
    return shipper | {"log": {"offset": 4096, "file": {"path": "/var/log/flows"}}, "message": line.decode()}


def messages(write, **how):
    def each(flows):
        records = (write(Flow(row), **how) for row in flows)
        return [record if isinstance(record, bytes) else encode(record) for record in records]

    return each


def table(write, separator=",", above="", below="", unset=""):
    def whole(flows):
        records = [write(Flow(row)) for row in flows]
        rows = ([unset if value in (None, "") else value for value in record.values()] for record in records)
        lines = (separator.join(map(str, row)) + "\n" for row in (records[0], *rows))
        return (above + "".join(lines) + below).encode()

    return whole


MESSAGES = {
    "goflow2 v2 JSON": messages(goflow2_v2),
    "goflow2 v2 protobuf": messages(goflow2_protobuf, version=2, prefixed=True),
    "goflow2 v2 protobuf, no prefix": messages(goflow2_protobuf, version=2, prefixed=False),
    "goflow2 v1 JSON": messages(goflow2_v1),
    "goflow2 v1 protobuf": messages(goflow2_protobuf, version=1, prefixed=False),
    "goflow2 v1 protobuf, prefixed": messages(goflow2_protobuf, version=1, prefixed=True),
    "native JSON": messages(lambda flow: flow.native),
    "pmacct": messages(pmacct),
    "Zeek JSON": messages(zeek),
    "Zeek JSON, milliseconds": messages(zeek, ts=lambda micros: micros // 1000),
    "Zeek JSON, tagged, ISO, underscores": messages(
        lambda flow: {"conn": zeek(flow, "_", lambda at: wall(at, "T", "microseconds") + "Z"), "sensor": "a"}
    ),
    "Suricata flow": messages(suricata),
    "Suricata netflow": messages(suricata, kind="netflow"),
    "AWS VPC": messages(aws),
    "ECS": messages(ecs),
    "Azure NSG": messages(azure, vnet=False),
    "Azure VNet": messages(azure, vnet=True),
    "Google Cloud VPC": messages(google),
    "Telegraf": messages(telegraf),
    "nProbe JSON": messages(nprobe),
    "IPFIX names": messages(lambda flow: {"flows": ipfix(flow)}),
    "Suricata flow, from Filebeat": messages(lambda flow: filebeat(encode(suricata(flow)))),
    "AWS VPC, from Firehose": messages(lambda flow: {"message": aws(flow).decode()}),
}

FILES = {
    **{name: lambda flows, write=write: b"\n".join([*write(flows), b""]) for name, write in MESSAGES.items()},
    "native CSV": table(lambda flow: flow.native),
    "Zeek TSV": table(zeek, "\t", "#separator \\x09\n#path\tconn\n#fields\t", "#close\t2026-01-01\n", "-"),
    "nfdump JSON": lambda flows: msgspec.json.format(encode([nfdump_json(Flow(row)) for row in flows])),
    "nProbe text": table(nprobe, "|"),
    "Argus": table(argus),
    "SiLK": table(silk, "|"),
    "CICFlowMeter": table(cicflowmeter),
    "pmacct CSV": table(pmacct_csv),
    "nfdump CSV": table(nfdump_csv),
    "nfdump CSV, wide": table(
        nfdump_wide_csv, below="Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n9,900,90,8,1,10\n"
    ),
}
