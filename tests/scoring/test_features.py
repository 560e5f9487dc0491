"""Flow features in fixed units, and the sketch that counts hosts and ports."""

import base64

import numpy as np
import pytest

from densewatch.flows.features import (
    ACK,
    FLOW_FEATURES,
    RST,
    SIZE_SCALE,
    SYN,
    TCP,
    UDP,
    flow_features,
    is_reply,
    quantity,
    service_port,
)
from densewatch.flows.hashing import mix
from densewatch.flows.schema import ABSENT, FLOW
from densewatch.scoring.distinct import REGISTERS, count_distinct, rank
from tests.scoring.streams import office
from tests.support.incident_flows import split_by_direction


def flow(**fields):
    flows = np.zeros(1, FLOW)
    one_way = {
        "proto": TCP,
        "bytes": 900,
        "packets": 9,
        "rev_bytes": ABSENT,
        "rev_packets": ABSENT,
        "tcp_flags": ABSENT,
    }
    for name, value in (one_way | fields).items():
        flows[name] = value
    return flows


def named(flows):
    return dict(zip(FLOW_FEATURES, flow_features(flows)[0], strict=True))


@pytest.mark.parametrize(
    ("fields", "port"),
    [
        ({"src_port": 51_000, "dst_port": 443}, 443),
        ({"src_port": 443, "dst_port": 51_000}, 443),
        ({"src_port": 5_432, "dst_port": 20_000}, 5_432),
        ({"src_port": 53, "dst_port": 2_000, "proto": UDP}, 53),
        ({"src_port": 53, "dst_port": 2_000, "tcp_flags": SYN}, 2_000),
        ({"src_port": 40_000, "dst_port": 50_000, "packets": 1, "tcp_flags": RST | ACK}, 40_000),
        ({"src_port": 7_000, "dst_port": 8_080, "rev_bytes": 900, "rev_packets": 9}, 8_080),
        ({"src_port": 3, "dst_port": 2_048, "proto": 1}, 0),
    ],
)
def test_the_service_port_is_found_on_either_side(fields, port):
    [record] = flow(**fields)
    assert service_port(record, is_reply(record)) == port


def test_a_one_way_reply_s_bytes_count_as_returned():
    reply = named(flow(src_port=443, dst_port=51_000))
    assert quantity(reply["bytes_returned"], SIZE_SCALE) == pytest.approx(900)
    assert reply["bytes_sent"] < 0


def test_an_absent_reply_count_is_not_an_unanswered_flow():
    absent, zero = named(flow(dst_port=443)), named(flow(dst_port=443, rev_bytes=0, rev_packets=0))
    assert absent["unanswered"] == 0 < zero["unanswered"]
    assert absent["bytes_returned"] < 0 == zero["bytes_returned"]


def test_both_directions_of_a_conversation_have_the_same_client_and_service():
    def parties(flows):
        return {
            (
                *[(f["src_lo"], f["dst_lo"]), (f["dst_lo"], f["src_lo"])][is_reply(f)],
                service_port(f, is_reply(f)),
            )
            for f in flows
        }

    flows = office(0, 600)
    flows = flows[flows["proto"] != 1]
    assert parties(split_by_direction(flows)) == parties(flows)


@pytest.mark.parametrize("hosts", [40, 900, 30_000])
def test_distinct_hosts_are_counted_across_sketches(hosts):
    hashes = np.column_stack(divmod(mix(np.arange(hosts), 0), REGISTERS))
    entries = (hashes[:, 1] << 5 | [rank(bits, 31) for bits in hashes[:, 0]]).astype("<u2")
    overlapping = (base64.b64encode(part.tobytes()).decode() for part in (entries[::2], entries[1:]))
    assert count_distinct(overlapping) == (pytest.approx(hosts, rel=0.12), 0, 0)
