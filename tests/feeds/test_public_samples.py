"""Real producers' output, compared field by field with a plain reading of its text."""

import csv
import gzip
import json
from datetime import UTC, datetime

import numpy as np
import pytest

from densewatch.errors import InputError
from tests.feeds.examples import flows_of, read

PROTOCOLS = {
    "tcp": 6,
    "udp": 17,
    "icmp": 1,
    "igmp": 2,
    "ipv6-icmp": 58,
    "icmpv6": 58,
    "icmp6": 58,
    "eigrp": 88,
}


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line]


def rows(separator, names=None):
    def parse(text):
        lines = [line.removeprefix("#fields\t") for line in text.partition("Summary")[0].splitlines()]
        return list(csv.DictReader([line for line in lines if line[:1] != "#"], names, delimiter=separator))

    return parse


def epoch(text):
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def flow(record, names, start, duration, flags=None):
    """`names` are the record's for the addresses, ports, protocol, bytes, packets and reverse counters."""
    source, destination, *values = [record.get(name) for name in names.split()] + [None, None]
    values = [
        None if value in (None, "", "-") else int(PROTOCOLS.get(str(value).lower(), value))
        for value in values
    ]
    if values[2] not in (6, 17):
        values[:2] = None, None
    values[2] = 58 if values[2] == 1 and ":" in source else values[2]
    times = [None if value in (None, "-") else float(value) for value in (start, duration)]
    return [*times, source, destination, *values[:7], flags if values[2] == 6 else None]


def native(r):
    return flow(
        r,
        "src_addr dst_addr src_port dst_port proto bytes packets rev_bytes rev_packets",
        r["time"],
        r["duration"],
    )


def zeek(r):
    history = r.get("history", "-").lower()
    bits = {"f": 1, "s": 2, "r": 4, "d": 24, "a": 16, "h": 18}
    flags = None if history == "-" else int(np.bitwise_or.reduce([bits.get(letter, 0) for letter in history]))
    names = "id.orig_h id.resp_h id.orig_p id.resp_p proto orig_ip_bytes orig_pkts resp_ip_bytes resp_pkts"
    return flow(r, names, r["ts"], r.get("duration", "-") != "-" and r["duration"], flags)


def goflow2_v2(r):
    start, end = r["time_flow_start_ns"] / 1e9, r["time_flow_end_ns"] / 1e9
    return flow(
        r, "src_addr dst_addr src_port dst_port proto bytes packets", start, end - start, r["tcp_flags"]
    )


def goflow2_v1(r):
    start = r.get("TimeFlowStartMs", 0) / 1e3
    times = (start, r["TimeFlowEndMs"] / 1e3 - start) if start else (r["TimeReceived"], None)
    return flow(r, "SrcAddr DstAddr SrcPort DstPort Proto Bytes Packets", *times, r["TCPFlags"])


def pmacct(r):
    start = r.get("timestamp_start")
    flags = sum(1 << ["FIN", "SYN", "RST", "PSH", "ACK", "URG"].index(name) for name in r["tcp_flags"])
    duration = start and float(r["timestamp_end"]) - float(start)
    return flow(r, "ip_src ip_dst port_src port_dst ip_proto bytes packets", start, duration, flags)


def suricata(r):
    r = r.get("event", r)
    counters = {"flow": "bytes_toserver pkts_toserver bytes_toclient pkts_toclient", "netflow": "bytes pkts"}
    if r["event_type"] not in counters:
        return None
    r |= r[r["event_type"]]
    names = f"src_ip dest_ip src_port dest_port proto {counters[r['event_type']]}"
    flags = int(r["tcp"]["tcp_flags"], 16) if "tcp" in r else None
    return flow(r, names, epoch(r["start"]), epoch(r["end"]) - epoch(r["start"]), flags)


def aws(r):
    names = "srcaddr dstaddr srcport dstport protocol bytes packets"
    return flow(r, names, r["start"], int(r["end"]) - int(r["start"])) if r["log-status"] == "OK" else None


def dotted_flags(text):
    return int("".join("0" if letter == "." else "1" for letter in text), 2)


def nfdump_csv(r):
    return flow(r, "sa da sp dp pr ibyt ipkt", epoch(r["ts"]), r["td"], dotted_flags(r["flg"]))


def nfdump_json(r):
    version, start = 4 if "src4_addr" in r else 6, epoch(r["first"])
    names = f"src{version}_addr dst{version}_addr src_port dst_port proto in_bytes in_packets"
    return flow(r, names, start, epoch(r["last"]) - start, dotted_flags(r.get("tcp_flags", ".")))


def ecs(r):
    r = {
        f"{key[0]}.{name}": value
        for key in ("source", "destination", "network")
        for name, value in r[key].items()
    } | r["event"]
    names = "s.ip d.ip s.port d.port n.transport s.bytes s.packets d.bytes d.packets"
    return flow(r, names, epoch(r["start"]), r["duration"] / 1e9)


AWS_NAMES = "- - - srcaddr dstaddr srcport dstport protocol packets bytes start end - log-status"
SAMPLES = {
    **{f"flows/luflow-2020-12-{day}.csv.gz": (rows(","), native) for day in (17, 18, 21, 26, 28)},
    **{f"flows/{name}.conn.log.gz": (rows("\t"), zeek) for name in ("ctu-008", "ctu-011", "iot23-34-1")},
    "flows/iot23-20-1.conn.csv.gz": (rows("|"), zeek),
    "formats/zeek/conn.tab.log": (rows("\t"), zeek),
    "formats/zeek/conn.json.log": (json_lines, zeek),
    "formats/goflow2/v1-quoted.ndjson": (json_lines, goflow2_v1),
    "formats/goflow2/v2-ipfix.ndjson": (json_lines, goflow2_v2),
    "formats/goflow2/v2-sflow-quoted.ndjson": (json_lines, goflow2_v2),
    "formats/pmacct/103-json.ndjson": (json_lines, pmacct),
    "formats/pmacct/111-avro-decoded.ndjson": (json_lines, pmacct),
    "formats/suricata/eve-constructed.json": (json_lines, suricata),
    "formats/suricata/netflow-aws-firewall-quoted.ndjson": (json_lines, suricata),
    "formats/aws-vpc/vpcflowlog.log.gz": (rows(" "), aws),
    "formats/aws-vpc/v2-no-header.log": (rows(" ", AWS_NAMES.split()), aws),
    "formats/nfdump/nfdump-1.7.1.csv": (rows(","), nfdump_csv),
    "formats/nfdump/nfdump-1.7.1.json": (json.loads, nfdump_json),
    "formats/ecs/packetbeat-8.6.2-flow.json": (lambda text: [json.loads(text)], ecs),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_decodes_to_the_values_in_its_text(name, public_data):
    parse, meaning = SAMPLES[name]
    records, batch = parse(text_of(public_data / name)), read(public_data / name)
    assert (len(batch) + batch.skipped, batch.rejections) == (len(records), [])
    step = 1 + len(records) // 5000  # an even spread of a long file's rows
    expected, batch.records = list(filter(None, map(meaning, records[::step]))), batch.records[::step]
    decoded = [list(one.values())[:12] for one in flows_of(batch)]
    assert [one[2:] for one in decoded] == [one[2:] for one in expected]
    times = [np.array([one[:2] for one in flows], float) for flows in (decoded, expected)]
    np.testing.assert_allclose(*times, rtol=0, atol=1.1e-6)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ecs/filebeat-8.7.1-netflow.json", "ecs, needs source.ip, destination.ip"),
        ("pcap/tcpreplay-test.pcap", "packet capture"),
    ],
)
def test_a_sample_without_flows_is_refused_with_the_true_reason(name, cause, public_data):
    with pytest.raises(InputError, match=cause):
        read(public_data / "formats" / name)


def test_kdd99_without_a_header_leaves_out_its_text_columns_and_label(public_data, tmp_path):
    with gzip.open(public_data / "vectors/kddcup.data_10_percent.gz", "rt") as file:
        lines = file.readlines(1 << 20)
    (tmp_path / "kdd").write_text("".join(lines))
    np.testing.assert_array_equal(
        read(tmp_path / "kdd").records, np.loadtxt(lines, delimiter=",", usecols=[0, *range(4, 41)])
    )
