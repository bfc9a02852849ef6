"""The limit on one job when no budget is set. Unlike a budget it changes no request, so it holds roughly."""

import asyncio

from nbprovider.costs.ledger import Call
from nbprovider.costs.money import dollars
from nbprovider.errors import BudgetExceeded


class SpendGuard:
    """Each call holds a place from `admit` to `leave`, and counts at what it may yet cost until then."""

    def __init__(self, limit: float, remedy: str) -> None:
        self.limit, self._remedy = limit, remedy
        self.spent = 0.0
        # Whether `spent` rests on a price that we had to assume.
        self._is_assumed = False
        self._measured, self._measured_cost, self._dearest = 0, 0.0, 0.0
        self._in_flight, self._bounds_in_flight = 0, 0.0
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()
        self._is_closed = self.has_refused = False

    async def admit(self, bound: float) -> None:
        """`bound` is the most that the call can cost. Waits while calls in flight may use up the room."""
        async with self._queue:
            while self.must_wait(bound):
                self._changed.clear()
                await self._changed.wait()
            usual = self._measured_cost / self._measured if self._measured else 0.0
            if self._is_closed or self.spent + usual > self.limit or (bound and not self.limit):
                self.has_refused = True
                raise self._refusal()
            self.enter(bound)

    def must_wait(self, bound: float) -> bool:
        return self._in_flight > 0 and not self._is_closed and self._exposure(bound) > self.limit

    def enter(self, bounds: float, calls: int = 1) -> None:
        """Without asking, for calls that are under way already."""
        self._in_flight += calls
        self._bounds_in_flight += bounds

    def leave(self, bound: float, call: Call | None, assumed_cost: float = 0.0) -> None:
        """`call` is None if nothing was sent. `assumed_cost` counts if it has no price."""
        self._in_flight -= 1
        self._bounds_in_flight -= bound
        if call and call.outcome != "rejected":
            cost = assumed_cost if call.most_cost is None else call.most_cost
            self._is_assumed |= call.most_cost is None
            self.spent += cost
            self._measured_cost += cost
            self._measured, self._dearest = self._measured + 1, max(self._dearest, cost)
        self._changed.set()

    def expect_other_calls(self) -> None:
        """Those of another prompt or model, of whose cost the calls so far say nothing."""
        self._measured, self._measured_cost, self._dearest = 0, 0.0, 0.0

    def close(self) -> None:
        """The job is stopping, so the calls that wait here are not sent."""
        self._is_closed = True
        self._changed.set()

    def reopen(self) -> None:
        """For the next job, after one that gave up."""
        self._is_closed = False

    def _exposure(self, bound: float) -> float:
        """One call in n + 1 costs more than the n before it, and then up to its bound."""
        usual = (self._in_flight + 1) * self._dearest
        excess = max(0.0, self._bounds_in_flight + bound - usual)
        return self.spent + usual + excess / (self._measured + 1)

    def _refusal(self) -> BudgetExceeded:
        spent = f"has spent {dollars(self.spent)}" if self.spent else "has spent nothing"
        assumed = " (at an assumed price, since the model has no known one)" * self._is_assumed
        limit = dollars(self.limit) if self.limit else "$0"
        return BudgetExceeded(
            f"This job {spent}{assumed}, and its next call would pass the {limit} that is allowed "
            "with no budget set. It has stopped.",
            self._remedy,
        )
