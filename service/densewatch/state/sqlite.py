"""A connection to a SQLite file whose content can be had again, and so is begun again when it is lost."""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock

from densewatch.errors import CorruptStateError, NewerStateError, StateError

_log = logging.getLogger(__name__)
_OPENING_SECONDS = 60.0
_OLDEST_SQLITE = (3, 26)


class DatabaseLayout(NamedTuple):
    version: int
    schema: Callable[[], str]
    source: str  # what fills a new file
    busy_seconds: float
    check: str = "SELECT 'ok' FROM sqlite_master LIMIT 1"  # gives "ok" at opening, unless it is damaged
    # The last leads to `version`. They share one transaction, so none may commit or call `executescript`.
    migrations: tuple[Callable[[sqlite3.Connection], None], ...] = ()


class Connection:
    """Safe across threads and processes. Failures are StateErrors."""

    def __init__(self, path: Path, layout: DatabaseLayout) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StateError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and densewatch needs "
                f"{'.'.join(map(str, _OLDEST_SQLITE))} or later: use a newer Python, or the container image"
            )
        self._path, self._layout, self._lock = path, layout, threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._file: os.stat_result | None = None  # the one last opened
        self._damaged = False
        self.openings = 0
        try:
            with self.transaction():
                pass
        except NewerStateError:
            raise
        except StateError:
            pass  # such as a full disk: each use tries again, and reports it

    @contextmanager
    def transaction(self, begin: str = "") -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._database is None or self._damaged or not self._is_same_file():
                    self._database = self._open()
                self._version_of(self._database)  # a newer process may have upgraded the open file
                with self._database:
                    self._database.execute(begin)
                    yield self._database
            except (sqlite3.OperationalError, OSError) as error:
                raise StateError(
                    f"cannot use {self._path} ({error}): check its disk and permissions"
                ) from error
            except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
                raise  # our own mistakes must cost no file
            except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
                self._damaged = True
                raise CorruptStateError(
                    f"{self._path} is damaged ({error}), and will be begun again"
                ) from error

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()

    def _is_same_file(self) -> bool:
        return bool(self._file and self._path.exists() and os.path.samestat(self._file, self._path.stat()))

    def _open(self) -> sqlite3.Connection:
        with FileLock(self._path.with_suffix(".lock"), _OPENING_SECONDS):
            # Another connection may have replaced the damaged file already.
            condemned = self._damaged and self._is_same_file()
            if self._database:
                self._database.close()
                self._database = None
            if not self._is_whole() or condemned:  # in this order, since a newer file only looks damaged
                self._begin_again()
            database = sqlite3.connect(self._path, self._layout.busy_seconds, check_same_thread=False)
            try:
                self._migrate(database)
            except BaseException:
                database.close()
                raise
            # A power cut may cost the last entries, which their source gives back.
            database.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
            self._file, self._damaged = self._path.stat(), False
        self.openings += 1
        return database

    def _version_of(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > self._layout.version:
            raise NewerStateError(f"{self._path} was written by a newer release: upgrade densewatch")
        return version

    def _migrate(self, database: sqlite3.Connection) -> None:
        if behind := self._layout.version - self._version_of(database):
            with database:
                database.execute("BEGIN IMMEDIATE")
                for step in self._layout.migrations[-behind:]:
                    step(database)
                database.execute(f"PRAGMA user_version = {self._layout.version}")

    def _is_whole(self) -> bool:
        if not self._path.exists() or not self._path.stat().st_size:
            return False
        try:
            with closing(sqlite3.connect(self._path, self._layout.busy_seconds)) as database:
                version = self._version_of(database)
                return bool(version) and list(database.execute(self._layout.check)) == [("ok",)]
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:  # which is how some damaged headers show
                raise
            return False
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            return False

    def _begin_again(self) -> None:
        # On a full disk this fails first, so that attempts do not push the damaged file out.
        draft, kept = self._path.with_suffix(".draft"), f"{self._path}.damaged"
        for part in ("", "-journal", "-wal", "-shm"):
            Path(f"{draft}{part}").unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(
                f"BEGIN; {self._layout.schema()}; PRAGMA user_version = {self._layout.version}; COMMIT;"
                "PRAGMA journal_mode = WAL"
            )
        if self._path.exists():
            _log.error(
                "%s is damaged; it is kept as %s, and %s fills a new one",
                self._path,
                kept,
                self._layout.source,
            )
        for part in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{part}").replace(kept + part)
        draft.replace(self._path)
