"""Around each HTTP attempt: the budget's permission before it, and the ledger's entry after."""

import time

from nbprovider.costs import bounds
from nbprovider.costs.budget import Reservation, budget
from nbprovider.costs.ledger import Call, Outcome, current_cell, ledger
from nbprovider.costs.prices import most_output_tokens, price
from nbprovider.costs.prompts import UNREAD
from nbprovider.costs.rates import FREE, in_table, rates_without_table
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request

# Closing a stream ends the generation, so its length bounds even the reasoning that we never saw.
_MOST_TOKENS_PER_SECOND = 1000
_SECONDS_TO_NOTICE = 2
_LONGEST_OUTPUT = 128_000


async def start_call(request: Request, route: Route) -> "Meter":
    """Raises BudgetExceeded, or returns a meter whose `end` must be called once."""
    if budget.limit is None:
        return Meter(request, route, Reservation(request.max_tokens))
    return Meter(request, route, await budget.reserve(request, route))


class Meter:
    def __init__(self, request: Request, route: Route, reservation: Reservation) -> None:
        self._request, self._route, self._reservation = request, route, reservation
        self._chat_key = (request.chat, route.provider.name, route.model) if request.chat else None
        self.max_tokens = reservation.max_tokens
        self.compare_with = ledger.response_ids.get(self._chat_key) if self._chat_key else None
        self._cell = current_cell.get()
        self._started, self._clock = time.time(), time.perf_counter()

    def end(
        self,
        outcome: Outcome,
        usage: Usage | None = None,
        reported_cost: float | None = None,
        tier: str | None = None,
        first_token_seconds: float | None = None,
        response_id: str | None = None,
        cache_miss_reason: str | None = None,
        output_characters: int = 0,
    ) -> Call:
        request, route = self._request, self._route
        seconds = time.perf_counter() - self._clock
        try:
            tier = tier or bounds.requested_tier(request, route)
            whole_usage = usage if outcome in ("ok", "truncated") else None
            cost, ceiling = reported_cost, None
            if cost is None:
                if outcome == "rejected" or (own_rates := rates_without_table(route)) == FREE:
                    cost = 0.0
                elif own_rates or in_table(route):
                    cost = price(route, whole_usage, tier) if whole_usage else None
                    if cost is None:
                        ceiling = self._ceiling(usage, whole_usage is not None, seconds, output_characters)
            prompt, characters = (UNREAD, 0) if outcome == "rejected" else ledger.prompts.compare(request)
            call = Call(
                route,
                self._cell,
                request.chat,
                request.purpose,
                request.cache or "auto",
                request.effort,
                tier,
                outcome,
                usage,
                cost,
                self._started,
                seconds,
                first_token_seconds,
                cache_miss_reason,
                prompt,
                characters,
                ceiling,
            )
            ledger.add(call)
        finally:
            budget.release(self._reservation)
        if response_id and self._chat_key and whole_usage and request.purpose != "repair":
            ledger.response_ids[self._chat_key] = response_id
        return call

    def _ceiling(self, usage: Usage | None, whole: bool, seconds: float, characters: int) -> bounds.Ceiling:
        request, route = self._request, self._route
        long_writes = bounds.writes_long(request)
        if usage and whole:
            return bounds.Ceiling(usage.input_tokens, usage.output_tokens, long_writes)
        answers = bounds.answers_asked(request)
        output = most_output_tokens(request, route) or _LONGEST_OUTPUT * answers
        if self._reservation.cost and self.max_tokens and not bounds.limits_in_params(request):
            output = self.max_tokens * answers
        if route.provider.stream or route.quirks.stream_only:
            unseen = int((seconds + _SECONDS_TO_NOTICE) * _MOST_TOKENS_PER_SECOND) * answers
            output = min(output, max(characters, usage.output_tokens if usage else 0) + unseen)
        counted = usage.input_tokens if usage else 0
        return bounds.Ceiling(counted or bounds.most_input_tokens(request), output, long_writes)
