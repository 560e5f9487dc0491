"""When a partition tells the merge that it has caught up with its input."""

import time
from collections.abc import Collection

from densewatch.kafka.outbox import Outbox
from densewatch.kafka.worker.task import PartitionTask
from densewatch.kafka.worker.watch import TopicWatch
from densewatch.pipeline.merge import QUIET_SECONDS

IDLE_MARKER_SECONDS = 10.0  # between markers that no flow waits for
# A producer's batches reach their partitions at slightly different times, so a marker claims that much less.
_PRODUCER_SKEW = 0.5


def send_markers(tasks: Collection[PartitionTask], watch: TopicWatch, outbox: Outbox) -> None:
    if not outbox.takes_markers():
        return
    (ends, asked_at), now = watch.ends, time.monotonic()
    for task in tasks:
        idle = (
            task.holds_vectors or now - watch.grown_at[task.store.topic] > QUIET_SECONDS + IDLE_MARKER_SECONDS
        )
        is_due = abs(asked_at - _PRODUCER_SKEW - task.marked_at) > idle * IDLE_MARKER_SECONDS
        if is_due and task.place in ends and task.has_read(ends[task.place]):
            outbox.send_block(task.place, task.log, task.marker(asked_at - _PRODUCER_SKEW))


def send_last_markers(tasks: Collection[PartitionTask], outbox: Outbox) -> bool:
    """As a worker stops. False, and none is sent, unless all its partitions have caught up."""
    if not all(task.end_offset is not None and task.has_read(task.end_offset) for task in tasks):
        return False
    for task in tasks:
        outbox.send_block(task.place, task.log, task.marker(time.time()))
    return True
