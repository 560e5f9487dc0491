"""Picks the newest checkpoint of each partition and shard, and decides whether it may be continued from."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from densewatch import archive
from densewatch.arrays import State
from densewatch.errors import BrokerError, CorruptStateError, NewerStateError, SettingsError, StateError
from densewatch.kafka.checkpoints import CheckpointFinder, Snapshot
from densewatch.kafka.topics import Place, TopicFacts, shard_place
from densewatch.kafka.worker.shard_task import ShardTask
from densewatch.kafka.worker.task import PartitionTask, Task
from densewatch.pipeline.commands import Command, Relearn
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.pipeline.shard import Shard
from densewatch.state.directory import CheckpointStore, PartitionStore, Progress, ShardStore, StateDirectory

_log = logging.getLogger(__name__)
_COMMAND_SECONDS = 5.0


class Recovery:
    def __init__(
        self,
        state: StateDirectory,
        stream_options: Callable[[str], StreamOptions],
        finder: CheckpointFinder,
        has_commands: threading.Event,
    ) -> None:
        self._state, self._stream_options, self._finder = state, stream_options, finder
        self._has_commands = has_commands

    def restore(self, places: Sequence[Place], facts: dict[str, TopicFacts]) -> list[Task]:
        """A task for each partition, and for each shard that runs beside one of them."""
        stores: dict[Place, PartitionStore | ShardStore] = {p: self._state.partition(*p) for p in places}
        for topic, number in places:
            if (shards := self._stream_options(topic).host_shards) > facts[topic].partitions:
                raise SettingsError(
                    f"host_shards is {shards}, but a shard runs beside a partition and topic {topic} has "
                    f"{facts[topic].partitions}: lower it, or add partitions"
                )
            if number < shards:
                stores[shard_place(topic, number)] = self._state.shard(topic, number)
        # Only one checkpoint is unpacked at a time, since each is as large as its pipeline.
        known = {place: _local_progress(store) for place, store in stores.items()}
        found, notes = self._finder.newer_than(known)
        newer = {snapshot.place: snapshot for snapshot in found}
        found.clear()
        if not self._has_commands.wait(_COMMAND_SECONDS):
            raise BrokerError("Kafka has not delivered the group's commands yet")
        commands, tasks = self._state.journal.commands(), list[Task]()
        for place, store in stores.items():
            adopted = _adopt(newer.pop(place), store) if place in newer else None
            arguments = adopted or store.read_checkpoint(), facts[store.topic], commands
            task = (
                self._continue_shard(store, *arguments)
                if isinstance(store, ShardStore)
                else self._continue(store, *arguments)
            )
            task.saved, task.note = store.progress(), notes.get(place)
            task.checkpointed_at = time.time() if task.saved else None
            task.apply(commands)
            task.continue_counters()
            tasks.append(task)
        return tasks

    def return_to_the_log(self, task: PartitionTask) -> None:
        """Move a task on to the oldest record, if retention has removed the one that it needs."""
        (oldest, end), offset = self._finder.bounds(task.place), task.pipeline.offset
        if offset > end:
            raise self.log_was_cut(task)
        if 0 < offset < oldest:
            task.lost_offsets += oldest - offset
            _log.error(
                "retention removed offsets %d to %d of %s/%d before they were read. The model is kept and "
                "goes on from the oldest record left. Lengthen the topic's retention, or add workers",
                *(offset, oldest - 1, *task.place),
            )
        task.pipeline.offset = max(offset, oldest)

    def recreated(self, place: Place) -> StateError:
        cause = "was recreated since its model was learnt, or these brokers are another cluster"
        return self._refusal(place, f"topic {place[0]} {cause}")

    def log_was_cut(self, task: PartitionTask) -> StateError:
        topic, partition = task.place
        cause = f"{topic}/{partition} has lost records that were read, up to offset {task.next_offset}"
        return self._refusal(task.place, f"{cause}: the topic was recreated or its log truncated")

    def _refusal(self, place: Place, cause: str, remedy: str = "") -> StateError:
        """Why a partition cannot go on. The API shows it too."""
        store = self._state.partition(*place)
        message = (
            f"{cause}. Nothing was discarded. {remedy}To give up the model and learn afresh, run "
            f"`densewatch state relearn --topic {store.topic} --state-dir {self._state.root}` and start again"
        )
        with contextlib.suppress(OSError):
            if status := store.read_status():
                status.problem = message
                store.write_status(status)
        return StateError(message)

    def _continue(
        self, store: PartitionStore, checkpoint: State | None, facts: TopicFacts, commands: Sequence[Command]
    ) -> PartitionTask:
        place = topic, partition = store.topic, store.partition
        options = self._stream_options(topic)
        task = partial(PartitionTask, store=store, topic_id=facts.id, partition_count=facts.partitions)
        if checkpoint is None:
            return task(pipeline=Pipeline(options, topic, partition))
        stored, era, lost = (
            checkpoint["pipeline"],
            checkpoint.get("era", 0),
            checkpoint.get("lost_offsets", 0),
        )
        relearning = _is_relearning(stored, commands)
        ids = {checkpoint.get("topic_id"), facts.id} - {None}
        if len(ids) > 1 or (relearning and stored["offset"] > self._finder.bounds(place)[1]):
            # A directory that never read the old log has no model of its own to give up.
            status = store.read_status()
            if not relearning and stored["offset"] and status and not status.mirrored:
                raise self.recreated(place)
            _log.warning(
                "%s/%d is a new log, and is learnt afresh from its start. The old log's model stays in Kafka",
                *place,
            )
            return task(pipeline=Pipeline(options, topic, partition), era=era + 1)
        try:
            return task(pipeline=Pipeline.from_state(stored, options), era=era, lost_offsets=lost)
        except SettingsError as error:
            if not relearning:
                raise self._refusal(place, str(error), "Set that again, or use a new --group. ") from None
        _log.warning("%s/%d is learnt afresh under its new settings", topic, partition)
        emptied: State = {name: part for name, part in stored.items() if name != "stages"} | {
            "acceptances": []
        }
        return task(pipeline=Pipeline.from_state(emptied, options), era=era + 1, lost_offsets=lost)

    def _continue_shard(
        self, store: ShardStore, checkpoint: State | None, facts: TopicFacts, commands: Sequence[Command]
    ) -> ShardTask:
        place, options = (store.topic, store.partition), self._stream_options(store.topic)
        task = partial(ShardTask, store=store, topic_id=facts.id)
        if checkpoint is None:
            return task(shard=Shard(options, *place))
        stored, era = checkpoint["pipeline"], checkpoint["era"]
        if len({checkpoint["topic_id"], facts.id} - {None}) > 1:  # which its partition has just agreed to
            return task(shard=Shard(options, *place), era=era + 1)
        task = partial(task, flows_id=checkpoint["flows_id"], lost_blocks=checkpoint["lost_blocks"])
        try:
            return task(shard=Shard.from_state(stored, options), era=era)
        except SettingsError as error:
            if not _is_relearning(stored, commands):
                raise self._refusal(place, str(error), "Set that again, or use a new --group. ") from None
        emptied = {name: part for name, part in stored.items() if name != "stage"}
        return task(shard=Shard.from_state(emptied, options), era=era + 1)


def _is_relearning(stored: State, commands: Sequence[Command]) -> bool:
    asked = (c.created for c in commands if isinstance(c, Relearn) and c.topic == stored["topic"])
    return any(created > stored["relearnt_at"] for created in asked)


def _local_progress(store: CheckpointStore[Any]) -> Progress | None:
    try:
        checkpoint, damaged = store.inspect_checkpoints()
        for path in damaged:
            kept = path.rename(path.with_suffix(".damaged"))
            _log.error("checkpoint %s is truncated or corrupt; using the one before, or Kafka's copy", kept)
        store.remove_drafts()
    except OSError as error:
        raise StateError(f"cannot read the checkpoints in {store.folder}: {error.strerror}") from None
    return Progress.of(checkpoint) if checkpoint else None


def _adopt(snapshot: Snapshot, store: CheckpointStore[Any]) -> State | None:
    name = f"the checkpoint of {snapshot.place[0]}/{store.partition} in Kafka"
    try:
        checkpoint = archive.unpack(snapshot.packed)
    except NewerStateError as error:
        raise NewerStateError(f"{name}: {error}") from None
    except CorruptStateError:
        _log.error("%s is corrupt; using the one on disk, or else the log from its start", name)
        return None
    with contextlib.suppress(OSError):  # then the task counts as unsaved, and saving reports the failure
        store.write_packed(snapshot.progress, snapshot.packed, durable=False)
    return checkpoint
