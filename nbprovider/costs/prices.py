"""The estimated price of a call that has not been made."""

import time
from typing import NamedTuple

from nbprovider.costs import bounds
from nbprovider.costs.rates import rates_for
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.wire.tokens import estimate_input
from nbprovider.wire.wires import default_output_limit


class Estimate(NamedTuple):
    """`input_cost` leaves out the cache. `max_cost` assumes a cache write and the longest answer."""

    input_tokens: int
    input_cost: float | None
    max_output_tokens: int | None
    max_cost: float | None


def estimate(request: Request, route: Route) -> Estimate:
    tokens, output = estimate_input(request), most_output_tokens(request, route)
    rates = rates_for(route, bounds.requested_tier(request, route), tokens, time.time(), request.web)
    if rates is None:
        return Estimate(tokens, None, output, None)
    most = None
    if output is not None or not rates.output:
        read = tokens + bounds.most_searched_tokens(request, route)
        searches = bounds.most_searches(request, route)
        most = bounds.most_cost(rates, request, Usage(read, output or 0, web_searches=searches))
    return Estimate(tokens, rates.cost(Usage(tokens)), output, most)


def most_output_tokens(request: Request, route: Route) -> int | None:
    """None if neither the request nor the catalog gives a limit."""
    given = [limit for limit in bounds.limits_in_params(request).values() if isinstance(limit, int)]
    limit = max(given, default=0) or request.max_tokens or route.quirks.max_output
    limit = limit or default_output_limit(route)
    return limit * bounds.answers_asked(request) if limit and limit > 0 else None
