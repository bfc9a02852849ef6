"""A kernel's workers, and the settings that they take from it.

A kernel here is any process that is nobody's worker. `multiprocessing` hands a random key from a process to
all that it starts, by fork, spawn, joblib or Dask, so a worker knows its kernel however early it started.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import multiprocessing
import os
import threading
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

# Says where the kernel's file is, should the temporary folder be changed after the kernel found its own.
_FILE_VARIABLE = "NBPROVIDER_KERNEL_FILE"
# By kernel, what workers have set for themselves. It holds for the processes that they go on to start.
_PASSED_VARIABLE = "NBPROVIDER_WORKER_SETTINGS"

_served: ContextVar[str | None] = ContextVar("nbprovider_kernel", default=None)
_is_forked = False


def kernel_id() -> str:
    return _served.get() or _own_kernel_id()


def is_worker() -> bool:
    if _is_forked or multiprocessing.parent_process() is not None:
        return True
    return (served := _served.get()) is not None and served != _own_kernel_id()


@contextlib.contextmanager
def working_for(kernel: str) -> Iterator[None]:
    """For a process that the kernel may not have started."""
    token = _served.set(kernel)
    try:
        yield
    finally:
        _served.reset(token)


class SharedSettings:
    """Values of JSON. A worker reads its kernel's at each use, unless it has set one for itself.

    The kernel's are in the temporary folder, which is local and writable where a home folder may not be.
    """

    def __init__(self) -> None:
        self.own: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._written: Path | None = None
        # By kernel. A worker that outlives its kernel keeps to what it last read.
        self._last_read: dict[str, dict[str, Any]] = {}
        self._passed = _passed_to_this_process()

    @property
    def passed_down(self) -> dict[str, Any]:
        """What the workers between the kernel and this process had set when they started it."""
        return self._passed.get(kernel_id(), {}) if self._passed else {}

    def get(self, name: str) -> Any:
        chosen = self.own if name in self.own else self.passed_down
        return chosen[name] if name in chosen else self.inherited(name)

    def inherited(self, name: str) -> Any:
        """None in a kernel."""
        if not is_worker():
            return None
        kernel = kernel_id()
        with contextlib.suppress(OSError, ValueError), _file_of(kernel).open("rb") as file:
            if is_own_file(file.fileno()):
                self._last_read[kernel] = json.load(file)
        return self._last_read.get(kernel, {}).get(name)

    def set(self, name: str, value: Any) -> None:
        with self._lock:
            is_news = value != self.own.get(name)
            self.own[name] = value
            if is_worker():
                os.environ[_PASSED_VARIABLE] = json.dumps({kernel_id(): self.passed_down | self.own})
            elif is_news or (self._written and not self._written.exists()):
                self._publish()

    def _publish(self) -> None:
        import tempfile

        try:
            path = _file_of(kernel_id())
            handle, draft = tempfile.mkstemp(dir=path.parent, prefix=path.name)
            with os.fdopen(handle, "w") as file:
                json.dump(self.own, file)
            Path(draft).replace(path)
        except OSError as error:
            warnings.warn(
                "Worker processes will not follow this kernel's budget, replay mode or Active model: "
                f"the temporary folder cannot be written ({error.strerror}).",
                stacklevel=1,
            )
            return
        if self._written is None:
            os.environ[_FILE_VARIABLE] = str(path)
        self._written = path

    def _withdraw(self) -> None:
        if self._written:
            self._written.unlink(missing_ok=True)

    def _after_fork(self) -> None:
        global _is_forked
        if self._written:
            self._last_read[kernel_id()] = self.own
        self.own, self._passed = {}, _passed_to_this_process()
        _is_forked, self._written, self._lock = True, None, threading.Lock()


def _passed_to_this_process() -> dict[str, dict[str, Any]]:
    passed: dict[str, dict[str, Any]] = json.loads(os.environ.get(_PASSED_VARIABLE) or "{}")
    return passed


@functools.cache
def _id_of(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:24]


def _own_kernel_id() -> str:
    return _id_of(multiprocessing.current_process().authkey)


def is_own_file(handle: int) -> bool:
    """Other users can write to the temporary folder too."""
    return os.fstat(handle).st_uid == _own_user()


@functools.cache
def _own_user() -> int:
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_uid


def _file_of(kernel: str) -> Path:
    import tempfile

    name, told = f"nbprovider-{kernel}.json", Path(os.environ.get(_FILE_VARIABLE, ""))
    return told if told.name == name else Path(tempfile.gettempdir(), name)


settings = SharedSettings()
atexit.register(settings._withdraw)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=settings._after_fork)
