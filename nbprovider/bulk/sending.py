"""Running the rows that the survey left, many at once."""

import asyncio
from collections import Counter
from itertools import islice, takewhile

from nbprovider.bulk.asking import BATCH_ROWS, Asker
from nbprovider.bulk.faults import SUSPICIOUS_STREAK, Faults
from nbprovider.bulk.pacing import Halted
from nbprovider.bulk.projection import Projector
from nbprovider.bulk.survey import Survey
from nbprovider.bulk.tally import Tally
from nbprovider.costs.budget import USUAL_OUTPUT
from nbprovider.engine.answering import answer
from nbprovider.engine.question import Question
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
    def __init__(self, asker: Asker, survey: Survey, tally: Tally, projector: Projector) -> None:
        self._asker, self._survey, self._tally, self._projector = asker, survey, tally, projector
        self._faults = Faults()
        self._built: dict[int, Question | InputError] = {}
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
        finally:
            self._asker.pacer.halt()
            for task in self._running:
                task.cancel()
            await self._drain()
        if error := self.error or (None if self._tally.done else self._faults.shared_by_all()):
            raise error

    async def _feed(self) -> None:
        waiting = self._survey.waiting
        warming_tries = _WARMING_TRIES if await self._shares_cacheable_prefix() else 0
        while waiting and not self.error:
            if self._faults.streak >= SUSPICIOUS_STREAK:
                await self._probe()
                continue
            done = self._tally.done
            await self._start(waiting.popleft())
            if warming_tries:
                await self._drain()
                warming_tries = 0 if self._tally.done > done else warming_tries - 1

    async def _probe(self) -> None:
        """Bad rows often lie together, so only failures far apart show that every row would fail."""
        waiting = self._survey.waiting
        last = len(waiting) - 1
        for index in sorted({last * step // _PROBES for step in range(1, _PROBES + 1)}, reverse=True):
            position = waiting[index]
            del waiting[index]
            await self._start(position)
        await self._drain()
        if waiting and self._faults.streak >= SUSPICIOUS_STREAK and self._faults.last:
            self._stop(self._faults.last)

    async def _start(self, position: int) -> None:
        if position not in self._built:
            following = [at for at in islice(self._survey.waiting, BATCH_ROWS - 1) if at not in self._built]
            self._built |= await self._asker.build([position, *following])
        question = self._built.pop(position)
        if isinstance(question, InputError):
            self._tally.fail(position, question.cause)
            return
        try:
            await self._asker.pacer.admit()
        except Halted:
            return
        self._running.add(task := asyncio.create_task(self._run_row(position, question)))
        task.add_done_callback(self._running.discard)
        # Rows that start together are sent together and answered together, each waiting for the rest.
        await asyncio.sleep(0)

    async def _drain(self) -> None:
        if self._running:
            await asyncio.wait(self._running)

    async def _run_row(self, position: int, question: Question) -> None:
        succeeded = False
        try:
            if not self.error:
                await self._ask(position, question)
                succeeded = True
        except Halted:
            pass
        except NbProviderError as error:
            if self._faults.stops_job(error) or self._asker.pacer.starved:
                self._stop(error)
            else:
                self._faults.note_failure(error, some_row_done=self._tally.done > 0)
                self._tally.fail(position, error.cause)
        except Exception as error:
            self._stop(error)
        finally:
            self._asker.pacer.leave(succeeded=succeeded)

    async def _ask(self, position: int, question: Question) -> None:
        self._asker.hold_model()
        routing = self._asker.routing(position, fresh=position in self._survey.stale)
        try:
            reply, _ = await answer(question, (), routing, self._observe)
            value = self._asker.value_of(reply)
        except BudgetExceeded:
            usage = routing.calls[-1].usage if routing.calls else None
            if usage is None or usage.output_tokens < USUAL_OUTPUT:
                raise
            # There was room for an ordinary answer, so the other rows may still fit.
            raise MalformedOutput(
                "The answer ran into the output limit that the budget set. Raise --max-tokens or the budget."
            ) from None
        finally:
            self._tally.charge(routing.calls)
        self._tally.succeed(position, value, reply)
        self._survey.note_answered(position)
        self._projector.measure(question.request, reply)
        self._faults.note_success()
        self.delay = None

    def _stop(self, error: Exception) -> None:
        self.error = self.error or error
        self._asker.pacer.halt()

    def _observe(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            return
        if isinstance(event, Progress | Waiting):
            self.delay = event
        elif isinstance(event, Notice) and (event.text in self.notices or len(self.notices) < _MOST_NOTICES):
            self.notices[event.text] += 1

    async def _shares_cacheable_prefix(self) -> bool:
        route, waiting = self._asker.route, self._survey.waiting
        if route is None or len(waiting) < 2:
            return False
        built = await self._asker.build([waiting[0], waiting[-1]])
        requests = [await q.request_after(()) for q in built.values() if isinstance(q, Question)]
        if len(requests) < 2 or settle(requests[0], route).cache == "off":
            return False
        (texts, attachments), (other_texts, other_attachments) = map(contents, requests)
        minimum = _CACHE_MARGIN * (route.quirks.cache_minimum or _USUAL_CACHE_MINIMUM)
        pairs = zip("".join(texts), "".join(other_texts), strict=False)
        shared = takewhile(lambda pair: pair[0] == pair[1], islice(pairs, _PREFIX_COMPARED))
        tokens = estimate_text("".join(character for character, _ in shared))
        tokens += sum(estimate_attachment(found) for found in attachments if found in other_attachments)
        return tokens >= minimum
