"""Which alert each record belongs to, for the last column of records.csv."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.findings import Finding
from densewatch.hosts.stage import HostStage
from densewatch.pipeline.partition import Outcome
from densewatch.pipeline.topic import TopicPipeline

_CHUNK_BYTES, _WAITING_VECTORS = 1 << 22, 20_000


class Membership:
    """Records are known by their number in the input, and a conversation by that of its first record."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._joined = scratch  # the number of each record that joined another's conversation, and that one's
        self._members: dict[str, list[Ints]] = defaultdict(list)  # by episode, or by finding for vectors
        self._findings: dict[str, Finding] = {}
        self._count = 0
        self._unreported: tuple[Ints, Floats] | None = None  # outlying vectors

    def follow(self, pipeline: TopicPipeline) -> None:
        """Call it before the first flow."""
        for shard in pipeline.shards:
            shard.stage = HostStage(shard.options, shard.topic, shard.number)
            shard.stage.listen(lambda episode, numbers: self._members[episode].append(numbers.copy()))
            if shard.number == 0:
                shard.stage.pairing_listener = self._note_joined

    def note(self, outcome: Outcome) -> None:
        if not outcome.batch.holds_flows and outcome.outliers.any():
            rows = np.flatnonzero(outcome.outliers)
            numbers, vectors = self._unreported or (rows[:0], outcome.features[:0])
            self._unreported = (
                np.concatenate([numbers[-_WAITING_VECTORS:], self._count + rows]),
                np.concatenate([vectors[-_WAITING_VECTORS:], outcome.features[rows]]),
            )
        self._count += len(outcome.batch)

    def note_findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._findings[finding.episode.id if finding.episode else finding.id] = finding
            if self._unreported and finding.patterns:
                (numbers, vectors), box = self._unreported, finding.patterns[0]
                inside = np.flatnonzero(((box.low <= vectors) & (vectors <= box.high)).all(axis=1))
                self._members[finding.id].append(numbers[inside])
                self._unreported = np.delete(numbers, inside), np.delete(vectors, inside, axis=0)

    def fill_in(self, records: Path, alert_of: Callable[[Finding], str | None]) -> None:
        """Each line of the file ends in an empty cell so far. A graver alert takes a record from another."""
        gravest_last = sorted(self._members.keys() & self._findings.keys(), key=self._gravity)
        alerts = [(alert, name) for name in gravest_last if (alert := alert_of(self._findings[name]))]
        if not alerts:
            return
        places = np.full(self._count + 1, -1, np.int32)  # the header is line 0
        for place, (_, name) in enumerate(alerts):
            places[1 + np.concatenate(self._members[name])] = place
        self._joined.seek(0)
        while chunk := self._joined.read(_CHUNK_BYTES):
            numbers, firsts = 1 + np.frombuffer(chunk, np.int64).reshape(-1, 2).T
            places[numbers] = places[firsts]
        cells, done = [alert.encode() for alert, _ in alerts], 0
        with records.open("rb") as source, records.with_suffix(".filled").open("wb") as target:
            while text := source.read(_CHUNK_BYTES) + source.readline():
                ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
                here, start = places[done : done + len(ends)], 0
                for end, place in zip(ends[here >= 0].tolist(), here[here >= 0].tolist(), strict=True):
                    target.write(text[start:end] + cells[place])
                    start = end
                target.write(text[start:])
                done += len(ends)
        records.with_suffix(".filled").replace(records)

    def _gravity(self, name: str) -> tuple[bool, str]:
        episode = self._findings[name].episode
        return bool(episode and episode.severity != "info"), name

    def _note_joined(self, numbers: Ints, firsts: Ints) -> None:
        self._joined.write(np.column_stack([numbers, firsts])[numbers != firsts].tobytes())
