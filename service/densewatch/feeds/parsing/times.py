"""What the compiled parsers leave undone in a record's times: other spellings, and the time zone."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from densewatch.arrays import Floats
from densewatch.feeds.parsing.cells import Cells
from densewatch.feeds.parsing.columns import LOCAL, READ, UNREADABLE, UNSET, Columns, Step
from densewatch.feeds.parsing.dates import read_time
from densewatch.flows.schema import LAST_TIME

_SPREADSHEET_1970 = 25569  # its number for the first day of that year
_RUN_TOGETHER = 1.97e10, 2.2e10  # what 20240301100000 and its like come to, if taken for epoch milliseconds
_DISORDER = 600.0  # seconds by which a record may precede the one before it, with no change of the clock


def read_other_spellings(
    cells: Cells, columns: Columns, steps: Sequence[Step], roles: list[int], time_format: str | None
) -> None:
    if time_format == "epoch":
        return
    times, outcomes = columns.values[roles], columns.outcomes[roles]
    if time_format == "spreadsheet":
        days = outcomes == READ
        columns.values[roles] = np.where(days, np.round((times - _SPREADSHEET_1970) * 86400, 3), times)
        columns.outcomes[roles] = np.where(days, LOCAL, outcomes)
        return
    unsure = (outcomes == UNREADABLE) | ((times > _RUN_TOGETHER[0]) & (times < _RUN_TOGETHER[1]))
    for at, row in np.argwhere(outcomes > UNSET if "%" in (time_format or "") else unsure).tolist():
        place = roles[at], row
        step = steps[columns.steps[place]]
        if time := read_time(cells.text(row, step.slot).strip(), time_format):
            unset = step.source.zero_is_unset and time[0] == 0
            columns.values[place] = math.nan if unset else time[0]
            columns.outcomes[place] = UNSET if unset else LOCAL if time[1] else READ


def leave_zone(columns: Columns, roles: list[int], zone: ZoneInfo, previous: float) -> float:
    """Turns local times into UTC. `roles` are in the order of events, from a flow's start to its receipt.

    An hour that the clocks repeat is read so that time runs on from `previous`, the last time of the record
    before. That of the last record is returned.
    """
    early = columns.values[roles]
    late = early.copy()
    local = (columns.outcomes[roles] == LOCAL) & (early >= 0) & (early < LAST_TIME)
    offsets = _utc_offsets(early[local], zone)
    early[local] -= offsets[0]
    late[local] -= offsets.min(axis=0)
    durations = (
        np.nan_to_num(columns["duration"]) if "duration" in columns.roles else np.zeros(local.shape[1])
    )

    def last_time(row: int) -> tuple[int, float]:
        """The latest event that the record dates, and how much later the record was written."""
        at = int(np.flatnonzero(~np.isnan(early[:, row]))[-1])
        return at, 0.0 if at else durations[row]

    def written(row: int) -> float:
        at, wait = last_time(row)
        return float(early[at, row] + wait)

    dated = np.flatnonzero(~np.isnan(early).all(axis=0))
    for place in np.flatnonzero((late > early)[:, dated].any(axis=0)).tolist():
        row = dated[place]
        last, wait = last_time(row)
        if early[last, row] + wait < (written(dated[place - 1]) if place else previous) - _DISORDER:
            early[last, row] = late[last, row]
        bound = early[last, row]
        for at in reversed(range(last)):  # each earlier event is as late as it can be
            if late[at, row] <= bound + _DISORDER:
                early[at, row] = late[at, row]
            bound = np.fmin(bound, early[at, row])
    columns.values[roles] = early
    return written(dated[-1]) if len(dated) else previous


def _utc_offsets(wall_times: Floats, zone: ZoneInfo) -> Floats:
    """For each time, the offsets of its first and its second occurrence."""
    # Zones change their offset on a quarter of an hour.
    quarters, which = np.unique(wall_times // 900, return_inverse=True)
    walls = [datetime.fromtimestamp(900 * quarter, UTC) for quarter in quarters.tolist()]
    offsets = [
        [wall.timestamp() - wall.replace(tzinfo=zone, fold=fold).timestamp() for wall in walls]
        for fold in (0, 1)
    ]
    return np.array(offsets)[:, which]
