"""Counters add up to the truth, and flags and traits say what the producer knew."""

import json

import numpy as np
import pytest

from densewatch import archive
from densewatch.errors import InputError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions
from densewatch.flows.features import UNANSWERED, UNANSWERED_STEP, flow_features, is_reply
from densewatch.flows.records import joined
from densewatch.flows.schema import CONTINUED, DENIED, NO_LONE_ACK
from tests.feeds.examples import decode, flows_of, message, read

START = 1_710_151_200
CREATE, DELETE, DENY, ALERT, UPDATE = range(1, 6)


def asa_in_nfdump(event, sent, at):
    record = {
        "first": START,
        "last": 0,
        "in_packets": 0,
        "in_bytes": sent,
        "out_packets": 0,
        "out_bytes": 2 * sent,
    }
    record |= {"src4_addr": "10.0.0.1", "dst4_addr": "10.0.0.2", "proto": 6, "src_port": 5000, "dst_port": 22}
    when = f"2024-03-11T10:{at // 60:02}:{at % 60:02}.0"
    return message(record, tcp_flags="........", connect_id="77", event_id=str(event), t_event=when)


def asa_in_filebeat(event, sent, at):
    counted = event in (DELETE, UPDATE)
    netflow = {"firewall_event": event, "flow_id": 77, "flow_start_milliseconds": 1000 * START}
    return message(
        {"@timestamp": START + at, "network": {"iana_number": 6}},
        netflow=netflow | {"observation_time_milliseconds": 1000 * (START + at)},
        source={"ip": "10.0.0.1", "port": 5000} | ({"bytes": sent} if counted else {}),
        destination={"ip": "10.0.0.2", "port": 22} | ({"bytes": 2 * sent} if counted else {}),
    )


def asa_in_telegraf(event, sent, at):
    name = "flow " + ["created", "deleted", "denied", "alert", "update"][event - 1]
    fields = {"src": "10.0.0.1", "dst": "10.0.0.2", "protocol": "tcp", "fw_event": name, "flow_id": 77}
    fields |= {"flow_start_ms": 1000 * START, "event_time_ms": 1000 * (START + at)}
    counts = {"initiator_bytes": sent, "responder_bytes": 2 * sent}
    return message({"fields": fields | counts, "tags": {"version": "NetFlowV9"}, "timestamp": START + at})


def packetbeat(sent, at, final=False, port=5000, returned=True):
    return message(
        {"@timestamp": START + at, "type": "flow", "network": {"transport": "tcp"}},
        flow={"id": f"x{port}", "final": final},
        event={"start": START, "end": START + at},
        source={"ip": "10.0.0.1", "port": port, "bytes": sent, "packets": sent // 100},
        destination={"ip": "10.0.0.2", "port": 22} | ({"bytes": 2 * sent, "packets": 1} if returned else {}),
    )


def totals(batch):
    assert batch.rejections == []
    return batch.records["bytes"].sum(), batch.records["rev_bytes"].sum()


def read_files(folder, *contents):
    paths = [folder / str(at) for at in range(len(contents))]
    for path, messages in zip(paths, contents, strict=True):
        path.write_bytes(b"\n".join(messages))
    return joined(list(read_batches(paths, FeedOptions())))


COLLECTORS = pytest.mark.parametrize("write", [asa_in_nfdump, asa_in_filebeat, asa_in_telegraf])


@COLLECTORS
def test_the_events_of_a_connection_count_once_however_they_are_divided(write, tmp_path):
    events = [
        write(*event)
        for event in ((CREATE, 0, 0), (UPDATE, 3000, 60), (UPDATE, 500, 120), (DELETE, 3500, 125))
    ]
    (flow,) = flows_of(decode([*events, write(ALERT, 0, 130)]))
    assert [flow[name] for name in ("time", "duration", "bytes", "rev_bytes")] == [START, 125, 3500, 7000]
    assert (flow["packets"], flow["rev_packets"], flow["tcp_flags"]) == (None, None, None)
    assert sum(decode(events[partition::3]).records["bytes"].sum() for partition in range(3)) == 3500
    for files in (events[:2], events[2:]), (events[2:], events[:2]), (events[:3],):
        assert totals(read_files(tmp_path, *files)) == (3500, 7000)


@COLLECTORS
def test_a_denied_flow_is_unanswered(write):
    batch = decode([write(DENY, 0, 0)])
    assert batch.records[["time", "bytes", "rev_bytes", "traits"]].tolist() == [(START, 0, 0, DENIED)]
    assert flow_features(batch.records)[0, UNANSWERED] == UNANSWERED_STEP


def test_a_firewall_whose_every_event_is_an_increment_adds_up_too():
    events = [(CREATE, 100, 0), (UPDATE, 300, 60), (DELETE, 900, 90)]
    assert totals(decode([asa_in_nfdump(*event) for event in events])) == (1300, 2600)


def test_nfdump_does_not_pad_the_milliseconds_of_an_event():
    events = [asa_in_nfdump(DELETE, 9, 1).replace(b":01.0", b":01." + ms) for ms in (b"5", b"50", b"500")]
    assert decode(events).records["duration"].tolist() == [1.005, 1.05, 1.5]


@pytest.mark.parametrize(
    "reports",
    [
        pytest.param([(300, 9), (1000, 19), (1000, 19), (1000, 19, True)], id="running totals"),
        pytest.param([(1000, 19), (300, 9), (1000, 19, True)], id="out of order"),
        pytest.param([(300, 9), (700, 19), (0, 19), (0, 19, True)], id="rising increments"),
        pytest.param([(500, 9), (200, 19), (300, 29), (0, 29, True)], id="falling increments"),
        pytest.param([(300, 9), (1000, 19)], id="never final"),
    ],
)
def test_packetbeat_adds_up_in_either_mode(reports, tmp_path):
    messages = [
        packetbeat(*report, *[False][len(report) - 2 :], port) for port in (1, 2) for report in reports
    ]
    assert totals(read_files(tmp_path, messages)) == (2000, 4000)

    decoder, batches = Decoder(FeedOptions()), []
    for at, one in enumerate(messages):
        batches.append(decoder.decode([one], np.array([at])))
        decoder.restore(archive.unpack(archive.pack(decoder.state())))
    assert flows_of(joined(batches)) == flows_of(decode(messages))


def test_later_increments_continue_their_connection():
    batch = decode([packetbeat(500, 9), packetbeat(200, 19), packetbeat(300, 29)])
    assert batch.records[["time", "duration", "bytes", "traits"]].tolist() == [
        (START, 19, 700, 0),
        (START + 19, 10, 300, CONTINUED),
    ]


def test_packetbeat_leaves_out_a_silent_side_and_lists_a_tunnels_addresses():
    probe = json.loads(packetbeat(100, 0, True, returned=False))
    tunnel = message(probe, source=probe["source"] | {"ip": ["192.0.2.1", "10.0.0.9"]})
    batch = decode([message(probe), tunnel, message(probe, source={"bytes": 42}, destination={})])
    assert [(flow["src_addr"], flow["rev_packets"]) for flow in flows_of(batch)] == [
        ("10.0.0.1", 0),
        ("10.0.0.9", 0),
    ]
    assert batch.skipped == 1


def test_azure_counts_each_byte_and_each_connection_once():
    def blob(*tuples):
        rows = [f"{START},10.0.0.1,10.0.0.2,5000,22,{rest}" for rest in tuples]
        return message({"properties": {"flows": [{"flows": [{"flowTuples": rows}]}]}})

    nsg = blob("T,O,A,B,,,,", "T,O,A,C,3,300,2,200", "T,O,A,E,1,50,1,40", "U,I,D,B,,,,")
    vnet = blob("6,O,B,NX,0,0,0,0", "6,O,C,NX,3,300,2,200", "6,O,E,NX,1,50,1,40", "17,I,D,NX,0,0,0,0")
    for batch in decode([nsg]), decode([vnet]):
        assert batch.records[["proto", "bytes", "rev_bytes", "traits"]].tolist() == [
            (6, 300, 200, CONTINUED),
            (6, 50, 40, 0),
            (17, 0, 0, DENIED),
        ]
    assert decode([blob("T,O,A")]).records[["bytes", "packets", "rev_bytes"]].tolist() == [(0, -1, -1)]


@pytest.mark.parametrize(
    ("netflow", "rate"),
    [
        ({"sampling_interval": 1000}, 1000),
        ({"sampler_random_interval": 64}, 64),
        ({"sampling_packet_interval": 1, "sampling_packet_space": 99}, 100),
    ],
)
def test_filebeat_gives_its_exporter_and_sampling_rate(netflow, rate):
    record = json.loads(asa_in_filebeat(DELETE, 5, 0)) | {
        "netflow": netflow,
        "observer": {"ip": ["192.0.2.1"]},
    }
    (flow,) = flows_of(decode([message(record, event={"action": "netflow_flow", "created": START + 3})]))
    assert (flow["sampling_rate"], flow["exporter"], flow["received"]) == (rate, "192.0.2.1", START + 3)


def test_counters_that_nfdump_has_scaled_are_not_scaled_again_and_its_zeros_are_no_reply():
    record = json.loads(asa_in_nfdump(0, 0, 0)) | {"in_bytes": 5000, "in_packets": 100}
    batch = decode([message(record, sampled=1), message(record, sampled=0)], sampling=100)
    assert batch.records[["sampling_rate", "rev_bytes", "rev_packets"]].tolist() == [
        (1, -1, -1),
        (100, -1, -1),
    ]


def test_telegraf_dates_version_5_by_uptime_and_takes_an_sflow_sample_for_one_packet():
    ends = {"src": "10.0.0.1", "dst": "10.0.0.2", "protocol": "udp"}
    v5 = ends | {"in_bytes": 9, "in_packets": 3, "first_switched": 1000, "last_switched": 3500}
    v5 |= {"sys_uptime": 13500, "sampling_interval": 2**14 + 100}
    sflow = ends | {"l2_bytes": 64, "in_total_packets": 987654, "sampling_interval": 512}
    counters = {"agent_subid": 1, "in_bytes": 3910, "out_bytes": 3946}
    records = [(counters, "sFlowV5")] * 20 + [(v5, "NetFlowV5"), (sflow, "sFlowV5")]
    batch = decode(
        [message({"fields": one, "tags": {"version": kind}, "timestamp": START}) for one, kind in records]
    )
    assert batch.records[["time", "packets", "sampling_rate"]].tolist() == [
        (START - 12.5, 3, 100),
        (START, 1, 512),
    ]
    assert batch.skipped == 20


def test_argus_with_totals_only(tmp_path):
    rows = [
        "tcp,http,S_,2,120,120",
        "tcp,0x0016,FSPA_FSPA,50,900,300",
        "rtp,unheard-of,CON,2,9,4",
        "arp,,CON,2,9,4",
    ]
    header = "StartTime,SrcAddr,DstAddr,Proto,Dport,State,TotPkts,TotBytes,SrcBytes"
    (tmp_path / "ra").write_text(header + "".join(f"\n{START},10.0.0.1,10.0.0.2,{row}" for row in rows))
    batch = read(tmp_path / "ra")
    assert batch.records[
        ["proto", "dst_port", "tcp_flags", "packets", "rev_bytes", "rev_packets"]
    ].tolist() == [
        (6, 80, 2, 2, 0, 0),
        (6, 22, 27, -1, 600, -1),
        (17, -1, -1, -1, 5, -1),
    ]
    assert batch.skipped == 1


def test_argus_frames_without_ip_are_skipped_and_times_without_dates_are_refused(tmp_path):
    rows = ["10.0.0.1,10.0.0.2,tcp,9", "00:00:5e:00:53:01,00:00:5e:00:53:02,2660,9"]
    header = "StartTime,SrcAddr,DstAddr,Proto,TotBytes"
    (tmp_path / "ra").write_text(header + "".join(f"\n{START},{row}" for row in rows))
    batch = read(tmp_path / "ra")
    assert (batch.records[["bytes", "rev_bytes"]].tolist(), batch.skipped) == ([(9, -1)], 1)
    (tmp_path / "ra").write_text(f"{header}\n03:16:19.466743,{rows[0]}")
    with pytest.raises(InputError, match="ra -c, -u"):
        read(tmp_path / "ra")


def test_an_unknown_protocol_name_loses_no_flow():
    assert [flow["proto"] for flow in flows_of(decode([message(proto="Any"), message(proto="new-one")]))] == [
        None
    ] * 2


def test_aws_flags_are_marked_and_so_is_a_rejection():
    lines = [b"100 10.0.0.1 10.0.0.2 6 60 2 ACCEPT", b"100 10.0.0.1 10.0.0.2 17 60 0 REJECT"]
    batch = decode(lines, header=["start", "srcaddr", "dstaddr", "protocol", "bytes", "tcp-flags", "action"])
    assert batch.records["traits"].tolist() == [NO_LONE_ACK, DENIED]


@pytest.mark.parametrize(
    ("fields", "reply", "unanswered"),
    [
        ({"tcp_flags": 2}, False, 1),
        ({"tcp_flags": 0xC2}, False, 1),
        ({"tcp_flags": 0xC2, "src_port": 80, "dst_port": 5000}, False, 1),
        ({"tcp_flags": 0x52, "src_port": 50000, "dst_port": 40000}, True, 0),
        ({"tcp_flags": 2, "sampling_rate": 100}, False, 0.5),
        ({"tcp_flags": 2, "sampling_rate": 100, "rev_bytes": 0, "rev_packets": 0}, False, 0.5),
        ({"tcp_flags": 16, "sampling_rate": 100, "src_port": 8080, "dst_port": 20000}, True, 0),
        ({"tcp_flags": 2, "traits": NO_LONE_ACK}, False, 1),
        ({"tcp_flags": 2, "traits": NO_LONE_ACK, "packets": 3, "bytes": 180}, False, 0.5),
        ({"tcp_flags": 2, "traits": NO_LONE_ACK, "packets": 3, "bytes": 700}, False, 0),
        ({"tcp_flags": 0, "traits": NO_LONE_ACK}, False, 0),
        (
            {"tcp_flags": 19, "traits": NO_LONE_ACK, "packets": 9, "src_port": 50000, "dst_port": 40000},
            True,
            0,
        ),
        ({"tcp_flags": 0, "traits": DENIED, "packets": 9}, False, 1),
    ],
)
def test_who_spoke_and_whether_it_was_answered(fields, reply, unanswered):
    flows = decode([message(**{"packets": 1, "bytes": 60} | fields)]).records
    assert (is_reply(flows[0]), flow_features(flows)[0, UNANSWERED] / UNANSWERED_STEP) == (
        reply,
        unanswered,
    )
