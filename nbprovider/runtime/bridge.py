"""Runs a job on the background loop for a caller on any thread or loop.

A job is `async def job(emit)`. The caller receives what it emits, in order, and leaving early
cancels it. A job can hand work back to its caller with `on_caller`: that is how a user's tools
run on the cell's thread.
"""

import asyncio
import concurrent.futures
import contextlib
import inspect
import queue
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from contextvars import ContextVar
from types import FrameType
from typing import Any, Generic, TypeVar

from nbprovider.errors import NbProviderError
from nbprovider.runtime.loop import background_loop
from nbprovider.runtime.stopping import keeping_swallowed_stops, uninterrupted

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[Callable[[Item], None]], Awaitable[Result]]

# A kernel notices Stop only when the waiting thread wakes.
TICK_SECONDS = 0.05
_CANCEL_SECONDS = 1.0

_channel: ContextVar["_Channel[Any, Any]"] = ContextVar("channel")
# By our loop and the callers': those who are about to be woken.
_due: dict[tuple[asyncio.AbstractEventLoop, asyncio.AbstractEventLoop], list[asyncio.Event]] = {}


class _CallerWork:
    """Work that the job waits for and the caller does."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self._loop = asyncio.get_running_loop()
        # Its result and its error. A future of the loop has no lock that Stop could leave held.
        self.outcome: asyncio.Future[tuple[Any, Exception | None]] = self._loop.create_future()

    def run_blocking(self) -> None:
        if not self.outcome.cancelled():
            try:
                result = self.work()
                self._report(_await_blocking(result) if inspect.iscoroutine(result) else result)
            except Exception as error:
                self._report(None, error)

    async def run(self) -> None:
        if not self.outcome.cancelled():
            try:
                result = self.work()
                self._report(await result if inspect.iscoroutine(result) else result)
            except Exception as error:
                self._report(None, error)

    def _report(self, result: Any, error: Exception | None = None) -> None:
        def deliver() -> None:
            if not self.outcome.cancelled():
                self.outcome.set_result((result, error))

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(deliver)


class _Channel(ABC, Generic[Item, Result]):
    """A job and its caller. Items are queued without locks, and the caller is woken once per batch."""

    result: Result

    def __init__(self) -> None:
        self.items: deque[Item | _CallerWork] = deque()
        self.asleep = False
        self.finished = False
        self.error: BaseException | None = None
        self._loop = background_loop()
        self._task: asyncio.Task[None] | None = None

    def start(self, job: Job[Item, Result]) -> None:
        """Inside the `try` that cancels it, or Stop could leave it running."""
        self._loop.call_soon_threadsafe(self._start, job)

    def put(self, item: Item | _CallerWork) -> None:
        self.items.append(item)
        if self.asleep:
            self.asleep = False
            self._wake_soon()

    def fall_asleep(self) -> bool:
        """Whether the caller may wait. It looks after setting the flag, so no wake-up is missed."""
        self.asleep = True
        return not self.items and not self.finished

    def cancel(self) -> None:
        if not self.finished:
            self._loop.call_soon_threadsafe(self._cancel)

    def outcome(self) -> Result:
        if self.error is not None:
            raise self.error
        return self.result

    def _start(self, job: Job[Item, Result]) -> None:
        self._task = self._loop.create_task(self._run(job))

    def _cancel(self) -> None:
        if self._task is None:
            self._end()
        else:
            # A task that has not begun never reaches its `finally`.
            self._task.add_done_callback(lambda _: self._end())
            self._task.cancel()

    async def _run(self, job: Job[Item, Result]) -> None:
        _channel.set(self)
        try:
            self.result = await job(self.put)
        except NbProviderError as error:
            # Its frames hold what a service sent, which can be a key, and a verbose traceback prints them.
            self.error = error.with_traceback(None)
        except (Exception, asyncio.CancelledError) as error:
            self.error = error
        finally:
            self._end()

    def _end(self) -> None:
        # The task's context holds this channel, and a cycle would wait for the garbage collector.
        self.finished, self._task = True, None
        if self.asleep:
            self.asleep = False
            self._wake_soon()

    @abstractmethod
    def _wake_soon(self) -> None:
        """Not at once, so that all that one network read gave travels together."""


class _AsyncChannel(_Channel[Item, Result]):
    """For a caller that waits on a loop of its own."""

    def __init__(self, callers_loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self.awake = asyncio.Event()
        self._loops = self._loop, callers_loop

    def _wake_soon(self) -> None:
        """Waking another thread is a system call, so callers on one loop share it."""
        if self._loops not in _due:
            self._loop.call_soon(self._wake_those_due)
        _due.setdefault(self._loops, []).append(self.awake)

    def _wake_those_due(self) -> None:
        events, (_, callers_loop) = _due.pop(self._loops), self._loops
        # That loop may have been closed.
        with contextlib.suppress(RuntimeError):
            callers_loop.call_soon_threadsafe(_set_all, events)


def _set_all(events: list[asyncio.Event]) -> None:
    for event in events:
        event.set()


class _BlockingChannel(_Channel[Item, Result]):
    """For a caller that waits on its own thread."""

    def __init__(self) -> None:
        super().__init__()
        # Stop can leave a threading.Event locked for good. This queue is written in C.
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def _wake_soon(self) -> None:
        self._loop.call_soon(self._wakes.put, None)

    def doze(self) -> None:
        with contextlib.suppress(queue.Empty):
            self._wakes.get(timeout=TICK_SECONDS)

    def close(
        self, seconds: float = _CANCEL_SECONDS, tick: Callable[[list[Item]], None] | None = None
    ) -> None:
        """Waiting lets the job close its socket and enter the interrupted call in the ledger."""
        self.cancel()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.asleep = True
            if self.finished:
                break
            self.doze()
            if tick:
                tick([])


async def on_caller(work: Callable[[], Any]) -> Any:
    """From inside a job: call `work` where the job's caller runs, and await it there if it is async.

    The caller has by then received everything that was emitted earlier.
    """
    handed = _CallerWork(work)
    _channel.get().put(handed)
    result, error = await handed.outcome
    if error is not None:
        raise error
    return result


def follow(
    job: Job[Item, Result], show: Callable[[list[Item]], None] | None = None, *, grace: float = 0.0
) -> Result:
    """Block until the job ends. `show` gets each batch, and an empty one every tick of silence.

    A job may take `grace` seconds to end after Stop has cancelled it. A second Stop cancels it again.
    """
    channel: _BlockingChannel[Item, Result] = _BlockingChannel()
    try:
        with keeping_swallowed_stops() as raise_if_stopped:
            channel.start(job)
            while True:
                if channel.fall_asleep():
                    channel.doze()
                finished = channel.finished
                batch: list[Item] = []
                for _ in range(len(channel.items)):
                    item = channel.items.popleft()
                    if isinstance(item, _CallerWork):
                        if show:
                            show(batch)
                        batch = []
                        item.run_blocking()
                    else:
                        batch.append(item)
                if show:
                    show(batch)
                raise_if_stopped()
                if finished:
                    return channel.outcome()
    finally:
        try:
            if grace:
                channel.close(grace, show)
        finally:
            channel.close()


def iterate(job: Job[Item, object]) -> Generator[Item, None, None]:
    """The job's items, blocking."""
    channel: _BlockingChannel[Item, object] = _BlockingChannel()
    try:
        channel.start(job)
        while True:
            if channel.fall_asleep():
                channel.doze()
            finished = channel.finished
            while channel.items:
                if isinstance(item := channel.items.popleft(), _CallerWork):
                    with keeping_swallowed_stops() as raise_if_stopped:
                        item.run_blocking()
                        raise_if_stopped()
                else:
                    yield item
            if finished:
                channel.outcome()
                return
    finally:
        channel.close()


async def stream(job: Job[Item, object]) -> AsyncGenerator[Item, None]:
    """The job's items, on the caller's own loop."""
    loop = asyncio.get_running_loop()
    channel: _AsyncChannel[Item, object] = _AsyncChannel(loop)
    awake = channel.awake
    working: set[asyncio.Task[None]] = set()
    try:
        channel.start(job)
        while True:
            finished = channel.finished
            while channel.items:
                item = channel.items.popleft()
                if isinstance(item, _CallerWork):
                    working.add(task := loop.create_task(item.run()))
                    task.add_done_callback(working.discard)
                else:
                    yield item
            if finished:
                channel.outcome()
                return
            awake.clear()
            if channel.fall_asleep():
                if "ipykernel" in sys.modules:
                    loop.call_later(TICK_SECONDS, awake.set)
                await awake.wait()
    finally:
        channel.cancel()
        for task in working:
            task.cancel()


async def finish(job: Job[Any, Result]) -> Result:
    """The job's result, on the caller's own loop. What it emits is dropped."""

    async def emit_only_result(emit: Callable[[Result], None]) -> None:
        emit(await job(lambda _: None))

    (result,) = [result async for result in stream(emit_only_result)]
    return result


def run(work: Callable[[], Awaitable[Result]]) -> Result:
    """Block for one coroutine function."""
    return follow(lambda _: work())


def spawn(work: Coroutine[Any, Any, Result]) -> concurrent.futures.Future[Result]:
    """Start a coroutine and return at once. Cancelling the future cancels it."""
    return asyncio.run_coroutine_threadsafe(work, background_loop())


def _await_blocking(work: Coroutine[Any, Any, Result]) -> Result:
    """Run a user's coroutine on the loop that this thread is blocking, since its objects live there."""
    loop = None
    # Not run in an `except`, or the user's own error would be chained to this one.
    with contextlib.suppress(RuntimeError):
        loop = asyncio.get_running_loop()
    if loop is None:
        return asyncio.run(work)

    import nest_asyncio2

    async def contained() -> Result | KeyboardInterrupt:
        # Stop climbs from task to task, and would end the kernel's own loop if it did so after this cell.
        try:
            return await work
        except KeyboardInterrupt as stop:
            return stop

    def run_while(condition: Callable[[], bool]) -> None:
        while not task.done() and condition():
            loop.run_until_complete(asyncio.wait([task], timeout=TICK_SECONDS))

    # Stop inside the loop's own code would lose callbacks, and the kernel's are among them.
    with uninterrupted(unless=_in_users_coroutine) as stops:
        nest_asyncio2.apply(loop)
        task = loop.create_task(contained())
        try:
            run_while(lambda: not stops)
        finally:
            # Waiting lets the work clean up, and print, in its own cell.
            loop.call_soon(task.cancel)
            deadline = loop.time() + _CANCEL_SECONDS
            run_while(lambda: loop.time() < deadline)
    if isinstance(result := task.result(), KeyboardInterrupt):
        raise result
    return result


def _in_users_coroutine(frame: FrameType | None) -> bool:
    """It may be blocking the loop, so Stop cannot wait for it."""
    while frame is not None and frame.f_code is not _await_blocking.__code__:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_flags & inspect.CO_COROUTINE and package not in ("asyncio", "nbprovider"):
            return True
        frame = frame.f_back
    return False
