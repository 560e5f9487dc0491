"""Picks each partition's newest checkpoint, and decides whether it may be continued from."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence

from densewatch import archive
from densewatch.arrays import State
from densewatch.errors import BrokerError, CorruptStateError, NewerStateError, SettingsError, StateError
from densewatch.kafka.checkpoints import Finder, Snapshot
from densewatch.kafka.topics import Place, TopicFacts
from densewatch.kafka.worker.task import Task
from densewatch.pipeline.commands import Command, Relearn
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import PartitionStore, Progress, StateDirectory

_log = logging.getLogger(__name__)
_COMMAND_SECONDS = 5.0


class Recovery:
    def __init__(
        self,
        state: StateDirectory,
        stream_options: Callable[[str], StreamOptions],
        finder: Finder,
        has_commands: threading.Event,
    ) -> None:
        self._state, self._stream_options, self._finder = state, stream_options, finder
        self._has_commands = has_commands

    def restore(self, places: Sequence[Place], facts: dict[str, TopicFacts]) -> list[Task]:
        stores = {place: self._state.partition(*place) for place in places}
        # Only one checkpoint is unpacked at a time, since each is as large as its pipeline.
        known = {place: _local_progress(store) for place, store in stores.items()}
        found, committed = self._finder.newer_than(known)
        newer = {snapshot.place: snapshot for snapshot in found}
        found.clear()
        if not self._has_commands.wait(_COMMAND_SECONDS):
            raise BrokerError("Kafka has not delivered the group's commands yet")
        commands, tasks = self._state.journal.commands(), []
        for place, store in stores.items():
            adopted = _adopt(newer.pop(place), store) if place in newer else None
            task = self._continue(store, adopted or store.read_checkpoint(), facts[store.topic], commands)
            task.saved, task.published = store.progress(), committed.get(place)
            task.checkpointed_at = time.time() if task.saved else None
            task.pipeline.apply(commands)
            task.continue_counters(store.read_status())
            tasks.append(task)
        return tasks

    def return_to_the_log(self, task: Task) -> None:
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

    def log_was_cut(self, task: Task) -> StateError:
        topic, partition = task.place
        cause = f"{topic}/{partition} has lost records that were read, up to offset {task.pipeline.offset}"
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
    ) -> Task:
        place = topic, partition = store.topic, store.partition
        options = self._stream_options(topic)
        if checkpoint is None:
            return Task(Pipeline(options, topic, partition), store, facts.id)
        stored, era, lost = (
            checkpoint["pipeline"],
            checkpoint.get("era", 0),
            checkpoint.get("lost_offsets", 0),
        )
        relearning = any(
            isinstance(command, Relearn)
            and command.topic == topic
            and command.created > stored["relearnt_at"]
            for command in commands
        )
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
            return Task(Pipeline(options, topic, partition), store, facts.id, era + 1)
        try:
            return Task(Pipeline.from_state(stored, options), store, facts.id, era, lost)
        except SettingsError as error:
            if not relearning:
                raise self._refusal(place, str(error), "Set that again, or use a new --group. ") from None
        _log.warning("%s/%d is learnt afresh under its new settings", topic, partition)
        emptied: State = {name: part for name, part in stored.items() if name != "stages"} | {
            "acceptances": []
        }
        return Task(Pipeline.from_state(emptied, options), store, facts.id, era + 1, lost)


def _local_progress(store: PartitionStore) -> Progress | None:
    try:
        checkpoint, damaged = store.inspect_checkpoints()
        for path in damaged:
            kept = path.rename(path.with_suffix(".damaged"))
            _log.error("checkpoint %s is truncated or corrupt; using the one before, or Kafka's copy", kept)
        store.remove_drafts()
    except OSError as error:
        raise StateError(f"cannot read the checkpoints in {store.folder}: {error.strerror}") from None
    return Progress.of(checkpoint) if checkpoint else None


def _adopt(snapshot: Snapshot, store: PartitionStore) -> State | None:
    name = f"the checkpoint of {store.topic}/{store.partition} in Kafka"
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
