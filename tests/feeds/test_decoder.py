import json
import random

import numpy as np
import pytest

from densewatch import archive
from densewatch.errors import SettingsError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.schema import MAX_FIELDS, MAX_MESSAGE_BYTES, MAX_NESTING
from densewatch.flows.records import joined
from tests.feeds.examples import NATIVE, decode, message, outcome, varied_flows
from tests.support.feed_writers import MESSAGES

GOOD = message()


def nested(depth):
    return GOOD[:-1] + b',"extra":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


BAD = {
    "malformed": [
        b"hello",
        GOOD[:-9],
        b"\xff\xfe",
        b"42",
        b"null",
        message(duration=float("nan")),
        GOOD + b"}",
    ],
    "missing_field": [b"{}", message(without=["time"]), message(src_addr=None), message(bytes="")],
    "invalid_value": [
        *(message(bytes=value) for value in (-1, 1.5, "many", True, 2**70, 1e300, [1], {"a": 1})),
        *(message(time=value) for value in (-5, 1e30, "NaN", "inf", "2024-02-30T00:00:00Z", "01/02/2024")),
        *(message(dst_port=65536), message(duration=-0.1), message(proto=256), message(proto="6.5")),
        *(message(src_addr=value) for value in ("10.0.0.256", "10.0.0", "example.com", ":::", 167772161)),
    ],
    "too_large": [b" " * MAX_MESSAGE_BYTES + GOOD, nested(MAX_NESTING + 1), b"[" * 100_000],
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_record_costs_only_itself(reason):
    for bad in BAD[reason]:
        batch = decode([GOOD, bad, GOOD])
        assert batch.offsets.tolist() == [0, 2], bad[:200]
        assert [(one.offset, one.reason) for one in batch.rejections] == [(1, reason)], bad[:200]
        assert batch.rejections[0].raw == bad


def test_a_rejection_names_the_field_and_its_value():
    assert decode([message(dst_port=70000)]).rejections[0].detail == "dst_port: '70000' is impossible"


def test_nesting_up_to_the_limit_is_read():
    assert len(decode([nested(MAX_NESTING)] * 2)) == 2


def test_two_halves_of_a_record_do_not_join():
    cut = GOOD.index(b'"bytes"')
    batch = decode([GOOD, GOOD[:cut], GOOD[cut:], b"\n".join([GOOD, GOOD[:cut], GOOD])])
    assert (batch.offsets.tolist(), [bad.offset for bad in batch.rejections]) == ([0, 3, 3], [1, 2, 3])


def test_a_message_may_be_indented_or_an_array_or_begin_with_a_byte_order_mark():
    messages = [
        json.dumps(NATIVE, indent=2).encode(),
        json.dumps([NATIVE] * 2).encode(),
        b"\xef\xbb\xbf" + GOOD,
    ]
    for first in range(3):
        assert len(decode(messages[first:] + messages[:first])) == 4


@pytest.mark.parametrize("stray", [b"[1, 2, 3]", b'{"test": 1}', message(without=["src_addr"])])
def test_stray_records_do_not_turn_a_flow_topic_into_vectors(stray):
    batch = decode([stray] * 5 + [GOOD])
    assert (batch.holds_flows, batch.offsets.tolist(), len(batch.rejections)) == (True, [5], 5)


def test_flows_with_a_field_missing_never_become_vectors():
    batch = decode([message(without=["dst_addr"])] * 100)
    assert (len(batch), len(batch.rejections)) == (0, 100)
    assert "needs dst_addr" in batch.rejections[0].detail


def test_the_feed_is_logged_kept_and_restored(caplog):
    caplog.set_level("INFO")
    zeek = MESSAGES["Zeek JSON"](varied_flows(1))
    first, second = Decoder(FeedOptions()), Decoder(FeedOptions())
    first.decode(zeek, np.arange(1))
    second.restore(archive.unpack(archive.pack(first.state())))
    assert (second.feed, caplog.messages) == ("zeek", ["reading zeek (json)"])
    assert second.decode([b"{}", *zeek], np.arange(2)).offsets.tolist() == [1]
    with pytest.raises(SettingsError, match="read as zeek"):
        Decoder(FeedOptions(feed="native")).restore(first.state())


def test_vectors_keep_their_offsets_and_bad_ones_are_rejected():
    bad = [b"[1, 2]", b"[1, 2, 3, 4]", b"[1, 1e101, 3]", b'[1, "x", 3]', b"[1, null, 3]", b"[1, NaN, 3]"]
    batch = decode([*bad, *(b"[%d, -2.5, 1e100]" % at for at in range(30))])
    assert batch.records.tolist() == [[at, -2.5, 1e100] for at in range(30)]
    assert batch.offsets.tolist() == list(range(6, 36))
    reasons = ["wrong_width", "wrong_width", "invalid_value", "invalid_value", "missing_field", "malformed"]
    assert [one.reason for one in batch.rejections] == reasons


def test_labels_ids_and_times_are_features_only_by_choice():
    record = {
        "id": 7,
        "userId": 8,
        "timestamp": 1.7e9,
        "created_at": 1700000001,
        "label": 1,
        "y": 0,
        "on": True,
    }
    messages = [message(record, name="a", response_time=0.5, cpu={"load": 2})] * 16
    assert decode(messages).columns == ("response_time", "cpu.load")
    assert decode(messages).vector_times is None
    chosen = decode(messages[:1], columns=["label", "cpu.load"], time_column="timestamp")
    assert (chosen.records.tolist(), chosen.vector_times.tolist()) == ([[1, 2]], [1.7e9])


def test_too_many_dimensions_are_refused():
    assert decode([json.dumps([1] * (MAX_FIELDS + 1)).encode()]).rejections[0].reason == "too_large"


def test_long_text_that_nearly_is_a_number_or_an_address_does_not_stall_recognition():
    record = message({"a": "1" + " " * 10**6 + "x", "b": ":" * 10**6 + "x", "c": 1})
    assert len(decode([record, GOOD])) == 1


def mutated(record, other, dice):
    at, length = dice.randrange(len(record)), dice.choice([1, 1, 2, 8, 500])
    tokens = [b"\n", b"null", b"-", b'"', b"{}", b"[", b"9" * 30, b"e999", b"\x00", b"\xff" * 11, b" ", b":"]
    patch = dice.choice([dice.randbytes(length), b"", dice.choice(tokens), other[at:]])
    return record[:at] + patch + record[at + dice.choice([0, length]) :]


@pytest.mark.parametrize("name", [*MESSAGES, "arrays", "objects"])
def test_damaged_streams_decode_alike_however_they_are_batched_and_restarted(name):
    dice = random.Random(name)
    vectors = {"arrays": [b"[1.5, 2, -3e2]"], "objects": [b'{"a": 1.5, "b": {"c": 2}, "label": "x"}']}
    clean = vectors.get(name) or MESSAGES[name](varied_flows(20))
    messages = [
        mutated(dice.choice(clean), dice.choice(clean), dice)
        if at < 5 or dice.random() < 0.6
        else dice.choice(clean)
        for at in range(1500)
    ]
    offsets = 7 + 3 * np.arange(len(messages))
    whole = Decoder(FeedOptions())
    expected = whole.decode(messages, offsets)

    decoder, batches, at = Decoder(FeedOptions()), [], 0
    while at < len(messages):
        size = dice.choice([1, 2, 7] if at < 60 else [1, 30, 400])
        batches.append(decoder.decode(messages[at : at + size], offsets[at : at + size]))
        state, decoder, at = archive.pack(decoder.state()), Decoder(FeedOptions()), at + size
        decoder.restore(archive.unpack(state))
    assert outcome(joined(batches)) == outcome(expected)
    assert state == archive.pack(whole.state())

    seen = {*expected.offsets.tolist(), *(bad.offset for bad in expected.rejections)}
    assert len(seen) + expected.skipped >= len(messages)
    assert {offset for offset, text in zip(offsets, messages, strict=True) if text in clean} <= {
        *expected.offsets
    }
