"""Running the rows of the backlog, many at once."""

import asyncio
from collections import Counter
from itertools import count, islice, takewhile

from nbprovider.bulk.backlog import Backlog
from nbprovider.bulk.faults import Faults
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.pacing import Halted, JobPacer
from nbprovider.bulk.prompts import Row, RowPrompts
from nbprovider.costs.budget import USUAL_OUTPUT
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import BudgetExceeded, MalformedOutput, NbProviderError, ReplayError
from nbprovider.events import Event, Notice, Progress, TextDelta, Waiting
from nbprovider.providers.settling import settle
from nbprovider.runtime.garbage import MANY_CALLS, in_flight
from nbprovider.store.claims import Claims
from nbprovider.wire.tokens import contents, estimate_attachment, estimate_text

GRACE_SECONDS = 5.0
_PROBES = 3
# A group goes through each step together, which saves a fifth of the time. Each row waits for the rest.
_STARTED_TOGETHER = 16
_WARMING_TRIES = 3
_USUAL_CACHE_MINIMUM = 1024
# Our token count is a guess, and warming in vain costs only the time of one request.
_CACHE_MARGIN = 0.7
_PREFIX_COMPARED = 50_000
_MOST_NOTICES = 5


class Sender:
    def __init__(self, prompts: RowPrompts, backlog: Backlog, pacer: JobPacer, outcomes: Outcomes) -> None:
        self._prompts, self._backlog, self._pacer, self._outcomes = prompts, backlog, pacer, outcomes
        self._faults, self._starts = Faults(), count(1)
        route = prompts.common.choice.resolved
        self._claims = Claims(route.id + route.base_url if route else "")
        self._running: set[asyncio.Task[None]] = set()
        self.error: BaseException | None = None
        # The latest download or retry, until the next answer.
        self.delay: Progress | Waiting | None = None
        self.notices: Counter[str] = Counter()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    async def run(self) -> None:
        """After an error that stops the job, the requests in flight finish, since they are paid for."""
        try:
            with self._pacer.running(), in_flight(MANY_CALLS):
                await self._feed()
                await self._drain()
        except BaseException as stop:
            await self._wind_down(stop)
            raise
        finally:
            self._claims.release_all()
        if error := self.error or (None if self._outcomes.done else self._faults.shared_by_all()):
            raise error

    async def _wind_down(self, error: BaseException) -> None:
        """The rows in flight get a few seconds to finish, unless there is a second Stop."""
        self._stop(error)
        try:
            if self._running:
                await asyncio.wait(self._running, timeout=GRACE_SECONDS)
        finally:
            for task in self._running:
                task.cancel()
            await self._drain()

    async def _feed(self) -> None:
        backlog = self._backlog
        warming_tries = _WARMING_TRIES if self._shares_cacheable_prefix() else 0
        while not self.error and await backlog.has_own_rows(self._claims):
            if self._faults.is_suspicious:
                await self._probe()
                continue
            done = self._outcomes.done
            await self._start(backlog.waiting.popleft())
            if warming_tries:
                await self._drain()
                warming_tries = 0 if self._outcomes.done > done else warming_tries - 1

    async def _probe(self) -> None:
        """Bad rows often lie together, so only failures far apart show that every row would fail."""
        for row in await self._backlog.take_distant(_PROBES):
            await self._start(row)
        await self._drain()
        last_error = self._faults.last
        if not (last_error and self._faults.is_suspicious and await self._backlog.has_rows()):
            return
        if self._faults.misfits and isinstance(last_error, MalformedOutput):
            await self._give_up_on_type(last_error)
        else:
            self._stop(last_error)

    async def _give_up_on_type(self, error: MalformedOutput) -> None:
        """A job that has other answers still ends with them, or its cell could never run again."""
        why = f"no answer fitted the type in {self._faults.misfits:,} rows running. The last: {error.cause}"
        if not self._outcomes.done:
            self._stop(MalformedOutput(f"The job stopped early, since {why}", error.remedy))
            return
        reason = f"Not sent, since {why}"
        self._backlog.waiting += self._backlog.elsewhere
        self._backlog.elsewhere.clear()
        async for row in self._backlog:
            self._outcomes.fail(row.position, reason)

    async def _start(self, row: Row) -> None:
        try:
            await self._pacer.admit()
        except Halted:
            return
        self._running.add(task := asyncio.create_task(self._run_row(row)))
        task.add_done_callback(self._running.discard)
        if next(self._starts) % _STARTED_TOGETHER == 0:
            await asyncio.sleep(0)

    async def _drain(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    async def _run_row(self, row: Row) -> None:
        position, run, succeeded = row.position, self._prompts.run(row), False
        try:
            if not self.error:
                await self._ask(row, run)
                succeeded = True
        except Halted:
            pass
        except ReplayError as error:
            self._stop(ReplayError(f"The row at position {position:,}: {error.cause}", error.remedy))
        except NbProviderError as error:
            if self._faults.stops_job(error) or self._pacer.starved:
                self._stop(error)
            elif isinstance(error, MalformedOutput) and run.output and len(run.calls) > 1:
                self._faults.note_misfit(error)
                self._outcomes.fail(position, error.cause)
            else:
                self._faults.note_failure(error, some_row_done=self._outcomes.done > 0)
                self._outcomes.fail(position, error.cause)
        except Exception as error:
            self._stop(error)
        finally:
            self._pacer.leave(succeeded=succeeded)
            self._claims.release(row.key)

    async def _ask(self, row: Row, run: Run) -> None:
        # The backlog has looked in the store. Only the later turns of a tool loop are still to be looked up.
        is_missing = not run.toolbox and run.store and await run.store.can_buy()
        if is_missing or row.is_stale:
            run.options = run.options | {"fresh": True}
        try:
            await self._backlog.settle(row, await answer(run, self._observe))
        except BudgetExceeded:
            usage = run.calls[-1].usage if run.calls else None
            if usage is None or usage.output_tokens < USUAL_OUTPUT or (run.guard and run.guard.has_refused):
                raise
            # There was room for an ordinary answer, so the other rows may still fit.
            raise MalformedOutput(
                "The answer ran into the output limit that the budget set. Raise --max-tokens or the budget."
            ) from None
        finally:
            self._outcomes.bill.add(run.calls)
        self._faults.note_success()
        self.delay = None

    def _stop(self, error: BaseException) -> None:
        self.error = self.error or error
        self._pacer.halt()
        if guard := self._prompts.common.guard:
            guard.close()

    def _observe(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            return
        if isinstance(event, Progress | Waiting):
            self.delay = event
        elif isinstance(event, Notice) and (event.text in self.notices or len(self.notices) < _MOST_NOTICES):
            self.notices[event.text] += 1

    def _shares_cacheable_prefix(self) -> bool:
        route, waiting = self._prompts.common.choice.resolved, self._backlog.waiting
        if route is None or len(waiting) < 2:
            return False
        requests = [self._prompts.request(waiting[index]) for index in (0, -1)]
        if settle(requests[0], route).cache == "off":
            return False
        (texts, attachments), (other_texts, other_attachments) = map(contents, requests)
        minimum = _CACHE_MARGIN * (route.quirks.cache_minimum or _USUAL_CACHE_MINIMUM)
        pairs = zip("".join(texts), "".join(other_texts), strict=False)
        shared = takewhile(lambda pair: pair[0] == pair[1], islice(pairs, _PREFIX_COMPARED))
        tokens = estimate_text("".join(character for character, _ in shared))
        tokens += sum(estimate_attachment(found) for found in attachments if found in other_attachments)
        return tokens >= minimum
