"""Filling one batch with as many rows as its provider, the budget and the guard allow."""

import asyncio
import math
import os
from dataclasses import replace

from nbprovider.bulk.batch.lifecycle import line_id
from nbprovider.bulk.batch.remote import Remote, server_of
from nbprovider.costs.budget import Cap, budget
from nbprovider.costs.call_records import call_to_text
from nbprovider.costs.guard import SpendGuard
from nbprovider.costs.ledger import Call
from nbprovider.costs.metering import Meter
from nbprovider.engine.plan import Plan
from nbprovider.errors import InputError
from nbprovider.runtime.http import HttpRequest
from nbprovider.store.batches import Batch

# Far below what any provider takes. None gives results before a batch is over, so smaller ones come sooner.
MOST_ROWS = 10_000


def whole_request(plan: Plan) -> HttpRequest:
    route = plan.route
    return plan._replace(route=route._replace(quirks=route.quirks._replace(streams=False))).http_request()


class Packer:
    def __init__(self, remote: Remote, guard: SpendGuard | None, caps: list[Cap]) -> None:
        self._remote, self._guard, self._caps = remote, guard, caps
        self._token = os.urandom(7).hex()
        self.lines: dict[str, bytes] = {}
        self.headers: dict[str, str] = {}
        # What a row had to wait for, if it was money.
        self.held_back_by = ""
        self._bytes, self._bound, self._guarded = 0, 0.0, 0.0
        self._call: Call | None = None
        self._budget_limit: int | None = None
        self._lower_limit: float = math.inf

    @classmethod
    async def start(cls, remote: Remote, guard: SpendGuard | None) -> "Packer":
        caps, _ = await asyncio.to_thread(budget.standing)
        return cls(remote, guard, caps)

    def squeeze(self, plan: Plan, rows: int, enough_tokens: float) -> None:
        """Lowers the output limit, if the budget cannot hold so many rows like this one at the usual one."""
        if self._caps and not plan.request.max_tokens:
            usual = budget.batch_reservation(plan.request, plan.route, math.inf)
            if rows * usual.cost > self._tightest.room and enough_tokens < (usual.max_tokens or 0):
                self._lower_limit = enough_tokens

    async def add(self, key: str, plan: Plan) -> bool:
        """False if it must wait for another batch. Raises `BudgetExceeded` if no cap has room for one row."""
        guarded = Meter(plan.request, plan.route, None).guarded_bound() if self._guard else 0.0
        if self._guard and self._guard.must_wait(guarded):
            self.held_back_by = f"the ${self._guard.limit:g} guard"
            return False
        limit, bound = plan.request.max_tokens, None
        if self._caps:
            fitted_to = None if self.lines else self._caps
            most = self._budget_limit or self._lower_limit
            limit, bound = budget.batch_reservation(plan.request, plan.route, most, fitted_to)
            if bound and self._bound + bound > self._tightest.room - self._tightest.held:
                self.held_back_by = self._tightest.name
                return False
        sent = whole_request(plan._replace(request=replace(plan.request, max_tokens=limit)))
        line, most_bytes = (
            self._remote.api.line(line_id(self._token, key), sent.body),
            self._remote.api.most_bytes,
        )
        if len(line) > most_bytes:
            raise InputError(
                f"Not sent: a batch takes up to {most_bytes // 10**6} MB, and this row is larger."
            )
        if self._bytes + len(line) > most_bytes:
            return False
        if self._guard:
            await self._guard.admit(guarded)
        self._call = call = Meter(plan.request, plan.route, None).as_running()
        self.lines[key], self.headers = line, sent.headers
        self._bytes += len(line) + 1
        self._bound += (call.most_cost or 0.0) if bound is None else bound
        self._guarded += guarded
        self._budget_limit = limit if limit != plan.request.max_tokens else None
        return True

    def batch(self, owner: str, prompt: str) -> Batch:
        assert self._call
        route, rows = self._remote.route, len(self.lines)
        whole = replace(self._call, most_cost=None if self._call.most_cost is None else self._bound)
        return Batch(
            self._token,
            owner,
            prompt,
            server_of(route),
            route.id,
            route.wire,
            rows,
            call_to_text(whole),
            guarded_cost=self._guarded / rows,
            budget_limit=self._budget_limit,
            is_squeezed=self._lower_limit < math.inf,
        )

    @property
    def _tightest(self) -> Cap:
        return min(self._caps, key=lambda cap: cap.room - cap.held)
