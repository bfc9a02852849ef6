"""The private store: one SQLite file, which every process of this user shares."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nbprovider.errors import ReplayError
from nbprovider.runtime.files import PRIVATE
from nbprovider.runtime.paths import data_folder, make_private
from nbprovider.store.disk import DiskThread, Unusable

Result = TypeVar("Result")

# Version 1 had `answers` and `outdated`. Later versions only add tables.
FORMAT_VERSION = 2
_TABLES = (
    "answers (key TEXT, resolved TEXT, record TEXT, PRIMARY KEY (key, resolved))",
    # The rows that a refresh has yet to buy again. Their old answers stay until then.
    "outdated (model TEXT, key TEXT, PRIMARY KEY (model, key))",
    # The name that a model's server last gave it. Blank: it varies from answer to answer.
    "served (model TEXT PRIMARY KEY, name TEXT)",
    "turns (id TEXT PRIMARY KEY, used_at REAL, record TEXT)",
    # The turns that `%llm reset` forgot, and the notebook that it ran in.
    "resets (turn TEXT, notebook TEXT, PRIMARY KEY (turn, notebook))",
)
# Nobody waits for this: a write that outlasts a caller's patience goes on behind it.
_BUSY_SECONDS = 3600.0
_EMPTYING_BUSY_SECONDS = 30.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def store_path() -> Path:
    return data_folder() / "answers.sqlite"


class Connection:
    """One thread's connection. It follows the file, should that be deleted, replaced or moved elsewhere."""

    def __init__(self, name: str, open: Callable[[Path], sqlite3.Connection]) -> None:
        self.thread, self._open = DiskThread(name), open
        self._connection: sqlite3.Connection | None = None
        self._opened: tuple[int, Path, int | None] | None = None

    async def run(self, statement: str, *values: Any) -> list[Any]:
        """The statement's rows. What it changes is committed."""
        return await self.use(lambda connection: connection.execute(statement, values).fetchall())

    def start(self, statement: str, *values: Any) -> None:
        """For housekeeping: nobody waits for it, or hears if it fails."""
        path = store_path()
        self.thread.submit(lambda: self._use(path, lambda connection: connection.execute(statement, values)))

    async def use(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Raises `Unusable`, or `ReplayError` for a file that is damaged or too new."""
        path = store_path()
        return await self.thread.do(lambda: self._use(path, work))

    def close(self) -> None:
        """After the work submitted so far. The last connection to close folds the log into the file."""
        self.thread.submit(self._close)

    def _use(self, path: Path, work: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            if self._connection is None or self._opened != _file_identity(path):
                self._close()
                self._connection, self._opened = self._open(path), _file_identity(path)
            return work(self._connection)
        except (OSError, sqlite3.Error) as error:
            self._close()
            if _code(error) not in _DAMAGE:
                raise Unusable(getattr(error, "strerror", None) or str(error)) from None
            raise ReplayError(
                f"The store of answers, {path}, is damaged: {error}.",
                "Restore it or move it aside. "
                "`import nbprovider; nbprovider.clear_answers()` starts an empty one.",
            ) from None

    def _close(self) -> None:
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


def _open_to_write(path: Path, busy_seconds: float = _BUSY_SECONDS) -> sqlite3.Connection:
    make_private(path.parent)
    with contextlib.suppress(FileExistsError):
        path.touch(PRIVATE, exist_ok=False)
    connection = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None)
    if _version(connection, path) < FORMAT_VERSION:
        _use_log(connection)
        tables = "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in _TABLES)
        connection.executescript(f"BEGIN IMMEDIATE; {tables} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
    # With a write-ahead log, a commit then survives the process without waiting for the disk.
    connection.execute("PRAGMA synchronous = NORMAL")
    # Folding the log into the file does wait for the disk, and holds up every row. This is 40 MB.
    connection.execute("PRAGMA wal_autocheckpoint = 10000")
    return connection


def _open_to_read(path: Path) -> sqlite3.Connection:
    """Writes nothing, so a read-only or locked file still answers. A table that it lacks reads as empty."""
    if not path.exists():
        connection = sqlite3.connect(":memory:")
    else:
        # In a read-only folder SQLite cannot make the log's index, and must be told that it needs none.
        frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
        address = path.as_uri() + ("?immutable=1" if frozen else "?mode=rw")
        connection = sqlite3.connect(address, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
        _version(connection, path)
    # Names are looked up in the file first, so its own table takes over as soon as it is made.
    connection.execute("ATTACH ':memory:' AS lacking")
    connection.executescript("".join(f"CREATE TABLE lacking.{table};" for table in _TABLES))
    return connection


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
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
reader = Connection("nbprovider-store-reader", _open_to_read)
writer = Connection("nbprovider-store-writer", _open_to_write)


def release() -> None:
    """Leave the file whole and closed, ready to be copied. It opens again when it is needed."""
    reader.close()
    writer.close()


def shutdown() -> None:
    release()
    reader.thread.stop()
    writer.thread.stop()


def empty(*tables: str) -> None:
    """Blocks, and leaves no trace of their rows in the file. A damaged file is deleted."""
    path = store_path()
    release()
    writer.thread.finish()
    try:
        with contextlib.closing(_open_to_write(path, _EMPTYING_BUSY_SECONDS)) as connection:
            deletions = "".join(f"DELETE FROM {table};" for table in tables)
            connection.executescript(f"{deletions} VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    except (OSError, sqlite3.Error) as error:
        if _code(error) not in _DAMAGE:
            remedy = "Check the folder's permissions and free space, and that no other program has it locked."
            raise ReplayError(f"{path} cannot be emptied: {error}.", remedy) from None
        for suffix in ("", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
