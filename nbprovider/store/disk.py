"""Disk work happens on threads of its own, so that a slow or locked disk holds up no request."""

import asyncio
import atexit
import concurrent.futures
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
_Queue = queue.SimpleQueue[tuple[Callable[[], Any], concurrent.futures.Future[Any]] | None]

# Work that has taken this long is no longer waited for. It still goes on.
PATIENCE_SECONDS = 3.0
NO_ANSWER = "it is locked, or its disk does not answer"
_EXIT_SECONDS = 10.0


class Unusable(Exception):
    """A store cannot be read or written just now. Its text is the reason."""


class DiskThread:
    """Does its work in the order given. A Stop cancels the wait, and never the work."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._latest: concurrent.futures.Future[Any] | None
        self._thread: threading.Thread | None
        self._unstarted: threading.Lock
        self._reset()
        atexit.register(self.finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def submit(self, work: Callable[[], Result]) -> concurrent.futures.Future[Result]:
        future: concurrent.futures.Future[Result] = concurrent.futures.Future()
        if self._unstarted.acquire(blocking=False):
            self._thread = threading.Thread(
                target=self._serve, args=[self._queue], name=self._name, daemon=True
            )
            self._thread.start()
        self._queue.put((work, future))
        self._latest = future
        return future

    async def do(self, work: Callable[[], Result]) -> Result:
        """Raises `Unusable` once this work, or work ahead of it, has outlasted our patience."""
        outcome = asyncio.wrap_future(self.submit(work))
        # Nobody is left to hear of a failure after we stop waiting.
        outcome.add_done_callback(lambda done: done.exception())
        while not outcome.done():
            if self.is_stuck:
                raise Unusable(NO_ANSWER)
            await asyncio.wait([outcome], timeout=PATIENCE_SECONDS - self._busy_seconds)
        return outcome.result()

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    @property
    def is_stuck(self) -> bool:
        return self._busy_seconds >= PATIENCE_SECONDS

    @property
    def _busy_seconds(self) -> float:
        return time.monotonic() - (self._busy_since or time.monotonic())

    def finish(self) -> None:
        """Block a little for the work submitted so far."""
        if self._latest:
            concurrent.futures.wait([self._latest], _EXIT_SECONDS)

    def stop(self) -> None:
        """The thread ends after the work submitted so far. Later work starts another."""
        if self._thread:
            self._queue.put(None)
            self._thread.join(_EXIT_SECONDS)
            self._reset()

    def _reset(self) -> None:
        self._queue: _Queue = queue.SimpleQueue()
        self._thread = None
        self._unstarted = threading.Lock()
        self._latest = None
        self._busy_since: float | None = None

    def _serve(self, submitted: _Queue) -> None:
        for work, future in iter(submitted.get, None):
            self._busy_since = time.monotonic()
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            self._busy_since = None
