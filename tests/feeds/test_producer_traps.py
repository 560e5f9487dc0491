import json

import pytest

from densewatch.errors import InputError
from densewatch.feeds.files import blocks, read_messages
from densewatch.feeds.options import FeedOptions
from tests.feeds.examples import decode, flows_of, message, read, varied_flows
from tests.support import feed_writers as writers

AWS = "2 123 eni-1 10.0.0.1 10.0.0.2 1 2 6 3 400 1608285600 1608285660 ACCEPT OK\n"
NFDUMP = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"


def read_bytes(tmp_path, content, **options):
    (tmp_path / "flows").write_bytes(content)
    return read(tmp_path / "flows", **options)


@pytest.mark.parametrize("prefixed", [True, False])
def test_a_goflow2_file_may_begin_with_a_frame_that_is_not_ip(prefixed, tmp_path):
    common = bytes.fromhex("0801 1080f0f1fe05 483c 5001")  # sFlow, time received, 60 bytes, 1 packet
    records = [common, common + bytes.fromhex("32040a0a0a0a 3a040a00000a")]
    batch = read_bytes(tmp_path, b"".join(bytes([len(one)] * prefixed) + one + b"\n" for one in records))
    assert (batch.records["bytes"].tolist(), batch.skipped, batch.rejections) == ([60], 1, [])


@pytest.mark.parametrize("end", ["1970-01-01 01:00:00.000000", "1969-12-31 19:00:00.000000"])
def test_an_unset_end_in_local_time_does_not_move_a_pmacct_flow(end):
    record = {"ip_src": "10.0.0.1", "bytes": 5, "packets": 1, "timestamp_start": "2020-12-18 10:00:00.5"}
    batch = decode([json.dumps(record | {"timestamp_end": end}).encode()])
    assert batch.records["time"].tolist() == [1608285600.5]


@pytest.mark.parametrize("separator", ",;\t")
def test_the_default_aws_layout_needs_no_header_with_any_separator(separator, tmp_path):
    batch = read_bytes(tmp_path, (3 * AWS).replace(" ", separator).encode())
    assert batch.records[["packets", "bytes"]].tolist() == [(3, 400)] * 3


@pytest.mark.parametrize(("status", "warned"), [("NODATA", False), ("SKIPDATA", True)])
def test_flows_that_aws_lost_are_told_from_silence(status, warned, caplog):
    batch = decode([AWS.encode(), f"2 123 eni-1 - - - - - - - 1608285600 1608285660 - {status}".encode()])
    assert (batch.skipped, "lost flows" in caplog.text) == (1, warned)


def test_an_icmp_type_and_code_says_nothing_of_the_decimal_mark(tmp_path):
    rows = "2020-12-18 10:00:00;1,000;1;10.0.0.1;0;10.0.0.2;3.1;1;84;1\n"
    rows += "2020-12-18 10:00:00,5;2,000;6;10.0.0.1;1;10.0.0.2;2;1;84;1\n"
    with pytest.raises(InputError, match="--decimal"):
        read_bytes(tmp_path, (NFDUMP.replace(",", ";") + rows).encode())


@pytest.mark.parametrize(
    ("rest", "count"),
    [
        ("No matching flows\n", 0),
        (
            "2020-12-18 10:00:00,1.5,6,10.0.0.1,1,10.0.0.2,2,1,84,1\n"
            "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n1,84,1,0,0,0\n",
            1,
        ),
    ],
)
def test_an_nfdump_footer_may_be_longer_than_the_table(rest, count, tmp_path):
    batch = read_bytes(tmp_path, (NFDUMP + rest).encode())
    assert (batch.records["bytes"].tolist(), batch.rejections) == ([84] * count, [])


ZEEK_LOGS = {
    "stats": {"peer": "zeek", "mem": 81, "pkts_proc": 9, "bytes_recv": 700, "events_proc": 412},
    "capture_loss": {"ts_delta": 60.0, "peer": "zeek", "gaps": 0, "acks": 7, "percent_lost": 0.0},
    "files": {"fuid": "FBtZ7y1ppK8iIeY622", "depth": 0, "duration": 0.1, "seen_bytes": 90},
    "known_services": {"host": "10.0.0.1", "port_num": 22, "port_proto": "tcp"},
    "x509": {"certificate.version": 3, "certificate.serial": "0B", "certificate.key_length": 2048},
}


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("log", ZEEK_LOGS)
def test_zeek_logs_of_numbers_do_not_turn_a_topic_into_vectors(log, wrapped):
    conn = writers.zeek(writers.Flow(varied_flows(1)[0]))
    records = [(log, {"ts": 1.7e9} | ZEEK_LOGS[log])] * 70 + [("conn", conn)]
    batch = decode([message({name: record} if wrapped else record) for name, record in records])
    assert (batch.holds_flows, batch.offsets.tolist(), batch.skipped) == (True, [70], 70)


def test_numbers_with_a_time_called_ts_are_vectors_and_so_is_a_zeek_log_on_request():
    assert decode([message({"ts": 1.7e9, "peer": "a", "mem": 81})] * 16).columns == ("mem",)
    assert len(decode([message({"ts": 1.7e9} | ZEEK_LOGS["stats"])] * 16, feed="vector")) == 16


@pytest.mark.parametrize("version", [1, 2])
def test_goflow2_records_with_nothing_between_them_are_told_apart(version, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1001)
    records = [writers.goflow2_protobuf(writers.Flow(row), version, False) for row in varied_flows(50)]
    batch = read_bytes(tmp_path, b"".join(records))
    assert (len(batch), flows_of(batch), batch.rejections) == (50, flows_of(decode(records)), [])


def test_goflow2_records_that_cannot_be_told_apart_are_not_merged():
    record = writers.goflow2_protobuf(writers.Flow(varied_flows(1)[0]), 2, False)
    batch = decode([record, record + record[2:]])  # the second has no type
    assert (len(batch), [bad.reason for bad in batch.rejections]) == (1, ["malformed"])


def test_pmacct_aggregates_of_one_address_survive_a_replay_among_other_flows(tmp_path):
    paths = [tmp_path / name for name in ("flows", "sources", "destinations")]
    paths[0].write_bytes(message())
    for path, name in zip(paths[1:], ("ip_src", "ip_dst"), strict=True):
        path.write_bytes(message({"event_type": "purge", name: "10.0.0.7", "packets": 2, "bytes": 120}))
    for files in paths, paths[::-1]:
        batch = decode([value for some in read_messages(files, FeedOptions()) for value in some.values])
        assert flows_of(batch) == [flow for path in files for flow in flows_of(read(path))]
    assert [flow["dst_addr"] for flow in flows_of(batch)] == ["10.0.0.7", None, "2001:db8::2"]


EXPORTED = 1_710_151_200


@pytest.mark.parametrize(
    ("first", "others", "start"),
    [
        *((uptime, {}, None) for uptime in (0, 389, 537_025_674, 4_000_000_000)),
        (389, {"@timestamp": "2024-03-11T10:00:00Z"}, EXPORTED - 2.5),
        (
            389,
            {"FLOW_START_SEC": EXPORTED - 9, "FLOW_END_MILLISECONDS": 1000 * EXPORTED - 6500},
            EXPORTED - 9,
        ),
        (389, {"FLOW_END_SEC": EXPORTED}, EXPORTED - 2.5),
        *(
            (uptime, {"sys_uptime": uptime + 12_500, "unix_secs": EXPORTED}, EXPORTED - 12.5)
            for uptime in (5000, 1_700_000_000)
        ),
    ],
)
def test_switched_times_that_are_a_routers_uptime_are_never_taken_for_dates(first, others, start, tmp_path):
    record = {"IPV4_SRC_ADDR": "10.0.0.1", "IPV4_DST_ADDR": "10.0.0.2", "IN_BYTES": 9}
    record |= {"FIRST_SWITCHED": first, "LAST_SWITCHED": first + 2500, **others}
    table = "".join("|".join(map(str, row)) + "\n" for row in (record, record.values()))
    for batch in (decode([message(record)]), read_bytes(tmp_path, table.encode())):
        assert [(flow.get("time"), flow["duration"]) for flow in flows_of(batch)] == [(start, 2.5)]


@pytest.mark.parametrize(
    ("first", "last", "options", "start"),
    [
        (EXPORTED, EXPORTED + 3, {}, EXPORTED),
        (1000 * EXPORTED, 1000 * EXPORTED + 3000, {}, EXPORTED),
        ("2024-03-11 10:00:00", "2024-03-11 10:00:03", {}, EXPORTED),
        (389, 392, {"time_format": "epoch"}, 389),
    ],
)
def test_switched_times_that_are_dates_stay_so(first, last, options, start):
    record = {"IPV4_SRC_ADDR": "10.0.0.1", "IPV4_DST_ADDR": "10.0.0.2", "IN_BYTES": 9, "timestamp": "soon"}
    batch = decode([message(record, FIRST_SWITCHED=first, LAST_SWITCHED=last, sys_uptime=77)], **options)
    assert batch.records[["time", "duration"]].tolist() == [(start, 3)]


def test_a_date_stays_one_while_the_routers_uptime_passes_the_same_number():
    record = {"IPV4_SRC_ADDR": "10.0.0.1", "IPV4_DST_ADDR": "10.0.0.2", "IN_BYTES": 9}
    record |= {"FIRST_SWITCHED": EXPORTED - 10, "LAST_SWITCHED": EXPORTED, "UNIX_SECS": EXPORTED + 5}
    batch = decode([message(record, SYS_UPTIME=EXPORTED)])
    assert batch.records[["time", "duration"]].tolist() == [(EXPORTED - 10, 10)]
