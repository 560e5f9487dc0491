"""Runs one measure: keeps its levels, decides whether an excess is an episode, and reports episodes."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State
from densewatch.findings import SEVERITIES, Finding, Pattern
from densewatch.hosts import levels
from densewatch.hosts.acceptance import Coverage
from densewatch.hosts.census import Census
from densewatch.hosts.conversation import CONVERSATION
from densewatch.hosts.episodes import OpenEpisode, Origin, identity
from densewatch.hosts.excess import Excess
from densewatch.hosts.levels import LEVEL, RECENT, Evidence, Limits, measure_levels
from densewatch.hosts.measure import PREFIXES, Measure, Selection
from densewatch.hosts.profiles import DAY, HOUR
from densewatch.hosts.table import KEY, Table, conformed

_OWN_MARGIN, _PEER_MARGIN = 2.0, 1.0
_BUDGET, _MOST_EPISODES = 1 << 17, 4096
_FEWEST_PEERS, _PEER_QUANTILE, _AT_REST = 2, 0.9, 900.0
# A job is a short episode that comes back within a week, at about the same time of day.
_JOB_SLACK, _LONGEST_JOB, _JOB_DAYS, _JOB_RUNS = 2 * HOUR, 6 * HOUR, 7, 3

# Told the serials of conversations as they become part of an episode, with that episode's id.
Listener = Callable[[str, Ints], None]


def _worth(rows: Array) -> Floats:
    worth: Floats = np.maximum(rows["level"], rows["peak"]) / (1 + (rows["seen"].max() - rows["seen"]) / DAY)
    return np.where(rows["open"], np.inf, worth)


class Meter:
    def __init__(
        self,
        measure: Measure,
        origin: Origin,
        census: Census,
        sensitivity: float,
        warm_up: float,
        probation: float,
    ) -> None:
        self.measure, self._origin, self._census, self._probation = measure, origin, census, probation
        # Sensitivity divides the floor, and the margin that is allowed above what is usual.
        self._peer_factor = 1 + _PEER_MARGIN / sensitivity
        self._limits = Limits(
            **{
                name: float(getattr(measure, name))
                for name in ("window", "wait", "early", "pause", "spacing")
            },
            floor=measure.floor / sensitivity,
            trusted=float(measure.trusted * measure.floor),
            own_factor=1 + _OWN_MARGIN / sensitivity,
            warm_up=float(warm_up),
            learns=measure.learns,
            is_client=measure.part == "client",
            by_service=measure.by_service,
            host=PREFIXES[measure.host],
            peer=PREFIXES[measure.peer],
            lead_in=measure.lead_in,
        )
        self.table, self._evidence = Table(LEVEL, _BUDGET, _worth), Evidence.empty()
        self._counters = self._evidence.counters[0]
        self._episodes: dict[int, OpenEpisode] = {}  # by run
        self._keys = np.zeros(0, KEY)  # of their rows, in the same order
        self.listener: Listener | None = None
        self.accept((), ())

    def accept(self, accepted: Iterable[Pattern], confirmed: Iterable[Pattern]) -> None:
        self._accepted, self._confirmed = (
            Coverage(patterns, self.measure.rule, self.measure.part, self.measure.name)
            for patterns in (accepted, confirmed)
        )

    def observe(self, conversations: Array, rows: Ints, facts: Ints) -> list[Finding]:
        """`rows` are those with the facts that the measure needs."""
        if self._accepted.patterns:
            rows = rows[
                ~self._accepted.covers(conversations, rows) | self._confirmed.covers(conversations, rows)
            ]
        amounts = self.measure.amount(Selection(conversations, rows, facts, self._census))
        amounts, findings, done = amounts.astype(np.float64, copy=False), [], 0
        while done < len(rows):
            done, reason = measure_levels(
                conversations, rows, amounts, done, self._limits, self.table.slots, self._evidence
            )
            if reason == levels.FULL:
                self.table.make_room()
            elif reason == levels.DUE:
                findings += self.settle(float(conversations["age"][rows[done]]))
            elif reason == levels.CROSSED:
                findings += self._judge(
                    self.table.rows[self._counters["row"]], conversations[rows[done - 1 : done]]
                )
            if reason in (levels.CROSSED, levels.WRAPPED) and self._counters["written"] % RECENT == 0:
                for run in sorted(
                    self._episodes.keys() & self._evidence.traces["run"].tolist() if self._episodes else ()
                ):
                    self._fold(run, int(self._counters["written"]))
        return findings

    def settle(self, age: float) -> list[Finding]:
        """Report the episodes that are due by `age`, and close those that are over."""
        findings = []
        while age >= self._counters["due"] and self._episodes:
            rows, numbers = self.table.rows, self.table.numbers_of(self._keys)
            dues = rows["due"][numbers]
            if (soonest := float(dues.min())) <= age:
                row = rows[numbers[dues.argmin()]]
                if self._has_news(row):
                    findings.append(self._report(row))
                else:
                    self._close(row)
            self._counters["due"] = soonest
        if not self._episodes:
            self._counters["due"] = math.inf
        return findings

    def flush(self, *, warnings_only: bool) -> list[Finding]:
        rows = [self.table.rows[number] for number in self.table.numbers_of(self._keys)]
        return [self._report(row) for row in rows if self._has_news(row) and row["warnings"] >= warnings_only]

    def forget(self, age: float) -> None:
        rows = self.table.rows
        # One whose peak never mattered is not worth keeping once its level has faded.
        slight = self._limits.own_factor * np.maximum(
            rows["peak"], np.maximum(rows["pending"], rows["current"])
        )
        brief = (slight < self.measure.floor / 4) & (rows["episodes"] == 0)
        kept_for = np.where(brief, max(DAY, 3 * self.measure.window), 35 * DAY)
        self.table.keep((age - rows["seen"] < kept_for) | (rows["open"] > 0))

    def state(self) -> State:
        conversations, traces, counters = self._evidence
        places = np.flatnonzero(np.isin(traces["run"], self.table.rows["run"]))  # no others are read again
        return {
            "table": self.table.state(),
            "counters": counters,
            "places": places,
            "conversations": conversations.take(places),
            "traces": traces.take(places),
            "episodes": [(run, episode.state()) for run, episode in self._episodes.items()],
            "keys": self._keys,
        }

    def restore(self, state: State) -> None:
        self.table.restore(state["table"])
        self._evidence.counters[:] = conformed(state["counters"], levels.COUNTERS)
        self._evidence.conversations[state["places"]] = conformed(state["conversations"], CONVERSATION)
        self._evidence.traces[state["places"]] = conformed(state["traces"], levels.TRACE)
        self._episodes = {run: OpenEpisode.from_state(episode) for run, episode in state["episodes"]}
        self._keys = state["keys"]

    def _has_news(self, row: np.void) -> bool:
        return bool(row["sums"][0] > self._episodes[row["run"]].reported_flows)

    def _judge(self, row: np.void, first: Array) -> list[Finding]:
        """The level has passed the floor and the host's own history."""
        confirmed = self._confirmed.covers(first, np.zeros(1, np.int64))[0]
        peer_peak = self._peer_peak(row) if self.measure.learns else None
        allowance = 0.0 if confirmed else self._peer_factor * (peer_peak or 0.0)
        if row["level"] >= allowance:
            row["limit"] = max(row["limit"], allowance)
            if self._is_established_job(row) and not confirmed:
                allowance = self._limits.own_factor * row["record"]
            elif confirmed or self.measure.severity(self._excess(row, first)):
                return self._open(row, first, peer_peak)
            else:
                allowance = 2 * row["level"]  # at which it is judged again
        row["allowance"], row["current"] = allowance, max(row["current"], row["level"]) * self.measure.learns
        return []

    def _peer_peak(self, row: np.void) -> float | None:
        """What most of the host's role do on this service. With no role, it is those that share its peer."""
        rows = self.table.rows
        if row["role"]:
            alike = rows["role"] == row["role"]
        else:
            alike = (rows["b_lo"] == row["b_lo"]) & (rows["b_hi"] == row["b_hi"]) | (
                rows["a_lo"] == row["a_lo"]
            )
        peers = np.flatnonzero(
            alike & (rows["tag"] == row["tag"]) & (rows["run"] != row["run"]) & (rows["open"] == 0)
        )
        if len(peers) < _FEWEST_PEERS:
            return None
        # What they are in the middle of does not count, or the hosts of a worm would excuse each other.
        latest = np.maximum(rows["pending"][peers], rows["current"][peers])
        earlier = np.where(rows["seen"][peers] < row["seen"] - _AT_REST, latest, rows["before"][peers])
        peaks = np.maximum(rows["usual"][peers], earlier)
        return float(np.quantile(peaks, _PEER_QUANTILE, method="lower"))

    def _excess(self, row: np.void, first: Array) -> Excess:
        return Excess(
            self.measure.floor,
            self.measure.pause,
            row,
            first[0],
            self.table.rows,
            self._census,
            lambda: self._peers_of(row),
        )

    def _peers_of(self, row: np.void) -> Array:
        column = "server_lo" if self.measure.part == "client" else "client_lo"
        return np.asarray(self._evidence.conversations[column][self._evidence.traces["run"] == row["run"]])

    def _recurs(self, row: np.void) -> bool:
        days = round((row["start"] - row["job_start"]) / DAY)
        on_time = abs(row["start"] - row["job_start"] - days * DAY) <= _JOB_SLACK
        return bool(row["job_count"] and on_time and row["job_count"] <= days <= _JOB_DAYS * row["job_count"])

    def _is_established_job(self, row: np.void) -> bool:
        if row["level"] >= self._limits.own_factor * row["record"]:
            return False
        lasted = row["start"] - row["job_start"] + _JOB_SLACK >= self._probation
        return (
            self.measure.learns and self._recurs(row) and row["job_count"] + 1 >= _JOB_RUNS and bool(lasted)
        )

    def _open(self, row: np.void, first: Array, peer_peak: float | None) -> list[Finding]:
        findings = []
        if len(self._episodes) == _MOST_EPISODES:
            rows, numbers = self.table.rows, self.table.numbers_of(self._keys)
            idlest = rows[numbers[np.lexsort((rows["grown"][numbers], rows["warnings"][numbers] > 0))[0]]]
            if self._has_news(idlest):
                findings.append(self._report(idlest))
            self._close(idlest)
            self.table.evictions += 1
        key = tuple(int(row[name]) for name, _ in KEY)
        episode = OpenEpisode(identity(self.measure.id, key, round(float(row["start"]), 3)), first, peer_peak)
        recurs = self._recurs(row)
        # More of the same with one peer is one incident, at whatever hour it comes.
        goes_on = (
            self.measure.peer != "any" and row["episodes"] and row["began"] - row["closed"] < _JOB_DAYS * DAY
        )
        if not (recurs or goes_on):
            row["job"] = episode.id
        if not recurs:
            row["job_start"], row["job_count"] = row["start"], 0
        row["job_count"] += 1
        # The rise that led here teaches nothing.
        row["pending"], row["current"] = (
            min(row["pending"], row["before"]),
            min(row["current"], row["before"]),
        )
        row["open"], row["episodes"], row["surplus"] = 1, row["episodes"] + 1, 0.0
        self._episodes[int(row["run"])] = episode
        self._keys = np.append(self._keys, np.array([key], KEY))
        findings.append(self._report(row))
        self._counters["due"] = min(self._counters["due"], row["due"])
        return findings

    def _close(self, row: np.void) -> None:
        self._keys = np.delete(self._keys, list(self._episodes).index(row["run"]))
        del self._episodes[row["run"]]
        row["open"], row["level"], row["surplus"], row["record"] = (
            0,
            0.0,
            0.0,
            max(row["record"], row["highest"]),
        )
        row["closed"] = row["grown"]
        if row["grown"] - row["began"] > _LONGEST_JOB:
            row["job_count"] = 0

    def _fold(self, run: int, until: int) -> None:
        episode, evidence = self._episodes[run], self._evidence
        places = np.arange(max(episode.folded, self._counters["written"] - RECENT), until) % RECENT
        places = places[evidence.traces["run"][places] == run]
        episode.folded = max(episode.folded, until)
        if len(places):
            conversations = evidence.conversations.take(places)
            episode.take_in(conversations, evidence.traces["level"][places])
            if self.listener:
                self.listener(f"{episode.id:014x}", conversations["serial"])

    def _report(self, row: np.void) -> Finding:
        episode = self._episodes[row["run"]]
        self._fold(int(row["run"]), int(row["committed"]))
        severity = self.measure.severity(self._excess(row, episode.first)) or (
            "info" if episode.reports else "warning"
        )
        if episode.severity == "info" and (severity != "info" or not episode.reports):
            first = episode.first[0]
            episode.raised = float(max(first["now"], first["end"]) + row["grown"] - first["age"])
        row["warnings"] += severity != "info"
        episode.severity = max(episode.severity, severity, key=SEVERITIES.index)
        row["reported"], row["due"] = row["sums"][2], row["grown"] + self.measure.pause
        return episode.report(self.measure, row, self._origin, has_history=self.measure.learns)
