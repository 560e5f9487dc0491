"""Several formats on one topic, envelopes, and what must not pass for vectors."""

import itertools
import json
import random
from functools import cache

import numpy as np
import pytest

from densewatch import archive
from densewatch.errors import InputError
from densewatch.feeds import decoder as decoder_module
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions
from densewatch.flows.records import joined
from tests.feeds.examples import decode, flows_of, message, outcome, read, varied_flows
from tests.support import feed_writers as writers
from tests.support.feed_writers import MESSAGES

FLOWS = varied_flows(6)
WRITTEN = {name: write(FLOWS) for name, write in MESSAGES.items() if name != "Suricata netflow"}
DISTINCT = [name for name in WRITTEN if not name.endswith(("prefix", "prefixed", "seconds", "NSG", "hose"))]
EVE, AWS = WRITTEN["Suricata flow"], WRITTEN["AWS VPC"]


@pytest.mark.parametrize("first", DISTINCT)
def test_any_format_may_follow_any_other(first):
    for second in DISTINCT:
        batch = decode([WRITTEN[name][0] for name in (first, second, first)])
        assert outcome(batch) == (alone(first) + alone(second) + alone(first), [0, 1, 2], 0, []), second


@cache
def alone(name):
    return decode(WRITTEN[name][:1]).records.tobytes()


def test_a_mixed_stream_decodes_alike_however_it_is_batched_and_restarted(monkeypatch):
    monkeypatch.setattr(decoder_module, "_PERIOD", 16)
    dice = random.Random(0)
    kinds = [
        *WRITTEN.values(),
        [b"junk", b"{}", b"", message(bytes=-1), message({"ts": 1.7e9, "query": "a"})],
    ]
    messages = [
        dice.choice(kind) for kind in dice.choices(kinds, k=60) for _ in range(dice.choice([1, 2, 20]))
    ]
    offsets, decoder, batches, at = np.arange(len(messages)), Decoder(FeedOptions()), [], 0
    while at < len(messages):
        size = dice.choice([1, 3, 40])
        batches.append(decoder.decode(messages[at : at + size], offsets[at : at + size]))
        decoder.restore(archive.unpack(archive.pack(decoder.state())))
        at += size
    assert outcome(joined(batches)) == outcome(decode(messages))
    assert len(joined(batches)) > 0.8 * len(messages)


def test_the_feed_shown_is_the_latest_and_a_setting_still_rules_others_out():
    messages, decoder = [message(), *WRITTEN["Zeek JSON"]], Decoder(FeedOptions())
    decoder.decode(messages, np.arange(len(messages)))
    assert decoder.feed == "zeek"
    assert decode(messages, feed="native").offsets.tolist() == [0]


def test_a_bad_record_of_the_second_format_is_explained_in_its_terms():
    conn = writers.zeek(writers.Flow(FLOWS[0]))
    (bad,) = decode([message(), message(conn), message(conn, orig_pkts=-1)]).rejections
    assert bad.detail.startswith("orig_pkts")


ENVELOPES = {
    "Filebeat": lambda line: message(writers.filebeat(line)),
    "Fluent Bit": lambda line: message({"date": 1.7e9, "log": f"{line.decode()}\n"}),
    "Docker in Filebeat": lambda line: message(writers.filebeat(message({"log": line.decode()}))),
    "CloudWatch": lambda line: message(
        {"logEvents": [{"id": "1", "timestamp": 1, "message": line.decode()}]}
    ),
    "AWS CLI": lambda line: message(
        {"events": [{"timestamp": 1, "message": line.decode()}], "nextToken": "f"}
    ),
    "Schema Registry": lambda line: b"\0\0\0\0\7" + line,
}


@pytest.mark.parametrize("inner", ["Suricata flow", "AWS VPC", "Zeek JSON", "Azure VNet"])
@pytest.mark.parametrize("envelope", ENVELOPES)
def test_a_record_in_an_envelope_reads_as_it_does_bare(envelope, inner):
    assert outcome(decode(list(map(ENVELOPES[envelope], WRITTEN[inner])))) == outcome(decode(WRITTEN[inner]))


@pytest.mark.parametrize("indexes", [b"\0", b"\2\2", b"\4\2\0"])
def test_schema_registry_frames_protobuf_with_the_place_of_its_message(indexes):
    bare = WRITTEN["goflow2 v2 protobuf, no prefix"]
    assert outcome(decode([b"\0\0\0\1\7" + indexes + one for one in bare])) == outcome(decode(bare))


def test_a_dump_of_framed_messages_is_read(tmp_path):
    (tmp_path / "dump").write_bytes(b"\n".join(map(ENVELOPES["Schema Registry"], EVE)))
    assert outcome(read(tmp_path / "dump")) == outcome(decode(EVE))


def test_the_offset_that_beats_add_is_no_feature():
    assert decode([message({"load": 0.5, "log": {"offset": 4096}})] * 16).columns == ("load",)


def test_avro_is_refused_by_name():
    avro = b"\0\0\0\0\7" + b"\x10\x31\x30.0.0.1\x1010.0.0.2\xa0\x1f\x0c"
    assert "Avro" in decode([avro]).rejections[0].detail


def test_other_events_in_an_envelope_are_skipped_and_other_text_is_rejected():
    stats = message({"timestamp": "2026-01-01T00:00:00Z", "event_type": "stats", "stats": {"uptime": 7}})
    batch = decode(list(map(ENVELOPES["Filebeat"], [stats] * 20 + [EVE[0], stats, b"oops"])))
    assert (batch.offsets.tolist(), batch.skipped, [bad.offset for bad in batch.rejections]) == (
        [20],
        21,
        [22],
    )


AWS_FILES = {
    "Firehose, back to back": b"".join(message({"message": line.decode()}) for line in AWS),
    "export to S3": b"".join(b"2024-03-11T10:00:00.000Z %s\n" % line for line in AWS),
    "console CSV": b"timestamp,message\n" + b"".join(b"1710151200000,%s\n" % line for line in AWS),
    "CLI": json.dumps(
        {"events": [{"message": line.decode()} for line in AWS], "next": "f"}, indent=4
    ).encode(),
}


@pytest.mark.parametrize("form", AWS_FILES)
def test_cloudwatch_files(form, tmp_path):
    (tmp_path / "log").write_bytes(AWS_FILES[form])
    assert outcome(read(tmp_path / "log")) == outcome(decode(AWS))


def test_azure_minutes_without_flows_are_skipped():
    empty = message({"flowLogVersion": 4, "operationName": "FlowLogFlowEvent", "flowRecords": {"flows": []}})
    batch = decode([empty] * 20 + [WRITTEN["Azure VNet"][0], empty])
    assert (batch.offsets.tolist(), batch.skipped, batch.rejections) == ([20], 21, [])


def test_an_azure_blob_may_be_larger_than_a_message(tmp_path):
    (record,) = json.loads(WRITTEN["Azure NSG"][0])["records"]
    (tmp_path / "PT1H.json").write_text(json.dumps({"records": [record | {"resourceId": "x" * 9000}] * 600}))
    assert len(read(tmp_path / "PT1H.json")) == 600


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (ENVELOPES["Filebeat"](b"sshd: session opened"), "envelope"),
        (message({"date": 1.7e9, "log": "hello", "pid": 7}), "envelope"),
        (message({"n": 7, "message": '{"a": 1}'}), "envelope"),
        (
            b"2|1710151200000|1710151202500|6|0|0|0|3221225994|1|0|0|0|3325256711|2|0|0|3|4|27|0|1|9",
            "-o json",
        ),
        (b"type=SFLOW_5 time_received_ns=1710151220000000000 bytes=60 src_addr=192.0.2.1", "-format=json"),
        (b'netflow,source=127.0.0.1,version=IPFIX src="10.0.0.1",in_bytes=5u 1710151220', "data_format"),
        (message({"src_ip": 3221225994, "dst_ip": 3325256711, "octets": 90}), "--field-map"),
        (message({"from": "10.0.0.1:4000", "to": "10.0.0.2:80", "size": 90}), "--field-map"),
        (message({"version": 4, "items": [{"tuple": "1,10.0.0.1,10.0.0.2,5,6"}]}), "--field-map"),
    ],
)
def test_what_looks_like_flows_or_an_envelope_is_refused_and_not_clustered(line, cause, tmp_path):
    batch = decode([line] * 40)
    assert (len(batch), batch.rejected) == (0, 40)
    assert cause in batch.rejections[0].detail
    (tmp_path / "log").write_bytes(b"\n".join([line] * 40))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "log")


def test_vectors_may_have_a_message_and_flow_statistics_without_addresses_are_vectors(tmp_path):
    assert decode([message({"latency": 3, "message": "ok"})] * 16).columns == ("latency",)
    flow = writers.cicflowmeter(writers.Flow(FLOWS[0]))
    names = [name for name in flow if name not in ("Flow ID", "Src IP", "Dst IP", "Timestamp")]
    (tmp_path / "table").write_text(f"{','.join(names)}\n{','.join(str(flow[name]) for name in names)}\n")
    assert "Flow Duration" in read(tmp_path / "table").columns


@pytest.mark.parametrize("bad", [message(duration=float("nan")), b'{"time": }', message(bytes=-1)])
@pytest.mark.parametrize(("place", "between"), list(itertools.product(range(3), [b",", b",\n"])))
def test_one_bad_element_does_not_lose_its_array(bad, place, between):
    elements = [message(), message()]
    elements.insert(place, bad)
    batch = decode([b"[" + between.join(elements) + b"]"])
    assert (len(batch), [one.raw for one in batch.rejections]) == (2, [bad])


@pytest.mark.parametrize("stray", [b"null", b'"oops"', b"false,\n null"])
def test_an_array_that_begins_with_stray_elements_keeps_its_flows(stray, tmp_path):
    array = b"[" + b", ".join([stray, message(), message()]) + b"]"
    (path := tmp_path / "flows.json").write_bytes(array)
    assert len(decode([array])) == 2
    assert sum(map(len, read_batches([path], FeedOptions()))) == 2


def test_an_envelope_that_is_cut_short_is_called_so():
    envelope = message({"message": message().decode()})
    batch = decode([envelope, envelope[:-9]])
    (rejected,) = batch.rejections
    assert (len(batch), rejected.reason) == (1, "malformed")
    assert "truncated" in rejected.detail


@pytest.mark.parametrize("first", [b"", message(), AWS[0]])
@pytest.mark.parametrize("junk", [b"xy\n", b"{}\n"])
def test_a_message_of_junk_lines_is_counted_in_full_and_listed_in_part(first, junk):
    batch = decode([first, junk * 20_000 + first])
    assert (len(batch), batch.rejected, len(batch.rejections)) == (2 * bool(first), 20_000, 100)


@pytest.mark.parametrize("late", [{"c": 5}, {"note": 2.5}, {"more": {"c": 1}}])
def test_a_numeric_field_that_comes_later_is_named(late, caplog):
    usual = {"a": 1, "b": 2, "id": 7, "note": None}
    decoder, messages = Decoder(FeedOptions()), [message(usual)] * 40 + [message(usual | late)]
    assert decoder.decode(messages, np.arange(41)).columns == ("a", "b")
    decoder.decode(messages, np.arange(41, 82))
    (name,) = decoder.ignored_fields
    assert (name.split(".")[0], caplog.text.count("is not a feature")) == (*late, 1)


def test_a_time_that_vectors_are_not_dated_by_is_named():
    messages = [message({"a": 1, "timestamp": "2026-01-01T00:00:00Z"})] * 16
    assert decode(messages).unused_time_column == "timestamp"
    assert decode(messages, time_column="timestamp").unused_time_column is None


def test_fields_that_only_share_a_name_with_the_optional_ones_lose_no_flow():
    odd = message(exporter={"name": "r1"}, received=1234, traits=["a", {"b": 1}], sampling_rate="high")
    assert flows_of(decode([odd, message(exporter="router1", traits=-1)])) == flows_of(
        decode([message()] * 2)
    )
