"""`%llm cache probe`: a small live experiment on one model's prompt cache."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from nbprovider.costs.bill import Bill
from nbprovider.costs.budget import budget, shortfall
from nbprovider.costs.guard import SpendGuard
from nbprovider.costs.money import dollars
from nbprovider.costs.rates import assumed_rates, is_local
from nbprovider.costs.reports import TOKEN_COLUMNS, amount, data_frame, percent, token_counts
from nbprovider.diagnostics.cache.reports import Analysis, ChartedCall
from nbprovider.engine.plan import prepare
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import BudgetExceeded, InputError
from nbprovider.events import Emit, Event, Notice, Progress, Waiting
from nbprovider.messages import Message, Text
from nbprovider.providers.choice import choose
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route, resolve
from nbprovider.reply import Reply, Usage
from nbprovider.report import Block, Caveat, ReportTable, report_text
from nbprovider.request import Request
from nbprovider.runtime import bridge
from nbprovider.wire.tokens import estimate_text

if TYPE_CHECKING:
    import pandas as pd

# Below the smallest minimum that providers publish, above the usual one, and above the largest.
_SIZES = (400, 2000, 6000)
# A local model has no minimum, and reads slowly.
_LOCAL_SIZES = (200, 800)
_LARGEST_SIZE = 200_000
_MOST_SIZES = 10
_MOST_WITHOUT_BUDGET = 0.25
_ALLOW = "Allow it with `%llm budget USD`, or probe a cheaper model."
_OUTPUT_TOKENS = 16
_WORDS = "the river town keeps a small red boat near its old stone bridge and people walk home in warm rain"


class ProbeReading(NamedTuple):
    size: int
    step: str
    reply: Reply

    @property
    def read_share(self) -> float | None:
        usage = self.reply.usage
        if not (usage and usage.cache_reported and usage.input_tokens):
            return None
        return usage.cached_input_tokens / usage.input_tokens


class CacheProbe(Analysis):
    def __init__(self, readings: list[ProbeReading], bill: Bill, why_unfinished: str = "") -> None:
        self.readings, self._bill, self._why_unfinished = readings, bill, why_unfinished

    def bars(self) -> list[ChartedCall]:
        return [
            ChartedCall(f"{size:,} {step}", reply.usage, reply.first_token_seconds)
            for size, step, reply in self.readings
            if reply.usage
        ]

    def report(self) -> list[Block]:
        by_size: dict[int, list[ProbeReading]] = {}
        for reading in self.readings:
            by_size.setdefault(reading.size, []).append(reading)
        steps = [reading.step.capitalize() for reading in next(iter(by_size.values()))]
        rows = [(f"{size:,}", *map(_outcome, readings)) for size, readings in by_size.items()]
        title = f"{self.readings[0].reply.model}: the share of input read from the cache, and the first token"
        return [
            ReportTable(("Prefix tokens", *steps), rows, title),
            f"{self._conclusion()} Cost of the probe: {self._bill.cost_text}.",
            *([Caveat(self._why_unfinished)] if self._why_unfinished else []),
        ]

    def frame(self) -> "pd.DataFrame":
        columns = f"size step {TOKEN_COLUMNS} first_token_seconds cost"
        rows = (
            (size, step, *token_counts(reply.usage), reply.first_token_seconds, reply.cost)
            for size, step, reply in self.readings
        )
        return data_frame(columns, rows)

    def _conclusion(self) -> str:
        if all(reading.read_share is None for reading in self.readings):
            return "This provider sends no cache counts; a sooner first token when warm suggests a cache."
        hits = [reading for reading in self.readings if (reading.read_share or 0) >= 0.5]
        if not hits:
            return "No prefix of these sizes was read from the cache."
        smallest = min(reading.size for reading in hits)
        survives = any(reading.step == "changed suffix" for reading in hits)
        suffix = "A new question keeps the hit." if survives else "Only an identical request hits."
        return f"The smallest prefix that was read had about {smallest:,} tokens. {suffix}"


async def probe_job(model: str | None, emit: Emit, sizes: Sequence[int] | None = None) -> CacheProbe:
    """A bridge job. For each prefix size, in tokens: cold, warm, a changed suffix and a changed prefix."""
    route = resolve(load_config(), model)
    if sizes is None:
        sizes = _LOCAL_SIZES if is_local(route) else _SIZES
    if not 0 < len(sizes) <= _MOST_SIZES or not all(type(n) is int and 0 < n <= _LARGEST_SIZE for n in sizes):
        raise InputError(
            f"`sizes` must be 1 to {_MOST_SIZES} token counts, each from 1 to {_LARGEST_SIZE:,}."
        )
    plan = [(size, *step) for size in sorted(set(sizes)) for step in _steps(size, route)]
    emit(Notice(await asyncio.to_thread(_priced, [request for *_, request in plan], route)))

    def pass_on(event: Event) -> None:
        if isinstance(event, Notice | Progress | Waiting):
            emit(event)

    guard = SpendGuard(_MOST_WITHOUT_BUDGET, _ALLOW) if budget.limit is None else None
    readings: list[ProbeReading] = []
    bill = Bill()
    for number, (size, step, request) in enumerate(plan, 1):
        emit(Progress(f"Call {number} of {len(plan)}: {size:,} tokens, {step}"))
        run = Run(request, choose(route.id), single_turn=True, guard=guard)
        try:
            reply = await answer(run, pass_on)
        except BudgetExceeded as refusal:
            if not readings:
                raise
            return CacheProbe(readings, bill, f"{refusal.cause} {refusal.remedy}")
        bill.add(run.calls)
        readings.append(ProbeReading(size, step, reply))
    return CacheProbe(readings, bill)


def cache_probe(model: str | None = None, sizes: Sequence[int] | None = None) -> CacheProbe:
    """Test a model's prompt cache with a few live calls. Blocks, and prints the price first."""

    def show(events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Notice):
                print(report_text(event.text), flush=True)

    return bridge.follow(lambda emit: probe_job(model, emit, sizes), show)


def _steps(size: int, route: Route) -> Iterator[tuple[str, Request]]:
    """Each prefix starts with a random number, so that no earlier probe has warmed it."""
    words = _WORDS.split()
    filler = " ".join(random.choices(words, k=max(1, size * len(words) // estimate_text(_WORDS))))
    first, second = (f"{random.getrandbits(40)} {filler}" for _ in range(2))
    for step, system, word in (
        ("cold", first, "yes"),
        ("warm", first, "yes"),
        ("changed suffix", first, "no"),
        ("changed prefix", second, "no"),
    ):
        request = Request(
            (Message.user(f"Reply with the word {word}."),),
            Text(system),
            max_tokens=_OUTPUT_TOKENS if route.quirks.takes_max_tokens else None,
            effort="none" if "none" in (route.quirks.efforts or ()) else None,
            cache="system",
            purpose="probe",
        )
        yield step, request


def _priced(requests: list[Request], route: Route) -> str:
    """The announcement, unless the probe costs more than is allowed."""
    estimates = [prepare(request, route).quote for request in requests]
    costs = [each.max_cost for each in estimates]
    tokens = sum(each.input_tokens for each in estimates)
    plan = f"The probe makes {len(requests)} calls to {route.id}, with about {tokens:,} input tokens in all"
    most = sum(filter(None, costs))
    if None in costs:
        if (rates := assumed_rates(route, 0, time.time())) is None:
            return f"{plan}: cost unknown."
        most = rates.cost(Usage(tokens, _OUTPUT_TOKENS * len(requests)))
        plan += f", at an assumed ${rates.input:g} per million"
    allowed = _MOST_WITHOUT_BUDGET if budget.limit is None else max(0, budget.limit - budget.spent)
    if most > allowed:
        unbudgeted = f"and {amount(allowed)} is allowed with no budget"
        room = unbudgeted if budget.limit is None else shortfall(most, allowed)
        raise BudgetExceeded(
            f"{plan}: up to about {dollars(most)}, {room}. Nothing was sent.",
            _ALLOW,
        )
    return f"{plan}: {f'up to about {dollars(most)}' if most else 'free'}."


def _outcome(reading: ProbeReading) -> str:
    share, seconds = reading.read_share, reading.reply.first_token_seconds
    return ("–" if share is None else percent(share)) + ("" if seconds is None else f", {seconds:.2f} s")
