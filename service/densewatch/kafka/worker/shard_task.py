"""A shard of the host stage while this worker owns it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from densewatch.arrays import State
from densewatch.findings import Finding
from densewatch.kafka.clients import Clients
from densewatch.kafka.topics import Place, shard_place
from densewatch.kafka.worker.block_reader import BlockReader
from densewatch.kafka.worker.markers import IDLE_MARKER_SECONDS
from densewatch.kafka.worker.task import PartitionTask, Task
from densewatch.pipeline.commands import Command
from densewatch.pipeline.shard import Shard
from densewatch.state.directory import Progress, ShardStore
from densewatch.state.status import ShardStatus

_log = logging.getLogger(__name__)
_NAMED_PARTITIONS = 8


@dataclass(eq=False, kw_only=True)
class ShardTask(Task):
    usual_silence = IDLE_MARKER_SECONDS
    store: ShardStore
    shard: Shard
    flows_id: str | None = None  # of the internal topic that the merge's positions are in
    lost_blocks: int = 0
    most_evictions: Counter[str] = field(default_factory=Counter)
    _reader: BlockReader = field(init=False)

    @property
    def place(self) -> Place:
        return shard_place(self.store.topic, self.store.partition)

    @property
    def progress(self) -> Progress:
        return Progress(self.era, self.shard.revision, self.shard.merge.steps)

    def open(self, clients: Clients, flows_id: str | None) -> None:
        if len({self.flows_id, flows_id} - {None}) > 1:
            _log.warning(
                "the internal flows topic is new; the hosts of %s go on from its start", self.store.topic
            )
            self.shard.merge.rewind()
        self.flows_id, self._reader = flows_id, BlockReader(clients, self.log, self.shard.merge)

    def close(self) -> None:
        self._reader.close()

    def step(self) -> list[Finding] | None:
        """Read on, and take some of what the merge lets through. None if there was nothing to do."""
        read, lost = self._reader.read()
        self.lost_blocks += lost
        written, findings = self.shard.merge.written, self.shard.step()
        if findings is not None or written != self.shard.merge.written:
            self.unread_seconds = 0.0
        return None if findings is None and not read else self._of_this_era(findings or [])

    def has_merged(self, task: PartitionTask) -> bool:
        """Whether it has taken every flow that the partition has sent, or has no use for that."""
        offsets, partition = self.shard.merge.offsets(), task.store.partition
        return task.log != self.log or (partition < len(offsets) and offsets[partition] >= task.sent_offset)

    def apply(self, commands: Sequence[Command]) -> None:
        self.shard.apply(commands)

    def continue_counters(self) -> None:
        if last := self.store.read_status():
            self.checkpoint_failures = last.checkpoint_failures
            self.most_evictions = Counter(last.most_evictions)

    def awaited(self) -> str | None:
        if not (self.shard.stage or self.shard.merge.holds_flows()):
            return None  # as for vectors, whose partitions send nothing during a backlog
        partitions = self.shard.merge.awaited()[:_NAMED_PARTITIONS]
        return f"no flows or markers come from partitions {partitions}" if partitions else None

    def news(self) -> object:
        return self.progress, self.shard.merge.offsets()

    def status(self) -> ShardStatus:
        status = ShardStatus.of(self.shard)
        self.most_evictions |= Counter(status.hosts.evictions if status.hosts else {})
        return msgspec.structs.replace(
            status,
            most_evictions=dict(self.most_evictions),
            checkpointed_at=self.checkpointed_at,
            checkpoint_failures=self.checkpoint_failures,
            lost_blocks=self.lost_blocks,
            stalled=bool(self.stall),
            problem=self.problem,
        )

    def _state(self) -> State:
        return {"pipeline": self.shard.state(), "flows_id": self.flows_id, "lost_blocks": self.lost_blocks}
