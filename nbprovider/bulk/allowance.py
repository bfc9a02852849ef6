"""What is left of an account's limits per minute, between the responses that report it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nbprovider.reply import Usage
from nbprovider.wire.rate_limits import RateLimit, Unit

# A count that is too high only keeps a little in reserve, since each response corrects it.
_TOKEN_MARGIN = 1.5
# Calls do not reach the server at quite the moment, or in quite the order, that they left, so this many
# seconds of each limit stay unused.
_REQUESTS_RESERVE, _TOKENS_RESERVE = 0.05, 0.5


class Ticket(NamedTuple):
    """A call, as it was let through."""

    when: float
    estimated_input: int
    # The total of each unit that had been taken, this call included.
    taken: Mapping[Unit, float]


@dataclass
class Account:
    """The limits on one model. Each is a bucket that holds a minute's worth and refills evenly."""

    limits: Mapping[Unit, RateLimit] = field(default_factory=dict)
    # The latest call that the limits are known for.
    reported: Ticket = field(default_factory=lambda: Ticket(-math.inf, 0, {}))
    taken: Mapping[Unit, float] = field(default_factory=dict)


class Allowance:
    """One job's use of an account, which others may share."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._measured: Counter[str] = Counter()

    def wait(self, now: float, estimated_input: int, max_tokens: int | None) -> float:
        """The seconds until such a call fits."""
        account = self._account
        costs, longest = self._costs(estimated_input, max_tokens), 0.0
        for unit, (per_minute, remaining) in account.limits.items():
            rate, used = per_minute / 60, account.taken[unit] - account.reported.taken[unit]
            left = remaining + rate * (now - account.reported.when) - used
            needed = costs[unit] + rate * (_REQUESTS_RESERVE if unit == "requests" else _TOKENS_RESERVE)
            # A call that is larger than a limit waits for a full bucket, and the provider decides.
            longest = max(longest, (min(needed, per_minute) - left) / rate)
        return longest

    def take(self, now: float, estimated_input: int, max_tokens: int | None) -> Ticket:
        account, costs = self._account, self._costs(estimated_input, max_tokens)
        account.taken = {unit: account.taken.get(unit, 0) + cost for unit, cost in costs.items()}
        return Ticket(now, estimated_input, account.taken)

    def note(self, ticket: Ticket, limits: Mapping[Unit, RateLimit], usage: Usage | None) -> None:
        account = self._account
        if limits and ticket.when >= account.reported.when:
            account.limits, account.reported = limits, ticket
        if usage:
            measured = self._measured
            measured["calls"] += 1
            measured["estimated"] += ticket.estimated_input
            measured["input"] += usage.input_tokens
            measured["cached"] += usage.cached_input_tokens
            measured["output"] += usage.output_tokens

    def calls_per_second(self) -> float:
        """How many of the usual size the limits allow, or 0 if that is not known."""
        account = self._account
        if not (account.limits and (calls := self._measured["calls"])):
            return 0
        costs = self._costs(self._measured["estimated"] // calls, None)
        return min(limit.per_minute / 60 / max(1, costs[unit]) for unit, limit in account.limits.items())

    def _costs(self, estimated_input: int, max_tokens: int | None) -> dict[Unit, float]:
        measured = self._measured
        tokens, cached, output = float(estimated_input), 0.0, 0.0
        if measured["estimated"]:
            share = estimated_input / measured["estimated"]
            tokens, cached = share * measured["input"], share * measured["cached"]
            output = measured["output"] / measured["calls"]
        return {
            "requests": 1,
            # Hosts of OpenAI's shape charge the output limit in advance.
            "tokens": _TOKEN_MARGIN * (tokens + (max_tokens or output)),
            "input": _TOKEN_MARGIN * tokens,
            "uncached_input": _TOKEN_MARGIN * (tokens - cached),
            "output": _TOKEN_MARGIN * output,
        }
