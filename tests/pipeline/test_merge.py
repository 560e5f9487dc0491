import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densewatch import archive
from densewatch.clock import stream_clock
from densewatch.flows.schema import FLOW, blank_flows
from densewatch.hosts.arrivals import Arrivals
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.merge import QUIET_SECONDS, Merge

START = 1_700_000_000.0


def block_of(times, partitions=2, written=100.0, first=0, per_message=1):
    flows = blank_flows(len(times))
    flows["time"] = times
    offsets = first + np.arange(len(times)) // per_message
    stream_times = stream_clock().advance(np.array(times, float)).calendar
    return Block(
        written=written,
        partitions=partitions,
        end=int(offsets[-1]) + 1,
        flows=flows,
        stream_times=stream_times,
        offsets=offsets,
    )


def marker(written, partitions=2):
    return Block(written=written, partitions=partitions, end=0)


def drained(merge):
    """Each flow as its partition, offset and time, and each passing of time as a number."""
    found = []
    for steps in iter(merge.take, []):
        for step in steps:
            is_flows = isinstance(step, Arrivals)
            found += (
                zip(step.partitions, step.offsets, step.flows["time"], step.stream_times, strict=True)
                if is_flows
                else [step]
            )
    return found


def merged(*logs):
    merge = Merge()
    for partition, log in enumerate(logs):
        for position, block in enumerate(log):
            merge.add(partition, block, position)
    return drained(merge)


def times_of(found):
    return np.array([step[2] for step in found if isinstance(step, tuple)])


@pytest.mark.parametrize("pause", [0.01, 30])
@pytest.mark.parametrize("count", [1, 8, 64])
def test_a_backlog_comes_out_as_from_one_partition(count, pause):
    times = START + pause * np.arange(40_000)
    found = merged(
        *([*block_of(times[n::count], count).cut(700), marker(100.5, count)] for n in range(count))
    )
    np.testing.assert_array_equal(
        [step[2:] for step in found], np.c_[times, stream_clock().advance(times).calendar]
    )


def test_a_sparse_partition_takes_its_place_among_a_busy_one():
    busy, sparse = START + np.arange(20_000.0), START + 0.5 + 600 * np.arange(30)
    found = merged([block_of(busy), marker(100.5)], [block_of(sparse), marker(100.5)])
    np.testing.assert_array_equal(times_of(found), np.sort(np.r_[busy, sparse]))


def test_a_marker_lets_through_only_what_was_written_before_it():
    merge = Merge()
    for block in (
        block_of([START], written=100),
        marker(100),
        block_of([START + 9], written=109, first=1),
        marker(109),
    ):
        merge.add(0, block)
    assert (drained(merge), merge.awaited()) == ([], [1])
    merge.add(1, marker(100.5))
    assert times_of(drained(merge)).tolist() == [START]
    for block in (block_of([START + 5], written=110), marker(110.5)):
        merge.add(1, block)
    assert times_of(drained(merge)).tolist() == [START + 5, START + 9]


@pytest.mark.parametrize("strays", [1, 15, 16, 200])
@pytest.mark.parametrize("date", [START + 86_400, 4e9, 1.0])
def test_stray_dates_do_not_hold_their_partition_back_in_a_backlog(strays, date):
    times = START + np.arange(5000.0)
    faulty = times.copy()
    faulty[1000 : 1000 + strays] = date
    found = merged([block_of(faulty), marker(100.5)], [block_of(times), marker(100.5)])
    # Their clock needs about 250 flows to come back, which go early.
    assert max(abs(2 * step[1] - row) for row, step in enumerate(found)) < 600


def test_a_partition_whose_clock_is_far_ahead_waits_only_until_the_others_have_caught_up():
    logs = [[], [], []]
    for second in range(20):
        for partition, log in enumerate(logs):
            time = START + second + (1e8 if partition == 0 else 0)
            log += [block_of([time], 3, 100 + second, second), marker(99.3 + second + partition / 10, 3)]
    found = [step for step in merged(*logs) if isinstance(step, tuple)]
    assert len(found) > 50
    assert max(abs(3 * step[1] - row) for row, step in enumerate(found)) <= 6


def test_time_follows_the_wall_clock_for_a_minute_once_every_partition_is_quiet():
    markers = [marker(100.5 + second) for second in range(200)]
    found = merged([block_of(START + np.arange(40.0)), *markers], markers)
    assert found[40:] == [START + 39 + second for second in range(1, QUIET_SECONDS + 1)]
    late = block_of([START + 40], written=150)  # from a worker that was away
    assert len(merged([block_of(START + np.arange(40.0)), *markers], [late, marker(150.5)])) == 41


def test_a_writer_whose_wall_clock_was_wrong_holds_nothing_up_once_it_is_corrected():
    found = merged([marker(1e9), block_of([START], written=101), marker(101.5)], [marker(101.5), marker(102)])
    assert times_of(found).tolist() == [START]


def test_a_block_of_another_release_is_read_by_field_name():
    block = block_of([START, START + 1])
    stored = archive.unpack(block.pack())
    stored["flows"] = np.array([(7, START), (8, START + 1)], [("colour", "i1"), ("time", "f8")])
    found = Block.unpack(archive.pack(stored | {"unknown": 1}))
    assert (found.flows.dtype, found.flows.tobytes()) == (FLOW, block.flows.tobytes())


def faulty_log(random, partition, grows_at):
    """Entries with repeats that are cut differently, as after crashes; and how many flows they hold."""
    times = START + np.cumsum(random.exponential(random.choice([0.1, 100]), 1500))
    times[random.integers(1500) :][: random.integers(40)] = random.choice([4e9, 1.0, np.nan])
    whole, log, sent, now = block_of(times, per_message=3), [], 0, 100.0 + grows_at * (partition == 2)
    while sent < len(whole):
        start, now = max(0, sent - random.choice([0, 0, 100])), now + random.uniform(0, 3)
        stop = start + random.integers(1, 300)
        count = 3 if now > 100 + grows_at else 2
        block = Block.unpack(whole.rows(start, stop).pack())
        block.written, block.partitions, sent = now, count, max(sent, stop)
        log += [block, *[marker(now + 0.1, count)] * (random.random() < 0.4)]
    return [*log, marker(1000, 3), marker(1001, 3)]


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_each_flow_comes_once_and_in_one_order_however_the_log_is_read_and_restarted(seed):
    random = np.random.default_rng(seed)
    logs = [faulty_log(random, partition, 8) for partition in range(3)]
    expected = merged(*logs)
    for partition in range(3):
        offsets = [step[1] for step in expected if isinstance(step, tuple) and step[0] == partition]
        assert offsets == (np.arange(1500) // 3).tolist()

    merge, found, read = Merge(), [], [0, 0, 0]
    while unread := [n for n in range(merge.partitions) if read[n] < len(logs[n])]:
        partition = random.choice(unread)
        merge.add(partition, logs[partition][read[partition]], read[partition])
        read[partition] += 1
        found += drained(merge)
        if random.random() < 0.05:
            saved, merge = archive.unpack(archive.pack(merge.state())), Merge()
            merge.restore(saved)
            read = [merge.position(partition) for partition in range(3)]
    assert repr(found) == repr(expected)
