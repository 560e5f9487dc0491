"""From cells to flows or vectors, with the reason for each record that cannot be one."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from densewatch.arrays import Array, Bools, Floats
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.layout import Layout, allowed_feeds
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.assembly import assemble
from densewatch.feeds.parsing.cells import Cells
from densewatch.feeds.parsing.columns import EMPTY, LOCAL, NO_FIELD, READ, UNREADABLE, Columns, Plan, Step
from densewatch.feeds.parsing.dates import read_time
from densewatch.feeds.schema import (
    INVALID_VALUE,
    MALFORMED,
    MISSING_FIELD,
    ROLES,
    WRONG_WIDTH,
    Feed,
    Form,
    RoleValues,
    Source,
    shortened,
)
from densewatch.flows.schema import LAST_TIME

log = logging.getLogger(__name__)

LARGEST_FEATURE = 1e100  # its square, summed over any stream, stays finite
_SPREADSHEET_1970 = 25569  # its number for the first day of that year
_RUN_TOGETHER = 1.97e10, 2.2e10  # what 20240301100000 and its like come to, if taken for epoch milliseconds

_EXPECTED = {
    Form.NUMBER: "a number",
    Form.TIME: "a time with one meaning; set --time-format to day-first, month-first, year-first "
    "or a pattern such as '%d/%m/%Y %H:%M:%S'",
    Form.ADDRESS: "an IP address",
    Form.PROTOCOL: "an IP protocol's name or number",
}


class ReadRows(NamedTuple):
    records: Array  # one for every row, good or not
    times: Floats | None
    skipped: Bools
    faults: list[tuple[int, str, str]]  # row, reason, detail


class Reader:
    """Reads one layout. `slots_of` says which slots may hold a named field."""

    def __init__(
        self,
        layout: Layout,
        options: FeedOptions,
        slots_of: Callable[[Source], Sequence[int]],
        decimal_marks: Sequence[str],
    ) -> None:
        self._layout, self._options = layout, options
        self._feed = feed_of(layout, options)
        self._sources = sources_of(layout, options)
        self._roles = {role: index for index, role in enumerate(self._sources)}
        steps = [
            Step(slot, index, ROLES.get(role, Form.NUMBER) if source.form is None else source.form, source)
            for role, index in self._roles.items()
            for source in self._sources[role]
            for slot in slots_of(source)
        ]
        self._plan = Plan(steps, len(self._roles), decimal_marks)
        needs = self._feed.needs if self._feed else [role for role in self._roles if role != "time"]
        nullable = self._feed.nullable if self._feed else ()
        least = [READ if role in needs else EMPTY if role in nullable else NO_FIELD for role in self._roles]
        self._least_outcome = np.array(least, np.uint8)[:, None]
        self._time_roles = sorted({step.role for step in steps if step.form == Form.TIME})
        self._losses = 0

    def read(self, cells: Cells) -> ReadRows:
        columns = self._plan.read(cells)
        for role in self._time_roles:
            self._finish_times(cells, columns, role)
        misshapen = cells.widths != cells.kinds.shape[1]
        skipped, times = self._not_flows(columns) & ~misshapen, None
        if "lost" in self._roles:
            self._count_losses(int(np.count_nonzero(columns.values[self._roles["lost"]] == 1)))
        if self._feed:
            records, impossible = assemble(columns, self._options.sampling)
        else:
            width = len(self._layout.features)
            records, impossible = columns.values[:width].T, np.abs(columns.values) > LARGEST_FEATURE
            if self._layout.clock is not None:
                times = columns.values[width]
                impossible[width] = (times < 0) | (times > LAST_TIME)
        wrong = impossible | (columns.outcomes == UNREADABLE) | (columns.outcomes < self._least_outcome)
        if "one_address" in self._roles:
            wrong[:2] &= (columns.values[self._roles["one_address"]] != 1) | (columns.outcomes[:2] > EMPTY)
        if self._feed:  # one address is enough for some feeds, but none is no flow
            wrong[0] |= (columns.outcomes[0] < READ) & (columns.outcomes[1] < READ)
        rows = np.flatnonzero((wrong.any(axis=0) | misshapen) & ~skipped)
        faults = [
            (
                row,
                *(self._misshapen(cells, row) if misshapen[row] else self._fault(cells, columns, row, role)),
            )
            for row, role in zip(rows.tolist(), wrong[:, rows].argmax(axis=0).tolist(), strict=True)
        ]
        return ReadRows(records, times, skipped, faults)

    def _count_losses(self, count: int) -> None:
        before, self._losses = self._losses, self._losses + count
        if self._losses.bit_length() > before.bit_length():  # at each doubling
            log.warning("the producer reports that it lost flows, in %d records so far", self._losses)

    def _not_flows(self, columns: Columns) -> Bools:
        if not (self._feed and self._feed.not_flows):
            return np.zeros(columns.values.shape[1], bool)
        evidence = RoleValues(
            has=lambda role: columns.outcomes[self._roles[role]] > EMPTY,
            says=lambda role: columns.values[self._roles[role]] == 1,
            wrapped=bool(self._layout.wrapper),
        )
        return self._feed.not_flows(evidence)

    def _finish_times(self, cells: Cells, columns: Columns, role: int) -> None:
        times, outcomes = columns.values[role], columns.outcomes[role]
        pattern = self._options.time_format
        if pattern == "spreadsheet":
            days = outcomes == READ
            times[days], outcomes[days] = np.round((times[days] - _SPREADSHEET_1970) * 86400, 3), LOCAL
        elif pattern != "epoch":
            unsure = (outcomes == UNREADABLE) | ((times > _RUN_TOGETHER[0]) & (times < _RUN_TOGETHER[1]))
            for row in np.flatnonzero(outcomes > EMPTY if "%" in (pattern or "") else unsure).tolist():
                text = cells.text(row, self._plan.steps[columns.steps[role, row]].slot)
                if time := read_time(text.strip(), pattern):
                    times[row], outcomes[row] = time[0], LOCAL if time[1] else READ
        if any(source.zero_is_unset for source in self._sources[list(self._roles)[role]]):
            unset = (outcomes == LOCAL) & (np.abs(times) < 86400)  # zero, written as a local time
            times[unset], outcomes[unset] = np.nan, EMPTY
        if self._options.timezone != "UTC":
            local = (outcomes == LOCAL) & (times >= 0) & (times < LAST_TIME)
            times[local] -= _utc_offsets(times[local], ZoneInfo(self._options.timezone))

    def _misshapen(self, cells: Cells, row: int) -> tuple[str, str]:
        if self._layout.syntax.endswith("protobuf"):
            return MALFORMED, f"not a whole {self._layout.syntax} record"
        return WRONG_WIDTH, f"{cells.widths[row]} values where {cells.kinds.shape[1]} are expected"

    def _fault(self, cells: Cells, columns: Columns, row: int, role: int) -> tuple[str, str]:
        outcome = columns.outcomes[role, row]
        if outcome <= EMPTY:
            name = list(self._roles)[role]
            names = " or ".join(source.name for source in self._sources[name])
            return MISSING_FIELD, f"no value for {shortened(names)}" + (
                f" ({name})" if names.isdigit() else ""
            )
        step = self._plan.steps[columns.steps[role, row]]
        text = cells.text(row, step.slot)
        problem = f"not {_EXPECTED.get(step.form, 'TCP flags')}" if outcome == UNREADABLE else "impossible"
        if step.form == Form.NUMBER and outcome == UNREADABLE and "," in text:
            problem += "; --decimal comma or --decimal point says what the comma means"
        return INVALID_VALUE, f"{shortened(step.source.name)}: {shortened(text)!r} is {problem}"


def feed_of(layout: Layout, options: FeedOptions) -> Feed | None:
    if layout.feed == VECTOR:
        return None
    return next(feed for feed in allowed_feeds(options) if feed.name == layout.feed)


def sources_of(layout: Layout, options: FeedOptions) -> dict[str, list[Source]]:
    """The fields that may fill each role. A vector has a role for each feature, then one for its time."""
    feed = feed_of(layout, options)
    if feed:
        unused = "sampling_rate" if options.sampling == "off" else None
        return {role: [] if role == unused else feed.sources(role) for role in {**ROLES, **feed.roles}}
    roles: dict[str, int | None] = {f"feature {at}": at for at in layout.features}
    roles["time"] = layout.clock
    return {role: [Source(".".join(layout.fields[at]))] for role, at in roles.items() if at is not None}


def _utc_offsets(wall_times: Floats, zone: ZoneInfo) -> Floats:
    # Zones change their offset on a quarter of an hour. A repeated hour is read as its first occurrence.
    quarters, which = np.unique(wall_times // 900, return_inverse=True)
    walls = (datetime.fromtimestamp(900 * quarter, UTC) for quarter in quarters.tolist())
    return np.array([wall.timestamp() - wall.replace(tzinfo=zone).timestamp() for wall in walls])[which]
