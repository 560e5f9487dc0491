"""The commands that inspect and repair a state directory."""

from datetime import UTC, datetime

from densewatch.cli.console import out, print_table
from densewatch.config import Settings
from densewatch.errors import StateError
from densewatch.pipeline.commands import Relearn
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import PartitionStore, StateDirectory
from densewatch.state.status import Status


def show(settings: Settings) -> None:
    state = _existing(settings)
    stores = [store for topic in state.topics() for store in state.partitions(topic)]
    print_table(
        ("Topic", "Partition", "Offset", "Accepted", "Model", "Warm-up", "Stream time"), map(_row, stores)
    )


def relearn(settings: Settings, topic: str) -> None:
    state = _existing(settings)
    if topic not in state.topics():
        raise StateError(f"{state.root} holds nothing on {topic}; its topics are {', '.join(state.topics())}")
    # Only the latest counts, so it must follow the others even if a clock has been set back.
    earlier = [command.created + 0.001 for command in state.journal.commands()]
    state.journal.add_command(Relearn(topic=topic, created=max([datetime.now(UTC).timestamp(), *earlier])))
    out.print(f"{topic} will warm up again: at once if its workers are running, or else when they start.")


def _existing(settings: Settings) -> StateDirectory:
    if not settings.state_dir.is_dir() or not (state := StateDirectory(settings.state_dir)).topics():
        raise StateError(
            f"{settings.state_dir} holds no state: give --state-dir the directory that a worker uses"
        )
    return state


def _row(store: PartitionStore) -> list[str]:
    name = [store.topic, str(store.partition)]
    checkpoint = store.read_checkpoint()
    if checkpoint is None:
        return [*name, "damaged" if store.checkpoints() else "none yet"]
    status = Status.of(Pipeline.from_state(checkpoint["pipeline"]))
    time = f"{datetime.fromtimestamp(status.stream_time, UTC):%F %TZ}" if status.stream_time else "untimed"
    counts = [f"{status.offset:,}", f"{status.tally.accepted:,}"]
    return [*name, *counts, status.model, f"{status.warm_up_progress:.0%}", time]
