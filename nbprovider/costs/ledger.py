"""Every call that this process has made to a model."""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from nbprovider.costs.bounds import Ceiling, highest_rates, most_cost
from nbprovider.costs.prompts import Prompt, Prompts
from nbprovider.costs.rates import Rates, rates_for
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import CachePolicy

Outcome = Literal["ok", "truncated", "rejected", "broken", "stopped"]

# A label for the cell that is running, such as `In[12]`.
current_cell: ContextVar[str | None] = ContextVar("nbprovider_cell", default=None)


@dataclass(slots=True, eq=False)
class Call:
    """One HTTP attempt."""

    route: Route = field(repr=False)
    cell: str | None
    chat: str | None
    purpose: str
    policy: CachePolicy
    effort: str | None
    # The tier served, or the one asked for if the provider did not say.
    tier: str | None
    outcome: Outcome
    usage: Usage | None
    # US dollars, or None if unknown.
    cost: float | None
    # Seconds since the epoch.
    started: float
    seconds: float
    first_token_seconds: float | None
    cache_miss_reason: str | None
    prompt: Prompt = field(repr=False)
    characters: int = field(repr=False)
    # Set when the provider did not report the whole usage.
    ceiling: Ceiling | None = field(repr=False)

    @property
    def model(self) -> str:
        return self.route.id

    @property
    def rates(self) -> Rates | None:
        return rates_for(self.route, self.tier, self.usage.input_tokens if self.usage else 0, self.started)

    @property
    def most_cost(self) -> float | None:
        """The cost, or else a bound on it. None if the model has no known price."""
        if self.cost is not None or self.ceiling is None:
            return self.cost
        # If the provider served a tier with no listed price, the standard one is all that we know.
        found = (highest_rates(self.route, tier, self.ceiling[0], self.started) for tier in (self.tier, None))
        rates = next(filter(None, found), None)
        return most_cost(rates, self.ceiling) if rates else None


class Ledger:
    def __init__(self) -> None:
        # In the order in which they ended.
        self.calls: list[Call] = []
        self.prompts = Prompts()
        # By chat, provider and model.
        self.response_ids: dict[tuple[str, str, str], str] = {}
        self._known_cost = 0.0
        self._bounded_cost = 0.0
        self._awaiting_bound: list[Call] = []
        # The loop and a cell may both ask what was spent.
        self._bounding = threading.Lock()

    def add(self, call: Call) -> None:
        if self.calls and call.route == (route := self.calls[-1].route):
            call.route = route
        self.calls.append(call)
        if call.cost is not None:
            self._known_cost += call.cost
        elif call.ceiling:
            self._awaiting_bound.append(call)

    def most_spent(self) -> float:
        """Known costs plus the bounds of interrupted calls, which load the price table only now."""
        with self._bounding:
            while self._awaiting_bound:
                self._bounded_cost += self._awaiting_bound.pop().most_cost or 0.0
        return self._known_cost + self._bounded_cost

    def has_bounds(self) -> bool:
        """Whether `most_spent` is an upper bound, and not a sum of known costs."""
        self.most_spent()
        return self._bounded_cost > 0

    def clear(self) -> None:
        for held in (self.calls, self.prompts, self.response_ids, self._awaiting_bound):
            held.clear()
        self._known_cost = self._bounded_cost = 0.0


ledger = Ledger()
