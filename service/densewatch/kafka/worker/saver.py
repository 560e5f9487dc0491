"""When checkpoints are taken, and in what order: findings delivered, disk written, Kafka committed."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from densewatch.errors import BrokerError, StateError
from densewatch.kafka.checkpoints import Publisher, Snapshot
from densewatch.kafka.clients import AccessError, OccasionalLog
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.worker.task import PartitionTask, Task
from densewatch.pipeline.frames import Frame

_log = logging.getLogger(__name__)
_BUSY_SHARE, _IDLE_SHARE = 0.08, 0.8  # of the worker's time that checkpoints may take
_PAUSE_SECONDS = 1.5  # without records, after which Kafka need not wait for the interval
# Bytes a second that one task's checkpoints may average, which spaces out those of a large shard.
_DISK_RATE, _KAFKA_RATE = 10e6, 1e6
_TRANSACTION_BYTES = 16 << 20
# A rebalance refuses the commit that it overtakes, which is no news. Failing again and again is.
_FAILURES_TO_REPORT = 3


class Saver:
    def __init__(
        self, options: KafkaOptions, outbox: Outbox, publisher: Publisher, membership: Callable[[], Any]
    ) -> None:
        self._options, self._outbox = options, outbox
        self._publisher, self._membership = publisher, membership
        self._in_flight: list[Task] = []
        self._credit, self._credited_at = 0.0, time.monotonic()
        self._failures_in_a_row = 0
        self._troubles = OccasionalLog(_log)
        self._frame_writer = ThreadPoolExecutor(1, "history")
        self._frames: list[tuple[Task, Future[None]]] = []

    def add_frames(self, task: PartitionTask, frames: Iterable[Frame]) -> None:
        """They are compressed and written on a thread, and are on disk before the next checkpoint."""
        self._frames += [(task, self._frame_writer.submit(task.store.history.add, frame)) for frame in frames]

    def close(self) -> None:
        self._frame_writer.shutdown()

    def save_due(self, tasks: Collection[Task], quiet_seconds: float, *, caught_up: bool) -> None:
        """Checkpoint what has waited longest, as far as the time allowed goes. Kafka is not waited for."""
        self._finish_frames()
        now = time.monotonic()
        passed, self._credited_at = now - self._credited_at, now
        share = _IDLE_SHARE if quiet_seconds > passed / 2 else _BUSY_SHARE
        self._credit = min(self._credit + passed * share, min(passed, 1.0) * share)
        if self._publisher.is_over():
            self._finish_publishing()
        interval, outgoing = self._options.checkpoint_interval, dict[Task, Snapshot]()
        room = 0 if self._in_flight else _TRANSACTION_BYTES
        pause = 0.0 if quiet_seconds > _PAUSE_SECONDS else interval
        due = {task for task in tasks if _is_due_in_kafka(task, now, pause)} if room else set()

        def turn(task: Task) -> tuple[bool, bool, float]:
            """Kafka's copies come first, lest those on disk use up all the time."""
            return task not in due, not _urgent(task), task.published_at if task in due else task.packed_at

        for task in sorted(tasks, key=turn):
            publish = room > 0 and task in due
            least = max(task.packed_bytes / _DISK_RATE, 0.0 if caught_up else interval)
            save = task.saved != task.progress and now - task.packed_at >= least
            if self._credit > 0 and (publish or save):
                if not self._outbox.confirm(self._options.broker_timeout / 2):
                    _note_failure(task for task in tasks if task.published != task.progress)
                    return
                started = time.monotonic()
                snapshot = self._write(task, durable=publish)
                self._credit -= time.monotonic() - started
                if publish:
                    outgoing[task] = snapshot
                    room -= len(snapshot.packed)
        self._start_publishing(outgoing, tasks)

    def save_all(self, tasks: Collection[Task]) -> None:
        """Before giving the partitions up. If a step fails, their next owner reads some records again."""
        self._finish_frames()
        if not self._outbox.confirm(self._options.broker_timeout):
            _log.warning("Kafka has not confirmed the last findings, so their records will be read again")
            return
        pending = [task for task in tasks if not task.saved == task.published == task.progress]
        for task in pending:
            self._write(task, durable=True)  # packed again below, since all at once could fill the memory
        deadline = time.monotonic() + self._options.broker_timeout
        self._finish_publishing()
        failures = 0
        while unpublished := [task for task in pending if task.published != task.progress]:
            if failures == 2 or time.monotonic() > deadline:
                _log.warning("the last checkpoints of %d partitions are not in Kafka", len(unpublished))
                return
            outgoing, room = {}, _TRANSACTION_BYTES
            for task in unpublished:
                if room > 0:
                    outgoing[task] = task.snapshot()
                    room -= len(outgoing[task].packed)
            self._start_publishing(outgoing, tasks)
            if self._finish_publishing():
                deadline = time.monotonic() + self._options.broker_timeout
            else:
                failures += 1

    @contextmanager
    def writing(self, task: Task, what: str) -> Iterator[None]:
        """A disk that fails does not stop the stream, for Kafka holds all that matters."""
        # Checkpoints are tried again. Of the rest, any write that works ends the problem, or that of a rare
        # one would stand for ever.
        kind = what if what == "checkpoints" else "disk"
        try:
            yield
            task.problems.pop(kind, None)
        except (OSError, StateError) as error:
            task.problems[kind] = f"cannot write its {what} to disk: {error}"
            self._troubles.warning(
                what, "cannot write %s to disk (%s); going on with Kafka's copy. Free some space", what, error
            )

    def _finish_frames(self) -> None:
        frames, self._frames = self._frames, []
        for task, written in frames:
            with self.writing(task, "history"):
                written.result()

    def _write(self, task: Task, *, durable: bool) -> Snapshot:
        # Only what also goes to Kafka is flushed to the device. The rest is soon replaced.
        snapshot = task.snapshot()
        if task.saved != snapshot.progress or durable:
            task.saved = None
            with self.writing(task, "checkpoints"):
                task.store.write_packed(snapshot.progress, snapshot.packed, durable=durable)
                task.saved, task.checkpointed_at = snapshot.progress, time.time()
            task.checkpoint_failures += "checkpoints" in task.problems
        return snapshot

    def _start_publishing(self, outgoing: dict[Task, Snapshot], tasks: Collection[Task]) -> None:
        if outgoing:
            notes = {task.place: task.note for task in tasks if task.note}
            self._publisher.start(list(outgoing.values()), self._membership(), notes)
            self._in_flight = list(outgoing)

    def _finish_publishing(self) -> bool:
        if not self._in_flight:
            return True
        sent, self._in_flight = self._in_flight, []
        try:
            notes = self._publisher.finish()
        except AccessError:
            raise
        except BrokerError as error:
            self._failures_in_a_row += 1
            _note_failure(sent)
            _log.debug("%s", error)
            if self._failures_in_a_row >= _FAILURES_TO_REPORT:
                self._troubles.warning("kafka", "%s; retrying", error)
                for task in sent:
                    task.checkpoint_failures += 1
                    task.problems["kafka"] = str(error)
            return False
        self._failures_in_a_row = 0
        for task in sent:
            task.note, task.published_at, task.failing_since = notes[task.place], time.monotonic(), None
            task.failing_seconds = 0.0
            task.problems.pop("kafka", None)
        return True


def _note_failure(tasks: Iterable[Task]) -> None:
    for task in tasks:
        task.failing_since = task.failing_since or time.monotonic()
        task.failing_seconds = time.monotonic() - task.failing_since


def _is_due_in_kafka(task: Task, now: float, pause: float) -> bool:
    has_waited = now - task.published_at >= max(pause, task.packed_bytes / _KAFKA_RATE)
    return task.published != task.progress and (has_waited or _urgent(task))


def _urgent(task: Task) -> bool:
    """Kafka has nothing on the partition, or does not know at which offset a command took effect."""
    return task.published is None or task.published[:2] != task.progress[:2]
