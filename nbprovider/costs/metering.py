"""Around each HTTP attempt: the budget's permission before it, and the ledger's entry after."""

import os
import time
from dataclasses import replace

from nbprovider.costs import bounds
from nbprovider.costs.budget import budget
from nbprovider.costs.cache_rules import rules_for
from nbprovider.costs.fingerprints import UNREAD
from nbprovider.costs.guard import SpendGuard
from nbprovider.costs.ledger import Call, Outcome, ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.prices import most_output_tokens
from nbprovider.costs.rates import FREE, assumed_rates, rates_for, with_search_fee
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.runtime.attribution import current_cell, current_notebook
from nbprovider.wire.tokens import estimate_input

# Closing a stream ends the generation, so its length bounds even the reasoning that we never saw.
_MOST_TOKENS_PER_SECOND = 1000
_SECONDS_TO_NOTICE = 2
_LONGEST_OUTPUT = 128_000
# Counting every answer at a model's whole limit would start each guarded job with three calls at once.
_GUARDED_OUTPUT = 32_000


async def start_call(request: Request, route: Route, guard: SpendGuard | None = None) -> "Meter":
    """Raises BudgetExceeded, or returns a meter whose `end` must be called once."""
    meter = Meter(request, route, guard)
    await meter.start()
    return meter


def assumed_cost(call: Call | None, route: Route) -> float:
    """What a guard counts for a call that has no price."""
    usage = call.usage if call and call.most_cost is None else None
    rates = usage and assumed_rates(route, usage.input_tokens, time.time())
    return rates.cost(usage) if rates and usage else 0.0


class Meter:
    def __init__(self, request: Request, route: Route, guard: SpendGuard | None) -> None:
        self._request, self._route, self._guard = request, route, guard
        self._chat_key = (request.chat, route.id) if request.chat else None
        self.max_tokens = request.max_tokens
        self.compare_with = ledger.response_ids.get(self._chat_key) if self._chat_key else None
        self._ticket = ledger_file.new_ticket()
        self._guarded_bound = 0.0

    async def start(self) -> None:
        request, route = self._request, self._route
        if self._guard:
            self._guarded_bound = self.guarded_bound()
            await self._guard.admit(self._guarded_bound)
        try:
            self._running = self.as_running()
            self.max_tokens = await budget.reserve(request, route, self._ticket, self._running)
        except BaseException:
            ledger_file.add(self._ticket, None)
            if self._guard:
                self._guard.leave(self._guarded_bound, None)
            raise
        self._started, self._clock = self._running.started, time.perf_counter()

    def guarded_bound(self) -> float:
        """What a guard takes the worst cost of the call for."""
        request, route = self._request, self._route
        output = most_output_tokens(request, route) or _LONGEST_OUTPUT
        output = output if request.max_tokens else min(output, _GUARDED_OUTPUT)
        tokens = estimate_input(request) + bounds.most_searched_tokens(request, route)
        counts = Usage(tokens, output, web_searches=bounds.most_searches(request, route))
        return self._guarded_cost(counts)

    async def settle(self) -> None:
        """After `end`. A pool kills its workers as soon as they have answered."""
        if self._ticket.by_worker:
            await ledger_file.written()

    def as_running(self) -> Call:
        """What the ledger holds of the call, should this process be killed."""
        request, route = self._request, self._route
        tier, self._started = bounds.requested_tier(request, route), time.time()
        most_cost = self._most_cost(self._most_usage(None, None, 0), tier)
        return Call(
            model=route.id,
            cell=current_cell.get(),
            chat=request.chat,
            purpose=request.purpose,
            policy=request.cache or "auto",
            effort=request.effort,
            tier=tier,
            outcome="running",
            usage=None,
            cost=0.0 if most_cost == 0 else None,
            most_cost=most_cost,
            rates=None,
            started=self._started,
            seconds=0.0,
            first_token_seconds=None,
            cache_miss_reason=None,
            cache_rules=rules_for(route),
            prompt=UNREAD,
            characters=0,
            notebook=current_notebook(),
            process=os.getpid(),
        )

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
            searching = request.web or bool(usage and usage.web_searches)
            rates = rates_for(route, tier, usage.input_tokens if usage else 0, self._started, searching)
            cost = reported_cost
            if cost is None and (outcome == "rejected" or rates == FREE):
                cost = 0.0
            elif cost is None and rates and whole_usage:
                cost = rates.cost(whole_usage)
            most_cost = cost
            if cost is None and rates_for(route, None, 0, self._started):
                counts = whole_usage or self._most_usage(usage, seconds, output_characters)
                most_cost = self._most_cost(counts, tier)
            prompt, characters = (UNREAD, 0) if outcome == "rejected" else ledger.fingerprinter.take(request)
            call = replace(
                self._running,
                tier=tier,
                outcome=outcome,
                usage=usage,
                cost=cost,
                most_cost=most_cost,
                rates=rates,
                started=self._started,
                seconds=seconds,
                first_token_seconds=first_token_seconds,
                cache_miss_reason=cache_miss_reason,
                prompt=prompt,
                characters=characters,
            )
            ledger.add(call)
            ledger_file.add(self._ticket, call)
            if self._guard and most_cost is None:
                counts = whole_usage or self._most_usage(usage, seconds, output_characters)
                self._guard.leave(self._guarded_bound, call, self._guarded_cost(counts))
            elif self._guard:
                self._guard.leave(self._guarded_bound, call)
        finally:
            budget.release(self._ticket)
        if response_id and self._chat_key and whole_usage and request.purpose not in ("repair", "summary"):
            ledger.response_ids[self._chat_key] = response_id
        return call

    def _guarded_cost(self, counts: Usage) -> float:
        route, tokens, now = self._route, counts.input_tokens, time.time()
        rates = rates_for(route, bounds.requested_tier(self._request, route), tokens, now)
        rates = rates or assumed_rates(route, tokens, now)
        return with_search_fee(rates, route).cost(counts) if rates else 0.0

    def _most_cost(self, counts: Usage, tier: str | None) -> float | None:
        # If the provider served a tier with no listed price, the standard one is all that we know.
        for served in (tier, None) if tier else (None,):
            if rates := bounds.highest_rates(
                self._route, served, counts.input_tokens, self._started, self._request.web
            ):
                return bounds.most_cost(rates, self._request, counts)
        return None

    def _most_usage(self, usage: Usage | None, seconds: float | None, characters: int) -> Usage:
        """Counts that an unfinished call cannot have passed, in so many seconds or in any time."""
        request, route = self._request, self._route
        if self.max_tokens != request.max_tokens:
            request = replace(request, max_tokens=self.max_tokens)
        answers = bounds.answers_asked(request)
        output = most_output_tokens(request, route) or _LONGEST_OUTPUT * answers
        if seconds is not None and (route.provider.stream or route.quirks.stream_only):
            unseen = int((seconds + _SECONDS_TO_NOTICE) * _MOST_TOKENS_PER_SECOND) * answers
            output = min(output, max(characters, usage.output_tokens if usage else 0) + unseen)
        counted = usage.input_tokens if usage else 0
        most_input = (counted or bounds.most_input_tokens(request)) + bounds.most_searched_tokens(
            request, route
        )
        return Usage(most_input, output, web_searches=bounds.most_searches(request, route))
