import json

import pytest

from densewatch.errors import InputError
from tests.feeds.examples import decode, read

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
