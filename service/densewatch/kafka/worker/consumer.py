"""The worker: a member of the consumer group, with a pipeline for each partition that it is given."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from densewatch.arrays import Ints
from densewatch.errors import BrokerError, SettingsError, StateError
from densewatch.findings import Finding
from densewatch.flows.schema import FLOW
from densewatch.kafka.checkpoints import Publisher
from densewatch.kafka.clients import (
    ASSIGNMENT_STRATEGY,
    AccessError,
    ClientConfig,
    Clients,
    OccasionalLog,
    explained,
)
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.topics import Place, StateTopics
from densewatch.kafka.worker.allocator import MANY_PARTITIONS, spare_memory
from densewatch.kafka.worker.batches import by_partition, separate_errors
from densewatch.kafka.worker.compiling import CompilationAbandoned, between_compiler_passes
from densewatch.kafka.worker.markers import send_last_markers, send_markers
from densewatch.kafka.worker.recovery import Recovery
from densewatch.kafka.worker.reporter import Reporter
from densewatch.kafka.worker.saver import Saver
from densewatch.kafka.worker.shard_task import ShardTask
from densewatch.kafka.worker.task import PartitionTask, Task
from densewatch.kafka.worker.turns import Turns
from densewatch.kafka.worker.watch import TopicWatch
from densewatch.pipeline.commands import Command, Silence
from densewatch.pipeline.partition import Outcome
from densewatch.state.directory import StateDirectory

_log = logging.getLogger(__name__)
# Messages are decoded a few at a time, while they are in the processor's cache. Their records are processed
# in rounds, so that a partition's tables come into the cache once for many.
BATCH_MESSAGES, BATCH_SECONDS = 2_000, 0.1
_ROUND_RECORDS = 32_000
_ENOUGH_RECORDS = 8_000  # with so many a round waits for no more, since they can be fetched while it works
_TICK_SECONDS = 0.7  # between rounds of commands, checkpoints, markers and status
_SHARD_SECONDS = 0.5  # that a shard may work at a stretch
# A fetch grows tenfold in memory once it is decompressed and split up.
CONSUMER_SETTINGS: ClientConfig = {
    "queued.min.messages": 16_000,
    "queued.max.messages.kbytes": 12_288,
    "fetch.max.bytes": 1 << 20,
    "fetch.queue.backoff.ms": 5,
    "fetch.wait.max.ms": 100,  # a partition that is resumed waits for the fetch that is under way
    "topic.metadata.refresh.interval.ms": 3000,
}
# The shortest session that brokers allow by default, since a killed worker's partitions wait that long.
# Heartbeats come from librdkafka's own thread, so compiling kernels cannot miss one.
_CLASSIC_GROUP_SETTINGS = {
    "group.protocol": "classic",
    "partition.assignment.strategy": ASSIGNMENT_STRATEGY,
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
}
_INCURABLE = (KafkaError.INVALID_SESSION_TIMEOUT, KafkaError.INCONSISTENT_GROUP_PROTOCOL)


class Worker:
    def __init__(
        self,
        clients: Clients,
        state: StateDirectory,
        watch: TopicWatch,
        outbox: Outbox,
        recovery: Recovery,
        stopping: Callable[[], bool],
    ) -> None:
        self._clients, self._options, self._state, self._watch = clients, clients.options, state, watch
        self._outbox, self._recovery, self._stopping = outbox, recovery, stopping
        self._tasks: dict[Place, PartitionTask] = {}
        self._shards: dict[Place, ShardTask] = {}  # by the place of their partitions
        self._just_released: set[Place] = set()
        self._commands: list[Command] = []
        self._troubles = OccasionalLog(_log)
        group = (
            {} if (clients.setting("group.protocol") or "").lower() == "consumer" else _CLASSIC_GROUP_SETTINGS
        )
        self._consumer = clients.consumer(CONSUMER_SETTINGS | group, {"auto.offset.reset": "error"})
        self._turns = Turns(self._consumer)
        publisher = Publisher(clients, StateTopics.of(self._options.group).checkpoints)
        self._saver = Saver(self._options, outbox, publisher, self._consumer.consumer_group_metadata)
        self._reporter = Reporter(self._options, state, watch, outbox, self._saver)

    def run(self) -> None:
        topics = self._options.topic
        self._consumer.subscribe(list(topics), self._on_assign, self._on_revoke, self._on_lost)
        _log.info("joining group %s to read %s", self._options.group, ", ".join(topics))
        ticked_at = active_at = time.monotonic()
        try:
            while not self._stopping():
                read, caught_up = self._read(0 if self._run_shards() else BATCH_SECONDS)
                active_at = time.monotonic() if read else active_at
                if (now := time.monotonic()) - ticked_at >= _TICK_SECONDS:
                    self._tick(now - active_at, caught_up=caught_up)
                    ticked_at = now
            self._finish_shards()
            self._release(list(self._tasks))
        finally:
            # After a failure a pipeline may be halfway through a batch, so closing must not save it.
            self._drop(list(self._tasks))
            self._stopping = lambda: True
            self._clients.close(self._consumer)
            self._saver.close()

    def _read(self, seconds: float) -> tuple[int, bool]:
        """One round. Returns how much it took, as `_decode` counts, and whether no more was waiting."""
        deadline, read, errors, drained = time.monotonic() + seconds, 0, list[Message](), False
        while not (drained or errors) and read < _ROUND_RECORDS:
            messages = self._poll(max(deadline - time.monotonic(), 0) * (read < _ENOUGH_RECORDS))
            drained = len(messages) < BATCH_MESSAGES
            records, errors = separate_errors(messages)
            read += sum(self._decode(*run) for run in by_partition(records, self._options.topic))
        if seconds and read < BATCH_MESSAGES:  # those whose turn it is have little to give
            self._turns.resume()
        self._process(list(self._tasks))
        for message in errors:
            self._handle_error(message)
        return read, drained and read < _ENOUGH_RECORDS

    def _poll(self, seconds: float) -> list[Message]:
        self._just_released.clear()
        if self._outbox.congested:  # the backlog waits in Kafka, not in memory
            self._outbox.confirm(BATCH_SECONDS)
            return []
        try:
            messages = self._consumer.consume(BATCH_MESSAGES, seconds)
        except KafkaException as failure:
            raise explained(failure.args[0], f"stay in group {self._options.group}") from None
        # A partition that went and came back within the poll may have messages from both times in it.
        for place in self._just_released & self._tasks.keys():
            self._reposition(self._tasks[place])
        return messages

    def _decode(self, place: Place, values: Sequence[bytes | None], offsets: Ints) -> int:
        """Returns the number of messages or, where they are large, of flows that would take their memory."""
        task = self._tasks.get(place)
        if task is None or place in self._just_released:
            return len(values)
        if offsets[0] < task.next_offset:
            raise self._recovery.log_was_cut(task)
        self._turns.note(place)
        with self._compiling_for(place):
            task.decode(values, offsets)
            return max(len(values), task.decoded[-1].nbytes // FLOW.itemsize)
        return len(values)

    def _process(self, places: Sequence[Place]) -> None:
        for task in filter(None, map(self._tasks.get, places)):
            if task.decoded:
                with self._compiling_for(task.place):
                    self._hand_on(task, task.process())

    @contextmanager
    def _compiling_for(self, place: Place) -> Iterator[None]:
        try:
            with between_compiler_passes(self._while_compiling):
                yield
        except CompilationAbandoned:
            self._drop([place])  # halfway through a batch, so its last checkpoint stands

    def _hand_on(self, task: PartitionTask, outcome: Outcome) -> None:
        self._outbox.send_rejections(task.place, outcome.batch.rejections)
        if block := task.block_of(outcome):
            self._outbox.send_block(task.place, task.log, block)
        self._emit(task, outcome.findings)
        self._saver.add_frames(task, outcome.frames)

    def _run_shards(self) -> bool:
        """True if any has more to do."""
        more = False
        for place, task in list(self._shards.items()):
            deadline = time.monotonic() + _SHARD_SECONDS
            try:
                with between_compiler_passes(self._while_compiling):
                    while not self._outbox.congested and (findings := task.step()) is not None:
                        self._emit(task, findings)
                        if time.monotonic() > deadline:
                            more = True
                            break
            except CompilationAbandoned:
                self._shards.pop(place).close()  # halfway through a step, so its last checkpoint stands
        return more

    def _finish_shards(self) -> None:
        """A worker that has read all its input leaves no alert for its next start to raise."""
        self._find_ends()
        if not send_last_markers(self._tasks.values(), self._outbox):
            return
        deadline = time.monotonic() + 2 * _SHARD_SECONDS
        while time.monotonic() < deadline and not all(
            shard.has_merged(task) for shard in self._shards.values() for task in self._tasks.values()
        ):
            self._run_shards()
            time.sleep(0.01)

    def _emit(self, task: Task, findings: list[Finding]) -> None:
        if findings:
            self._outbox.send_findings(findings)
            with self._saver.writing(task, "findings"):  # if this fails, the mirror brings them back
                self._state.journal.add_findings(findings)

    def _while_compiling(self) -> None:
        self._state.note_heartbeat()
        if self._stopping():
            raise CompilationAbandoned

    def _tick(self, quiet_seconds: float, *, caught_up: bool) -> None:
        tasks = [*self._tasks.values(), *self._shards.values()]
        self._check_topic_ids()
        self._apply_commands(tasks)
        self._find_ends()
        self._turns.rotate([p for p, task in self._tasks.items() if task.awaited() and not caught_up])
        send_markers(self._tasks.values(), self._watch, self._outbox)
        # Status comes last, so that whoever sees a stream's final offset finds its checkpoint too.
        self._saver.save_due(tasks, quiet_seconds, caught_up=caught_up)
        self._reporter.check_progress(tasks, caught_up=caught_up)
        self._reporter.report(tasks)
        if len(self._tasks) >= MANY_PARTITIONS:
            spare_memory()

    def _find_ends(self) -> None:
        places, asked = [TopicPartition(*place) for place in self._tasks], self._watch.ends.offsets
        for task, position in zip(
            self._tasks.values(), places and self._consumer.position(places), strict=True
        ):
            task.position, task.partition_count = (
                position.offset,
                self._watch.facts[position.topic].partitions,
            )
            fetched = self._consumer.get_watermark_offsets(position, cached=True)[1]
            if (end := max(fetched, asked.get(task.place, -1))) >= 0:
                task.end_offset = task.pipeline.offset if task.has_read(end) else end

    def _check_topic_ids(self) -> None:
        for (topic, _), task in self._tasks.items():
            if task.topic_id != self._watch.facts[topic].id:
                raise self._recovery.recreated(task.place)

    def _apply_commands(self, tasks: Sequence[Task]) -> None:
        try:
            self._commands = [
                c for c in self._state.journal.commands() if c.topic and not isinstance(c, Silence)
            ]
        except StateError as error:
            self._troubles.warning("commands", "%s", error)
        for task in tasks:
            task.apply(self._commands)

    def _handle_error(self, message: Message) -> None:
        error = message.error() or KafkaError(KafkaError.UNKNOWN)
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            if task := self._tasks.get((message.topic() or "", message.partition() or 0)):
                self._return_to_the_log(task)
        elif error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:  # which the watch reports
            failure = explained(
                error, f"read {', '.join(self._options.topic)} in group {self._options.group}"
            )
            if error.code() in _INCURABLE:
                raise SettingsError(f"{failure}: change that with --kafka-setting, or use another --group")
            if error.fatal() or isinstance(failure, AccessError):
                raise failure
            self._troubles.warning(error.code(), "%s; retrying", failure)

    def _return_to_the_log(self, task: PartitionTask) -> None:
        """The offset that the task needs is not in its partition."""
        with self._tolerating_outage():  # after which the same error comes again
            self._watch.refresh()
            self._check_topic_ids()
            self._recovery.return_to_the_log(task)
        self._reposition(task)

    def _reposition(self, task: PartitionTask) -> None:
        self._turns.resume()
        # Unlike a seek, this also works on a partition whose fetcher an error has stopped.
        self._consumer.incremental_unassign([TopicPartition(*task.place)])
        self._consumer.incremental_assign([TopicPartition(*task.place, task.pipeline.offset)])

    @contextmanager
    def _tolerating_outage(self) -> Iterator[None]:
        try:
            yield
        except AccessError:
            raise
        except BrokerError as error:
            self._troubles.warning("outage", "%s; retrying", error)
            time.sleep(0.2)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        places = [(partition.topic, partition.partition) for partition in partitions]
        started = time.monotonic()
        while places and places[0] not in self._tasks and not self._stopping():
            with self._tolerating_outage():
                self._restore(places)
            self._reporter.note_heartbeat(stalled=time.monotonic() - started > self._reporter.stall_seconds)
        offsets = {place: task.pipeline.offset for place, task in self._tasks.items()}
        consumer.incremental_assign([TopicPartition(*place, offsets.get(place, 0)) for place in places])

    def _restore(self, places: Sequence[Place]) -> None:
        self._watch.refresh()
        if unknown := {topic for topic, _ in places} - self._watch.facts.keys():
            raise BrokerError(f"Kafka does not describe topic {unknown.pop()} yet")
        if len(self._tasks) + len(places) >= MANY_PARTITIONS:
            spare_memory()
        flows = self._watch.ensure_flows_topic(StateTopics.of(self._options.group))
        self._outbox.await_flows_partitions(flows.partitions)
        tasks = self._recovery.restore(places, self._watch.facts)
        for task in tasks:
            if isinstance(task, ShardTask):
                task.open(self._clients, flows.id)
                self._shards[task.store.topic, task.store.partition] = task
        partitions = {task.place: task for task in tasks if isinstance(task, PartitionTask)}
        for first in {topic: task for (topic, _), task in reversed(partitions.items())}.values():
            first.rebalances += 1
        self._tasks |= partitions
        _log.info("reading %s", _listed(tasks))

    def _on_revoke(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._release([(partition.topic, partition.partition) for partition in partitions])

    def _on_lost(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Another worker may own them already, so they are dropped unsaved.
        if tasks := self._drop([(partition.topic, partition.partition) for partition in partitions]):
            _log.warning("this worker was cut off from its group, and lost %s", _listed(tasks))

    def _release(self, places: Sequence[Place]) -> None:
        self._process(places)
        if tasks := self._drop(places):
            self._saver.save_all(tasks)
            self._reporter.report(tasks)
            _log.info("left %s", _listed(tasks))

    def _drop(self, places: Sequence[Place]) -> list[Task]:
        self._just_released.update(places)
        self._turns.resume()  # or a partition that comes back would still be paused
        shards = [self._shards.pop(place) for place in places if place in self._shards]
        for shard in shards:
            shard.close()
        return [*(self._tasks.pop(place) for place in places if place in self._tasks), *shards]


def _listed(tasks: Sequence[Task], most: int = 8) -> str:
    names = [
        f"{task.store.topic}/{task.store.partition} at offset {task.progress.offset}"
        if isinstance(task, PartitionTask)
        else f"shard {task.store.partition} of the hosts of {task.store.topic}"
        for task in tasks
    ]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
