"""The host stage: flows in the order of the stream; findings about home hosts out.

Its state is a function of its settings and its input in order, however that is cut into batches.
"""

import logging
import math
from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec
import numpy as np

from densewatch.arrays import Array, Ints, State
from densewatch.clock import Clock, Ticks
from densewatch.findings import Finding, Pattern
from densewatch.hosts.activity import Activity
from densewatch.hosts.arrivals import Arrivals
from densewatch.hosts.census import Census
from densewatch.hosts.conversation import Fact
from densewatch.hosts.episodes import Origin
from densewatch.hosts.exporters import Exporters, clock_notice
from densewatch.hosts.home import Home
from densewatch.hosts.meter import Listener, Meter
from densewatch.hosts.options import HostOptions
from densewatch.hosts.ordering import Ordered, Ordering
from densewatch.hosts.pairing import LONGEST_WAIT, Pairing
from densewatch.hosts.pauses import FULL_DAY
from densewatch.hosts.profiles import DAY, HOUR, Profiles
from densewatch.hosts.roles import Roles
from densewatch.hosts.rules import MEASURES
from densewatch.hosts.rules.silence import EXPORTER_WAIT, Silences
from densewatch.hosts.status import HostStatus
from densewatch.jit import lean
from densewatch.versions import Format

_log = logging.getLogger(__name__)
_FORMAT = Format("host stage")
_TICK, _PAUSE, _MOST_FLOWS = 900.0, 10.0, 8192
_LONGEST_GAP = 600.0  # by which a gap ages the network, so that an outage of the feed is nobody's silence
_OURS = Fact.CLIENT_OURS | Fact.SERVER_OURS


class _Component(Protocol):
    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class HostStage:
    def __init__(self, options: HostOptions, topic: str, shard: int = 0) -> None:
        self.options, self._origin = options, Origin(topic, shard)
        self._patterns: tuple[list[Pattern], list[Pattern]] = [], []
        self._ordering = Ordering()
        self._reported_clocks: set[str] = set()
        # Told each flow's serial, and that of its conversation.
        self.pairing_listener: Callable[[Ints, Ints], None] | None = None
        self._begin()

    @property
    def age(self) -> float:
        """For how many seconds the network has been watched."""
        return self._clock.elapsed

    @property
    def now(self) -> float:
        return self._clock.calendar

    def process(self, arrivals: Arrivals) -> list[Finding]:
        return self._take(self._ordering.add(arrivals))

    def advance(self, stream_time: float) -> list[Finding]:
        """Let time pass with no flow."""
        if not (self._ordering.count and stream_time > 0):
            return []
        findings = self._take(self._ordering.advance(stream_time), stream_time)
        if self.age - self._exporters.rows["seen"].max(initial=0.0) >= _PAUSE:
            # The stream may have ended, and then no later flow would bring the last counts out.
            findings += [finding for meter in self._meters for finding in meter.flush(warnings_only=True)]
        return findings

    def flush(self) -> list[Finding]:
        """At the end of the input: take in what still waits, and report what is unreported."""
        findings = []
        for _ in range(2):  # the flows that waited for their turn may then wait for their other halves
            findings += self.advance(self._ordering.latest + LONGEST_WAIT + 1)
        if self.age:
            self.roles.cluster(self.profiles.tables, self.age)
        return findings + [finding for meter in self._meters for finding in meter.flush(warnings_only=False)]

    def accept(self, patterns: Iterable[Pattern], confirmed: Iterable[Pattern] = ()) -> None:
        """Replace the behaviour that is accepted, and that which may never become usual."""
        before, self._patterns = set(self._patterns[0]), (list(patterns), list(confirmed))
        if before.difference(self._patterns[0]):
            self.profiles.refresh(self.age)
        accepted = [*self._patterns[0], *self.options.excepted()]
        self._silences.accept(accepted)
        for meter in self._meters:
            meter.accept(accepted, self._patterns[1])

    def relearn(self) -> None:
        self._begin(self.roles.serial)  # so that no new role takes the name that an old one was given

    def listen(self, listener: Listener) -> None:
        for meter in self._meters:
            meter.listener = listener

    def status(self) -> HostStatus:
        warm_up = self.options.warm_up_seconds
        waits = {measure.rule: warm_up for measure in MEASURES} | {"silence": EXPORTER_WAIT}
        longest = sorted((max(measure.wait, warm_up), measure.rule) for measure in MEASURES)
        partly = {rule: wait for wait, rule in longest} | {"silence": FULL_DAY}
        evictions = {name: table.evictions for name, table in self.profiles.tables._asdict().items()}
        return HostStatus(
            stream_time=None if math.isnan(self.now) else self.now,
            hosts=len(self.profiles.tables.hosts.rows),
            home_networks=self._home.networks,
            inactive_rules={rule: wait - self.age for rule, wait in waits.items() if wait > self.age},
            learning_rules={rule: wait - self.age for rule, wait in partly.items() if wait > self.age},
            evictions=evictions | {"rules": sum(meter.table.evictions for meter in self._meters)},
            clock_errors=self._exporters.clock_errors(),
        )

    def state(self) -> State:
        """It shares memory with the stage, so pack it at once."""
        patterns = msgspec.to_builtins(self._patterns)
        components = {name: part.state() for name, part in self._components().items()}
        return _FORMAT.stamp(
            {"ticks": self._ticks, "patterns": patterns, "clock": self._clock.state()} | components
        )

    def restore(self, state: State) -> None:
        """A component that is missing starts fresh, and one that this release lacks is passed over."""
        state = _FORMAT.upgrade(state)
        self._ticks = state["ticks"]
        self._clock.restore(state["clock"])
        self.accept(*msgspec.convert(state["patterns"], list[list[Pattern]]))
        for name, part in self._components().items():
            if name in state:
                part.restore(state[name])

    def _components(self) -> dict[str, _Component]:
        return {
            **{meter.measure.id: meter for meter in self._meters},
            "ordering": self._ordering,
            "pairing": self._pairing,
            "exporters": self._exporters,
            "home": self._home,
            "profiles": self.profiles,
            "roles": self.roles,
            "activity": self.activity,
            "census": self._census,
            "silence": self._silences,
        }

    def _begin(self, first_role: int = 0) -> None:
        options, origin = self.options, self._origin
        self._clock, self._pairing = Clock(window=1, tolerance=math.inf, longest_gap=_LONGEST_GAP), Pairing()
        self._home = Home(options.home_networks, origin.shard, options.host_shards)
        self._exporters, self.profiles, self._census = (
            Exporters(),
            Profiles(options.warm_up_seconds),
            Census(),
        )
        self.roles = Roles(origin.shard, options.host_shards, first_role)
        self.activity = Activity(self.profiles.tables.hosts)
        self._silences, self._ticks = Silences(origin, options.sensitivity), 0
        learning = options.sensitivity, options.warm_up_seconds, options.probation_seconds
        # What concerns the whole network is the first shard's.
        measures = [measure for measure in MEASURES if measure.needs & _OURS or origin.shard == 0]
        self._meters = [Meter(measure, origin, self._census, *learning) for measure in measures]
        self._selectors = np.array([(m.needs, m.needs_one_of, m.unless) for m in measures], np.int64)
        self.accept(*self._patterns)

    def _take(self, ordered: Ordered, until: float = -math.inf) -> list[Finding]:
        """Periodic work is done at fixed ages of the network, between the flows on either side."""
        flows, origins, times = ordered
        ages, times = self._clock.advance(np.append(times, until) if until > 0 else times)
        findings, done = [], 0
        while done < len(ages):
            tick = (self._ticks + 1) * _TICK
            end = min(int(np.searchsorted(ages, tick)), done + _MOST_FLOWS)
            is_due = end < len(ages) and ages[end] >= tick
            age, now = (tick, times[end] - ages[end] + tick) if is_due else (ages[end - 1], times[end - 1])
            rows = slice(done, min(end, len(flows)))
            self._exporters.correct(flows[rows], ages[rows])
            conversations, joined = self._pairing.pair(
                flows[rows], origins[rows], Ticks(ages[rows], times[rows]), float(now), float(age)
            )
            if self.pairing_listener:
                self.pairing_listener(origins["serial"][rows], joined)
            findings += self._observe(conversations, float(age))
            if is_due:
                findings += self._tick(float(now), tick)
            done = end
        self._log_wrong_clocks()
        return findings

    def _observe(self, conversations: Array, age: float) -> list[Finding]:
        self._home.place(conversations)
        for part in self.activity.by_hour(conversations):
            self.profiles.learn(part)
        facts, findings = np.ascontiguousarray(conversations["facts"]), []
        rows, counts = (
            np.empty((len(self._meters), len(facts) + 1), np.int64),
            np.zeros(len(self._meters), np.int64),
        )
        _select(facts, self._selectors, rows, counts)
        for meter, selected, count in zip(self._meters, rows, counts.tolist(), strict=True):
            if count:
                findings += meter.observe(conversations, selected[:count], facts)
            findings += meter.settle(age)
        return findings

    def _tick(self, now: float, age: float) -> list[Finding]:
        self._ticks += 1
        if age % DAY == 0:
            self.profiles.forget(age)
            for meter in self._meters:
                meter.forget(age)
        self.roles.update(self.profiles.tables, age)
        if age % HOUR == 0:
            self._home.drop_doubtful()
            self._census.take(self.profiles.tables, age)
        return self._silences.check(self.profiles.tables, self._exporters, age, now)

    def _log_wrong_clocks(self) -> None:
        if self._exporters.rows["error"].any():
            for exporter, error in self._exporters.clock_errors().items():
                if exporter not in self._reported_clocks:
                    self._reported_clocks.add(exporter)
                    _log.warning("%s", clock_notice(exporter, error))


@lean
def _select(facts: Ints, selectors: Array, rows: Array, counts: Ints) -> None:
    """The conversations that have the facts that each measure needs."""
    for measure in range(len(selectors)):
        needs, one_of, unless = selectors[measure, 0], selectors[measure, 1], selectors[measure, 2]
        count = 0
        for row in range(len(facts)):
            rows[measure, count] = row
            count += (facts[row] & (needs | unless) == needs) & ((one_of == 0) | (facts[row] & one_of != 0))
        counts[measure] = count
