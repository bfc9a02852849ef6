"""How many rows may be in flight. It grows while answers come as quickly as before, and else gives way."""

import math
from dataclasses import dataclass

_SHORTEST_ROUND = 8
# Against the quickest round: up to the first, latency holds, and past the second, the server is queueing.
_HOLDING, _QUEUEING = 1.3, 2.0
# Among many requests a stray fault is routine.
_MOST_FAULTS = 0.1
# Once the server has pushed back, its capacity is near.
_CAUTIOUS_GROWTH = 1.1
# On the word of an account's limits, each row that succeeds admits this many, so a bad prompt admits none.
_ADMITTED_PER_SUCCESS = 128


@dataclass(slots=True)
class _Round:
    """The calls that began under one limit, and the rows that ended."""

    began: float
    length: int
    limit: float
    calls: int = 0
    faults: int = 0
    seconds: float = 0.0
    good_rows: int = 0
    bad_rows: int = 0


class Concurrency:
    """Starts at `usual`. Only refusals and faults take it lower."""

    def __init__(self, usual: int, most: int, now: float) -> None:
        self._usual, self._most = usual, most
        self._limit = float(usual)
        self._round = self._new_round(now)
        # The mean latency of the quickest round.
        self._quickest = math.inf
        self._latest_latency = 0.0
        self._was_pushed_back = False
        self._good_rows_ahead = 0

    @property
    def limit(self) -> int:
        return int(self._limit)

    def note_row(self, *, succeeded: bool, calls_per_second: float) -> None:
        """`calls_per_second` is what the account's limits allow, or 0."""
        self._round.good_rows += succeeded
        self._round.bad_rows += not succeeded
        self._good_rows_ahead += 1 if succeeded else -1
        if not self._was_pushed_back:
            allowed = calls_per_second * min(self._quickest, self._latest_latency)
            earned = _ADMITTED_PER_SUCCESS * self._good_rows_ahead
            self._limit = max(self._limit, min(allowed, earned, self._most))

    def note_call(self, began: float, now: float, *, is_fault: bool) -> None:
        current = self._round
        if began < current.began:
            return
        current.calls += 1
        current.faults += is_fault
        current.seconds += now - began
        self._latest_latency = current.seconds / current.calls
        if current.calls >= current.length:
            self._end_round(now)

    def refused(self, now: float, in_flight: int) -> None:
        self._give_way(now, min(self._limit, in_flight) / 2)

    def _end_round(self, now: float) -> None:
        ended = self._round
        if ended.faults > max(1, _MOST_FAULTS * ended.calls):
            self._give_way(now, self._limit / 2)
            return
        latency = ended.seconds / ended.calls
        # At the usual number, slowness is that of the rows, and no sign of load.
        self._quickest = latency if ended.limit <= self._usual else min(self._quickest, latency)
        # Where a budget or a rate limit keeps the places empty, more would not help.
        is_used = ended.seconds > (now - ended.began) * ended.limit / 3
        if latency > _QUEUEING * self._quickest:
            self._give_way(now, max(self._usual, self._limit * _HOLDING * self._quickest / latency))
        elif latency <= _HOLDING * self._quickest and is_used and ended.good_rows > ended.bad_rows:
            growth = _CAUTIOUS_GROWTH if self._was_pushed_back else 2
            self._limit = min(self._most, max(self._limit, ended.limit + 1, ended.limit * growth))
        self._round = self._new_round(now)

    def _give_way(self, now: float, limit: float) -> None:
        self._limit, self._was_pushed_back = max(1.0, limit), True
        self._round = self._new_round(now)

    def _new_round(self, now: float) -> _Round:
        return _Round(now, max(_SHORTEST_ROUND, self.limit), self._limit)
