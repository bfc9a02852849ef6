"""The price of a call that was made, and the estimate for one that was not."""

import time
from typing import NamedTuple

from nbprovider.costs import bounds
from nbprovider.costs.rates import FREE, rates_for
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.wire.thinking import output_limit
from nbprovider.wire.tokens import estimate_input


class Estimate(NamedTuple):
    """`input_cost` leaves out the cache. `max_cost` assumes a cache write and the longest answer."""

    input_tokens: int
    input_cost: float | None
    max_output_tokens: int | None
    max_cost: float | None


def price(route: Route, usage: Usage | None, tier: str | None = None) -> float | None:
    """US dollars, or None if unknown."""
    rates = rates_for(route, tier, usage.input_tokens if usage else 0, time.time())
    if rates == FREE:
        return 0.0
    return rates.cost(usage) if rates and usage else None


def estimate(request: Request, route: Route) -> Estimate:
    tokens, output = estimate_input(request), most_output_tokens(request, route)
    rates = rates_for(route, bounds.requested_tier(request, route), tokens, time.time())
    if rates is None:
        return Estimate(tokens, None, output, None)
    most = None
    if output is not None or not rates.output:
        most = bounds.most_cost(rates, bounds.Ceiling(tokens, output or 0, bounds.writes_long(request)))
    return Estimate(tokens, rates.cost(Usage(tokens)), output, most)


def most_output_tokens(request: Request, route: Route) -> int | None:
    """None if neither the request nor the catalog gives a limit."""
    given = [limit for limit in bounds.limits_in_params(request).values() if isinstance(limit, int)]
    limit = max(given, default=0) or request.max_tokens or route.quirks.max_output
    if limit is None and route.wire == "anthropic_messages":
        limit = output_limit(route, None)
    return limit * bounds.answers_asked(request) if limit and limit > 0 else None
