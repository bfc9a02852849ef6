"""The private SQLite files, which every process of this user shares: the store, and others like it."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nbprovider.errors import ReplayError
from nbprovider.runtime.files import PRIVATE
from nbprovider.runtime.paths import data_folder, make_private
from nbprovider.store.disk import PATIENCE_SECONDS, DiskThread, Unusable

Result = TypeVar("Result")

# Version 1 had `answers` and `outdated`. Later versions only add tables.
FORMAT_VERSION = 3
_TABLES = (
    "answers (key TEXT, resolved TEXT, record TEXT, PRIMARY KEY (key, resolved))",
    # The rows that a refresh has yet to buy again. Their old answers stay until then.
    "outdated (model TEXT, key TEXT, PRIMARY KEY (model, key))",
    # The name that a model's server last gave it. Blank: it varies from answer to answer.
    "served (model TEXT PRIMARY KEY, name TEXT)",
    "turns (id TEXT PRIMARY KEY, used_at REAL, record TEXT)",
    # The turns that `%llm reset` forgot, and the notebook that it ran in.
    "resets (turn TEXT, notebook TEXT, PRIMARY KEY (turn, notebook))",
    "batches (token TEXT PRIMARY KEY, owner TEXT, record TEXT)",
    # The rows that are in a batch. `result` is null until that is over.
    "batch_rows (owner TEXT, key TEXT, token TEXT, result TEXT, taken INTEGER, PRIMARY KEY (owner, key))",
)
# Nobody waits for this: a write that outlasts a caller's patience goes on behind it.
_BUSY_SECONDS = 3600.0
_EMPTYING_BUSY_SECONDS = 30.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Layout(NamedTuple):
    version: int
    tables: Sequence[str]
    indexes: Sequence[str]
    # How long the write-ahead log may grow. Folding it into the file waits for the disk.
    log_pages: int
    name: str
    if_damaged: str


STORE = Layout(
    FORMAT_VERSION,
    _TABLES,
    ("rows_of_batch ON batch_rows (token)",),
    10_000,
    "The store of answers",
    "Restore it or move it aside. `import nbprovider; nbprovider.clear_answers()` starts an empty one.",
)


def store_path() -> Path:
    return data_folder() / "answers.sqlite"


class Connection:
    """One thread's connection. It follows the file, should that be deleted, replaced or moved elsewhere."""

    def __init__(self, name: str, open: Callable[[Path], sqlite3.Connection], layout: Layout = STORE) -> None:
        self.thread, self._open, self._layout = DiskThread(name), open, layout
        self._in_use = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork,
                after_in_parent=self._after_fork,
                after_in_child=self._after_fork_in_child,
            )
        self._connection: sqlite3.Connection | None = None
        self._opened: tuple[int, Path, int | None] | None = None

    async def run(self, statement: str, *values: Any) -> list[Any]:
        """The statement's rows. What it changes is committed."""
        return await self.use(lambda connection: connection.execute(statement, values).fetchall())

    def start(self, statement: str, *values: Any) -> None:
        """For housekeeping: nobody waits for it, or hears if it fails."""
        path = store_path()
        self.thread.submit(
            lambda: self.use_here(path, lambda connection: connection.execute(statement, values))
        )

    async def use(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Raises `Unusable`, or `ReplayError` for a file that is damaged or too new."""
        path = store_path()
        return await self.thread.do(lambda: self.use_here(path, work))

    def close(self) -> None:
        """After the work submitted so far. The last connection to close folds the log into the file."""
        self.thread.submit(self._close)

    def stop(self) -> None:
        """Blocks a little. Closes the connection and ends its thread, until they are needed again."""
        if self.thread.is_started and not self.thread.is_stuck:
            self.close()
            self.thread.stop()

    def use_here(self, path: Path, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """As `use`, from work that is on `thread` already."""
        with self._in_use:
            return self._use(path, work)

    def _before_fork(self) -> None:
        """A child would take SQLite's record of the locks that we hold for its own, and wait for ever."""
        if self._in_use.acquire(timeout=0 if self.thread.is_stuck else PATIENCE_SECONDS):
            self._close()

    def _after_fork(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._in_use.release()

    def _after_fork_in_child(self) -> None:
        self._in_use = threading.RLock()

    def _use(self, path: Path, work: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            if self._connection is None or self._opened != _file_identity(path):
                self._close()
                # Noted first: a file that appears meanwhile is not the one that was opened.
                self._opened = _file_identity(path)
                self._connection = self._open(path)
            return work(self._connection)
        except (OSError, sqlite3.Error) as error:
            self._close()
            if _code(error) not in _DAMAGE:
                raise Unusable(getattr(error, "strerror", None) or str(error)) from None
            layout = self._layout
            raise ReplayError(f"{layout.name}, {path}, is damaged: {error}.", layout.if_damaged) from None

    def _close(self) -> None:
        with self._in_use:
            connection, self._connection = self._connection, None
            if connection and self._opened and self._opened[0] == os.getpid():
                connection.close()
            elif connection:
                _inherited.append(connection)


def _file_identity(path: Path) -> tuple[int, Path, int | None]:
    try:
        return os.getpid(), path, path.stat().st_ino
    except OSError:
        return os.getpid(), path, None


def open_to_write(
    path: Path, layout: Layout = STORE, busy_seconds: float = _BUSY_SECONDS
) -> sqlite3.Connection:
    make_private(path.parent)
    with contextlib.suppress(FileExistsError):
        path.touch(PRIVATE, exist_ok=False)
    connection = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
    if _version(connection, path, layout) < layout.version:
        _use_log(connection)
        tables = "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in layout.tables)
        tables += "".join(f"CREATE INDEX IF NOT EXISTS {index};" for index in layout.indexes)
        connection.executescript(f"BEGIN IMMEDIATE; {tables} PRAGMA user_version = {layout.version}; COMMIT")
    # With a write-ahead log, a commit then survives the process without waiting for the disk.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute(f"PRAGMA wal_autocheckpoint = {layout.log_pages}")
    return connection


def open_to_read(path: Path, layout: Layout = STORE) -> sqlite3.Connection:
    """Writes nothing, so a read-only or locked file still answers. A table that it lacks reads as empty."""
    if not path.exists():
        connection = sqlite3.connect(":memory:", check_same_thread=False)
    else:
        # In a read-only folder SQLite cannot make the log's index, and must be told that it needs none.
        frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        address = path.as_uri() + ("?immutable=1" if frozen else "?mode=rw")
        connection = sqlite3.connect(
            address, timeout=_BUSY_SECONDS, isolation_level=None, uri=True, check_same_thread=False
        )
        _version(connection, path, layout)
    # Names are looked up in the file first, so its own table takes over as soon as it is made.
    connection.execute("ATTACH ':memory:' AS lacking")
    connection.executescript("".join(f"CREATE TABLE lacking.{table};" for table in layout.tables))
    return connection


def _version(connection: sqlite3.Connection, path: Path, layout: Layout) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > layout.version:
        connection.close()
        raise ReplayError(f"{path} was written in a newer format.", "Upgrade nbprovider.")
    return version


def _use_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait its turn when two processes change the journal mode at once."""
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.Error as error:
            if _code(error) != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.01)


def _code(error: Exception) -> int:
    """Without the extended part."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


# Closing a connection that was open before a fork would undo the parent's locks.
_inherited: list[sqlite3.Connection] = []
# Apart, so that a write that waits for another process's lock holds up no read.
reader = Connection("nbprovider-store-reader", open_to_read)
writer = Connection("nbprovider-store-writer", open_to_write)


def release() -> None:
    """Leave the file whole and closed, ready to be copied. It opens again when it is needed."""
    reader.close()
    writer.close()


def shutdown() -> None:
    reader.stop()
    writer.stop()


def empty(*tables: str) -> None:
    empty_file(store_path(), STORE, (reader, writer), tables)


def empty_file(path: Path, layout: Layout, connections: Sequence[Connection], tables: Sequence[str]) -> None:
    """Blocks, and leaves no trace of the tables' rows in the file. A damaged file is deleted."""
    for own in connections:
        own.close()
        own.thread.finish()
    try:
        with contextlib.closing(open_to_write(path, layout, _EMPTYING_BUSY_SECONDS)) as connection:
            deletions = "".join(f"DELETE FROM {table};" for table in tables)
            connection.executescript(f"{deletions} VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    except (OSError, sqlite3.Error) as error:
        if _code(error) not in _DAMAGE:
            remedy = "Check the folder's permissions and free space, and that no other program has it locked."
            raise ReplayError(f"{path} cannot be emptied: {error}.", remedy) from None
        for suffix in ("", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
