"""Each host's flows and bytes in the last 48 hours of the calendar, and its usual for each hour of the day.

An hour's figures are the growth of the host's totals, so counting adds nothing to the work for each flow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, State, whole_rows
from densewatch.hosts.profiles import HOUR
from densewatch.hosts.table import Table, conformed, keyed
from densewatch.versions import Format

_FORMAT = Format("activity")
_HOURS, _DAY_HOURS = 48, 24
_USUAL_DAYS = 7  # the usual is a plain mean for this long, and then a moving one
_ROW = keyed(
    ("born", "<f8"),  # an address that was forgotten and came back starts afresh
    ("first_hour", "<i8"),
    ("counted", "<f8", 2),  # this and the next two hold flows and bytes
    ("recent", "<f4", (_HOURS, 2)),
    ("usual", "<f4", (_DAY_HOURS, 2)),  # of the hours that have left `recent`
    ("days", "u1", _DAY_HOURS),
)


class Hours(NamedTuple):
    starts: Floats
    counts: Floats  # flows and bytes. The last hour is still filling
    usual: Floats  # the same for that hour on earlier days, or NaN


class Activity:
    def __init__(self, hosts: Table) -> None:
        self._hosts, self._rows, self._hour = hosts, np.zeros(0, _ROW), -1
        self._watched = np.zeros(_HOURS, np.bool_)  # an outage of the feed is not part of the usual

    def by_hour(self, conversations: Array) -> Iterator[Array]:
        """The conversations in parts of one hour. Each must reach the totals before the next is taken."""
        while len(conversations):
            now = np.ascontiguousarray(conversations["now"])
            elsewhen = (now >= (self._hour + 1) * HOUR) | (now < (self._hour - 1) * HOUR)
            if not elsewhen.any():
                yield conversations
                return
            end = int(elsewhen.argmax())
            yield conversations[:end]
            conversations = conversations[end:]
            self._begin(int(conversations["now"][0] // HOUR))

    def of(self, number: int) -> Hours:
        """Of the host in this row of the hosts table."""
        host = self._hosts.rows[number : number + 1]
        row = self._rows_for(host, self._rows[self._rows["a_lo"] == host["a_lo"]], number)
        hours = np.arange(max(self._hour - _HOURS + 1, row["first_hour"][0]), self._hour + 1)
        counts, usual = row["recent"][0, hours % _HOURS].astype(float), np.full((len(hours), 2), np.nan)
        counts[-1] = (_totals(host) - row["counted"])[0]
        for place, hour in enumerate(hours.tolist()):
            if row["days"][0, hour % _DAY_HOURS]:
                usual[place] = row["usual"][0, hour % _DAY_HOURS]
            self._fold(row, hour)
        return Hours(hours * HOUR, counts, usual)

    def state(self) -> State:
        return _FORMAT.stamp({"rows": self._rows, "hour": self._hour, "watched": self._watched})

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self._rows, self._hour = conformed(state["rows"], _ROW), state["hour"]
        self._watched = state["watched"].copy()

    def _begin(self, hour: int) -> None:
        hosts, rows = self._hosts.rows, self._rows
        if len(rows) != len(hosts) or any((rows[key] != hosts[key]).any() for key in ("a_lo", "born")):
            rows = self._rows = self._rows_for(hosts, rows)
        totals = _totals(hosts)
        rows["recent"][:, self._hour % _HOURS], rows["counted"] = totals - rows["counted"], totals
        if hour < self._hour or self._hour < 0:  # the dates so far were wrong, or there were none
            rows["first_hour"], self._watched[:] = hour, False
        for leaving in range(self._hour + 1 - _HOURS, min(hour - _HOURS, self._hour) + 1):
            self._fold(rows, leaving)
            rows["recent"][:, leaving % _HOURS], self._watched[leaving % _HOURS] = 0, False
        self._hour, self._watched[hour % _HOURS] = hour, True

    def _rows_for(self, hosts: Array, known: Array, first: int = 0) -> Array:
        """A row for each of `hosts`, which begin at this place in their table."""
        rows = np.zeros(len(hosts), _ROW)
        rows["a_hi"], rows["a_lo"], rows["born"] = hosts["a_hi"], hosts["a_lo"], hosts["born"]
        rows["first_hour"] = self._hour
        places = self._hosts.numbers_at(known) - first
        kept = np.flatnonzero((places >= 0) & (places < len(hosts)))
        kept = kept[known["born"][kept] == hosts["born"][places[kept]]]
        whole_rows(rows)[places[kept]] = whole_rows(known)[kept]
        return rows

    def _fold(self, rows: Array, hour: int) -> None:
        """Take an hour into the usual, unless it was the host's first, which it saw only a part of."""
        if self._watched[hour % _HOURS]:
            days, usual = rows["days"][:, hour % _DAY_HOURS], rows["usual"][:, hour % _DAY_HOURS]
            whole = rows["first_hour"] < hour
            days += whole & (days < _USUAL_DAYS)
            usual += (rows["recent"][:, hour % _HOURS] - usual) * (whole / np.maximum(days, 1))[:, None]


def _totals(hosts: Array) -> Floats:
    return np.column_stack([hosts["flows"], hosts["sent"] + hosts["received"]])
