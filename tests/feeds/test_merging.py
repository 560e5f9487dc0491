"""Folders, several files in order of time, and what `replay` sends."""

import gzip
import json

import numpy as np
import pytest

from densewatch.errors import InputError
from densewatch.feeds.files import merging, read_batches, read_history, read_merged, read_messages
from densewatch.feeds.options import FeedOptions
from densewatch.flows.records import joined
from densewatch.flows.schema import HISTORY
from densewatch.pipeline.options import StreamOptions
from tests.feeds.examples import decode, message, read, varied_flows
from tests.support.feed_writers import FILES, MESSAGES

START = 1_700_000_000


def save(folder, *files):
    paths = [folder / f"{at}.json" for at in range(len(files))]
    for path, times in zip(paths, files, strict=True):
        path.write_bytes(b"\n".join(message(time=time and START + time, duration=0) for time in times))
    return paths


def merged(paths, **options):
    return joined(list(read_merged(paths, FeedOptions(**options))))


@pytest.mark.parametrize("rows", [2, 64, 1 << 15])
def test_files_that_overlap_or_come_in_any_order_are_merged_by_time(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "_ROWS_AT_ONCE", rows)
    paths = save(tmp_path, range(900, 1200), range(1, 600, 2), range(2, 1000, 7), [50] * 200, [5000])
    batch, in_turn = merged(paths), joined(list(read_batches(paths, FeedOptions())))
    assert batch.records["time"].tolist() == sorted(in_turn.records["time"])
    assert batch.records[np.argsort(batch.offsets)].tobytes() == in_turn.records.tobytes()


def test_stray_or_absent_times_hold_up_no_file(tmp_path):
    strays = [*range(1, 50), *[10**8] * 3, None, *range(50, 400)]
    times = merged(save(tmp_path, strays, range(1, 400))).records["time"] - START
    sound = times[times < 400]
    assert (len(sound), len(times)) == (2 * 399, 2 * 399 + 4)
    assert (np.maximum.accumulate(sound) - sound).max() <= 4


def test_vectors_are_merged_if_they_are_dated_and_otherwise_follow_each_other(tmp_path):
    paths = [tmp_path / "late", tmp_path / "early"]
    paths[0].write_text("t,a,b\n30,3,0\n50,5,0\n")
    paths[1].write_text("t,b,a\n10,0,1\n40,0,4\n")
    assert merged(paths, time_column="t").records[:, 0].tolist() == [1, 3, 4, 5]
    assert merged(paths, time_column="t").vector_times.tolist() == [10, 30, 40, 50]
    assert merged(paths).records[:, 0].tolist() == [3, 5, 1, 4]


def test_a_folder_gives_its_flows_and_names_what_it_leaves_out(tmp_path, caplog):
    flows, day = varied_flows(10), tmp_path / "2024-03-11"
    day.mkdir()
    (day / "conn.00.log.gz").write_bytes(gzip.compress(FILES["Zeek TSV"](flows[:6])))
    (tmp_path / "conn.log").write_bytes(FILES["Zeek JSON"](flows[6:]))
    (day / "capture_loss.log").write_text(
        "#path\tcapture_loss\n#fields\tts\tgaps\tacks\n1710151200\t0\t4000\n"
    )
    (day / "dns.log").write_text(
        "#fields\tts\tid.orig_h\tid.resp_h\tquery\n1\t10.0.0.1\t10.0.0.2\ta.test\n#close\n"
    )
    (day / "reporter.log").write_bytes(message({"ts": 0.0, "level": "Reporter::INFO", "location": ""}))
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "notes.txt").write_text("Dear reader,\nthis is a letter.\n")
    (tmp_path / ".hidden").write_bytes(message())
    for batch in read(tmp_path), merged([tmp_path]):
        assert (batch.records[np.argsort(batch.offsets)].tobytes(), batch.skipped) == (flows.tobytes(), 3)
    assert all(name in caplog.text for name in ("a.csv", "notes.txt"))
    assert len(merged(sorted(day.iterdir()))) == 6


def test_a_folder_without_flows_gives_its_vectors_or_the_cause(tmp_path):
    with pytest.raises(InputError, match="holds no files"):
        read(tmp_path)
    (tmp_path / "capture.pcap").write_bytes(b"\xd4\xc3\xb2\xa1" + bytes(40))
    with pytest.raises(InputError, match="packet capture"):
        read(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    assert read(tmp_path).records.tolist() == [[1, 2]]


@pytest.mark.parametrize("name", ["Zeek JSON", "goflow2 v2 protobuf", "AWS VPC", "Azure VNet"])
def test_replay_sends_a_single_file_as_it_is_whatever_the_other_settings(name, tmp_path):
    flows, path = varied_flows(5), tmp_path / "flows"
    path.write_bytes(FILES[name](flows))
    sent = read_messages([path], StreamOptions(model="hddstream"))
    assert [value for some in sent for value in some.values] == MESSAGES[name](flows)


def test_a_record_of_many_flows_is_rewritten_as_many_messages(tmp_path):
    (tmp_path / "flows").write_bytes(b"\n".join([message(), b"[%s]" % b",".join([message()] * 9000)]))
    values = [value for some in read_messages([tmp_path / "flows"], FeedOptions()) for value in some.values]
    assert (len(values), len(decode(values))) == (9001, 9001)


def test_history_is_marked_and_in_order_of_time_and_live_flows_follow_it(tmp_path):
    paths = save(tmp_path, [3, 4], [1, 2])
    sent = [value for some in read_history(paths, FeedOptions()) for value in some.values]
    assert [json.loads(value)["time"] - START for value in sent] == [1, 2, 3, 4]
    batch = decode(sent + MESSAGES["Zeek JSON"](varied_flows(2)))
    assert batch.records["traits"].tolist() == [HISTORY] * 4 + [0] * 2

    paths[0].write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="--history is for flows"):
        list(read_history(paths[:1], FeedOptions()))
