"""The state directory, which workers write and the API reads."""

from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from densewatch import archive
from densewatch.arrays import State
from densewatch.errors import CorruptStateError, StateError
from densewatch.state.history import History
from densewatch.state.journal import Journal
from densewatch.state.status import Status

KEPT_CHECKPOINTS = 2


class PartitionStore:
    """One partition's checkpoints, status and history."""

    def __init__(self, folder: Path, topic: str, partition: int) -> None:
        self.folder, self.topic, self.partition = folder, topic, partition
        self.history = History(folder / "history")

    def checkpoints(self) -> list[Path]:
        """Newest first. A new checkpoint always has a new name."""
        return sorted(self.folder.glob("*.checkpoint"), reverse=True)

    def write_checkpoint(self, checkpoint: State) -> None:
        """Store {"pipeline": Pipeline.state(), ...}."""
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier = self.checkpoints()
        number = int(earlier[0].stem) + 1 if earlier else 0
        archive.write_atomically(self.folder / f"{number:012}.checkpoint", archive.pack(checkpoint))
        for path in earlier[KEPT_CHECKPOINTS - 1 :]:
            path.unlink(missing_ok=True)

    def read_checkpoint(self) -> State | None:
        """The newest checkpoint that is whole."""
        for path in self.checkpoints():
            try:
                return archive.unpack(path.read_bytes())
            except (FileNotFoundError, CorruptStateError):
                continue
        return None

    def write_status(self, status: Status) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        archive.write_atomically(self.folder / "status.json", msgspec.json.encode(status), durable=False)

    def read_status(self) -> Status | None:
        try:
            return msgspec.json.decode((self.folder / "status.json").read_bytes(), type=Status)
        except (FileNotFoundError, msgspec.DecodeError):
            return None


class StateDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root
        try:
            (root / "topics").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StateError(f"cannot use {root} as the state directory: {error.strerror}") from error

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.root / "journal.sqlite")

    def topics(self) -> list[str]:
        return sorted(unquote(folder.name) for folder in (self.root / "topics").iterdir() if folder.is_dir())

    def partitions(self, topic: str) -> list[PartitionStore]:
        if topic not in self.topics():
            return []
        numbers = [
            int(folder.name) for folder in self._topic_folder(topic).iterdir() if folder.name.isdecimal()
        ]
        return [self.partition(topic, number) for number in sorted(numbers)]

    def partition(self, topic: str, partition: int) -> PartitionStore:
        return PartitionStore(self._topic_folder(topic) / str(partition), topic, partition)

    def statuses(self) -> list[Status]:
        stores = (store for topic in self.topics() for store in self.partitions(topic))
        return [status for store in stores if (status := store.read_status())]

    def _topic_folder(self, topic: str) -> Path:
        # A leading dot is escaped too, so that no name can climb out of the directory.
        name = quote(topic, safe="")
        return self.root / "topics" / (f"%2E{name[1:]}" if name.startswith(".") else name)
