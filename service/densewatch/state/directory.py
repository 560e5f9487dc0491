"""The state directory, which workers write and the API reads.

Nothing in it stays locked, so a paused or killed process can hold nobody up. Checkpoints are ordered by how
far they have come, not by when they were written, so a late writer cannot replace newer state.
"""

import contextlib
import logging
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote

import msgspec
from filelock import FileLock

from densewatch import archive
from densewatch.arrays import State
from densewatch.errors import CorruptStateError, NewerStateError, StateError
from densewatch.state.history import History
from densewatch.state.journal import Journal
from densewatch.state.status import ShardStatus, Status

_log = logging.getLogger(__name__)
LAYOUT_VERSION = 2
KEPT_CHECKPOINTS = 2
_ROOM_BYTES = 4 << 20
_Status = TypeVar("_Status", Status, ShardStatus)


class Progress(NamedTuple):
    """How far a checkpoint has come. Of two checkpoints of a partition, the greater is the newer."""

    era: int  # how often the model was given up and begun again
    revision: int  # by operators' commands
    offset: int

    @classmethod
    def of(cls, checkpoint: State) -> Self:
        pipeline = checkpoint["pipeline"]
        return cls(checkpoint.get("era", 0), pipeline["revision"], pipeline["offset"])

    @classmethod
    def parse(cls, text: str) -> Self:
        era, revision, offset = map(int, text.split("-"))
        return cls(era, revision, offset)

    def __str__(self) -> str:
        return f"{self.era:04}-{self.revision:014}-{self.offset:019}"


class _Owner(msgspec.Struct):
    version: int
    group: str = ""


class CheckpointStore(Generic[_Status]):
    """The checkpoints and status of a partition or a shard."""

    _status_type: type[_Status]

    def __init__(self, folder: Path, topic: str, partition: int) -> None:
        self.folder, self.topic, self.partition = folder, topic, partition

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob(f"{'[0-9]' * 4}-*-{'[0-9]' * 19}.checkpoint"), reverse=True)

    def progress(self) -> Progress | None:
        return next((Progress.parse(path.stem) for path in self.checkpoints()), None)

    def write_packed(self, progress: Progress, packed: bytes, *, durable: bool = True) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        archive.write_atomically(self.folder / f"{progress}.checkpoint", packed, durable=durable)
        for path in self.checkpoints()[KEPT_CHECKPOINTS:]:
            path.unlink(missing_ok=True)

    def holds(self, progress: Progress, packed: bytes) -> bool:
        """Whether this very checkpoint is here undamaged, or a newer one."""
        newest = self.progress()
        if newest == progress:
            return (self.folder / f"{progress}.checkpoint").read_bytes() == packed
        return newest is not None and newest > progress

    def read_checkpoint(self) -> State | None:
        """The newest checkpoint that is whole."""
        return self.inspect_checkpoints()[0]

    def inspect_checkpoints(self) -> tuple[State | None, list[Path]]:
        """The newest checkpoint that is whole, and the damaged files that are newer."""
        damaged: list[Path] = []
        for path in self.checkpoints():
            try:
                return archive.unpack(path.read_bytes()), damaged
            except FileNotFoundError:
                return self.inspect_checkpoints()  # superseded since the listing
            except CorruptStateError:
                damaged.append(path)
            except NewerStateError as error:
                raise NewerStateError(f"{path}: {error}") from None
        return None, damaged

    def remove_drafts(self) -> None:
        """Clear away the files that a killed worker was in the middle of writing."""
        for path in self.folder.rglob(".*.draft"):
            path.unlink(missing_ok=True)

    def write_status(self, status: _Status) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        archive.write_atomically(self.folder / "status.json", msgspec.json.encode(status), durable=False)

    def read_status(self) -> _Status | None:
        try:
            return msgspec.json.decode((self.folder / "status.json").read_bytes(), type=self._status_type)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            return None


class PartitionStore(CheckpointStore[Status]):
    _status_type = Status

    @cached_property
    def history(self) -> History:
        return History(self.folder / "history")

    def write_packed(self, progress: Progress, packed: bytes, *, durable: bool = True) -> None:
        if (before := self.progress()) and before.era < progress.era:
            self.history.clear()
        super().write_packed(progress, packed, durable=durable)


class ShardStore(CheckpointStore[ShardStatus]):
    """Shard n of a host stage runs beside partition n."""

    _status_type = ShardStatus


def _has_vanished(store: PartitionStore, first: Status) -> bool:
    if first.partition_count is None or store.partition < first.partition_count:
        return False
    status = store.read_status()
    return status is None or status.topic_id != first.topic_id  # or else it was only just added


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

    def claim(self, group: str) -> None:
        """Reserve the directory for one consumer group, whose workers and sidecars may all share it."""
        try:
            with FileLock(self.root / "owner.lock", timeout=10):
                owner = self._read_owner()
                # Marking the directory as ours makes an earlier release stop before it touches anything.
                if owner is None or (owner.version < LAYOUT_VERSION and owner.group == group):
                    owner = _Owner(LAYOUT_VERSION, group)
                    archive.write_atomically(self.root / "owner.json", msgspec.json.encode(owner))
        except OSError as error:
            raise StateError(f"cannot write to the state directory {self.root}: {error}") from None
        if owner.version > LAYOUT_VERSION:
            raise NewerStateError(f"{self.root} was written by a newer release: upgrade densewatch")
        if owner.group != group:
            raise StateError(
                f"{self.root} holds the state of consumer group {owner.group!r}, not {group!r}: "
                f"pass --group {owner.group}, or give this group a --state-dir of its own"
            )

    def note_heartbeat(self) -> None:
        """For liveness probes, which look at the file's age."""
        with contextlib.suppress(OSError):
            (self.root / "heartbeat").touch()

    def check_room(self) -> None:
        """Raises unless a checkpoint could be written. Smaller writes may work long after that fails."""
        try:
            with tempfile.TemporaryFile(dir=self.root) as file:
                file.write(bytes(_ROOM_BYTES))
        except OSError as error:
            raise StateError(
                f"cannot write to {self.root} ({error.strerror}), so answers may be out of date"
            ) from None

    def topics(self) -> list[str]:
        return sorted(unquote(folder.name) for folder in (self.root / "topics").glob("*/"))

    def partitions(self, topic: str) -> list[PartitionStore]:
        if topic not in self.topics():
            return []
        numbers = [
            int(folder.name) for folder in self._topic_folder(topic).iterdir() if folder.name.isdecimal()
        ]
        # A recreated topic may have fewer partitions. What is stored of the others stays, unlisted.
        first = self.partition(topic, 0).read_status()
        stores = (self.partition(topic, number) for number in sorted(numbers))
        return [store for store in stores if not (first and _has_vanished(store, first))]

    def partition(self, topic: str, partition: int) -> PartitionStore:
        return PartitionStore(self._topic_folder(topic) / str(partition), topic, partition)

    def statuses(self) -> list[Status]:
        stores = (store for topic in self.topics() for store in self.partitions(topic))
        return [status for store in stores if (status := store.read_status())]

    def shards(self, topic: str) -> list[ShardStore]:
        """Those that the topic's hosts are split into now. Any may lack a checkpoint or a status."""
        if topic not in self.topics():
            return []
        return [self.shard(topic, number) for number in range(len(self._status_of_each_shard(topic)))]

    def shard(self, topic: str, number: int) -> ShardStore:
        return ShardStore(self._topic_folder(topic) / "shards" / str(number), topic, number)

    def shard_statuses(self) -> list[ShardStatus]:
        return [status for topic in self.topics() for status in self._status_of_each_shard(topic) if status]

    def _status_of_each_shard(self, topic: str) -> list[ShardStatus | None]:
        folders = (self._topic_folder(topic) / "shards").glob("*/")
        numbers = [int(folder.name) for folder in folders if folder.name.isdecimal()]
        found = {number: self.shard(topic, number).read_status() for number in numbers}
        statuses = [status for status in found.values() if status]
        count = max(statuses, key=lambda status: status.updated_at).shards if statuses else len(numbers)
        return [found.get(number) for number in range(count)]

    def _read_owner(self) -> _Owner | None:
        path = self.root / "owner.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=_Owner)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError):
            _log.error("%s is damaged, and is written again", path)
            return None

    def _topic_folder(self, topic: str) -> Path:
        # A leading dot is escaped too, so that no name can climb out of the directory.
        name = quote(topic, safe="")
        return self.root / "topics" / (f"%2E{name[1:]}" if name.startswith(".") else name)
