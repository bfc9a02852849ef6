"""How many rows are in flight: halved by a rate limit, with one pause for all, and regained by successes."""

import asyncio
import contextlib
import time
from collections import deque

from nbprovider.errors import ProviderError, RateLimited

# Among many requests a stray 500 is routine, so it is retried sooner and more often than a single one.
_FAULT_WAIT_SHARE = 1 / 8
_LEAST_GROWTH = 0.05
# Limits per minute lift well within this. One that lasts is a daily allowance.
LONGEST_LIMITED_SECONDS = 600.0


class Halted(Exception):
    """The job is stopping, so this row is not sent, or not sent again."""


class JobPacer:
    """A row holds a place from `admit` to `leave`."""

    extra_retries = 5

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._active = 0
        self._retrying: deque[asyncio.Future[None]] = deque()
        self._new: deque[asyncio.Future[None]] = deque()
        self._pause: asyncio.TimerHandle | None = None
        self._halted = asyncio.Event()
        self._limited_since: float | None = None

    @property
    def limit(self) -> int:
        return int(self._limit)

    @property
    def paused(self) -> bool:
        return self._pause is not None

    @property
    def starved(self) -> bool:
        """Whether a rate limit has let no row through for too long to go on waiting."""
        since = self._limited_since
        return since is not None and time.monotonic() - since > LONGEST_LIMITED_SECONDS

    async def admit(self) -> None:
        await self._wait_in(self._new)

    def leave(self, *, succeeded: bool) -> None:
        if succeeded:
            self._limited_since = None
        if succeeded and not self.paused:
            self._limit = min(self._most, self._limit + max(1 / self._limit, _LEAST_GROWTH))
        self._active -= 1
        self._dispatch()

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
        self._halted.set()
        if self._pause:
            self._pause.cancel()
        self._resume()

    def _pause_all(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        until = loop.time() + seconds
        if self._pause is None:
            self._limit = max(1.0, min(self._limit, self._active) / 2)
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
