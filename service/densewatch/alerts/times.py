"""How alerts write a time."""

from datetime import UTC, datetime

_LAST_DATE = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


def iso(moment: float) -> str:
    date = datetime.fromtimestamp(min(max(moment, 0.0), _LAST_DATE), UTC)
    return date.isoformat(timespec="milliseconds").replace("+00:00", "Z")
