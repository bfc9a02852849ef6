"""Running the rows of the backlog, many at once."""

import asyncio
from collections import Counter
from itertools import islice, takewhile

from nbprovider.bulk.backlog import Backlog
from nbprovider.bulk.faults import Faults
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.pacing import Halted, JobPacer
from nbprovider.bulk.projection import Projector
from nbprovider.bulk.prompts import BATCH_ROWS, RowPrompts
from nbprovider.bulk.renewal import Renewal
from nbprovider.costs.budget import USUAL_OUTPUT
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import BudgetExceeded, InputError, MalformedOutput, NbProviderError
from nbprovider.events import Event, Notice, Progress, TextDelta, Waiting
from nbprovider.providers.settling import settle
from nbprovider.wire.tokens import contents, estimate_attachment, estimate_text

_PROBES = 3
_WARMING_TRIES = 3
_USUAL_CACHE_MINIMUM = 1024
# Our token count is a guess, and warming in vain costs only the time of one request.
_CACHE_MARGIN = 0.7
_PREFIX_COMPARED = 50_000
_MOST_NOTICES = 5


class Sender:
    def __init__(
        self,
        prompts: RowPrompts,
        backlog: Backlog,
        pacer: JobPacer,
        renewal: Renewal,
        outcomes: Outcomes,
        projector: Projector,
    ) -> None:
        self._prompts, self._backlog, self._pacer = prompts, backlog, pacer
        self._renewal, self._outcomes, self._projector = renewal, outcomes, projector
        self._faults = Faults()
        self._built: dict[int, Run | InputError] = {}
        self._running: set[asyncio.Task[None]] = set()
        self.error: Exception | None = None
        # The latest download or retry, until the next answer.
        self.delay: Progress | Waiting | None = None
        self.notices: Counter[str] = Counter()

    async def run(self) -> None:
        """After an error that stops the job, the requests in flight finish, since they are paid for."""
        try:
            await self._feed()
            await self._drain()
        except BaseException:
            self._pacer.halt()
            for task in self._running:
                task.cancel()
            await self._drain()
            raise
        if error := self.error or (None if self._outcomes.done else self._faults.shared_by_all()):
            raise error

    async def _feed(self) -> None:
        waiting = self._backlog.waiting
        warming_tries = _WARMING_TRIES if await self._shares_cacheable_prefix() else 0
        while waiting and not self.error:
            if self._faults.is_suspicious:
                await self._probe()
                continue
            done = self._outcomes.done
            await self._start(waiting.popleft())
            if warming_tries:
                await self._drain()
                warming_tries = 0 if self._outcomes.done > done else warming_tries - 1

    async def _probe(self) -> None:
        """Bad rows often lie together, so only failures far apart show that every row would fail."""
        waiting = self._backlog.waiting
        last = len(waiting) - 1
        for index in sorted({last * step // _PROBES for step in range(1, _PROBES + 1)}, reverse=True):
            position = waiting[index]
            del waiting[index]
            await self._start(position)
        await self._drain()
        if not (waiting and self._faults.is_suspicious and (last_error := self._faults.last)):
            return
        if self._faults.misfits and isinstance(last_error, MalformedOutput):
            self._give_up_on_type(last_error)
        else:
            self._stop(last_error)

    def _give_up_on_type(self, error: MalformedOutput) -> None:
        """A job that has other answers still ends with them, or its cell could never run again."""
        why = f"no answer fitted the type in {self._faults.misfits:,} rows running. The last: {error.cause}"
        if not self._outcomes.done:
            self._stop(MalformedOutput(f"The job stopped early, since {why}", error.remedy))
            return
        reason = f"Not sent, since {why}"
        while self._backlog.waiting:
            self._outcomes.fail(self._backlog.waiting.popleft(), reason)

    async def _start(self, position: int) -> None:
        if position not in self._built:
            following = [at for at in islice(self._backlog.waiting, BATCH_ROWS - 1) if at not in self._built]
            self._built |= await self._prompts.runs([position, *following])
        run = self._built.pop(position)
        if isinstance(run, InputError):
            self._outcomes.fail(position, run.cause)
            return
        try:
            await self._pacer.admit()
        except Halted:
            return
        self._running.add(task := asyncio.create_task(self._run_row(position, run)))
        task.add_done_callback(self._running.discard)
        # Rows that start together are sent together and answered together, each waiting for the rest.
        await asyncio.sleep(0)

    async def _drain(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    async def _run_row(self, position: int, run: Run) -> None:
        succeeded = False
        try:
            if not self.error:
                await self._ask(position, run)
                succeeded = True
        except Halted:
            pass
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

    async def _ask(self, position: int, run: Run) -> None:
        # The backlog has looked in the store. Only the later turns of a tool loop are still to be looked up.
        is_missing = not run.toolbox and run.store and await run.store.can_buy()
        if is_missing or position in self._backlog.stale:
            run.options = run.options | {"fresh": True}
        try:
            reply = await answer(run, self._observe)
            value = self._prompts.value_of(reply)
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
        self._outcomes.succeed(position, value, reply)
        self._projector.measure(run.request, reply)
        self._faults.note_success()
        self.delay = None
        await self._renewal.note_answered(position, reply)

    def _stop(self, error: Exception) -> None:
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

    async def _shares_cacheable_prefix(self) -> bool:
        route, waiting = self._prompts.common.choice.resolved, self._backlog.waiting
        if route is None or len(waiting) < 2:
            return False
        built = await self._prompts.runs([waiting[0], waiting[-1]])
        requests = [await run.first_request() for run in built.values() if isinstance(run, Run)]
        if len(requests) < 2 or settle(requests[0], route).cache == "off":
            return False
        (texts, attachments), (other_texts, other_attachments) = map(contents, requests)
        minimum = _CACHE_MARGIN * (route.quirks.cache_minimum or _USUAL_CACHE_MINIMUM)
        pairs = zip("".join(texts), "".join(other_texts), strict=False)
        shared = takewhile(lambda pair: pair[0] == pair[1], islice(pairs, _PREFIX_COMPARED))
        tokens = estimate_text("".join(character for character, _ in shared))
        tokens += sum(estimate_attachment(found) for found in attachments if found in other_attachments)
        return tokens >= minimum
