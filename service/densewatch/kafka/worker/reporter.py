"""What a worker tells the outside about itself: status, stalls, and the heartbeat that probes look at."""

import logging
import time
from collections.abc import Collection

from densewatch.kafka.clients import OccasionalLog
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.worker.saver import Saver
from densewatch.kafka.worker.task import PartitionTask, Task
from densewatch.kafka.worker.watch import TopicWatch
from densewatch.state.directory import StateDirectory

_log = logging.getLogger(__name__)
_IDLE_REPORT_SECONDS = 4.0
_TIMEOUTS_TO_STALL = 3
_OUTAGE_SECONDS = 10.0  # without an answer from any broker


class Reporter:
    def __init__(
        self,
        options: KafkaOptions,
        state: StateDirectory,
        watch: TopicWatch,
        outbox: Outbox,
        saver: Saver,
    ) -> None:
        self._state, self._watch, self._outbox = state, watch, outbox
        self._saver = saver
        self.stall_seconds = _TIMEOUTS_TO_STALL * options.broker_timeout
        self._checked_at = time.monotonic()
        self._troubles = OccasionalLog(_log)

    def note_heartbeat(self, *, stalled: bool) -> None:
        """It is held back during a stall, unless Kafka is down, when a restart would not help."""
        if not stalled or time.monotonic() - self._watch.answered_at > _OUTAGE_SECONDS:
            self._state.note_heartbeat()

    def check_progress(self, tasks: Collection[Task], *, caught_up: bool) -> None:
        now = time.monotonic()
        passed, self._checked_at = min(now - self._checked_at, 1.0), now  # the rest went on work
        for task in tasks:
            awaited = task.awaited()
            task.unread_seconds = task.unread_seconds + passed * caught_up if awaited else 0.0
            was_stalled, task.stall = task.stall, None
            if task.failing_seconds > self.stall_seconds:
                task.stall = "stalled: Kafka does not take its results and checkpoints"
            elif awaited and task.unread_seconds > self.stall_seconds + task.usual_silence:
                task.stall = f"stalled: {awaited}"
            if task.stall:
                self._troubles.warning(task.stall, "%s/%d is %s", *task.place, task.stall)
            elif was_stalled:
                _log.info("%s/%d makes progress again", *task.place)
        self.note_heartbeat(stalled=any(task.stall for task in tasks))

    def report(self, tasks: Collection[Task]) -> None:
        now, statuses = time.monotonic(), []
        for task in tasks:
            overdue = now - task.reported_at > _IDLE_REPORT_SECONDS
            if overdue and not task.store.progress():
                task.saved = None  # its files were deleted
            news = task.news(), task.saved, len(task.problems), task.stall
            if news != task.reported or overdue:
                task.reported, task.reported_at = news, now
                statuses.append(task.status())
                with self._saver.writing(task, "status"):
                    task.store.write_status(statuses[-1])
            if isinstance(task, PartitionTask) and task.rejected_share > 0.5:
                last = task.pipeline.tally.latest_rejected[-1]
                message = "most records of %s are rejected (%s: %s)"
                self._troubles.warning(task.store.topic, message, task.store.topic, last.reason, last.detail)
        self._outbox.send_statuses(statuses)
