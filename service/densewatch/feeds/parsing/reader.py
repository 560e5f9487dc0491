"""From cells to flows or vectors, with the reason for each record that cannot be one."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from densewatch.arrays import Array, Bools, Floats
from densewatch.feeds.catalogue import VECTOR
from densewatch.feeds.layout import FeedLayout, allowed_feeds
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.assembly import assemble
from densewatch.feeds.parsing.cells import Cells
from densewatch.feeds.parsing.columns import (
    EMPTY,
    NO_FIELD,
    READ,
    UNREADABLE,
    UNSET,
    WORKED_OUT,
    Columns,
    Plan,
    Step,
)
from densewatch.feeds.parsing.connections import Connections, Reports
from densewatch.feeds.parsing.protocols import PROTOCOL_NUMBERS
from densewatch.feeds.parsing.times import leave_zone, read_other_spellings
from densewatch.feeds.schema import (
    INVALID_VALUE,
    MALFORMED,
    MISSING_FIELD,
    ROLES,
    WRONG_WIDTH,
    Feed,
    Form,
    Source,
    shortened,
    usual_form,
)
from densewatch.flows.schema import LAST_TIME

log = logging.getLogger(__name__)

LARGEST_FEATURE = 1e100  # its square, summed over any stream, stays finite
_TIME_ORDER = ("time", "end", "event_time", "logged", "received")

_EXPECTED: dict[Form | None, str] = {
    Form.NUMBER: "a number",
    Form.CODE: "a number or a name",
    Form.TIME: "a time with one meaning; set --time-format to day-first, month-first, year-first "
    "or a pattern such as '%d/%m/%Y %H:%M:%S'",
    **dict.fromkeys((Form.ADDRESS, Form.INNER_ADDRESS), "an IP address"),
}


@dataclass
class Earlier:
    """What a stream's earlier records mean for the later ones."""

    connections: Connections = field(default_factory=Connections)
    last_time: float = math.nan  # tells the two occurrences of a repeated hour apart
    sound_start: float = math.nan  # decides between a start and an end that disagree


class ReadRows(NamedTuple):
    """Each array has an element for every row, good or not."""

    records: Array
    times: Floats | None
    skipped: Bools
    doubtful: Bools | None  # skipped, though it may be another feed's flow
    faulty: Bools
    explain: Callable[[int], tuple[str, str]]  # the reason and the detail for a faulty row


class Reader:
    """Reads one layout. `slots_of` says which slots may hold a named field."""

    def __init__(
        self,
        layout: FeedLayout,
        options: FeedOptions,
        slots_of: Callable[[Source], Sequence[int]],
        decimal_marks: Sequence[str],
    ) -> None:
        self._layout, self._options = layout, options
        self._feed = feed = feed_of(layout, options)
        self._sources = sources_of(layout, options)
        self._roles = {role: index for index, role in enumerate(self._sources)}
        steps = [
            Step(slot, index, source)
            for role, index in self._roles.items()
            for source in self._sources[role]
            for slot in slots_of(source)
        ]
        self._plan = Plan(steps, decimal_marks)
        least = dict.fromkeys(feed.nullable if feed else (), EMPTY)
        least |= dict.fromkeys(feed.needs if feed else self._roles, READ)
        if least.get("time") == READ:
            least["time"] = UNSET if feed else NO_FIELD
        self._least_outcome = np.array([least.get(role, NO_FIELD) for role in self._roles], np.uint8)[:, None]
        self._optional = sorted({step.role for step in steps if step.source.optional})
        self._needs_any = [self._roles[role] for role in feed.needs_any] if feed else []
        given = {step.role for step in steps}
        self._time_roles = [self._roles[role] for role in _TIME_ORDER if self._roles.get(role) in given]
        self._time_format = options.time_format or (feed.date_order if feed else None)
        self._losses = 0

    def read(self, cells: Cells, earlier: Earlier) -> ReadRows:
        columns = Columns(self._roles, len(cells.kinds), bool(self._layout.wrapper))
        self._plan.read(cells, columns)
        if self._time_roles:
            read_other_spellings(cells, columns, self._plan.steps, self._time_roles, self._time_format)
        if self._time_roles and self._options.timezone != "UTC":
            zone = ZoneInfo(self._options.timezone)
            earlier.last_time = leave_zone(columns, self._time_roles, zone, earlier.last_time)
        misshapen = cells.widths != cells.kinds.shape[1]
        skipped, doubtful, times = np.zeros(len(misshapen), bool), None, None
        if feed := self._feed:
            if feed.not_flows:
                skipped = feed.not_flows(columns) & ~misshapen
            if feed.perhaps_not_flows:
                doubtful = feed.perhaps_not_flows(columns) & ~(misshapen | skipped)
                skipped |= doubtful
            records, impossible = self._flows(feed, columns, earlier)
        else:
            width = len(self._layout.features)
            records, impossible = columns.values[:width].T, np.abs(columns.values) > LARGEST_FEATURE
            if self._layout.clock is not None:
                times = columns.values[width]
                impossible[width] = (times < 0) | (times > LAST_TIME)
        wrong = self._wrong(columns, impossible)
        faulty = (wrong.any(axis=0) | misshapen) & ~skipped
        if "report" in self._roles:
            kinds = np.where(faulty | skipped, np.nan, columns["report"])
            reports = Reports(kinds, columns["connection"], columns["sensor"])
            skipped |= ~earlier.connections.count_once(records, reports)
        return ReadRows(
            records, times, skipped, doubtful, faulty, partial(self._fault, cells, columns, wrong)
        )

    def _flows(self, feed: Feed, columns: Columns, earlier: Earlier) -> tuple[Array, Bools]:
        if feed.adjust:
            with np.errstate(invalid="ignore", over="ignore"):  # impossible values are rejected later
                feed.adjust(columns)
        if "lost" in self._roles:
            before, self._losses = self._losses, self._losses + int(np.count_nonzero(columns.says("lost")))
            if self._losses.bit_length() > before.bit_length():  # at each doubling
                log.warning("the producer reports that it lost flows, in %d records so far", self._losses)
        sampling = self._options.sampling
        if sampling == "off":
            columns["sampling_rate"][:] = np.nan
        usual_rate = int(sampling) if sampling.isdigit() else 0
        flows, impossible, earlier.sound_start = assemble(columns, usual_rate, earlier.sound_start)
        return flows, impossible

    def _wrong(self, columns: Columns, impossible: Bools) -> Bools:
        outcomes = columns.outcomes
        wrong: Bools = impossible | (outcomes == UNREADABLE) | (outcomes < self._least_outcome)
        wrong[self._optional] = False
        if "one_address" in self._roles:
            wrong[:2] &= ~columns.says("one_address") | (outcomes[:2] > EMPTY)
        if self._feed:  # one address is enough for some feeds, but none is no flow
            wrong[0] |= (outcomes[0] < READ) & (outcomes[1] < READ)
        if self._needs_any:
            wrong[self._needs_any[0]] |= ~outcomes[self._needs_any].any(axis=0)
        return wrong

    def _fault(self, cells: Cells, columns: Columns, wrong: Bools, row: int) -> tuple[str, str]:
        if cells.widths[row] != cells.kinds.shape[1]:
            if self._layout.syntax.endswith("protobuf"):
                return MALFORMED, f"not a whole {self._layout.syntax} record"
            return WRONG_WIDTH, f"{cells.widths[row]} values where {cells.kinds.shape[1]} are expected"
        role = int(wrong[:, row].argmax())
        name, outcome = list(self._roles)[role], columns.outcomes[role, row]
        if outcome <= UNSET:
            names = " or ".join(source.name for source in self._sources[name])
            return MISSING_FIELD, f"no value for {shortened(names)}" + f" ({name})" * names[:1].isdigit()
        if columns.steps[role, row] == WORKED_OUT:
            return INVALID_VALUE, f"{name} works out at {columns.values[role, row]:g}, which is impossible"
        slot, _, source = self._plan.steps[columns.steps[role, row]]
        text = cells.text(row, slot)
        problem = f"not {_EXPECTED.get(source.form, 'TCP flags')}" if outcome == UNREADABLE else "impossible"
        if source.form == Form.NUMBER and outcome == UNREADABLE and "," in text:
            problem += "; --decimal comma or --decimal point says what the comma means"
        return INVALID_VALUE, f"{shortened(source.name)}: {shortened(text)!r} is {problem}"


def feed_of(layout: FeedLayout, options: FeedOptions) -> Feed | None:
    if layout.feed == VECTOR:
        return None
    return next(feed for feed in allowed_feeds(options) if feed.name == layout.feed)


def sources_of(layout: FeedLayout, options: FeedOptions) -> dict[str, list[Source]]:
    """The fields that may fill each role. A vector has a role for each feature, then one for its time."""
    feed = feed_of(layout, options)
    if feed:
        return {
            role: [
                _completed(source, role, options)
                for source in feed.sources(role)
                if not (source.unless_epoch and options.time_format == "epoch")
            ]
            for role in {**ROLES, **feed.roles}
        }
    features = {f"feature {at}": (at, Form.NUMBER) for at in layout.features}
    roles = features if layout.clock is None else {**features, "time": (layout.clock, Form.TIME)}
    return {role: [Source(".".join(layout.fields[at]), form)] for role, (at, form) in roles.items()}


def _completed(source: Source, role: str, options: FeedOptions) -> Source:
    """With what its role implies."""
    form = usual_form(role) if source.form is None else source.form
    optional = role in ROLES and ROLES[role].optional
    dated = form in (Form.TIME, Form.UNPADDED_TIME) and options.time_format != "epoch"
    return source._replace(
        form=form,
        zero_is_unset=source.zero_is_unset or optional or dated,
        words={**PROTOCOL_NUMBERS, **source.words} if role == "proto" else source.words,
        optional=source.optional or optional,
    )
