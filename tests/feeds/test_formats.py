"""The same flows decode alike, whoever wrote them and however they travel."""

import numpy as np
import pytest

from densewatch.feeds.files import blocks, read_messages
from densewatch.feeds.options import FeedOptions
from densewatch.flows.addresses import address_halves
from densewatch.flows.schema import ABSENT
from tests.feeds.examples import decode, flows_of, message, read, varied_flows
from tests.support import feed_writers as writers
from tests.support.feed_writers import FILES, MESSAGES

FLOWS = varied_flows(120)
ONE = writers.Flow(FLOWS[FLOWS["proto"] == 6][0])


def as_carried_by(name):
    flows = FLOWS.copy()
    if not name.startswith(
        ("native", "Zeek", "Suricata flow", "ECS", "Azure", "Argus", "CIC", "nProbe", "IPFIX")
    ):
        flows["rev_bytes"] = flows["rev_packets"] = ABSENT
    if name.startswith(("AWS", "ECS", "Azure", "Google", "CIC")) or name == "nfdump CSV":
        flows["tcp_flags"] = ABSENT
    if name.startswith("Azure"):
        flows["duration"] = -1
    if name.startswith(("goflow2", "pmacct", "Telegraf")):
        flows["exporter_hi"], flows["exporter_lo"] = address_halves("192.0.2.1")
    return flows.tolist()


def comparable(batch):
    """Without the time received, which each writer makes up in its own way."""
    flows = batch.records.copy()
    flows["received"], flows["duration"] = 0, np.nan_to_num(flows["duration"], nan=-1)
    return flows.tolist()


@pytest.mark.parametrize("name", MESSAGES)
def test_messages(name):
    assert comparable(decode(MESSAGES[name](FLOWS))) == as_carried_by(name)


@pytest.mark.parametrize("name", FILES)
def test_files_read_in_small_blocks_and_replayed(name, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 3001)
    path = tmp_path / "flows"
    path.write_bytes(FILES[name](FLOWS))
    batch = read(path)
    assert (comparable(batch), batch.skipped, batch.rejections) == (as_carried_by(name), 0, [])
    assert batch.offsets.tolist() == list(range(len(FLOWS)))

    replayed = list(read_messages([path], FeedOptions()))
    assert (
        decode([value for some in replayed for value in some.values]).records.tobytes()
        == batch.records.tobytes()
    )
    np.testing.assert_array_equal(np.concatenate([some.times for some in replayed]), batch.end_times())


@pytest.mark.parametrize("name", ["goflow2 v2 protobuf", "goflow2 v1 protobuf", "pmacct", "AWS VPC"])
def test_records_in_one_message_share_its_offset(name):
    records = MESSAGES[name](FLOWS[:5])
    batch = decode([b"\n".join(records[:3]) + b"\n", None, b"", b"\n", b"\n".join(records[3:])])
    assert (batch.offsets.tolist(), batch.skipped, batch.rejections) == ([0, 0, 0, 4, 4], 3, [])


def test_other_events_are_skipped_before_and_after_the_first_flow():
    conn, eve = writers.zeek(ONE), writers.suricata(ONE)
    dns = {key: conn[key] for key in ("ts", "uid", "id.orig_h", "id.resp_h", "proto")} | {"query": "a.test"}
    stats = {"timestamp": eve["timestamp"], "event_type": "stats", "stats": {"uptime": 7}}
    marker = {"event_type": "purge_close", "writer_id": "kafka/1", "purged_entries": 3, "duration": 0}
    ecs = writers.ecs(ONE)
    for flow, other in [
        (conn, dns),
        ({"conn": conn}, {"dns": dns}),
        (eve, eve | {"event_type": "alert"}),
        (eve, stats),
        (writers.pmacct(ONE), marker),
        (ecs, ecs | {"flow": {"final": False}}),
        (ecs, ecs | {"type": "dns"}),
        (writers.goflow2_v2(ONE), writers.goflow2_v2(ONE) | {"src_addr": "", "dst_addr": "", "etype": "ARP"}),
    ]:
        batch = decode([message(other)] * 20 + [message(flow), message(other)])
        assert (batch.offsets.tolist(), batch.skipped, batch.rejections) == ([20], 21, []), other


def test_suricata_traffic_is_not_counted_as_both_flow_and_netflow():
    both = [message(writers.suricata(ONE, kind)) for kind in ("netflow", "flow")]
    assert decode(both).offsets.tolist() == decode(both, feed="suricata").offsets.tolist() == [0]
    assert decode(both, feed="suricata-flow").offsets.tolist() == [1]


def test_the_same_flag_text_is_hexadecimal_for_suricata_and_decimal_for_pmacct():
    records = [message(writers.suricata(ONE), tcp={"tcp_flags": "12"})]
    records += [message(writers.pmacct(ONE), tcp_flags=flags) for flags in ("12", 12, ["SYN", "ACK"], [])]
    assert [flows_of(decode([record]))[0]["tcp_flags"] for record in records] == [18, 12, 12, 18, 0]


def test_unset_times_and_counters_are_absent():
    pmacct = message(writers.pmacct(ONE), ["port_src"], timestamp_end="0000-00-00 00:00:00.000000")
    (flow,) = flows_of(decode([pmacct]))
    assert (flow["time"], flow["duration"], flow["src_port"], flow["rev_bytes"]) == (
        ONE.time,
        None,
        None,
        None,
    )


def test_pmacct_may_aggregate_on_one_address_but_not_on_none():
    record = {"event_type": "purge", "ip_src": "10.0.0.1", "packets": 2, "bytes": 120}
    batch = decode([message(record), message(record, ["ip_src"])])
    assert [flow["dst_addr"] for flow in flows_of(batch)] == [None]
    assert [bad.detail for bad in batch.rejections] == ["no value for ip_src"]


def test_goflow2_falls_back_on_the_time_it_received_a_flow_and_on_an_end_before_the_start():
    record = writers.goflow2_v2(ONE) | {"time_received_ns": "2024-05-06T07:08:09Z", "proto": ""}
    unset = message(record, time_flow_start_ns=0, time_flow_end_ns=0)
    wrapped = message(record, time_flow_start_ns=ONE.end * 1000 + 2**32 * 10**6)
    assert [
        (flow["time"], flow["duration"], flow["proto"]) for flow in flows_of(decode([unset, wrapped]))
    ] == [
        (1714979289.0, None, None),
        (ONE.end / 1e6, None, None),
    ]


def test_a_field_that_the_first_record_lacks_is_read_in_the_same_style():
    shouted = {key.upper(): value for key, value in writers.zeek(ONE).items()}
    batch = decode([message(shouted, ["DURATION"]), message(shouted, DURATION=2.5)])
    assert [flow["duration"] for flow in flows_of(batch)] == [None, 2.5]


def test_a_custom_aws_layout_comes_from_a_header_line_or_the_setting():
    header = "${start} ${end} ${srcaddr} ${pkt-srcaddr} ${dstaddr} ${protocol} ${bytes} ${tcp-flags}"
    lines = [b"100 160 10.0.0.9 10.1.1.1 192.0.2.7 6 900 19", b"100 160 - - - - - -"]
    for batch, skipped in (decode([header.encode(), *lines]), 2), (decode(lines, header=header.split()), 1):
        (flow,) = flows_of(batch)
        assert (flow["src_addr"], flow["duration"], flow["tcp_flags"]) == ("10.1.1.1", 60, 19)
        assert (flow["packets"], batch.skipped) == (None, skipped)
    assert "--header" in decode(lines).rejections[0].detail


def test_times_without_an_offset_are_in_the_given_zone():
    times = ["2024-01-15 12:00:00", "2024-07-15T12:00:00", "2024-07-15T12:00:00Z", 1721044800]
    batch = decode([message(time=time) for time in times], timezone="Europe/Prague")
    assert batch.records["time"].tolist() == [1705316400, 1721037600, 1721044800, 1721044800]


@pytest.mark.parametrize(
    ("sampling", "rates"),
    [("auto", [64, 1, 0]), ("off", [0, 0, 0]), ("reported", [64, 1, 0]), (10, [64, 1, 10])],
)
def test_the_sampling_rate_is_carried_through_a_replay_and_counters_stay_as_written(
    sampling, rates, tmp_path
):
    path = tmp_path / "sampled.json"
    path.write_bytes(b"\n".join(message(writers.goflow2_v2(ONE), sampling_rate=rate) for rate in (64, 1, 0)))
    (replayed,) = read_messages([path], FeedOptions(sampling=sampling))
    for batch in (
        read(path, sampling=sampling),
        decode(replayed.values),
        decode(replayed.values, sampling=sampling),
    ):
        assert batch.records[["bytes", "sampling_rate"]].tolist() == [(ONE.bytes, rate) for rate in rates]


def test_a_field_map_reads_any_other_format():
    record = {"ts": 5000, "len": 250, "ip": {"from": "10.0.0.1", "to": "10.0.0.2"}, "proto": "tcp"}
    record |= {"octets": 90, "flags": "0x12"}
    (refusal,) = decode([message(record)]).rejections
    assert all(part in refusal.detail for part in ("ip.from", "src_addr", "--field-map"))

    field_map = {"time": "ts:ms", "duration": "len:ms", "src_addr": "ip.from", "dst_addr": "ip.to"}
    field_map |= {"bytes": "octets", "tcp_flags": "flags:hex"}
    (flow,) = flows_of(decode([message(record)], field_map=field_map))
    assert flows_of(decode([message(flow)])) == [flow]
    assert [value for value in flow.values() if value is not None] == [
        5,
        0.25,
        "10.0.0.1",
        "10.0.0.2",
        6,
        90,
        18,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"feed": "zeeek"},
        {"field_map": {"source": "a"}},
        {"timezone": "Mars"},
        {"feed": "zeek", "columns": ["a"]},
    ],
)
def test_wrong_settings_are_refused(options):
    with pytest.raises(ValueError, match=r"not a|does not apply"):
        FeedOptions(**options)
