"""What the rows that are not stored will cost, and the guard against a costly job."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from nbprovider.context.described import count
from nbprovider.costs.bounds import requested_tier, writes_long
from nbprovider.costs.budget import budget
from nbprovider.costs.cache_rules import USUAL_MINIMUM, rules_for
from nbprovider.costs.guard import SpendGuard
from nbprovider.costs.ledger import ledger
from nbprovider.costs.money import dollars
from nbprovider.costs.prices import most_output_tokens
from nbprovider.costs.rates import HIGH_PRICE, assumed_rates, rates_for, with_search_fee
from nbprovider.errors import BudgetExceeded
from nbprovider.providers.routes import Route
from nbprovider.reply import Reply, Usage
from nbprovider.request import Request
from nbprovider.wire.tokens import estimate_input

MAX_ESTIMATE = 5.0
# Output tokens per row, until some have been measured.
_GUESSED_TEXT, _GUESSED_TYPED, _GUESSED_REASONING = 200, 50, 500
_ENOUGH_MEASURED = 500
_GUESSED_SEARCHES, _GUESSED_TOKENS_PER_SEARCH = 2, 12_000
_BUDGET_MARGIN = 1.25


class Projection(NamedTuple):
    requests: int
    # US dollars, or None if unknown.
    cost: float | None
    basis: str
    # Where the cost is unknown, what the guard takes it for, and at what price.
    assumed_cost: float = 0.0
    assumption: str = ""
    # What the same requests would cost in batches, if they can go in one and that is less.
    batch_cost: float | None = None

    def __str__(self) -> str:
        cost = f"about {dollars(self.cost)}" if self.cost else dollars(self.cost)
        saving = f", or about {dollars(self.batch_cost)} with --batch" if self.batch_cost else ""
        return f"{count(self.requests, 'request')}, {cost} ({self.basis}){saving}"


class Projector:
    """Scales the usage of the job's answered rows, stored or new, to the rows that remain."""

    def __init__(self) -> None:
        self._estimated_input = 0
        self._usages: list[Usage] = []
        self._costs: list[float] = []
        self._keys: set[str] = set()

    @property
    def wants_more(self) -> bool:
        return len(self._usages) < _ENOUGH_MEASURED

    def measure(self, key: str, request: Request, reply: Reply) -> None:
        """An answer counts once, however many rows share it and however often it is looked up."""
        if reply.usage and self.wants_more and key not in self._keys:
            self._keys.add(key)
            self._estimated_input += estimate_input(request)
            self._usages.append(reply.usage)
            if (cost := reply.bought_for if reply.replayed else reply.cost) is not None:
                self._costs.append(cost)

    def project(
        self, requests: int, input_tokens: int, shared_tokens: int, settled: Request, route: Route
    ) -> Projection:
        """`input_tokens` is the estimate for all the requests, and `settled` is like each of them.

        `shared_tokens` is the estimate for the system prompt that they have in common.
        """
        if rows := len(self._usages):
            seen = sum(self._usages, Usage())
            scale, output = seen.input_tokens / self._estimated_input, seen.output_tokens / rows
            searches, drawn = seen.web_searches / rows, seen.image_output_tokens / rows
            basis = f"measured on {count(rows, 'row')}"
        else:
            scale, output = 1.0, _guessed_output(settled, route)
            basis = f"guessing {output:,} output tokens each"
            searches, drawn = _GUESSED_SEARCHES * settled.web, 0
            if searches:
                scale += searches * _GUESSED_TOKENS_PER_SEARCH * requests / input_tokens
                basis += f", and {searches} web searches"
        tokens = scale * input_tokens / requests
        rates = rates_for(route, requested_tier(settled, route), round(tokens), time.time(), settled.web)
        if rates:
            read, written = self._cache_use(scale * shared_tokens if rows else shared_tokens, settled, route)
            read = min(read, tokens)
            # The first request writes what the others read.
            all_written = round(read + min(written, tokens - read) * requests)
            usage = Usage(
                round(tokens * requests),
                round(output * requests),
                round(read * (requests - 1)),
                all_written,
                all_written if writes_long(settled) else 0,
                web_searches=round(searches * requests),
                image_output_tokens=round(drawn * requests),
            )
            if read and requests > 1:
                basis += f", with {read:,.0f} input tokens of each cached"
            return Projection(requests, rates.cost(usage) + rates.request * (requests - 1), basis)
        if self._costs:
            costs = sorted(self._costs)[: -1 if self._was_warmed() else None] or self._costs
            return Projection(requests, requests * sum(costs) / len(costs), basis)
        unknown = Projection(requests, None, f"{route.id} has no known price")
        if (rates := assumed_rates(route, round(tokens), time.time())) is None:
            return unknown
        source = "a high price" if rates == HIGH_PRICE else "its list price elsewhere"
        price = f"${rates.input:g} and ${rates.output:g} per million tokens in and out"
        row = Usage(round(tokens), round(output), web_searches=math.ceil(searches))
        cost = requests * with_search_fee(rates, route).cost(row)
        return unknown._replace(assumed_cost=cost, assumption=f"{source}, {price}")

    def _was_warmed(self) -> bool:
        """Whether some measured rows read the cache, and some did not."""
        return len({bool(usage.cached_input_tokens) for usage in self._usages}) == 2

    def _cache_use(self, shared_tokens: float, settled: Request, route: Route) -> tuple[float, float]:
        """The tokens that a row reads and writes, once the first has warmed the cache."""
        marked = rules_for(route).marked
        if marked and settled.cache == "off":
            return 0, 0
        if warm := sorted(self._usages, key=lambda usage: usage.cached_input_tokens)[1:]:
            seen = sum(warm, Usage())
            return seen.cached_input_tokens / len(warm), seen.cache_creation_input_tokens / len(warm)
        # Where the provider decides what to cache, only a measurement shows that it does.
        if not marked or shared_tokens < (route.quirks.cache_minimum or USUAL_MINIMUM):
            return 0, 0
        return shared_tokens, math.inf if settled.cache in ("auto", "long") else 0


def combined(projections: Sequence[Projection | None]) -> Projection | None:
    """For several jobs. If one's cost is unknown, so is that of the whole."""
    parts = [part for part in projections if part]
    if len(parts) < 2:
        return next(iter(parts), None)
    requests, basis = sum(part.requests for part in parts), "; ".join({part.basis: None for part in parts})
    cost = sum(part.cost or part.assumed_cost for part in parts)
    if all(part.cost is not None for part in parts):
        batched = sum(part.batch_cost or 0.0 for part in parts) * all(part.batch_cost for part in parts)
        return parts[0]._replace(requests=requests, cost=cost, basis=basis, batch_cost=batched or None)
    assumptions = "; ".join({part.assumption: None for part in parts if part.assumption})
    return Projection(requests, None, basis, cost, assumptions or "the prices that are known")


def job_guard(max_estimate: float, share: float) -> SpendGuard | None:
    """For `share` of a job. None under this kernel's budget, by which the user has said what is allowed."""
    if budget.limit is not None:
        return None
    allow = "Set `%llm budget USD`, or pass a higher `max_estimate` to map()"
    whose = f"That is this partition's share of ${max_estimate:g}. " * (share < 1)
    remedy = f"{whose}The finished rows are stored. {allow}, and run it again: only the rest is bought."
    return SpendGuard(max_estimate * share, remedy)


def check_estimate(projection: Projection, max_estimate: float, share: float, hints: Sequence[str]) -> None:
    """Refuses a costly job before it starts. The projection is for `share` of it."""
    if (cost := projection.cost or projection.assumed_cost) <= max_estimate * share:
        return
    needs = str(projection)
    if projection.assumption:
        needs += f", or about {dollars(cost)} at {projection.assumption}"
        hints = ["`prices` in the provider's block sets the real price.", *hints]
    enough = cost / share * _BUDGET_MARGIN
    keyword = f"`max_estimate={math.ceil(enough)}`"
    if share < 1:
        raise BudgetExceeded(
            f"A partition needs {needs}, which is over its share of ${max_estimate:g}. It was not sent.",
            f"To go ahead, pass {keyword}.",
        )
    raise BudgetExceeded(
        f"This job needs {needs}. That is over ${max_estimate:g} with no budget set. Nothing was sent.",
        f"To go ahead, run `%llm budget {math.ceil(ledger.most_spent() + enough)}`, "
        f"or pass {keyword} to map(). "
        f"`--sample 10` measures the cost first. {' '.join(hints)}".rstrip(),
    )


def _guessed_output(settled: Request, route: Route) -> int:
    reasons = route.quirks.reasons_by_default if settled.effort is None else settled.effort != "none"
    guess = (_GUESSED_TYPED if settled.schema else _GUESSED_TEXT) + _GUESSED_REASONING * reasons
    return min(guess, most_output_tokens(settled, route) or guess)
