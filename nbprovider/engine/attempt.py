"""One attempt at one model: a request sent, its response decoded, and the call entered in the ledger."""

import asyncio
import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from nbprovider.costs.ledger import Outcome
from nbprovider.costs.metering import start_call
from nbprovider.engine.outgoing import http_request
from nbprovider.engine.routing import Routing
from nbprovider.errors import ContextOverflow, OutputTruncated, TimedOut, Unreachable
from nbprovider.events import Emit, Event
from nbprovider.messages import Message, Origin
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.routes import Route
from nbprovider.reply import Reply
from nbprovider.request import Request
from nbprovider.runtime.http import HttpRequest
from nbprovider.wire.failures import classify
from nbprovider.wire.history import adapt_history
from nbprovider.wire.tokens import estimate_input
from nbprovider.wire.wires import wire_named

if TYPE_CHECKING:
    from nbprovider.runtime.exchange import Exchange

# Our token count is a guess, so only a prompt that is far too long is refused unsent.
_WINDOW_MARGIN = 1.5
_FILLER = re.compile(r"\s*(Output|Emit|Final|Done|Answer|Respond|Response)\.?\s*")


class Attempt:
    """After a failure, `shown` tells whether any output had been emitted."""

    def __init__(self, route: Route, credential: Credential, emit: Emit) -> None:
        # A slow import, which a replayed answer never needs, and which must not count as the model's time.
        from nbprovider.runtime.exchange import Exchange

        self._open_exchange = Exchange
        self._route, self._credential, self._emit = route, credential, emit
        self._decoder = wire_named(route.wire).Decoder(route, self._emit_first)
        self._started = 0.0
        self._first_token_seconds: float | None = None
        self._outcome: Outcome = "rejected"

    @property
    def shown(self) -> bool:
        return self._first_token_seconds is not None

    async def run(self, settled: Request, routing: Routing) -> Reply:
        route, decoder = self._route, self._decoder
        messages, prefix = adapt_history(settled, route)
        request = replace(settled, messages=messages)
        _check_window(request, route)
        meter = await start_call(request, route)
        try:
            request.max_tokens, request.compare_with = meter.max_tokens, meter.compare_with
            await self._exchange(http_request(request, route))
            parts = decoder.finish()
            self._outcome = "ok"
        except OutputTruncated:
            self._outcome = "truncated"
            raise
        except asyncio.CancelledError:
            self._outcome = "stopped" if self._outcome == "broken" else self._outcome
            raise
        finally:
            call = meter.end(
                self._outcome,
                usage=decoder.usage,
                reported_cost=decoder.cost,
                tier=decoder.tier,
                first_token_seconds=self._first_token_seconds,
                response_id=decoder.response_id,
                cache_miss_reason=decoder.cache_miss_reason,
                output_characters=0 if self._outcome == "ok" and decoder.usage else decoder.output_characters,
            )
            routing.calls.append(call)

        message = Message("assistant", parts, Origin(route.provider.name, route.wire, route.model, prefix))
        reply = Reply(message, decoder.stop, route.id, decoder.usage, call.cost, tier=decoder.tier)
        reply.first_token_seconds = self._first_token_seconds
        reply.seconds = time.perf_counter() - self._started
        if reply.stop == "length" and request.max_tokens != settled.max_tokens:
            reply.cut_by_budget = True
            reply.notes += (f"the budget set --max-tokens {request.max_tokens}",)
        if route.quirks.filler_replies and _FILLER.fullmatch(reply.text):
            reply.notes += (
                "this host sometimes answers with a filler word: run it again, or try OpenRouter",
            )
        return reply

    async def _exchange(self, unsigned: HttpRequest) -> None:
        provider = self._route.provider
        for may_renew in (True, False):
            request = HttpRequest(unsigned.method, unsigned.url, dict(unsigned.headers), unsigned.body)
            await self._credential.authorize(request)
            self._started = time.perf_counter()
            # From here until a refusal or an answer, the provider may be working, and billing.
            self._outcome = "broken"
            try:
                async with self._open_exchange(request, provider.name, provider.timeout) as exchange:
                    if 200 <= exchange.status < 300:
                        return await self._read(exchange)
                    self._outcome = "rejected"
                    body = (await exchange.read()).decode(errors="replace")
            except Unreachable as error:
                self._outcome = self._outcome if isinstance(error, TimedOut) else "rejected"
                if self._outcome == "rejected":
                    error.remedy = provider.profile.if_unreachable or error.remedy
                raise
            if not (exchange.status == 401 and may_renew and await self._credential.renew(request)):
                break
        raise classify(provider, exchange.status, exchange.headers, body)

    async def _read(self, exchange: "Exchange") -> None:
        decoder = self._decoder
        async for chunk in exchange.chunks:
            decoder.feed(chunk)
            if decoder.ended:
                await exchange.drain()
                return

    def _emit_first(self, event: Event) -> None:
        self._first_token_seconds = time.perf_counter() - self._started
        self._decoder.emit = self._emit
        self._emit(event)


def _check_window(request: Request, route: Route) -> None:
    window = route.provider.context_window
    if window and (tokens := estimate_input(request)) > window * _WINDOW_MARGIN:
        raise ContextOverflow(
            route.provider.name,
            None,
            f"the prompt is about {tokens:,} tokens, and `context_window` is {window:,}; nothing was sent",
            "Send less: `%llm reset` clears the history, and `--once` leaves it out.",
        )
