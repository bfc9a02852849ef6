"""A batch in the ledger. Its bound counts as spent, whatever process lives, until its calls replace it."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from nbprovider.costs import ledger_tables as tables
from nbprovider.costs.budget import budget
from nbprovider.costs.ledger import Call, ledger
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.rates import FREE, rates_for
from nbprovider.errors import ReplayError
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.runtime.workers import kernel_id
from nbprovider.store.disk import Unusable

Result = TypeVar("Result")


async def hold(token: str, whole: Call) -> bool:
    """False if a cap no longer has room for it."""
    kernel, bound = kernel_id(), whole.most_cost or 0.0

    def work(file: sqlite3.Connection) -> bool:
        if fits := budget.has_room(bound, tables.spending(file, kernel)):
            tables.hold(file, token, kernel, whole)
        return fits

    if is_held := await _change(work):
        budget.batches[token] = bound
    return is_held


async def take_over(token: str, whole: Call) -> None:
    """The kernel that collects a batch is billed for it, so its budget must count it from now on."""
    kernel = kernel_id()
    await _change(lambda file: tables.move_hold(file, token, kernel))
    budget.batches[token] = whole.most_cost or 0.0


async def settle(token: str, calls: Sequence[Call]) -> None:
    """With no calls, nothing was billed. However often this is repeated, they are entered once."""
    ticket = ledger_file.new_ticket()._replace(process=int(token, 16))
    is_new = await _change(lambda file: tables.end_hold(file, token, ticket, calls))
    budget.batches.pop(token, None)
    for call in calls if is_new else ():
        ledger.add(call)


def row_call(whole: Call, rows: int, route: Route, usage: Usage | None, reported_cost: float | None) -> Call:
    """One answered row, at the batch rate: a result need not say that it came from a batch."""
    rates = rates_for(route, "batch", usage.input_tokens if usage else 0, whole.started)
    cost = reported_cost
    if cost is None and rates and (usage or rates == FREE):
        cost = rates.cost(usage or Usage())
    most_cost = (whole.most_cost and whole.most_cost / rows) if cost is None else cost
    return replace(
        whole, outcome="ok", usage=usage, cost=cost, most_cost=most_cost, rates=rates, process=os.getpid()
    )


async def _change(work: Callable[[sqlite3.Connection], Result]) -> Result:
    try:
        return await ledger_file.change(work)
    except Unusable as problem:
        raise ReplayError(str(problem), "A batch that was submitted goes on.") from None
