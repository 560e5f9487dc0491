"""Checkpoints in Kafka, where the next owner of a partition finds them.

A checkpoint is cut into chunks, which commit in one transaction with the input offset. The brokers refuse
the transaction of a worker that has dropped out of the group, so compaction never keeps its chunks in place
of newer ones. The committed offset carries a note of where its checkpoint starts, and another for the
shard that runs beside the partition, if there is one.

Readers do not wait for transactions to end, since a killed worker's stays open for minutes. They follow the
note, or else go by `Progress`: even a checkpoint that was never committed is a true state of its partition.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from densewatch.errors import BrokerError
from densewatch.kafka import envelope
from densewatch.kafka.bounded import BoundedCall
from densewatch.kafka.clients import Clients, explained
from densewatch.kafka.topics import Place, shard_place, source_of
from densewatch.state.directory import Progress

_log = logging.getLogger(__name__)
_SLOWEST_LINK = 1e6  # bytes a second, for the time that a large transaction is allowed


class Snapshot(NamedTuple):
    place: Place
    progress: Progress
    packed: bytes


class Note(NamedTuple):
    start: int  # the offset of the checkpoint's first chunk
    progress: Progress


Notes = dict[Place, Note]


class SnapshotAssembler:
    def __init__(self) -> None:
        self._chunks = envelope.Assembler()

    def add(self, message: Message) -> Snapshot | None:
        """The checkpoint that this chunk completes, if any."""
        if not (content := self._chunks.add(message)):
            return None
        try:
            topic, partition, *_ = content.key.split("/")
            progress = Progress.parse(content.fields["progress"])
            return Snapshot((topic, int(partition)), progress, content.value or b"")
        except (ValueError, KeyError):
            _log.warning(
                "skipping offset %s of %s, which is no checkpoint", message.offset(), message.topic()
            )
            return None


class Publisher:
    """Runs one transaction at a time, in the background."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        self._id = f"{topic}.{uuid.uuid4().hex}"
        self._producer: Producer | None = None  # kept only after a transaction that went well
        self._call: BoundedCall[tuple[Producer, Notes]] | None = None
        self._new_producer()  # so that a setting that transactions rule out is refused at the start

    def start(self, snapshots: Sequence[Snapshot], membership: Any, notes: Notes) -> None:
        """Commit all or none, provided that `membership` is still that of the consumer group.

        `notes` are the last ones, since a partition and its shard share an offset but are saved apart.
        """
        size = sum(len(snapshot.packed) for snapshot in snapshots)
        seconds = self._clients.options.broker_timeout + size / _SLOWEST_LINK
        deadline = time.monotonic() + seconds
        transact = partial(self._transact, self._producer, snapshots, membership, notes, deadline)
        self._call, self._producer = BoundedCall(transact, seconds + 1), None

    def is_over(self) -> bool:
        return not self._call or self._call.is_over()

    def finish(self) -> Notes:
        """Waits for the transaction and gives its notes. Raises BrokerError unless it was committed."""
        call, self._call = self._call, None
        try:
            self._producer, notes = call.result() if call else (self._producer, {})
        except (KafkaException, TimeoutError) as failure:
            # `send_offsets_to_transaction` can hang for good once its coordinator has gone. The next
            # producer has the same id, and so fences this one and aborts its transaction.
            error = failure.args[0] if failure.args else KafkaError(KafkaError._TIMED_OUT)
            action = f"write checkpoints to topic {self._topic} as transactional id {self._id}"
            raise explained(error, action) from None
        return notes

    def _new_producer(self) -> Producer:
        defaults = {
            "linger.ms": 0,
            "retry.backoff.ms": 20,
            "transaction.timeout.ms": 300_000,  # a shard's checkpoint may be hundreds of MB
            "batch.size": self._clients.chunk_bytes,
            # Bootstrapping again leaves it waiting on a coordinator that it has itself dropped.
            "metadata.recovery.strategy": "none",
        }
        return self._clients.producer(defaults, {"transactional.id": self._id, "message.timeout.ms": 0})

    def _transact(
        self,
        producer: Producer | None,
        snapshots: Sequence[Snapshot],
        membership: Any,
        notes: Notes,
        deadline: float,
    ) -> tuple[Producer, Notes]:
        def time_left() -> float:
            return max(0.1, deadline - time.monotonic())

        if producer is None:
            producer = self._new_producer()
            producer.init_transactions(time_left())
        try:
            producer.begin_transaction()
            starts = [self._produce(producer, snapshot) for snapshot in snapshots]
            if producer.flush(time_left()):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            new = {s.place: Note(start[0], s.progress) for s, start in zip(snapshots, starts, strict=True)}
            notes = notes | new
            offsets = [_noted_offset(source, notes) for source in set(map(source_of, new))]
            producer.send_offsets_to_transaction(offsets, membership, time_left())
            producer.commit_transaction(time_left())
        except KafkaException as failure:
            if failure.args[0].txn_requires_abort():
                with contextlib.suppress(KafkaException):
                    producer.abort_transaction(time_left())
            raise
        return producer, new

    def _produce(self, producer: Producer, snapshot: Snapshot) -> list[int]:
        """Returns a list that receives the chunks' offsets as they are delivered."""
        offsets: list[int] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                raise KafkaException(error)
            offsets.append(message.offset() or 0)

        (topic, partition), progress, packed = snapshot
        # With the era in the key, compaction keeps the last checkpoint of a model that was given up.
        name, size = f"{topic}/{partition}/{progress.era}", self._clients.chunk_bytes
        for key, chunk, headers in envelope.chunks(name, packed, size, progress=progress):
            producer.produce(self._topic, chunk, key, 0, on_delivery=delivered, headers=headers)
        return offsets


def _noted_offset(source: Place, notes: Notes) -> TopicPartition:
    own, shard = notes.get(source), notes.get(shard_place(*source))
    text = ";".join(f"{note.start} {note.progress}" if note else "" for note in (own, shard))
    return TopicPartition(*source, own.progress.offset if own else 0, text.rstrip(";"))


class CheckpointFinder:
    """Looks up the newest checkpoints of some partitions."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic, self._timeout = clients, topic, clients.options.broker_timeout
        self._consumer = clients.reader({"fetch.wait.max.ms": 10})

    def close(self) -> None:
        self._clients.close(self._consumer)

    def newer_than(self, known: dict[Place, Progress | None]) -> tuple[list[Snapshot], Notes]:
        """The checkpoints that have come further than those known, and the notes of the committed ones."""
        try:
            notes = self._notes(known)
            behind = {
                p for p, mine in known.items() if p not in notes or not mine or mine < notes[p].progress
            }
            noted = {place: notes[place].progress for place in behind & notes.keys()}
            found = self._read(min(notes[place].start for place in noted), noted) if noted else {}
            # Notes go when offsets expire or are reset. Their checkpoints are still there.
            if rest := behind - found.keys():
                found |= self._read(0, dict.fromkeys(rest))
                notes = {place: note for place, note in notes.items() if place not in rest}
        except KafkaException as failure:
            raise explained(failure.args[0], f"read the group's offsets and topic {self._topic}") from None
        return [s for s in found.values() if not (mine := known[s.place]) or mine < s.progress], notes

    def bounds(self, place: Place) -> tuple[int, int]:
        """The oldest offset of an input partition, and the next to be written."""
        try:
            return self._consumer.get_watermark_offsets(TopicPartition(*place), self._timeout)
        except KafkaException as failure:
            raise explained(failure.args[0], f"find the offsets of topic {place[0]}") from None

    def _notes(self, places: Collection[Place]) -> Notes:
        notes, sources = {}, [TopicPartition(*source) for source in set(map(source_of, places))]
        for offset in self._consumer.committed(sources, self._timeout):
            source = offset.topic, offset.partition
            for place, text in zip(
                (source, shard_place(*source)), (offset.metadata or "").split(";"), strict=False
            ):
                with contextlib.suppress(ValueError):
                    start, progress = text.split()
                    notes[place] = Note(int(start), Progress.parse(progress))
        return notes

    def _read(self, start: int, wanted: Mapping[Place, Progress | None]) -> dict[Place, Snapshot]:
        """For each place the checkpoint that is named, or else the newest."""
        assembler, found, awaited = SnapshotAssembler(), dict[Place, Snapshot](), set(wanted)
        self._consumer.assign([TopicPartition(self._topic, 0, start)])
        self._consumer.list_topics(self._topic, self._timeout)  # or it would look for the leader in a second
        while awaited:
            message = self._consumer.poll(self._timeout)
            if message is None:
                raise BrokerError(f"Kafka does not answer a read of topic {self._topic}")
            if error := message.error():
                if error.code() == KafkaError._PARTITION_EOF:
                    break
                raise KafkaException(error)
            if not (snapshot := assembler.add(message)) or snapshot.place not in awaited:
                continue
            place, progress = snapshot.place, snapshot.progress
            if progress == wanted[place]:
                found[place] = snapshot
                awaited.remove(place)
            elif wanted[place] is None and (place not in found or found[place].progress <= progress):
                found[place] = snapshot
        self._consumer.unassign()
        return found
