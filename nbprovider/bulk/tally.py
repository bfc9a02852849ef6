"""What has become of a job's rows, and what they cost. The loop writes it, and the caller reads it."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import Any

from nbprovider.context.described import count
from nbprovider.costs.ledger import Call
from nbprovider.costs.money import dollars
from nbprovider.reply import Reply, Usage


class Tally:
    """The counts are of rows. `done` includes `reused`, `repeated` and `cut_short`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.values: list[Any] = [None] * total
        # By position.
        self.reasons: dict[int, str] = {}
        self.done = self.reused = self.repeated = self.cut_short = 0
        self.models: Counter[str] = Counter()
        self.usage = Usage()
        self.requests = self.unpriced_requests = 0
        self.known_cost = 0.0
        # By a waiting row's position, the later rows that ask the same.
        self.twins: dict[int, list[int]] = {}

    @property
    def failed(self) -> int:
        return len(self.reasons)

    @property
    def left(self) -> int:
        return self.total - self.done - self.failed

    @property
    def spend(self) -> str:
        if not self.requests:
            return "nothing sent"
        if not self.unpriced_requests:
            return dollars(self.known_cost)
        if not self.known_cost:
            return dollars(None)
        return f"{dollars(self.known_cost)} and {count(self.unpriced_requests, 'request')} of unknown cost"

    def succeed(self, position: int, value: Any, reply: Reply) -> None:
        twins = self.twins.pop(position, ())
        self.values[position] = value
        for twin in twins:
            self.values[twin] = copy.deepcopy(value)
        rows = 1 + len(twins)
        if reply.replayed:
            self.reused += rows
        else:
            self.repeated += len(twins)
        self.cut_short += rows * (reply.stop == "length")
        self.models[reply.model] += rows
        self.done += rows

    def fail(self, position: int, reason: str) -> None:
        self.reasons.update(dict.fromkeys((position, *self.twins.pop(position, ())), reason))

    def charge(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self.requests += 1
            self.unpriced_requests += call.cost is None
            self.known_cost += call.cost or 0.0
            if call.usage:
                self.usage += call.usage
