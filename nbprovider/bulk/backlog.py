"""The rows still to buy. Rows are planned as they are needed, and the stored ones are settled then."""

import asyncio
import random
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TypeVar

from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.projection import Projector
from nbprovider.bulk.prompts import Row, RowPrompts
from nbprovider.bulk.recall import Recall
from nbprovider.bulk.renewal import Renewal
from nbprovider.reply import Reply
from nbprovider.store.claims import Claims
from nbprovider.wire.tokens import estimate_input

Positions = TypeVar("Positions", range, list[int])

# Rows are planned this many at a time, so that neither memory nor the wait grows with the table.
BATCH_ROWS = 128
# An estimate looks at this many rows, drawn from the whole table.
SAMPLE_ROWS = 1000
# Another job that finishes none of its rows for this long may be suspended, so they are bought here too.
LONGEST_WAIT_SECONDS = 120.0
_LOOK_AGAIN_SECONDS = 0.1


@dataclass(slots=True)
class Demand:
    """The requests that no store can answer, and the rows that need none."""

    requests: float = 0
    input_tokens: float = 0
    stored: float = 0
    unsendable: float = 0
    # How many rows it is scaled up from, or 0 if all were counted.
    sampled: int = 0


class Backlog:
    """Whoever buys the rows takes them with `async for`, and gives each answer to `settle`."""

    def __init__(
        self, prompts: RowPrompts, recall: Recall, renewal: Renewal, outcomes: Outcomes, projector: Projector
    ) -> None:
        self._prompts, self._recall, self._renewal = prompts, recall, renewal
        self._outcomes, self._projector = outcomes, projector
        # Planned, and not yet taken. Of the rows that ask the same, only the first is here.
        self.waiting: deque[Row] = deque()
        # Planned, and being bought by another job.
        self.elsewhere: deque[Row] = deque()
        self._unplanned: deque[range] = deque()
        self._first_to_ask: dict[str, int] = {}
        self._draws: Counter[str] = Counter()

    def open(self) -> None:
        """Start from the top. Rows that have an outcome keep it."""
        self._unplanned = deque(_batches(range(self._outcomes.total)))
        self._first_to_ask, self._draws = {}, Counter()

    async def refresh(self) -> None:
        """Notes every row as out of date, so that the next run can finish a refresh that is stopped."""
        draws: Counter[str] = Counter()
        for batch in _batches(range(self._outcomes.total)):
            rows, _ = await self._prompts.rows(batch, draws)
            self._renewal.will_refresh([row.key for row in rows])

    async def __aiter__(self) -> AsyncIterator[Row]:
        while await self.has_rows():
            yield self.waiting.popleft()

    async def has_rows(self) -> bool:
        """Plans until a row waits, or none is left."""
        while not self.waiting and self._unplanned:
            await self._plan(self._unplanned.popleft())
        return bool(self.waiting)

    async def has_own_rows(self, claims: Claims) -> bool:
        """`has_rows`, for a buyer who leaves to another job the rows that it is buying at this moment."""
        waiting_since = time.monotonic()
        while await self.has_rows() or self.elsewhere:
            if self.waiting and self.waiting[0].key in claims:
                return True
            is_last = not self.waiting
            queue = self.waiting or self.elsewhere
            rows = [queue.popleft() for _ in range(min(len(queue), BATCH_ROWS))]
            is_stuck = is_last and time.monotonic() - waiting_since > LONGEST_WAIT_SECONDS
            await claims.take([row.key for row in rows], regardless=is_stuck)
            own = [row for row in rows if row.key in claims]
            self.elsewhere += (row for row in rows if row.key not in claims)
            found = await self._recall.find(own, again=True)
            self.waiting.extendleft(row for row in reversed(own) if row.position not in found)
            for row in own:
                if stored := found.get(row.position):
                    self._outcomes.succeed(row.position, *stored)
                    claims.release(row.key)
            if own:
                waiting_since = time.monotonic()
            elif is_last:
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        return False

    def failures(self) -> dict[str, str]:
        """By key, the reasons of the rows that were asked and failed.

        A row with tools ends under another key than its own, so one that succeeded has a blank reason.
        """
        outcomes, has_tools = self._outcomes, bool(self._prompts.common.toolbox)
        return {
            key: outcomes.reasons.get(first, "")
            for key, first in self._first_to_ask.items()
            if first in outcomes.reasons or (has_tools and outcomes.is_settled(first))
        }

    async def take_distant(self, count: int) -> list[Row]:
        """Rows that lie far apart in what is left."""
        batches = [self._unplanned[index] for index in _spread(len(self._unplanned), count)]
        for batch in batches:
            self._unplanned.remove(batch)
            await self._plan(batch)
        rows = [self.waiting[index] for index in _spread(len(self.waiting), count)]
        for row in rows:
            self.waiting.remove(row)
        return rows

    async def settle(self, row: Row, reply: Reply) -> None:
        """Raises unless the reply is one that a row can hold. Its buyer has stored it."""
        self._outcomes.succeed(row.position, self._prompts.value_of(reply), reply)
        if self._projector.wants_more:
            self._projector.measure(row.key, self._prompts.request(row), reply)
        await self._renewal.note_answered(row.key, reply)

    async def demand(self) -> Demand:
        """Of the rows that wait, and those not yet planned. Ask before any is taken."""
        start = self._unplanned[0].start if self._unplanned else self._outcomes.total
        demand = await self.estimate(range(start, self._outcomes.total))
        for row in self.waiting:
            self._add(demand, row, 1)
        return demand

    async def estimate(self, positions: range) -> Demand:
        """For rows that are not planned. It settles none."""
        is_sampled = len(positions) > SAMPLE_ROWS
        sample = sorted(random.Random(0).sample(positions, min(len(positions), SAMPLE_ROWS)))
        # A request that several rows share is bought once, so each of them counts for its part.
        copies = await self._prompts.copies(sample, positions) if is_sampled else {}
        scale = len(positions) / len(sample) if is_sampled else 1
        demand, draws, counted = Demand(sampled=len(sample) * is_sampled), self._draws.copy(), set()
        for batch in _batches(sample):
            rows, unsendable = await self._prompts.rows(batch, draws)
            found = await self._recall.find(rows)
            demand.unsendable += scale * len(unsendable)
            demand.stored += scale * len(found)
            for row in rows:
                if row.position in found or row.failure or row.key in self._first_to_ask:
                    continue
                if row.position in copies or row.key not in counted:
                    self._add(demand, row, scale / copies.get(row.position, 1))
                counted.add(row.key)
        return demand

    def _add(self, demand: Demand, row: Row, weight: float) -> None:
        if not row.is_begun:
            demand.requests += weight
            demand.input_tokens += weight * estimate_input(self._prompts.request(row))

    async def _plan(self, positions: range) -> None:
        outcomes, first_to_ask = self._outcomes, self._first_to_ask
        rows, unsendable = await self._prompts.rows(positions, self._draws)
        for position, reason in unsendable.items():
            outcomes.fail(position, reason)
        rows = [row for row in rows if not outcomes.is_settled(row.position)]
        found = await self._recall.find([row for row in rows if row.key not in first_to_ask])
        for row in rows:
            if stored := found.get(row.position):
                outcomes.succeed(row.position, *stored)
            elif row.failure:
                outcomes.fail(row.position, row.failure)
            elif (first := first_to_ask.setdefault(row.key, row.position)) != row.position:
                outcomes.share(first, row.position)
            else:
                self.waiting.append(row)


def _batches(positions: Positions) -> list[Positions]:
    return [positions[start : start + BATCH_ROWS] for start in range(0, len(positions), BATCH_ROWS)]


def _spread(length: int, count: int) -> list[int]:
    """Up to `count` indexes at even steps, ending with the last."""
    return sorted({(length - 1) * step // count for step in range(1, count + 1)}) if length else []
