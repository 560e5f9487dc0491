"""Which conversations an operator's patterns cover."""

from collections.abc import Iterable

import numpy as np

from densewatch.arrays import Array, Bools, Ints
from densewatch.findings import Pattern
from densewatch.flows.features import RETURNED, SENT, SIZE_SCALE, quantity
from densewatch.hosts.home import bounds, is_within
from densewatch.hosts.measure import PatternPart
from densewatch.hosts.services import kind_of
from densewatch.jit import lean

_QUARTER = 900.0  # every time zone's hours begin at a multiple of this


class Coverage:
    """The patterns that concern one rule, where the host plays one part."""

    def __init__(
        self, patterns: Iterable[Pattern], rule: str, part: PatternPart, measure: str | None = None
    ) -> None:
        self.patterns = [
            pattern
            for pattern in dict.fromkeys(patterns)
            if pattern.rule in (None, rule)
            and pattern.part in (None, part)
            and pattern.measure in (None, measure)
            and _is_of_flows(pattern)
        ]
        sides = [(pattern.host, pattern.peer)[:: 1 if part == "client" else -1] for pattern in self.patterns]
        self._clients, self._servers = (bounds([side[n] or "::/0" for side in sides]) for n in (0, 1))
        self._limits = np.array([_limits(pattern) for pattern in self.patterns]).reshape(-1, 3)

    def covers(self, conversations: Array, rows: Ints) -> Bools:
        covered = np.zeros(len(rows), np.bool_)
        if not self.patterns:
            return covered
        if any(pattern.hours for pattern in self.patterns):
            quarters, columns = np.unique(conversations["start"][rows] // _QUARTER, return_inverse=True)
            holds = np.array([[p.holds_at(q * _QUARTER) for q in quarters] for p in self.patterns])
        else:
            holds, columns = np.ones((len(self.patterns), 1), np.bool_), np.zeros(len(rows), np.int64)
        _cover(conversations, rows, self._clients, self._servers, self._limits, holds, columns, covered)
        return covered


def _is_of_flows(pattern: Pattern) -> bool:
    return not pattern.low or pattern.host is not None or pattern.service is not None


def _limits(pattern: Pattern) -> tuple[float, float, float]:
    """The service, or -1, and the most bytes each way. Format 1 accepted a box around the flows."""
    service = -1 if pattern.service is None else pattern.service
    if not pattern.high:
        return service, np.inf, np.inf
    up, down = (pattern.high[axis] for axis in (SENT, RETURNED))
    return service, *(quantity(edge, SIZE_SCALE) if edge > 0 else np.inf for edge in (up, down))  # type: ignore[return-value]


@lean
def _cover(
    conversations: Array,
    rows: Ints,
    clients: Array,
    servers: Array,
    limits: Array,
    holds: Bools,
    columns: Ints,
    covered: Bools,
) -> None:
    for number in range(len(rows)):
        one = conversations[rows[number]]
        service = one["service"]
        any_high_port = kind_of(service)
        for row in range(len(limits)):
            if (
                is_within(clients, row, one["client_hi"], one["client_lo"])
                and is_within(servers, row, one["server_hi"], one["server_lo"])
                and (limits[row, 0] < 0 or limits[row, 0] == service or limits[row, 0] == any_high_port)
                and one["up_bytes"] <= limits[row, 1]
                and one["down_bytes"] <= limits[row, 2]
                and holds[row, columns[number]]
            ):
                covered[number] = True
                break
