"""What the rows that are not stored will cost, and the guard against a costly job."""

import math
import time
from typing import NamedTuple

from nbprovider.accounting.bounds import requested_tier
from nbprovider.accounting.budget import budget
from nbprovider.accounting.money import dollars
from nbprovider.accounting.prices import most_output_tokens
from nbprovider.accounting.rates import rates_for
from nbprovider.chat.references.described import count
from nbprovider.errors import BudgetExceeded
from nbprovider.reply import Reply, Usage
from nbprovider.request import Request
from nbprovider.settings.routes import Route
from nbprovider.wire.tokens import estimate_input

MAX_ESTIMATE = 5.0
# Output tokens per row, until some have been measured.
_GUESSED_TEXT, _GUESSED_TYPED, _GUESSED_REASONING = 200, 50, 500
_ENOUGH_MEASURED = 500
_BUDGET_MARGIN = 1.25


class Projection(NamedTuple):
    requests: int
    # US dollars, or None if unknown.
    cost: float | None
    basis: str

    def __str__(self) -> str:
        cost = f"about {dollars(self.cost)}" if self.cost else dollars(self.cost)
        return f"{count(self.requests, 'request')}, {cost} ({self.basis})"


class Projector:
    """Scales the usage of the job's answered rows, stored or new, to the rows that remain."""

    def __init__(self) -> None:
        self._rows = self._estimated_input = 0
        self._usage = Usage()
        self._costs: list[float] = []

    def measure(self, request: Request, reply: Reply) -> None:
        if reply.usage and self._rows < _ENOUGH_MEASURED:
            self._rows += 1
            self._estimated_input += estimate_input(request)
            self._usage += reply.usage
            if reply.cost:
                self._costs.append(reply.cost)

    def project(self, requests: int, input_tokens: int, settled: Request, route: Route) -> Projection:
        """`input_tokens` is the estimate for all the requests, and `settled` is like each of them."""
        if self._rows:
            seen = self._usage
            tokens = seen.input_tokens * input_tokens / self._estimated_input / requests
            output, cached = seen.output_tokens / self._rows, seen.cached_input_tokens / self._rows
            basis = f"measured on {count(self._rows, 'row')}"
        else:
            tokens, output, cached = input_tokens / requests, _guessed_output(settled, route), 0.0
            basis = f"guessing {output:,} output tokens each"
        rates = rates_for(route, requested_tier(settled, route), round(tokens), time.time())
        if rates:
            usage = Usage(
                round(tokens * requests), round(output * requests), round(min(cached, tokens) * requests)
            )
            return Projection(requests, rates.cost(usage) + rates.request * (requests - 1), basis)
        if self._costs:
            return Projection(requests, requests * sum(self._costs) / len(self._costs), basis)
        return Projection(requests, None, f"{route.id} has no known price")


def guard(projection: Projection, max_estimate: float, share: float) -> None:
    """With no budget, refuses a costly job. The projection is for `share` of it."""
    if budget.limit is not None or not projection.cost or projection.cost <= max_estimate * share:
        return
    enough = projection.cost / share * _BUDGET_MARGIN
    keyword = f"`max_estimate={math.ceil(enough)}`"
    if share < 1:
        raise BudgetExceeded(
            f"A partition needs {projection}, which is over its share of ${max_estimate:g}. It was not sent.",
            f"To go ahead, pass {keyword}.",
        )
    raise BudgetExceeded(
        f"This job needs {projection}. That is over ${max_estimate:g} with no budget set. Nothing was sent.",
        f"To go ahead, run `%llm budget {math.ceil(budget.spent + enough)}`, or pass {keyword} to map(). "
        "`--sample 10` measures the cost first.",
    )


def _guessed_output(settled: Request, route: Route) -> int:
    reasons = route.quirks.reasons_by_default if settled.effort is None else settled.effort != "none"
    guess = (_GUESSED_TYPED if settled.schema else _GUESSED_TEXT) + _GUESSED_REASONING * reasons
    return min(guess, most_output_tokens(settled, route) or guess)
