"""Which rows some job is buying just now, so that jobs which run at once pay for each row once.

A claim is a lock on one byte of an empty file, and so it ends with its process, however that ends.
"""

import asyncio
import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from nbprovider.runtime.files import PRIVATE
from nbprovider.runtime.paths import data_folder, make_private
from nbprovider.store.database import reader
from nbprovider.store.disk import Unusable

# Rows are released together, since each trip to the disk's thread has a cost.
_RELEASE_SECONDS = 0.1

# The system lets a process lock a byte twice, so this keeps its own jobs apart.
_held: dict[tuple[Path, int], "Claims"] = {}


class Claims:
    """Those of one job. Where nothing can be locked, every row is the job's own."""

    def __init__(self, model: str) -> None:
        self._path, self._model = data_folder() / "answers.claims", model
        self._own: set[str] = set()
        self._finished: list[str] = []

    def __contains__(self, key: str) -> bool:
        return key in self._own

    async def take(self, keys: Sequence[str], *, regardless: bool = False) -> None:
        """Those that no other job has."""
        self._own.update(keys)
        with contextlib.suppress(Unusable):
            others = await reader.thread.do(lambda: [key for key in keys if not self._lock(key)])
            self._own.difference_update(() if regardless else others)

    def release(self, key: str) -> None:
        if not self._finished:
            asyncio.get_running_loop().call_later(_RELEASE_SECONDS, self._release_finished)
        self._finished.append(key)

    def release_all(self) -> None:
        self._finished = list(self._own)
        self._release_finished()

    def _release_finished(self) -> None:
        if keys := self._finished:
            self._finished = []
            self._own.difference_update(keys)
            reader.thread.submit(lambda: self._unlock(keys))

    def _lock(self, key: str) -> bool:
        place = self._place(key)
        if place in _held:
            return _held[place] is self
        try:
            file = _opened(self._path)
        except OSError:
            return True
        try:
            _set_lock(file, place[1], locked=True)
        except OSError as error:
            return not isinstance(error, BlockingIOError | PermissionError)
        _held[place] = self
        return True

    def _unlock(self, keys: Iterable[str]) -> None:
        for place in map(self._place, keys):
            if _held.get(place) is self:
                del _held[place]
                with contextlib.suppress(OSError):
                    _set_lock(_opened(self._path), place[1], locked=False)

    def _place(self, key: str) -> tuple[Path, int]:
        """Two rows that share a byte only take turns."""
        return self._path, zlib.crc32(f"{self._model} {key}".encode()) >> 1


@functools.cache
def _opened(path: Path) -> int:
    """Never closed, since that would end every claim of this process."""
    make_private(path.parent)
    return os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE)


def _set_lock(file: int, byte: int, *, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(file, byte, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_held.clear)
