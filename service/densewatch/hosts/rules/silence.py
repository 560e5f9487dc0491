"""A service that was always in use, or an exporter that was always sending, has stopped."""

from collections.abc import Iterable, Iterator

import numpy as np

from densewatch.arrays import Array, Bools, State
from densewatch.findings import Episode, Finding, Gauge, Pattern, Severity
from densewatch.flows.addresses import address_text
from densewatch.flows.features import FIRST_EPHEMERAL_PORT
from densewatch.hosts.acceptance import Coverage
from densewatch.hosts.conversation import CONVERSATION, name_of
from densewatch.hosts.episodes import Origin, identity
from densewatch.hosts.exporters import Exporters, exporter_name
from densewatch.hosts.pauses import FULL_DAY, PAUSE_FACTOR, SHORTEST_SILENCE
from densewatch.hosts.profiles import DAY, HOUR, OFFERED, SIDE_SHIFT, Tables
from densewatch.hosts.wording import duration_text

EXPORTER_WAIT = HOUR
_STEADY_PAUSE, _FEWEST_CLIENTS, _FAILURES = HOUR, 3, 20
_DENSE_PAUSE = 60.0  # an exporter that has never paused this long needs no day of history


class Silences:
    """Looked for at intervals, since nothing arrives to show one."""

    def __init__(self, origin: Origin, sensitivity: float) -> None:
        self._origin, self._sensitivity = origin, sensitivity
        self._open: dict[
            int, tuple[float, float, int]
        ] = {}  # by id: its start, when it was raised, its reports
        self.accept(())

    def accept(self, patterns: Iterable[Pattern]) -> None:
        self._accepted = Coverage(patterns, "silence", "server")

    def check(self, tables: Tables, exporters: Exporters, age: float, now: float) -> list[Finding]:
        before, self._open, findings = self._open, {}, []
        for row, service, severity in (
            *self._exporters(exporters.rows, age),
            *self._services(tables.services.rows, age),
        ):
            one = np.zeros(1, CONVERSATION)
            one["server_hi"], one["server_lo"], one["service"], one["start"] = (
                row["a_hi"],
                row["a_lo"],
                service or 0,
                now,
            )
            if self._accepted.covers(one, np.zeros(1, np.int64))[0]:
                continue
            key = identity(int(row["a_hi"]), int(row["a_lo"]), service, float(row["seen"]))
            start, raised, reports = before.get(key, (now - (age - float(row["seen"])), now, 0))
            self._open[key] = start, raised, reports + 1
            findings.append(self._finding(key, row, service, severity, now))
        return findings

    def state(self) -> State:
        return {"open": [(key, *values) for key, values in self._open.items()]}

    def restore(self, state: State) -> None:
        self._open = {key: (start, raised, reports) for key, start, raised, reports in state["open"]}

    def _limit(self, rows: Array) -> Array:
        return np.asarray(
            np.maximum(PAUSE_FACTOR * rows["longest_pause"], SHORTEST_SILENCE) / self._sensitivity
        )

    def _are_silent(self, rows: Array, age: float) -> Bools:
        """After a day it is taken to be gone for good."""
        idle = age - rows["seen"]
        return np.asarray(
            (rows["longest_pause"] <= _STEADY_PAUSE) & (idle > self._limit(rows)) & (idle < DAY)
        )

    def _are_missed(self, rows: Array, age: float) -> Bools:
        """Where its clients try in vain, a service need not have been steady."""
        idle = age - rows["seen"]
        return np.asarray(
            (rows["failures"] * self._sensitivity >= _FAILURES) & (idle > SHORTEST_SILENCE) & (idle < DAY)
        )

    def _exporters(self, rows: Array, age: float) -> Iterator[tuple[np.void, None, Severity]]:
        needed = np.where(rows["longest_pause"] < _DENSE_PAUSE, EXPORTER_WAIT, FULL_DAY)
        named = (rows["a_hi"] | rows["a_lo"]) > 0
        if self._origin.shard == 0:
            for row in rows[self._are_silent(rows, age) & (rows["seen"] - rows["born"] >= needed) & named]:
                yield row, None, "warning"

    def _services(self, rows: Array, age: float) -> Iterator[tuple[np.void, int, Severity]]:
        steady = (rows["tag"] >> SIDE_SHIFT == OFFERED) & (rows["peers"] >= _FEWEST_CLIENTS)
        steady &= rows["seen"] - rows["born"] >= FULL_DAY
        steady &= rows["tag"] & 0xFFFF < FIRST_EPHEMERAL_PORT  # those are many services under one number
        for row in (
            rows[steady & (self._are_silent(rows, age) | self._are_missed(rows, age))] if steady.any() else ()
        ):
            # Addresses come and go, so the service is silent only if no other host has taken it over.
            others = rows[(rows["tag"] == row["tag"]) & (rows["seen"] > row["seen"] + SHORTEST_SILENCE / 2)]
            if not ((others["born"] > row["seen"] - HOUR) & (others["flows"] >= _FAILURES)).any():
                is_spare = (others["peers"] >= _FEWEST_CLIENTS).any() and row["failures"] < _FAILURES
                yield row, int(row["tag"]) & (1 << SIDE_SHIFT) - 1, "info" if is_spare else "warning"

    def _finding(
        self, key: int, row: np.void, service: int | None, severity: Severity, now: float
    ) -> Finding:
        start, raised, reports = self._open[key]
        address = exporter_name(row) if service is None else address_text(row["a_hi"], row["a_lo"])
        what = (
            f"Exporter {address} has sent nothing"
            if service is None
            else f"{address} has answered nothing on {name_of(service)}"
        )
        usual = float(row["longest_pause"])
        contrast, limit = f"; usual is up to {duration_text(usual)}", float(self._limit(np.asarray(row)))
        if service is not None and row["failures"] >= _FAILURES:
            contrast, limit = (
                f", and its clients have tried it {row['failures']:,} times",
                min(limit, SHORTEST_SILENCE),
            )
        episode = Episode(
            id=f"{key:014x}",
            rule="silence",
            measure="exporter" if service is None else "service",
            host=address,
            severity=severity,
            start=start,
            raised=raised,
            pause=2 * SHORTEST_SILENCE,
            summary=f"{what} for {duration_text(now - start)}{contrast}",
            dst_addr=address,
            top_destinations=((str(address), 0),),
            top_services=() if service is None else ((name_of(service), 0),),
            gauge=Gauge(
                "time without a flow",
                "seconds",
                limit,
                usual,
                None,
                ((start, 0.0), (now, now - start)),
            ),
        )
        # An exporter takes the services behind it along, so all that are silent together are one incident.
        keys = (f"episode {severity} {key:x}", f"silence {severity}")
        return Finding(
            id=f"{self._origin.topic}:{key:014x}:{reports}",
            topic=self._origin.topic,
            partition=self._origin.shard,
            offset=reports,
            kind="outliers",
            first_seen=start if reports == 1 else now,
            last_seen=now,
            timed=True,
            keys=keys,
            patterns=(Pattern(rule="silence", part="server", host=address, service=service),),
            flows=0,
            episode=episode,
        )
