"""One attempt at one model: a plan sent, its response decoded, and the call entered in the ledger."""

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from nbprovider.costs.guard import SpendGuard
from nbprovider.costs.ledger import Call, Outcome
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.metering import start_call
from nbprovider.costs.rates import is_local
from nbprovider.engine.plan import Plan
from nbprovider.errors import BrokenStream, ConfigError, OutputTruncated, ProviderError, TimedOut, Unreachable
from nbprovider.events import Emit, Event
from nbprovider.messages import Message, Origin
from nbprovider.providers.auth.credential import Credential
from nbprovider.reply import Reply
from nbprovider.runtime.garbage import in_flight
from nbprovider.runtime.http import DroppedConnection, HttpRequest
from nbprovider.runtime.transport import CHECK_THE_SERVER
from nbprovider.wire.failures import classify
from nbprovider.wire.wires import wire_named

if TYPE_CHECKING:
    from nbprovider.runtime.exchange import Exchange

# Measuring progress at each token would slow a fast stream.
_LOOKS_PER_TIMEOUT = 8
_FILLER = re.compile(r"\s*(Output|Emit|Final|Done|Answer|Respond|Response)\.?\s*")


class Attempt:
    """After a failure, `shown` tells whether any output had been emitted."""

    def __init__(self, plan: Plan, credential: Credential, emit: Emit) -> None:
        # A slow import, which a replayed answer never needs, and which must not count as the model's time.
        from nbprovider.runtime.exchange import Exchange

        self._open_exchange = Exchange
        self.plan, self._credential, self._emit = plan, credential, emit
        self._decoder = wire_named(plan.route.wire).Decoder(plan.route, self._emit_first)
        self._started = 0.0
        self._first_token_seconds: float | None = None
        self._outcome: Outcome = "rejected"
        self._needs_new_connection = False
        # Those of the response, once it has begun.
        self.headers: Mapping[str, str] = {}

    @property
    def shown(self) -> bool:
        return self._first_token_seconds is not None

    @property
    def is_sent(self) -> bool:
        return bool(self._started)

    async def send(self, calls: list[Call], guard: SpendGuard | None = None) -> Reply:
        """The budget agrees first. However it ends, the call is added to the ledger and to `calls`."""
        try:
            return await self._send(calls, guard)
        except DroppedConnection:
            # Usually the server had given up on it, so this is no retry. It is a second call all the same.
            self._outcome, self._needs_new_connection = "rejected", True
            return await self._send(calls, guard)

    async def _send(self, calls: list[Call], guard: SpendGuard | None) -> Reply:
        (route, request, prefix, _), decoder = self.plan, self._decoder
        meter = await start_call(request, route, guard)
        decoder.output_limit = meter.max_tokens
        try:
            metered = request
            if (meter.max_tokens, meter.compare_with) != (request.max_tokens, request.compare_with):
                metered = replace(request, max_tokens=meter.max_tokens, compare_with=meter.compare_with)
            with in_flight():
                await self._exchange(Plan(route, metered, prefix).http_request())
            parts = decoder.finish()
            self._outcome = "ok"
        except (OutputTruncated, ProviderError) as error:
            if isinstance(error, OutputTruncated) or error is decoder.voided_by:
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
            calls.append(call)
            await meter.settle()

        message = Message("assistant", parts, Origin(route.provider.name, route.wire, route.model, prefix))
        cut_by_budget = decoder.stop == "length" and meter.max_tokens != request.max_tokens
        notes = list(decoder.notes)
        # A job says this once, in its summary.
        notes += [] if request.purpose == "row" else ledger_file.news()
        if cut_by_budget:
            notes.append(f"the budget set --max-tokens {meter.max_tokens}")
        is_sampled_while_reasoning = request.temperature is not None and request.effort != "none"
        if route.quirks.temperature == "ignored_while_reasoning" and is_sampled_while_reasoning:
            notes.append("this model ignores the temperature unless --effort is none")
        if route.quirks.filler_replies and _FILLER.fullmatch(message.text):
            notes.append("this host sometimes answers with a filler word: run it again, or try OpenRouter")
        if route.provider.fast_mode and not route.quirks.fast_field:
            notes.append("this model has no fast mode")
        return Reply(
            message,
            decoder.stop,
            route.id,
            decoder.usage,
            call.cost,
            tier=decoder.tier,
            first_token_seconds=self._first_token_seconds,
            seconds=call.seconds,
            notes=tuple(notes),
            cut_by_budget=cut_by_budget,
            served_model=decoder.served_model,
            paused=decoder.paused,
        )

    async def _exchange(self, unsigned: HttpRequest) -> None:
        provider = self.plan.route.provider
        # Local servers often close a connection after an answer, and a resend to one costs nothing.
        is_billed = bool(provider.prices) or not is_local(self.plan.route)
        for may_renew in (True, False):
            request = HttpRequest(unsigned.method, unsigned.url, dict(unsigned.headers), unsigned.body)
            request.is_metered, request.needs_new_connection = is_billed, self._needs_new_connection
            await self._credential.authorize(request)
            self._started = time.perf_counter()
            # From here until a refusal or an answer, the provider may be working, and billing.
            self._outcome = "broken"
            try:
                async with self._open_exchange(request, provider.name, provider.timeout) as exchange:
                    self.headers = exchange.headers
                    if 200 <= exchange.status < 300:
                        return await self._read(exchange)
                    self._outcome = "rejected"
                    body = (await exchange.read()).decode(errors="replace")
            except (BrokenStream, TimedOut):
                # A connection that is lost after the model has finished costs no answer.
                if self._decoder.complete:
                    return None
                raise
            except (Unreachable, ConfigError) as error:
                self._outcome = "rejected"
                if error.remedy == CHECK_THE_SERVER:
                    error.remedy = provider.profile.if_unreachable or error.remedy
                raise
            if not (exchange.status == 401 and may_renew and await self._credential.renew(request)):
                break
        raise classify(provider, exchange.status, exchange.headers, body)

    async def _read(self, exchange: "Exchange") -> None:
        """The exchange times out on silence, and this on keep-alives with nothing between them."""
        decoder, provider, clock = self._decoder, self.plan.route.provider, time.monotonic
        progress, progressed_at = decoder.progress, clock()
        look_at = progressed_at + provider.timeout / _LOOKS_PER_TIMEOUT
        async for chunk in exchange.chunks:
            decoder.feed(chunk)
            if decoder.ended:
                await exchange.drain()
                return
            if (now := clock()) > look_at:
                look_at = now + provider.timeout / _LOOKS_PER_TIMEOUT
                if decoder.progress != progress:
                    progress, progressed_at = decoder.progress, now
                elif now - progressed_at > provider.timeout:
                    remedy = "Run it again, or raise `timeout` in the provider's block of config.toml."
                    cause = f"nothing but keep-alives came for {provider.timeout:g} s"
                    raise TimedOut(provider.name, None, cause, remedy)

    def _emit_first(self, event: Event) -> None:
        self._first_token_seconds = time.perf_counter() - self._started
        self._decoder.emit = self._emit
        self._emit(event)
