"""A cap on what this process spends, kept by reserving the most that each call can cost."""

import asyncio
import math
import time
from typing import NamedTuple

from nbprovider.costs import bounds
from nbprovider.costs.ledger import ledger
from nbprovider.costs.money import dollars
from nbprovider.costs.rates import FREE
from nbprovider.errors import BudgetExceeded, InputError
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request

# Ample for ordinary answers, and accepted by current models.
USUAL_OUTPUT = 4096
_USUAL_REASONED_OUTPUT = 16_384
# A model's whole limit is reserved only if this many such calls fit at once.
_CALLS_AT_ONCE = 32
# With less room than this, the input would be paid for and the answer cut short.
_LEAST_OUTPUT = 256
_LEAST_REASONED_OUTPUT = 2048
# These add input that we cannot see, or run tools that the provider bills for.
_UNBOUNDED_PARAMS = frozenset(
    {
        *("previous_response_id", "conversation", "prompt", "prediction", "audio"),
        *("tools", "plugins", "web_search_options", "search_parameters", "mcp_servers", "container"),
    }
)
_LIFT = "`%llm budget off` lifts the cap."


class Reservation(NamedTuple):
    max_tokens: int | None
    cost: float = 0.0


class _PriceRange(NamedTuple):
    # The cost with no output at all, and that of each further token of the output limit.
    fixed: float
    per_token: float
    least_tokens: int
    usual_tokens: int
    wanted_tokens: int


class Budget:
    """Spending from before the limit was set counts, so setting it again grants nothing new."""

    def __init__(self) -> None:
        self.limit: float | None = None
        self._reserved: list[float] = []
        self._waiting: list[asyncio.Future[None]] = []

    @property
    def spent(self) -> float:
        return ledger.most_spent()

    def set(self, usd: float | None) -> None:
        if usd is not None and (
            type(usd) is bool or not isinstance(usd, int | float) or not 0 <= usd < math.inf
        ):
            given = usd if isinstance(usd, int | float) else f"a {type(usd).__name__}"
            raise InputError(
                f"A budget is a number of US dollars, 0 or more, and cannot be {given}.",
                "Write `set_budget(5)` or `%llm budget 5`.",
            )
        self.limit = None if usd is None else float(usd)
        self._wake()

    async def reserve(self, request: Request, route: Route) -> Reservation:
        """Waits while calls in flight hold the room that this one needs."""
        price = None if self.limit is None else _price_range(request, route)
        while self.limit is not None and price:
            room = self.limit - self.spent
            least = price.fixed + price.least_tokens * price.per_token
            if least > room:
                lighten = "lower the quirk `max_searches`" if request.web else "shorten the prompt"
                raise BudgetExceeded(
                    f"This call to {route.id} needs room for up to {dollars(least)}, "
                    f"{shortfall(least, room)}. It was not sent.",
                    f"Raise it with `%llm budget USD`, {lighten}, or use a cheaper model. {_LIFT}",
                )
            roomy = price.wanted_tokens * price.per_token * _CALLS_AT_ONCE <= room
            tokens = price.wanted_tokens if roomy else price.usual_tokens
            if price.per_token:
                tokens = min(tokens, max(price.least_tokens, int((room - price.fixed) / price.per_token)))
            cost = price.fixed + tokens * price.per_token
            if not self._reserved or cost <= room - sum(self._reserved):
                self._reserved += [cost] if cost else []
                return Reservation(min(tokens, request.max_tokens or tokens), cost)
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        return Reservation(request.max_tokens)

    def release(self, reservation: Reservation) -> None:
        if reservation.cost:
            self._reserved.remove(reservation.cost)
            self._wake()

    def _wake(self) -> None:
        """From any thread."""
        waiting, self._waiting = self._waiting, []
        for turn in waiting:
            if not turn.done():
                turn.get_loop().call_soon_threadsafe(_finish, turn)


def shortfall(cost: float, room: float) -> str:
    """The difference is named, since two close amounts round to the same figure."""
    if room <= 0:
        return "and nothing is left of the budget"
    return f"which is {dollars(cost - room)} more than the {dollars(room)} that is left of the budget"


def _finish(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_result(None)


def _price_range(request: Request, route: Route) -> _PriceRange | None:
    """None for a call that costs nothing."""
    input_tokens, tier = bounds.most_input_tokens(request), bounds.requested_tier(request, route)
    input_tokens += bounds.most_searched_tokens(request, route)
    rates = bounds.highest_rates(route, tier, input_tokens, time.time(), request.web)
    if rates == FREE:
        return None
    if not route.quirks.takes_max_tokens:
        raise BudgetExceeded(
            f"{route.id} takes no output limit, so a budget cannot cap it. The call was not sent.",
            f"Use another model. If your plan covers it, {_price_advice(route, '0', '0')} {_LIFT}",
        )
    if rates is None:
        raise BudgetExceeded(
            f"{route.id} has no known price{f' on the `{tier}` tier' if tier else ''}, "
            "so a budget cannot cover it. The call was not sent.",
            f"In US dollars per million tokens, {_price_advice(route, '1.0', '4.0')} {_LIFT}",
        )
    fixed = bounds.most_cost(
        rates, request, Usage(input_tokens, web_searches=bounds.most_searches(request, route))
    )
    per_token = bounds.answers_asked(request) * rates.dearest_output / 1e6
    return _PriceRange(fixed, per_token, *_output_range(request, route))


def _price_advice(route: Route, input_rate: str, output_rate: str) -> str:
    entry = f'prices = {{ "{route.model}" = {{ input = {input_rate}, output = {output_rate} }} }}'
    return f"add `{entry}` to the `{route.provider.name}` block of config.toml."


def _output_range(request: Request, route: Route) -> tuple[int, int, int]:
    """The lowest output limit worth sending, the one that leaves room for other calls, and the highest."""
    given = bounds.limits_in_params(request)
    unbounded = [name for name, limit in given.items() if type(limit) is not int or limit < 1]
    if unbounded := unbounded or sorted(_UNBOUNDED_PARAMS & request.params.keys()):
        raise BudgetExceeded(
            f"With `--param {unbounded[0]}`, the cost of a call has no known bound. It was not sent.",
            f"Leave it out. {_LIFT}",
        )
    if given:
        limit = max(given.values())
        return limit, limit, limit
    reasons = route.quirks.reasons_by_default if request.effort is None else request.effort != "none"
    usual = _USUAL_REASONED_OUTPUT if reasons else USUAL_OUTPUT
    wanted = request.max_tokens or route.quirks.max_output or usual
    least = _LEAST_REASONED_OUTPUT if reasons else _LEAST_OUTPUT
    return min(wanted, least), request.max_tokens or min(wanted, usual), wanted


budget = Budget()
