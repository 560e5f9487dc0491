import pytest

from densewatch.errors import InputError
from densewatch.feeds.files import read_messages
from densewatch.feeds.options import FeedOptions
from tests.feeds.examples import NATIVE, decode, message, read

MORNING = 1608285600  # 2020-12-18T10:00:00Z
DAY = 86400


def table(times):
    rest = ",".join(map(str, list(NATIVE.values())[1:]))
    return ",".join(NATIVE) + "".join(f'\n"{time}",{rest}' for time in times)


def lines(times):
    return "\n".join(message(time=time).decode() for time in times)


@pytest.mark.parametrize(
    ("text", "later"),
    [
        ("2020/12/18 10:00:00", 0),
        ("2020.12.18 10:00:59,25", 59.25),
        ("2020-12-18 10:30 PM", 12.5 * 3600),
        ("18 Dec 2020", -10 * 3600),
        ("Dec 18, 2020 @ 10:00:00.125", 0.125),
        ("Fri Dec 18 2020 11:00:00 GMT+0100 (Central European Time)", 0),
        ("18/Dec/2020:15:30:00 +0530", 0),
        ("2020-12-18T11:00:00.5+01:00[Europe/Rome]", 0.5),
        ("20201218T090000-01:00", 0),
        (20201218100000, 0),
    ],
)
def test_a_spelling_with_one_meaning_needs_no_setting(text, later):
    assert decode([message(time=text)]).records["time"].tolist() == [MORNING + later]


@pytest.mark.parametrize(
    "text", ["Dec 18 10:00:00", "10:00:00", "2020-13-01 10:00", "2020-12-18 10:00 CST", "1 2 3", "01/12/2020"]
)
def test_nothing_is_guessed(text):
    batch = decode([message(), message(time=text)])
    assert [(bad.offset, bad.reason) for bad in batch.rejections] == [(1, "invalid_value")]


def test_the_order_and_the_zone_can_be_set():
    batch = decode([message(time="01/12/20 11:00")], time_format="day-first", timezone="Europe/Rome")
    assert batch.records["time"].tolist() == [MORNING - 17 * DAY]


@pytest.mark.parametrize("write", [table, lines])
@pytest.mark.parametrize(
    "times",
    [
        ("01.12.2020 10:00", "18.12.2020 10:00"),
        ("12/1/2020 10:00 AM", "12/18/2020 10:00 AM"),
        ("12/1/20 10:00", "12/18/20 10:00"),
    ],
)
def test_a_later_date_settles_the_order_for_a_file_and_its_replay(write, times, tmp_path):
    path = tmp_path / "flows"
    path.write_text(write(times))
    replayed = decode([value for some in read_messages([path], FeedOptions()) for value in some.values])
    for batch in read(path), replayed:
        assert batch.records["time"].tolist() == [MORNING - 17 * DAY, MORNING]


@pytest.mark.parametrize("times", [("01/12/2020", "02/12/2020"), ("18-12-20", "19-12-20")])
def test_an_order_that_the_file_does_not_settle_is_asked_for(times, tmp_path):
    (tmp_path / "flows").write_text(table(times))
    with pytest.raises(InputError, match="--time-format to day-first"):
        read(tmp_path / "flows")
