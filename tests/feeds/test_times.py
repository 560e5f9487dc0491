"""Times that are unset, that disagree, or that a clock change makes ambiguous."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from densewatch import archive
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from tests.feeds.examples import decode, flows_of, message

NOW, WRAP, DAY = 1_710_151_200, 2**32 / 1000, 86400
FLOW = {"src_addr": "10.0.0.1", "dst_addr": "10.0.0.2", "proto": 6, "bytes": 90, "packets": 1}


def goflow2(start, end, received):
    times = {"time_flow_start_ns": start, "time_flow_end_ns": end, "time_received_ns": received}
    return message(FLOW | {name: round(seconds * 1000) * 10**6 for name, seconds in times.items()})


def nfdump(first, last, received=None):
    times = {"first": first, "last": last} | ({"received": received} if received else {})
    return message(times | {"src4_addr": "10.0.0.1", "dst4_addr": "10.0.0.2", "in_bytes": 9, "in_packets": 1})


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        pytest.param(NOW - 9, NOW - 5, (NOW - 9, 4, NOW), id="all agree"),
        pytest.param(0, 0, (NOW, None, NOW), id="both unset"),
        pytest.param(0, NOW - 5, (NOW - 5, None, NOW), id="start unset"),
        pytest.param(NOW - 9, 0, (NOW - 9, None, NOW), id="end unset"),
        pytest.param(NOW - 9 + WRAP, NOW - 5, (NOW - 5, None, NOW), id="start wraps ahead"),
        pytest.param(NOW - 9 - WRAP, NOW - 5, (NOW - 5, None, NOW), id="start wraps back"),
        pytest.param(NOW - 9, NOW - 5 + WRAP, (NOW - 9, None, NOW), id="end wraps ahead"),
        pytest.param(NOW - 9, NOW - 5 - WRAP, (NOW - 9, None, NOW), id="end wraps back"),
        pytest.param(NOW - 9 - WRAP, NOW - 5 - WRAP, (NOW - 9, 4, NOW), id="both wrap"),
        pytest.param(NOW - 9, NOW + 400 * DAY, (NOW - 9, None, NOW), id="end absurd"),
        pytest.param(5000, NOW - 5, (NOW - 5, None, NOW), id="start is an uptime"),
        pytest.param(5000, 5004, (NOW - 4, 4, NOW), id="clock never set"),
        pytest.param(4e9, 4e9 + 4, (NOW - 4, 4, NOW), id="both absurd"),
        pytest.param(NOW - 20 * DAY, NOW, (NOW - 20 * DAY, 20 * DAY, NOW), id="long connection"),
        pytest.param(NOW - 21604, NOW - 21600, (NOW - 21604, 4, NOW), id="slow clock"),
        pytest.param(NOW + 3600, NOW + 3604, (NOW + 3600, 4, NOW), id="fast clock"),
        pytest.param(NOW - 900 * DAY, NOW - 900 * DAY + 4, (NOW - 900 * DAY, 4, None), id="old capture"),
    ],
)
def test_the_times_that_agree_are_believed(start, end, expected):
    (flow,) = flows_of(decode([goflow2(start, end, NOW)]))
    assert (flow["time"], flow["duration"], flow.get("received")) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "unset", [0, "1970-01-01T00:00:00Z", "1970-01-01 01:00:00", "1969-12-31 19:00:00", "0001-01-01T00:00:00Z"]
)
def test_an_unset_time_is_absent(unset):
    assert flows_of(decode([message(time=unset)], timezone="Europe/Berlin"))[0]["time"] is None


def test_times_that_count_from_the_start_of_a_capture_are_kept():
    assert decode([message(time=0.5), message(time=7)]).records["time"].tolist() == [0.5, 7]
    assert decode([message(time=0)], time_format="epoch").records["time"].tolist() == [0]


@pytest.mark.parametrize("received", [False, True])
@pytest.mark.parametrize(
    ("zone", "change"),
    [("Europe/Berlin", 1729990800), ("America/New_York", 1730613600), ("Europe/Berlin", 1711846800)],
)
def test_a_clock_change_moves_no_flow(zone, change, received):
    def wall(at):
        return datetime.fromtimestamp(at, ZoneInfo(zone)).replace(tzinfo=None).isoformat()

    dice = np.random.default_rng(0)
    written = change + np.arange(-5000, 5000, 97)
    ends = written - dice.integers(0, 60, len(written))
    starts = ends - dice.choice([0, 30, 1800], len(ends))
    rows = zip(starts.tolist(), ends.tolist(), written.tolist(), strict=True)
    messages = [nfdump(wall(start), wall(end), received and wall(at)) for start, end, at in rows]
    expected = list(zip(starts, ends - starts, strict=True))
    assert decode(messages, timezone=zone).records[["time", "duration"]].tolist() == expected

    decoder, found = Decoder(FeedOptions(timezone=zone)), []
    for at in range(0, len(messages), 7):
        some = messages[at : at + 7]
        found += decoder.decode(some, at + np.arange(len(some))).records[["time", "duration"]].tolist()
        decoder.restore(archive.unpack(archive.pack(decoder.state())))
    assert found == expected


def test_without_a_time_received_the_flow_before_decides_between_start_and_end():
    wrapped = [nfdump(NOW, NOW + 2), nfdump(NOW + 3, NOW + 5 - WRAP), nfdump(NOW + 4 + WRAP, NOW + 6)]
    assert decode(wrapped).records["time"].tolist() == [NOW, NOW + 3, NOW + 6]
