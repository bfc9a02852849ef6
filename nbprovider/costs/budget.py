"""Caps on spending, kept by reserving the most that each call can cost.

A kernel's budget covers it and its workers, and a saved cap covers every process. The ledger's file holds
the reservations, so all of them see one sum.
"""

import asyncio
import contextlib
import time
import weakref
from typing import NamedTuple

from nbprovider.costs import bounds
from nbprovider.costs import ledger_tables as tables
from nbprovider.costs.caps import PERIODS, is_amount, saved_caps
from nbprovider.costs.ledger import Call, ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.ledger_tables import Spending, Ticket
from nbprovider.costs.money import dollars
from nbprovider.costs.rates import FREE
from nbprovider.errors import BudgetExceeded, InputError
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.runtime.workers import is_worker, kernel_id, settings
from nbprovider.store.disk import Unusable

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
# Another process cannot tell us that it has made room.
_LOOK_AGAIN_SECONDS = 0.05


class Cap(NamedTuple):
    # `kernel`, `day`, `month`, or `process` for a budget that a worker has set for itself.
    scope: str
    limit: float
    spent: float = 0.0
    # By calls in flight.
    held: float = 0.0

    @property
    def room(self) -> float:
        return self.limit - self.spent

    @property
    def name(self) -> str:
        return {"day": "today's cap", "month": "this month's cap"}.get(self.scope, "the budget")

    def command(self, value: str) -> str:
        return f"`%llm budget {value}{f'/{self.scope}' * (self.scope in PERIODS)}`"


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
    """Spending from before a limit was set counts, so setting it again grants nothing new."""

    def __init__(self) -> None:
        # By ticket. A forked child's tickets are not its parent's.
        self._reserved: dict[Ticket, float] = {}
        # By token, the bounds of the batches that this process is to be billed for.
        self.batches: dict[str, float] = {}
        self._queues: weakref.WeakKeyDictionary[object, tuple[asyncio.Lock, asyncio.Event]]
        self._queues = weakref.WeakKeyDictionary()

    @property
    def limit(self) -> float | None:
        """This kernel's."""
        limit: float | None = settings.get("budget")
        return limit

    @property
    def spent(self) -> float:
        """By this kernel and its workers. Blocks."""
        ledger_file.catch_up()
        try:
            return max(self._read_spending().ended["kernel"], ledger.most_spent())
        except Unusable:
            return ledger.most_spent()

    @property
    def in_batches(self) -> float:
        """The part of `spent` that is the bound of batches which no process has collected. Blocks."""
        try:
            return self._read_spending().own_batches
        except Unusable:
            return 0.0

    def set(self, usd: float | None, per: str | None = None) -> None:
        if usd is not None and not is_amount(usd):
            given = usd if isinstance(usd, int | float) else f"a {type(usd).__name__}"
            raise InputError(
                f"A budget is a number of US dollars, 0 or more, and cannot be {given}.",
                "Write `set_budget(5)` or `%llm budget 5`.",
            )
        if per is None:
            # Workers must see what has been spent so far.
            if usd is not None:
                ledger_file.catch_up()
            settings.set("budget", None if usd is None else float(usd))
        elif per in PERIODS:
            saved_caps.save(per, None if usd is None else float(usd))
        else:
            raise InputError(
                f"A saved cap is for a day or a month, and not `{str(per)[:40]}`. Nothing was changed.",
                'Write `%llm budget 50/month`, `%llm budget 5/day` or `set_budget(50, per="month")`.',
            )

    def caps(self) -> list[Cap]:
        """Those in force, with nothing counted against them."""
        limits: dict[str, float | None] = {"kernel": settings.own.get("budget")}
        if is_worker():
            limits = {"process": limits["kernel"], "kernel": settings.inherited("budget")}
        every = (*limits.items(), *saved_caps.limits.items())
        return [Cap(scope, limit) for scope, limit in every if limit is not None]

    def standing(self) -> tuple[list[Cap], str]:
        """The caps, and a caution or blank. Blocks. Raises `BudgetExceeded` if they cannot be checked."""
        saved_caps.refresh()
        if not (caps := self._known_caps()):
            return [], ""
        ledger_file.catch_up()
        try:
            spending = self._read_spending()
        except Unusable as problem:
            return self._counted_alone(caps, problem), ""
        return self._counted(caps, spending), _caution(caps, spending)

    def foresee(self, request: Request, route: Route) -> int | None:
        """The output limit that would be sent, once the calls in flight had ended. Blocks."""
        if (price := self._price(request, route)) is None or not (caps := self.standing()[0]):
            return request.max_tokens
        return _fit(request, route, price, caps).max_tokens

    async def reserve(self, request: Request, route: Route, ticket: Ticket, call: Call) -> int | None:
        """Enters the call in the ledger's file, and returns its output limit.

        Waits while calls in flight hold the room that it needs.
        """
        if price := self._price(request, route):
            queue, released = self._queues.setdefault(
                asyncio.get_running_loop(), (asyncio.Lock(), asyncio.Event())
            )
            async with queue:
                while caps := self._known_caps():
                    released.clear()
                    if reservation := await self._try(request, route, price, caps, ticket, call):
                        self._reserved[ticket] = reservation.cost
                        return reservation.max_tokens
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                            await released.wait()
        await ledger_file.enter(ticket, call)
        return request.max_tokens

    def batch_reservation(
        self, request: Request, route: Route, most_tokens: float, caps: list[Cap] | None = None
    ) -> Reservation:
        """For a row of a batch. With `caps`, its output limit is fitted to them, or it is refused."""
        if (price := self._price(request, route)) is None:
            return Reservation(request.max_tokens)
        tokens = int(max(price.least_tokens, min(price.usual_tokens, most_tokens)))
        if caps:
            return _fit(request, route, price._replace(usual_tokens=tokens, wanted_tokens=tokens), caps)
        return Reservation(tokens, price.fixed + tokens * price.per_token)

    def has_room(self, cost: float, spending: Spending) -> bool:
        caps = self._counted(self._known_caps(), spending) if cost else []
        return all(cost <= cap.room - cap.held for cap in caps)

    def release(self, ticket: Ticket) -> None:
        if self._reserved.pop(ticket, None) and (queue := self._queues.get(asyncio.get_running_loop())):
            queue[1].set()

    async def _try(
        self, request: Request, route: Route, price: _PriceRange, caps: list[Cap], ticket: Ticket, call: Call
    ) -> Reservation | None:
        """None if it must wait."""
        granted: list[Reservation] = []

        def decide(counted: list[Cap], caution: str = "") -> Call | None:
            reservation = _fit(request, route, price, counted, caution)
            if any(cap.held and reservation.cost > cap.room - cap.held for cap in counted):
                return None
            granted.append(reservation)
            call.most_cost, call.started = reservation.cost, time.time()
            return call

        try:
            await ledger_file.enter_if(
                ticket, lambda spending: decide(self._counted(caps, spending), _caution(caps, spending))
            )
        except Unusable as problem:
            granted.clear()
            if decide(self._counted_alone(caps, ledger_file.problem or problem)):
                ledger_file.add(ticket, call)
        return granted[0] if granted else None

    def _price(self, request: Request, route: Route) -> _PriceRange | None:
        """None if there is no cap, or the call costs nothing."""
        if not (self.caps() or saved_caps.problem or _is_under_a_workers_budget()):
            return None
        try:
            return _price_range(request, route)
        except BudgetExceeded as refusal:
            lift = " and ".join(cap.command("off") for cap in self._known_caps())
            raise BudgetExceeded(refusal.cause, f"{refusal.remedy} To lift the cap, run {lift}.") from None

    def _known_caps(self) -> list[Cap]:
        if problem := saved_caps.problem:
            raise BudgetExceeded(f"{problem.cause} Paid calls are refused.", problem.remedy)
        if _is_under_a_workers_budget():
            raise BudgetExceeded(
                "The worker that started this process set a budget, which cannot be checked from here. "
                "Paid calls are refused.",
                "Call `set_budget` in the main process instead, where it covers every worker.",
            )
        return self.caps()

    def _counted(self, caps: list[Cap], spending: Spending) -> list[Cap]:
        """What this process has spent counts against its budget, even if the file has been emptied."""
        own = ledger.most_spent()
        ended = spending.ended | {"process": own + sum(self.batches.copy().values())}
        ended["kernel"] = max(ended["kernel"], own)
        running = spending.running | {"process": self._held_here()}
        return [cap._replace(spent=ended[cap.scope], held=running[cap.scope]) for cap in caps]

    def _counted_alone(self, caps: list[Cap], problem: object) -> list[Cap]:
        """Without the file, a process can keep only to a budget of its own. Its workers then refuse."""
        for cap in caps:
            if cap.scope != ("process" if is_worker() else "kernel"):
                raise BudgetExceeded(
                    f"Paid calls are refused, since {cap.name} cannot be checked. {problem}",
                    f"To lift the cap, run {cap.command('off')}.",
                )
        return [cap._replace(spent=ledger.most_spent(), held=self._held_here()) for cap in caps]

    def _held_here(self) -> float:
        held = self._reserved.copy().items()
        return sum(cost for ticket, cost in held if ticket.process == ledger_file.process)

    def _read_spending(self) -> Spending:
        kernel = kernel_id()
        return ledger_file.read(lambda file: tables.spending(file, kernel))


def shortfall(cost: float, room: float, name: str = "the budget") -> str:
    """The difference is named, since two close amounts round to the same figure."""
    if room <= 0:
        return f"and nothing is left of {name}"
    return f"which is {dollars(cost - room)} more than the {dollars(room)} that is left of {name}"


def _is_under_a_workers_budget() -> bool:
    """The ledger adds calls up by kernel, so it has no sum for one worker and the processes below it."""
    return settings.passed_down.get("budget") is not None


def _fit(
    request: Request, route: Route, price: _PriceRange, caps: list[Cap], caution: str = ""
) -> Reservation:
    """To the room that the tightest cap has left."""
    cap = min(caps, key=lambda cap: cap.room)
    room, least = cap.room, price.fixed + price.least_tokens * price.per_token
    if least > room:
        lighten = "lower the quirk `max_searches`" if request.web else "shorten the prompt"
        raise BudgetExceeded(
            f"This call to {route.id} needs room for up to {dollars(least)}, "
            f"{shortfall(least, room, cap.name)}. It was not sent. {caution}".rstrip(),
            f"Raise it with {cap.command('USD')}, {lighten}, or use a cheaper model. "
            f"{cap.command('off')} lifts the cap.",
        )
    roomy = price.wanted_tokens * price.per_token * _CALLS_AT_ONCE <= room
    tokens = price.wanted_tokens if roomy else price.usual_tokens
    if price.per_token:
        tokens = min(tokens, max(price.least_tokens, int((room - price.fixed) / price.per_token)))
    return Reservation(min(tokens, request.max_tokens or tokens), price.fixed + tokens * price.per_token)


def _caution(caps: list[Cap], spending: Spending) -> str:
    if not (spending.future_day and any(cap.scope in PERIODS for cap in caps)):
        held = (
            f"A batch counts at the most that it can cost until it is collected: {dollars(spending.batches)}"
        )
        return (
            f"{held} on this machine. `%llm batches` collects those that are over."
            if spending.batches
            else ""
        )
    return (
        f"The ledger has calls dated up to {spending.future_day}, so this machine's clock is or was wrong. "
        "They count as today's until then, or until `%llm storage clear calls`."
    )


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
            f"Use another model. If your plan covers it, {_price_advice(route, '0', '0')}",
        )
    if rates is None:
        raise BudgetExceeded(
            f"{route.id} has no known price{f' on the `{tier}` tier' if tier else ''}, "
            "so a budget cannot cover it. The call was not sent.",
            f"In US dollars per million tokens, {_price_advice(route, '1.0', '4.0')}",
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
            "Leave it out.",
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
