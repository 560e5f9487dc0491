"""A topic's partitions joined to its host stage in one process, with no broker between them."""

from collections.abc import Sequence

from densewatch.arrays import Ints
from densewatch.findings import Finding
from densewatch.flows.records import Batch
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.commands import Command
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Outcome, Pipeline
from densewatch.pipeline.shard import Shard


class TopicPipeline:
    """Gives what workers give for a backlog. A partition's flows wait in memory for those of the others."""

    def __init__(self, options: StreamOptions, topic: str, partitions: int = 1) -> None:
        self.partitions = [Pipeline(options, topic, number) for number in range(partitions)]
        self.shards = [Shard(options, topic, number) for number in range(options.host_shards)]
        self._batches = 0

    def consume(self, partition: int, messages: Sequence[bytes | None], offsets: Ints) -> Outcome:
        """As `Pipeline.consume`. The findings include those that the host stage has made meanwhile."""
        return self._hand_on(partition, self.partitions[partition].consume(messages, offsets))

    def process(self, partition: int, batch: Batch) -> Outcome:
        """The same for decoded records. Their offsets may begin again, as those of another file do."""
        return self._hand_on(partition, self.partitions[partition].process(batch))

    def apply(self, commands: Sequence[Command]) -> None:
        for partition in self.partitions:
            partition.apply(commands)
        for shard in self.shards:
            shard.apply(commands)

    def finish(self) -> list[Finding]:
        """The findings that are left at the end of the input."""
        findings = [f for one in self.partitions if one.stages for f in one.stages.detector.flush()]
        for shard in self.shards:
            for one in self.partitions:
                shard.merge.add(
                    one.partition, Block(written=0.0, partitions=len(self.partitions), end=one.offset)
                )
            findings += shard.drain() + (shard.stage.flush() if shard.stage else [])
        return findings

    def block_of(self, partition: int, outcome: Outcome) -> Block | None:
        """What the host stage needs of the partition's latest outcome."""
        self._batches += 1  # as the era, so that no flow is taken for a repeat
        return self.partitions[partition].block_of(
            outcome, written=0.0, partitions=len(self.partitions), era=self._batches
        )

    def watch(self, partition: int, block: Block | None) -> list[Finding]:
        """The host stage's part, which shares no state with the partitions and may run beside them."""
        findings = []
        if block:
            for shard in self.shards:
                shard.merge.add(partition, block)
                findings += shard.drain()
        return findings

    def _hand_on(self, partition: int, outcome: Outcome) -> Outcome:
        outcome.findings += self.watch(partition, self.block_of(partition, outcome))
        return outcome
