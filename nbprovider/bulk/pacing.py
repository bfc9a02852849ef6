"""When a job's rows may go: as many at once as the server bears, and as fast as the account allows."""

import asyncio
import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterator
from weakref import WeakValueDictionary

from nbprovider.bulk.allowance import Account, Allowance
from nbprovider.bulk.concurrency import Concurrency
from nbprovider.engine.attempt import Attempt
from nbprovider.engine.run import Run
from nbprovider.errors import BrokenStream, ProviderError, RateLimited, Unreachable
from nbprovider.reply import Reply
from nbprovider.wire.rate_limits import rate_limits
from nbprovider.wire.tokens import estimate_input

MAX_CONCURRENCY = 2048
# Among many requests a stray 500 is routine, so it is retried sooner and more often than a single one.
_FAULT_WAIT_SHARE = 1 / 8
# Limits per minute lift well within this. One that lasts is a daily allowance.
LONGEST_LIMITED_SECONDS = 600.0
# A response may show that there is room sooner than was thought.
_LOOK_AGAIN_SECONDS = 0.25
_OVERLOADED = (502, 503, 504, 529)

# They share this process's limit on open files.
_running: set["JobPacer"] = set()
# By model and address. Jobs that run at once, such as Dask's partitions, draw on the same limits.
_accounts: WeakValueDictionary[tuple[str, str], Account] = WeakValueDictionary()


class Halted(Exception):
    """The job is stopping, so this row is not sent, or not sent again."""


class JobPacer:
    """A row holds a place from `admit` to `leave`."""

    extra_retries = 5

    def __init__(self, usual: int, most: int) -> None:
        """It starts with `usual` rows at once."""
        self._concurrency = Concurrency(usual, most, time.monotonic())
        self._most_connections = _most_connections()
        # By model. The turn keeps a large call from being overtaken for ever.
        self._allowances: dict[str, Allowance] = {}
        self._turn = asyncio.Lock()
        self._calls_per_second = 0.0
        self._attempts: dict[Attempt, asyncio.Task[object] | None] = {}
        # Whether a call is waiting for room under the account's limits.
        self.is_held_back = False
        self._active = 0
        self._retrying: deque[asyncio.Future[None]] = deque()
        self._new: deque[asyncio.Future[None]] = deque()
        self._pause: asyncio.TimerHandle | None = None
        self._halted = asyncio.Event()
        self._limited_since: float | None = None

    @property
    def limit(self) -> int:
        return min(self._concurrency.limit, max(1, self._most_connections // max(1, len(_running))))

    @property
    def paused(self) -> bool:
        return self._pause is not None

    @property
    def starved(self) -> bool:
        """Whether a rate limit has let no row through for too long to go on waiting."""
        since = self._limited_since
        return since is not None and time.monotonic() - since > LONGEST_LIMITED_SECONDS

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        _running.add(self)
        try:
            yield
        finally:
            _running.remove(self)

    async def admit(self) -> None:
        await self._wait_in(self._new)

    def leave(self, *, succeeded: bool) -> None:
        if succeeded:
            self._limited_since = None
        self._concurrency.note_row(succeeded=succeeded, calls_per_second=self._calls_per_second)
        self._active -= 1
        self._dispatch()

    async def send(self, attempt: Attempt, run: Run) -> Reply:
        if self._halted.is_set():
            raise Halted
        self._attempts[attempt] = asyncio.current_task()
        try:
            return await self._send(attempt, run)
        finally:
            del self._attempts[attempt]

    async def pause(self, error: ProviderError, seconds: float) -> None:
        if isinstance(error, RateLimited):
            if self.starved:
                raise error
            self._limited_since = self._limited_since or time.monotonic()
            self._pause_all(seconds)
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds * (_FAULT_WAIT_SHARE if error.retry_after is None else 1)):
                    await self._halted.wait()
        self._active -= 1
        await self._wait_in(self._retrying)

    def halt(self) -> None:
        """No call goes after this, not even one that is waiting for room under a limit or a budget."""
        self._halted.set()
        for attempt, task in self._attempts.items():
            if task and not attempt.is_sent:
                task.cancel()
        if self._pause:
            self._pause.cancel()
        self._resume()

    async def _send(self, attempt: Attempt, run: Run) -> Reply:
        route, request = attempt.plan.route, attempt.plan.request
        if route.id not in self._allowances:
            self._allowances[route.id] = Allowance(
                _accounts.setdefault((route.id, route.base_url), Account())
            )
        allowance, size = self._allowances[route.id], (estimate_input(request), request.max_tokens)
        async with self._turn:
            while (wait := allowance.wait(time.monotonic(), *size)) > 0:
                self.is_held_back = True
                await asyncio.sleep(min(wait, _LOOK_AGAIN_SECONDS))
            self.is_held_back = False
        ticket, reply, is_fault = allowance.take(time.monotonic(), *size), None, False
        try:
            return (reply := await attempt.send(run.calls, run.guard))
        except ProviderError as error:
            is_fault = _suggests_load(error)
            raise
        finally:
            allowance.note(ticket, rate_limits(attempt.headers), reply.usage if reply else None)
            if reply or is_fault:
                # The call's own time leaves out any wait for the budget.
                now = time.monotonic()
                self._concurrency.note_call(now - run.calls[-1].seconds, now, is_fault=is_fault)
                self._calls_per_second = allowance.calls_per_second()

    def _pause_all(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        until = loop.time() + seconds
        if self._pause is None:
            self._concurrency.refused(time.monotonic(), self._active)
        else:
            # The requests that were in flight together are refused together. That is one signal.
            until = max(until, self._pause.when())
            self._pause.cancel()
        self._pause = loop.call_at(until, self._resume)

    def _resume(self) -> None:
        self._pause = None
        self._dispatch()

    async def _wait_in(self, queue: deque[asyncio.Future[None]]) -> None:
        queue.append(turn := asyncio.get_running_loop().create_future())
        self._dispatch()
        await turn
        if self._halted.is_set():
            raise Halted

    def _dispatch(self) -> None:
        while (queue := self._retrying or self._new) and (
            self._halted.is_set() or (not self.paused and self._active < self.limit)
        ):
            if not (turn := queue.popleft()).done():
                self._active += 1
                turn.set_result(None)


def _suggests_load(error: ProviderError) -> bool:
    return isinstance(error, Unreachable | BrokenStream) or error.status in _OVERLOADED


def _most_connections() -> int:
    """Each is an open file, and the notebook needs some too."""
    if sys.platform == "win32":
        return MAX_CONCURRENCY
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if files == resource.RLIM_INFINITY else files // 2
