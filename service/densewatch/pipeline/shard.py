"""One shard of a topic's host stage, with the merge that feeds it and the commands that it holds."""

from collections.abc import Sequence

from densewatch.arrays import State
from densewatch.errors import SettingsError
from densewatch.findings import Finding
from densewatch.hosts.arrivals import Arrivals
from densewatch.hosts.stage import HostStage
from densewatch.pipeline.commands import (
    Accept,
    Command,
    Confirm,
    Undo,
    for_workers,
    last_relearning,
    patterns_in_force,
    revision_after,
    standing,
)
from densewatch.pipeline.merge import Merge
from densewatch.pipeline.options import StreamOptions
from densewatch.versions import Format

_FORMAT = Format("shard")


class Shard:
    """Its state is a function of its options, the internal log, and the commands applied."""

    def __init__(self, options: StreamOptions, topic: str, number: int = 0) -> None:
        self.options, self.topic, self.number = options, topic, number
        self.merge = Merge()
        self.stage: HostStage | None = None  # built at the first flow, which a topic of vectors never has
        self.relearnt_at, self.revision = 0.0, 0  # as for a partition
        self._reviews: set[str] = set()  # the ids of the acceptances and confirmations that it holds
        self._commands: Sequence[Command] = ()

    def step(self) -> list[Finding] | None:
        """Take some of what the merge lets through. None if it must wait."""
        steps, findings = self.merge.take(), []
        for step in steps:
            if self.stage is None:
                self.stage = HostStage(self.options, self.topic, self.number)
                self.apply(self._commands)
            findings += self.stage.process(step) if isinstance(step, Arrivals) else self.stage.advance(step)
        return findings if steps else None

    def drain(self) -> list[Finding]:
        return [finding for findings in iter(self.step, None) for finding in findings]

    def apply(self, commands: Sequence[Command]) -> None:
        """Apply those of the known commands that are new here. One that is merely absent changes nothing."""
        self._commands = ours = for_workers(commands, self.topic)
        relearnt_at = last_relearning(ours, self.relearnt_at)
        changed = relearning = relearnt_at > self.relearnt_at
        if self.stage:
            if relearning:
                self.stage.relearn()
            reviews = {review.id for review in (*standing(ours, Accept), *standing(ours, Confirm))}
            undone = {command.target for command in ours if isinstance(command, Undo)}
            changed |= bool(reviews - self._reviews or undone & self._reviews)
            if changed:
                self.stage.accept(*patterns_in_force(ours, self.topic))
                self._reviews = reviews
        self.revision = revision_after(ours, self.revision + changed)
        self.relearnt_at = relearnt_at

    def state(self) -> State:
        """It shares memory with the shard, so pack it at once."""
        state = {
            "topic": self.topic,
            "shard": self.number,
            "offset": self.merge.steps,  # with `revision`, what orders its checkpoints
            "revision": self.revision,
            "relearnt_at": self.relearnt_at,
            "reviews": sorted(self._reviews),
            "options": self.options.model_dump(mode="json"),
            "merge": self.merge.state(),
        }
        return _FORMAT.stamp(state | ({"stage": self.stage.state()} if self.stage else {}))

    @classmethod
    def from_state(cls, state: State, options: StreamOptions | None = None) -> "Shard":
        """Continue under `options`, or under the stored ones. Another number of shards is refused."""
        state = _FORMAT.upgrade(state)
        stored = StreamOptions.from_stored(state["options"])
        shard = cls(options or stored, state["topic"], state["shard"])
        shard.relearnt_at, shard.revision = state["relearnt_at"], state["revision"]
        shard.merge.restore(state["merge"])
        if "stage" in state:
            if stored.host_shards != shard.options.host_shards:
                raise SettingsError(
                    f"the hosts of {shard.topic} were learnt with host_shards={stored.host_shards}"
                )
            shard.stage, shard._reviews = (
                HostStage(shard.options, shard.topic, shard.number),
                set(state["reviews"]),
            )
            shard.stage.restore(state["stage"])
        return shard
