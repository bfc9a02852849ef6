"""Which processes are alive. Each holds a lock on a file of its own, which the system frees however it ends.

A process id would not do: it is reused, and means another process in another container. The locks are
SQLite's, which work on every platform and which a forked child does not inherit.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

from nbprovider.runtime.paths import make_private


class Presence:
    """Processes must take turns at `announce` and `is_alive`."""

    def __init__(self) -> None:
        self.token = int.from_bytes(os.urandom(6))
        self._folder = Path()
        self._held: sqlite3.Connection | None = None

    def announce(self, folder: Path) -> None:
        own = folder / str(self.token)
        if self._held and folder == self._folder and own.exists():
            return
        self.close()
        self._folder = make_private(folder)
        for other in folder.iterdir():
            if other.name.isdecimal() and not _is_locked(other):
                other.unlink(missing_ok=True)
        self._held = _lock(own)

    def is_alive(self, token: int) -> bool:
        path = self._folder / str(token)
        return token == self.token or (path.exists() and _is_locked(path))

    def close(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()


def _lock(path: Path) -> sqlite3.Connection:
    with contextlib.ExitStack() as on_failure:
        file = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        on_failure.callback(file.close)
        file.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        on_failure.pop_all()
    return file


def _is_locked(path: Path) -> bool:
    try:
        _lock(path).close()
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False
