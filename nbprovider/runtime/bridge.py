"""Runs a job on the background loop for a caller on any thread or loop.

A job is `async def job(emit)`. The caller receives what it emits, in order, and leaving early
cancels it. A job can hand work back to its caller with `on_caller`: that is how a user's tools
run on the cell's thread.
"""

import asyncio
import concurrent.futures
import inspect
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from nbprovider.runtime.loop import background_loop

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[Callable[[Item], None]], Awaitable[Result]]

# A kernel notices Stop only when the waiting thread wakes.
TICK_SECONDS = 0.05
_CANCEL_SECONDS = 1.0

_channel: ContextVar["_Channel[Any, Any]"] = ContextVar("channel")


class _Errand:
    """Work that the job waits for and the caller does."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self.outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run_blocking(self) -> None:
        if self.outcome.set_running_or_notify_cancel():
            try:
                result = self.work()
                self.outcome.set_result(_await_blocking(result) if inspect.iscoroutine(result) else result)
            except Exception as error:
                self.outcome.set_exception(error)

    async def run(self) -> None:
        if self.outcome.set_running_or_notify_cancel():
            try:
                result = self.work()
                self.outcome.set_result(await result if inspect.iscoroutine(result) else result)
            except Exception as error:
                self.outcome.set_exception(error)


class _Channel(Generic[Item, Result]):
    """A started job. Items are queued without locks, and the caller is woken once per batch."""

    result: Result

    def __init__(self, job: Job[Item, Result], wake: Callable[[], object]) -> None:
        self.items: deque[Item | _Errand] = deque()
        self.asleep = False
        self.finished = False
        self.error: BaseException | None = None
        self._wake = wake
        self._loop = background_loop()
        self._loop.call_soon_threadsafe(self._start, job)

    def put(self, item: Item | _Errand) -> None:
        self.items.append(item)
        if self.asleep:
            self.asleep = False
            # Deferred, so that all that one network read gave travels together.
            self._loop.call_soon(self._wake)

    def fall_asleep(self) -> bool:
        """Whether the caller may wait. It looks after setting the flag, so no wake-up is missed."""
        self.asleep = True
        return not self.items and not self.finished

    def cancel(self) -> None:
        if not self.finished:
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def outcome(self) -> Result:
        if self.error is not None:
            raise self.error
        return self.result

    def _start(self, job: Job[Item, Result]) -> None:
        self._task = self._loop.create_task(self._run(job))

    async def _run(self, job: Job[Item, Result]) -> None:
        _channel.set(self)
        try:
            self.result = await job(self.put)
        except (Exception, asyncio.CancelledError) as error:
            self.error = error
        finally:
            self.finished = True
            if self.asleep:
                self.asleep = False
                self._wake()


async def on_caller(work: Callable[[], Any]) -> Any:
    """From inside a job: call `work` where the job's caller runs, and await it there if it is async.

    The caller has by then received everything that was emitted earlier.
    """
    errand = _Errand(work)
    _channel.get().put(errand)
    return await asyncio.wrap_future(errand.outcome)


def follow(job: Job[Item, Result], show: Callable[[list[Item]], None] | None = None) -> Result:
    """Block until the job ends. `show` gets each batch, and an empty one every tick of silence."""
    awake = threading.Event()
    channel = _Channel(job, awake.set)
    try:
        while True:
            awake.clear()
            if channel.fall_asleep():
                awake.wait(TICK_SECONDS)
            finished = channel.finished
            batch: list[Item] = []
            for _ in range(len(channel.items)):
                item = channel.items.popleft()
                if isinstance(item, _Errand):
                    if show:
                        show(batch)
                    batch = []
                    item.run_blocking()
                else:
                    batch.append(item)
            if show:
                show(batch)
            if finished:
                return channel.outcome()
    finally:
        # Waiting lets the job close its socket and enter the interrupted call in the ledger.
        channel.cancel()
        for _ in range(int(_CANCEL_SECONDS / TICK_SECONDS)):
            awake.clear()
            channel.asleep = True
            if channel.finished:
                break
            awake.wait(TICK_SECONDS)


async def stream(job: Job[Item, object]) -> AsyncGenerator[Item, None]:
    """The job's items, on the caller's own loop."""
    loop = asyncio.get_running_loop()
    awake = asyncio.Event()

    def wake() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(awake.set)

    channel = _Channel(job, wake)
    errands: set[asyncio.Task[None]] = set()
    try:
        while True:
            finished = channel.finished
            while channel.items:
                item = channel.items.popleft()
                if isinstance(item, _Errand):
                    errands.add(task := loop.create_task(item.run()))
                    task.add_done_callback(errands.discard)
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
        for task in errands:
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
    loop = asyncio._get_running_loop()
    if loop is None:
        return asyncio.run(work)

    import nest_asyncio2

    async def contained() -> Result | KeyboardInterrupt:
        # Stop climbs from task to task, and would end the kernel's own loop if it did so after this cell.
        try:
            return await work
        except KeyboardInterrupt as stop:
            return stop

    def run_until(deadline: float) -> None:
        while not task.done() and loop.time() < deadline:
            loop.run_until_complete(asyncio.wait([task], timeout=TICK_SECONDS))

    nest_asyncio2.apply(loop)
    task = loop.create_task(contained())
    try:
        run_until(float("inf"))
    finally:
        # Waiting lets the work clean up, and print, in its own cell.
        task.cancel()
        run_until(loop.time() + _CANCEL_SECONDS)
    if isinstance(result := task.result(), KeyboardInterrupt):
        raise result
    return result
