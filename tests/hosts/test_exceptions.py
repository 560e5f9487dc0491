from datetime import datetime

import pytest

from densewatch.analysis.run import analyze_files
from densewatch.config import load_settings
from densewatch.errors import SettingsError
from densewatch.pipeline.options import StreamOptions
from tests.support.streams import START, office, scan

SCANNER = """
[[exceptions]]
rule = "scan"
host = "10.0.5.2"
weekdays = ["Wed", "sunday"]
hours = "22:00-04:00"
timezone = "Europe/Prague"
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "settings.toml").write_text(text)
        return load_settings({}, tmp_path / "settings.toml").stream_options()

    return load


@pytest.mark.parametrize(
    ("moment", "holds"),
    [
        ("2027-01-06T21:59+01:00", False),
        ("2027-01-06T22:00+01:00", True),
        ("2027-01-07T03:59+01:00", True),
        ("2027-01-07T04:00+01:00", False),
        ("2027-01-07T22:30+01:00", False),
        ("2027-01-11T01:00+01:00", True),  # Sunday's night, in the next week
        ("2027-07-07T22:00+02:00", True),  # summer time
        ("2027-07-08T04:00+02:00", False),
    ],
)
def test_hours_follow_the_local_clock_past_midnight(load, moment, holds):
    [pattern] = load(SCANNER).excepted()
    assert pattern.holds_at(datetime.fromisoformat(moment).timestamp()) == holds


def test_a_file_a_variable_a_flag_and_a_checkpoint_give_the_same(load, monkeypatch):
    options, as_json = (
        load('[[exceptions]]\npeer = "192.0.2.9/24"\nport = 53'),
        '{"peer": "192.0.2.0/24", "port": 53}',
    )
    assert [(one.service, one.hours) for one in options.excepted()] == [
        (6 << 16 | 53, ()),
        (17 << 16 | 53, ()),
    ]
    assert StreamOptions.from_stored(options.model_dump(mode="json")) == options
    assert load_settings({"exceptions": [as_json]}, None).stream_options() == options
    monkeypatch.setenv("DENSEWATCH_EXCEPTIONS", f"[{as_json}]")
    assert load_settings({}, None).stream_options() == options


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('comment = "all"', "exceptions.2: it would hide every alert"),
        ('rule = "scans"', "exceptions.2.rule: Input should be .*'scan'"),
        ('port = 1\nhots = "10.0.0.1"', "exceptions.2.hots: there is no such setting"),
        ('host = ""', "exceptions.2.host: '' does not appear to be"),
        ('port = 1\nhours = "22:30-23:00"', "exceptions.2.hours: expected whole hours"),
        ("port = 1\nweekdays = [3]", "exceptions.2.weekdays: expected days"),
        ('port = 1\ntimezone = "Prague"', "exceptions.2.timezone: 'Prague' is not"),
    ],
)
def test_a_mistake_is_refused_by_its_place(load, lines, message):
    with pytest.raises(SettingsError, match=message):
        load(f"{SCANNER}\n[[exceptions]]\n{lines}")


def test_analyze_passes_over_the_declared_scan_but_not_the_same_one_later_and_names_the_host(load, tmp_path):
    # START is a Sunday at 17:06 in Prague, so the first scan is within the hour and the second after it.
    messages = [
        *office(rate=1),
        *scan(START + 1800),
        *office(START + 1900, 7100, rate=1),
        *scan(START + 9000),
    ]
    (tmp_path / "flows.json").write_bytes(b"\n".join(messages))
    (tmp_path / "hosts.csv").write_text("address,name,zone\n10.9.9.0/24,scanners,security")
    exception = '[[exceptions]]\nhost = "10.9.9.0/24"\nhours = "17-18"\ntimezone = "Europe/Prague"\n'
    for weekday, starts in (("sun", ["17:36"]), ("mon", ["15:36", "17:36"])):
        options = load(f'{exception}weekdays = "{weekday}"')
        results = analyze_files(
            [tmp_path / "flows.json"], options, tmp_path / "out", None, tmp_path / "hosts.csv"
        )
        found = [(a["rule"], a["name"], a["zone"], a["first_seen"][11:16]) for a in results.alerts]
        assert found == [("scan", "scanners", "security", start) for start in starts]
