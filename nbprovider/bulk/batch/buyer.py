"""A job's rows, bought in batches: join those that run, submit the rest, wait, and take the results."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import NamedTuple

from nbprovider.bulk.backlog import BATCH_ROWS, Backlog
from nbprovider.bulk.batch import results
from nbprovider.bulk.batch.judging import Judge
from nbprovider.bulk.batch.lifecycle import Lifecycle, is_gone
from nbprovider.bulk.batch.packing import MOST_ROWS, Packer
from nbprovider.bulk.batch.remote import Remote
from nbprovider.bulk.batch.results import RowResult
from nbprovider.bulk.batch.waiting import QUEUE, Outstanding, named
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.prompts import Row, RowPrompts
from nbprovider.bulk.recall import Recall
from nbprovider.bulk.renewal import Renewal
from nbprovider.context.described import count
from nbprovider.costs import holds
from nbprovider.costs.call_records import call_from_text
from nbprovider.costs.metering import assumed_cost
from nbprovider.errors import (
    BudgetExceeded,
    ContextOverflow,
    InputError,
    NbProviderError,
    ProviderError,
    RateLimited,
    Unavailable,
    Unreachable,
    UnreadableResponse,
)
from nbprovider.report import shorten
from nbprovider.store import batches as journal
from nbprovider.store.answers import Store
from nbprovider.store.batches import Batch

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 5.0, 60.0
_POLL_GROWTH = 1.3
# Providers have been seen to deny a batch for a moment, and then find it.
_MOST_DENIALS = 5
_PASSING = (RateLimited, Unavailable, Unreachable, UnreadableResponse)


# The jobs of this process that are buying in batches just now.
_buying: "set[Buyer]" = set()


class Awaited(NamedTuple):
    batch: Batch
    # Those of this job, by key.
    rows: dict[str, Row]


class Buyer:
    def __init__(
        self,
        prompts: RowPrompts,
        backlog: Backlog,
        recall: Recall,
        renewal: Renewal,
        outcomes: Outcomes,
        store: Store,
    ) -> None:
        self._backlog, self._recall, self._renewal, self._outcomes = backlog, recall, renewal, outcomes
        self._common, self._store, self._prompt = prompts.common, store, prompts.body_digest
        self._judge = Judge(prompts, backlog, outcomes, store)
        self._lifecycle = Lifecycle(Remote(self._common.choice.config, self._common.choice.route))
        self._is_batch_job = self._common.request.tier == "batch"
        self._unsent: dict[str, Row] = {}
        # By token.
        self._awaited: dict[str, Awaited] = {}
        self._taken: set[str] = set()
        self._denials: Counter[str] = Counter()
        self._failed_submissions = 0
        # How many rows the account's queue is thought to hold.
        self._queue_rows = math.inf
        self._held_back_by = self._trouble = ""

    @property
    def notes(self) -> list[str]:
        return list(self._lifecycle.notes)

    @property
    def awaited_rows(self) -> int:
        return sum(len(rows) for _, rows in list(self._awaited.values()))

    @property
    def outstanding(self) -> Outstanding:
        """The caller's thread may ask."""
        batches = [batch for batch, _ in list(self._awaited.values())]
        return Outstanding(batches, len(self._unsent), self._held_back_by, self._trouble)

    async def collect_for_live_job(self) -> None:
        """Takes what earlier batches have bought, and refuses to buy again what they are still buying."""
        await self._take_backlog()
        async with journal.exclusively():
            await self._join()
            await self._advance_all(is_first_look=True)
        if self._awaited:
            raise InputError(
                f"{count(self.awaited_rows, 'row')} of this job would be paid for twice, live and in "
                f"{named([batch for batch, _ in self._awaited.values()])}. Nothing was sent.",
                "Add --batch to wait for them, or run `%llm batches cancel ID` first.",
            )
        self._return_backlog()

    async def join_earlier(self) -> None:
        """Takes out of the backlog the rows that are in a batch already."""
        if await journal.with_rows(self._store.owner):
            await self._take_backlog()
            async with journal.exclusively():
                await self._join()
            self._return_backlog()

    async def run(self, check_cost: Callable[[], Awaitable[None]]) -> None:
        """Whatever stops the submitting, the batches that are paid for are waited for."""
        judge = self._judge
        try:
            await check_cost()
            await self._take_backlog()
        except BudgetExceeded as refusal:
            judge.error = refusal
        _buying.add(self)
        try:
            await self._buy()
        finally:
            _buying.remove(self)
            # The jobs that share the guard would wait for ever for the room that these hold.
            if self._awaited and self._common.guard:
                self._common.guard.close()
        if judge.error and self._outcomes.left:
            raise judge.error
        if not self._outcomes.done and (error := judge.faults.shared_by_all()):
            raise error

    async def _buy(self) -> None:
        judge, seconds, is_first_look = self._judge, FIRST_POLL_SECONDS, True
        while self._awaited or (self._unsent and not judge.error):
            if not is_first_look:
                await asyncio.sleep(seconds)
                seconds = min(seconds * _POLL_GROWTH, LONGEST_POLL_SECONDS)
            async with journal.exclusively():
                self._trouble = ""
                await self._advance_all(is_first_look=is_first_look)
                await self._join()
                if await self._submit_all():
                    seconds = FIRST_POLL_SECONDS
            is_first_look = False

    async def _take_backlog(self) -> None:
        self._unsent |= {row.key: row async for row in self._backlog}

    def _return_backlog(self) -> None:
        self._backlog.waiting.extend(self._unsent.values())
        self._unsent = {}

    async def _join(self) -> None:
        """Rows that an earlier run or another process has submitted are awaited, and not sent."""
        for batch in await journal.with_rows(self._store.owner) if self._unsent else ():
            if batch.token in self._awaited or batch.token in self._taken:
                continue
            keys = await journal.keys_of(batch, taken_too=not self._common.options.get("fresh"))
            if rows := {key: self._unsent.pop(key) for key in keys if key in self._unsent}:
                self._awaited[batch.token] = Awaited(batch, rows)
                if not batch.is_over:
                    await holds.take_over(batch.token, call_from_text(batch.call))
                if guard := self._common.guard:
                    guard.enter(len(rows) * batch.guarded_cost, len(rows))
            elif batch.is_over:
                await self._remove_stored(batch)

    async def _remove_stored(self, batch: Batch) -> None:
        """A job that is killed as it takes its results leaves them in the journal as well as in the store."""
        stored = await self._store.get(taken) if (taken := await journal.taken_keys(batch)) else {}
        if keys := [key for key, reply in stored.items() if (reply.bought_at or 0) >= int(batch.created)]:
            await journal.remove(batch, keys)

    async def _advance_all(self, *, is_first_look: bool) -> None:
        for token, (batch, rows) in list(self._awaited.items()):
            batch = await journal.get(token) or batch
            self._awaited[token] = Awaited(batch, rows)
            try:
                await self._lifecycle.advance(batch)
                self._denials.pop(token, None)
            except ProviderError as error:
                self._bear(error, batch)
            if batch.is_over:
                # Running a job again after a cancel asks for the rest.
                batch.is_cancelled &= not is_first_look
                await self._take(batch, rows)

    def _bear(self, error: ProviderError, batch: Batch) -> None:
        """A wait of hours must outlast a lost network."""
        self._trouble = f"Trying again: {shorten(error.cause, 160)}"
        self._denials[batch.token] += is_gone(error)
        if self._is_batch_job and (
            isinstance(error, _PASSING) or 0 < self._denials[batch.token] < _MOST_DENIALS
        ):
            return
        if is_gone(error):
            error.remedy = (
                f"Batch {batch.name} is too old, or was submitted with another account's key. "
                f"`%llm batches cancel {batch.name}` gives it up, and its rows can then be bought again."
            )
        raise error

    async def _take(self, batch: Batch, rows: dict[str, Row]) -> None:
        found, guard, settled = await journal.take(batch, rows), self._common.guard, []
        if batch.id and len(found) < len(rows):
            # Another process may have taken them.
            await self._renewal.load()
        unstored = {row.key for row in await self._unstored([rows[key] for key in rows if key not in found])}
        for key, row in rows.items():
            result = results.from_json(found[key], batch) if key in found else RowResult()
            self._outcomes.bill.add(filter(None, [result.call]))
            if guard:
                guard.leave(
                    batch.guarded_cost, result.call, assumed_cost(result.call, self._common.choice.route)
                )
            if key not in found and key not in unstored:
                continue
            # Why a batch could not answer a row may not hold for a live call.
            if (result.reply or self._is_batch_job) and await self._judge.settles(row, result, batch):
                settled.append(key)
            else:
                self._unsent[key] = row
        if not self._store.problems:
            # An answer that must be mended stays until the batch that asks for that replaces it.
            await journal.remove(batch, [*settled, *(key for key in found if not found[key]["reply"])])
        del self._awaited[batch.token]
        self._taken.add(batch.token)
        if not batch.is_queue_full:
            self._queue_rows *= 1.25 if batch.id else 1
        elif found and not self._shrink_queue(batch.rows):
            self._judge.error = results.from_json(next(iter(found.values())), batch).error

    def _shrink_queue(self, refused_rows: int) -> bool:
        """False if there is nothing smaller to try."""
        self._queue_rows = min(self._queue_rows, max(self.awaited_rows, refused_rows // 2, 1))
        return refused_rows > 1 or bool(self._awaited)

    async def _unstored(self, rows: list[Row]) -> list[Row]:
        """Settles those that another job has bought since they were planned."""
        rest = []
        for start in range(0, len(rows), BATCH_ROWS):
            found = await self._recall.find(some := rows[start : start + BATCH_ROWS])
            for position, answer in found.items():
                self._outcomes.succeed(position, *answer)
            rest += [row for row in some if row.position not in found]
        return rest

    async def _submit_all(self) -> bool:
        """Whether any batch was submitted."""
        before, self._held_back_by = len(self._awaited), ""
        try:
            while self._unsent and not self._judge.error and await self._submit_one():
                pass
        except BudgetExceeded as refusal:
            # The batches that are running will cost less than is held for them.
            self._held_back_by = "the budget"
            self._judge.error = None if any(buyer.awaited_rows for buyer in _buying) else refusal
        return len(self._awaited) > before

    async def _submit_one(self) -> bool:
        """Whether another may follow at once."""
        if (room := int(min(MOST_ROWS, self._queue_rows - self.awaited_rows))) < 1:
            self._held_back_by = QUEUE
            return False
        await self._common.choice.confirm(testing=False)
        if self._common.guard and not self._outcomes.bill.count:
            self._common.guard.expect_other_calls()
        packer = await Packer.start(self._lifecycle.remote, self._common.guard)
        is_full = await self._fill(packer, room)
        self._held_back_by = packer.held_back_by
        if not packer.lines:
            return not is_full
        batch, rows = (
            packer.batch(self._store.owner, self._prompt),
            {k: self._unsent.pop(k) for k in packer.lines},
        )
        self._awaited[batch.token] = Awaited(batch, rows)
        try:
            await self._renewal.record_refresh()
            await self._lifecycle.submit(batch, packer.lines, packer.headers)
        except NbProviderError as error:
            if not isinstance(error, ProviderError) and not batch.is_over:
                del self._awaited[batch.token]
                raise
            await self._after_failed_submission(error, batch, rows)
            return False
        self._failed_submissions = 0
        return not self._held_back_by

    async def _fill(self, packer: Packer, room: int) -> bool:
        """Whether a row had to be left for another batch."""
        keys = list(islice(self._unsent, room))
        for start in range(0, len(keys), BATCH_ROWS):
            some = [self._unsent[key] for key in keys[start : start + BATCH_ROWS]]
            unstored = await self._unstored(some)
            for row in {*some} - {*unstored}:
                del self._unsent[row.key]
            for row in unstored:
                try:
                    plan = self._judge.plan(row)
                    if not packer.lines:
                        packer.squeeze(plan, len(self._unsent), self._judge.enough_tokens)
                    if not await packer.add(row.key, plan):
                        return True
                except (InputError, ContextOverflow) as error:
                    self._outcomes.fail(self._unsent.pop(row.key).position, error.cause)
            await asyncio.sleep(0)
        return False

    async def _after_failed_submission(
        self, error: NbProviderError, batch: Batch, rows: dict[str, Row]
    ) -> None:
        self._trouble = f"Trying again: {shorten(error.cause, 160)}"
        if batch.is_over:
            await self._take(batch, rows)
        if (
            isinstance(error, RateLimited | ContextOverflow)
            and batch.is_over
            and self._shrink_queue(batch.rows)
        ):
            return
        self._failed_submissions += 1
        is_passing = isinstance(error, _PASSING) or not batch.is_over
        if not is_passing or self._failed_submissions > self._common.choice.config.max_retries:
            self._judge.error = error
