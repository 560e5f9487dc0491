"""Keeps a state directory in step with what the rest of the group has put in Kafka."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from densewatch import archive
from densewatch.errors import BrokerError, CorruptStateError, NewerStateError, StateError
from densewatch.findings import Finding
from densewatch.kafka import envelope
from densewatch.kafka.checkpoints import Snapshot, SnapshotAssembler
from densewatch.kafka.clients import AccessError, Clients, OccasionalLog, explained
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.topics import SHARD_SUFFIX, KafkaCluster, StateTopics, source_of
from densewatch.pipeline.commands import Command, spent
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import CheckpointStore, StateDirectory
from densewatch.state.status import ShardStatus, Status

_log = logging.getLogger(__name__)
_PRUNE_SECONDS = 60.0
_Whole = tuple[Message, envelope.Content]  # the message is the last chunk, if there are several


def run_mirror(kafka: KafkaOptions, state: StateDirectory, stop: threading.Event) -> None:
    """Give a sidecar the whole group's partitions, until `stop`. It waits out any outage."""
    state.claim(kafka.group)
    clients, troubles = Clients(kafka), OccasionalLog(_log)
    while not stop.is_set():
        try:
            mirror = Mirror(clients, KafkaCluster(clients, stop), state, models=True)
        except AccessError:
            raise
        except BrokerError as error:
            if not stop.is_set():
                troubles.warning("start", "%s. Meanwhile the API answers from its directory alone", error)
            stop.wait(1.0)
        else:
            mirror.run(stop)


class Mirror:
    """Copies in findings and commands, and with `models` checkpoints and status. Sends out local commands.

    Where the options name topics, what the group holds on others is left out.
    """

    def __init__(
        self, clients: Clients, cluster: KafkaCluster, state: StateDirectory, *, models: bool
    ) -> None:
        self._clients, self._state, self._journal = clients, state, state.journal
        self._topics = topics = StateTopics.of(clients.options.group)
        self._inputs = clients.options.topic
        log_id = cluster.ensure_state_topics(topics)[topics.findings].id
        self._findings_source = " ".join([topics.findings, str(log_id), *sorted(self._inputs)])
        self._openings = self._journal.openings
        self._stores = {
            topics.control: self._store_commands,
            topics.findings: self._store_findings,
            topics.status: self._store_statuses,
        }
        self._followed = [topics.control, topics.findings, *([topics.checkpoints, topics.status] * models)]
        self._consumer, self._outbox = clients.reader({}), Outbox(clients, topics)
        self._snapshots, self._chunks = SnapshotAssembler(), envelope.Assembler()
        self._troubles = OccasionalLog(_log)
        self._published: dict[str, Command] = {}  # the commands that Kafka holds
        self._known: list[Command] = []
        self._pruned_at = -_PRUNE_SECONDS
        self.has_commands = threading.Event()  # set once the journal has all that were given before the start

    def run(self, stop: threading.Event) -> None:
        try:
            position = 0
            with contextlib.suppress(StateError):  # storing meets the same failure, and waits it out
                position = self._journal.position(self._findings_source)
            self._read_from(position)
            # Most groups have had no command, and need not wait for an empty fetch to hear so.
            with contextlib.suppress(KafkaException):
                if self._consumer.get_watermark_offsets(TopicPartition(self._topics.control, 0), 2.0)[1] == 0:
                    self.has_commands.set()
            while not stop.is_set():
                self._step(stop)
            self._outbox.confirm(1.0)
        finally:
            self._outbox.close()
            self._clients.close(self._consumer)

    def _read_from(self, finding: int) -> None:
        starts = {self._topics.findings: finding}
        self._consumer.assign([TopicPartition(topic, 0, starts.get(topic, 0)) for topic in self._followed])

    def _wants(self, topic: str) -> bool:
        return not self._inputs or topic in self._inputs

    def _step(self, stop: threading.Event) -> None:
        if self._openings != self._journal.openings:  # so it may have been begun again
            self._openings = self._journal.openings
            self._read_from(0)
        first = self._consumer.poll(0.25)
        messages = [] if first is None else [first, *self._consumer.consume(500, 0)]
        snapshots = self._assemble(messages)
        others = (m for m in messages if m.topic() in self._stores and not m.error())
        wholes = [(message, content) for message in others if (content := self._chunks.add(message))]
        while True:  # storing is idempotent, so after a failure of the disk it is simply done again
            try:
                for snapshot in snapshots:
                    self._store_checkpoint(snapshot)
                self._store(wholes)
                self._handle_errors(messages)
                self._publish_commands()
                if self.has_commands.is_set() and time.monotonic() - self._pruned_at > _PRUNE_SECONDS:
                    self._journal.prune_findings()
                    self._prune_commands()
                    self._pruned_at = time.monotonic()
                return
            except NewerStateError:
                raise
            except (OSError, StateError) as error:
                self._troubles.warning("disk", "cannot copy the group's state in: %s; retrying", error)
                if stop.wait(0.5):
                    return

    def _store(self, wholes: Sequence[_Whole]) -> None:
        # Commands come first, so that they are known before the end of their topic is reported.
        for topic, store in self._stores.items():
            if batch := [whole for whole in wholes if whole[0].topic() == topic]:
                store(batch)

    def _handle_errors(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if not (error := message.error()):
                continue
            if error.code() != KafkaError._PARTITION_EOF:
                failure = explained(error, f"read topic {message.topic()}")
                if isinstance(failure, AccessError):
                    raise failure
                self._troubles.warning(error.code(), "%s; retrying", failure)
            elif message.topic() == self._topics.control:
                self.has_commands.set()

    def _publish_commands(self) -> None:
        self._outbox.confirm(0)
        if self.has_commands.is_set() and (commands := self._journal.commands()) != self._known:
            unwanted = spent(commands, time.time()) | self._published.keys()
            for command in commands:
                if command.id not in unwanted:
                    self._outbox.send_command(command)
                    self._published[command.id] = command
            self._known = commands

    def _prune_commands(self) -> None:
        """Kafka forgets only what its own commands show to be spent, whatever the journal lacks."""
        now, published = time.time(), sorted(self._published.values(), key=lambda c: (c.created, c.id))
        self._journal.prune_commands(now)
        for command_id in spent(published, now):
            self._outbox.forget_command(self._published.pop(command_id))

    def _store_commands(self, wholes: Sequence[_Whole]) -> None:
        commands = []
        for message, content in wholes:
            if content.value is None:
                self._published.pop(content.key, None)
                continue
            for _, command in self._decoded([(message, content)], Command):
                self._published[command.id] = command
                commands.append(command)
        if commands:
            self._journal.add_command(*commands)

    def _store_findings(self, wholes: Sequence[_Whole]) -> None:
        findings = self._decoded(wholes, Finding)
        self._journal.add_dated_findings(dated for dated in findings if self._wants(dated[1].topic))
        topic, after = self._topics.findings, (wholes[-1][0].offset() or 0) + 1
        self._journal.set_position(self._findings_source, self._chunks.resume_at(topic, after))

    def _store_statuses(self, wholes: Sequence[_Whole]) -> None:
        latest = {content.key: (message, content) for message, content in wholes}
        for key, whole in latest.items():
            of_shard = SHARD_SUFFIX in key
            for _, status in self._decoded([whole], ShardStatus if of_shard else Status):
                store: CheckpointStore[Any] = (
                    self._state.shard(status.topic, status.shard)
                    if of_shard
                    else self._state.partition(status.topic, status.partition)
                )
                known = store.read_status()
                if self._wants(status.topic) and (not known or known.updated_at < status.updated_at):
                    store.write_status(msgspec.structs.replace(status, mirrored=True))

    def _assemble(self, messages: Sequence[Message]) -> list[Snapshot]:
        """The newest checkpoint of each partition and shard that these messages complete."""
        chunks = (m for m in messages if m.topic() == self._topics.checkpoints and not m.error())
        snapshots = sorted(filter(None, map(self._snapshots.add, chunks)), key=lambda found: found.progress)
        return list({snapshot.place: snapshot for snapshot in snapshots}.values())

    def _store_checkpoint(self, snapshot: Snapshot) -> None:
        place, progress, packed = snapshot
        if not self._wants((source := source_of(place))[0]):
            return
        if place != source:
            if not (shard := self._state.shard(*source)).holds(progress, packed):
                shard.write_packed(progress, packed, durable=False)
            return
        if (store := self._state.partition(*place)).holds(progress, packed):
            return
        try:
            frame = Pipeline.from_state(archive.unpack(packed)["pipeline"]).frame()
        except CorruptStateError as error:
            self._troubles.warning(place, "skipping a checkpoint of %s/%d in Kafka: %s", *place, error)
            return
        store.write_packed(progress, packed, durable=False)
        if frame and len(frame.micro):
            store.history.add(frame)

    def _decoded(self, wholes: Sequence[_Whole], kind: Any) -> Iterator[tuple[float, Any]]:
        """Each message's time and content."""
        for message, content in wholes:
            try:
                yield message.timestamp()[1] / 1000, msgspec.json.decode(content.value or b"", type=kind)
            except msgspec.DecodeError as error:
                topic = message.topic()
                self._troubles.warning(topic, "skipping offset %s of %s: %s", message.offset(), topic, error)
