"""One bulk run: find what is stored, check the cost, and send what is missing."""

import math
import time
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nbprovider.bulk.backlog import BATCH_ROWS, Backlog, Demand
from nbprovider.bulk.batch import support
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.pacing import MAX_CONCURRENCY, JobPacer
from nbprovider.bulk.projection import MAX_ESTIMATE, Projection, Projector, check_estimate, job_guard
from nbprovider.bulk.prompts import RowPrompts, Task
from nbprovider.bulk.recall import Recall
from nbprovider.bulk.renewal import Renewal
from nbprovider.bulk.results import assemble
from nbprovider.bulk.rows import Rows
from nbprovider.bulk.sending import Sender
from nbprovider.engine.plan import prepare
from nbprovider.engine.run import Run
from nbprovider.providers.access import check_access
from nbprovider.providers.routes import Route
from nbprovider.store import batches, database
from nbprovider.store.answers import Store
from nbprovider.store.replay import Replay
from nbprovider.store.rows import StoredRows

if TYPE_CHECKING:
    from nbprovider.bulk.batch.buyer import Buyer

# What a job starts with. A local server queues what it cannot run at once, and a long queue would time out.
_CONCURRENCY, _LOCAL_CONCURRENCY = 16, 4


class Job:
    """Made on the caller's thread. `run` and `plan` are bridge jobs, whose progress the caller can read."""

    def __init__(self, task: Task, data: Any, part: tuple[int, int] = (0, 1)) -> None:
        """The data is partition `part[0]` of `part[1]`."""
        self.task, self._share = task, 1 / part[1]
        self.rows = data if isinstance(data, Rows) else Rows(data)
        self.prompts = RowPrompts(task, self.rows, part[0])
        self.outcomes = Outcomes(min(self.rows.count, task.options.get("sample") or self.rows.count))

        common = self.prompts.common
        self._in_batches = bool(task.options.get("batch")) and not Replay.offline
        if self._in_batches:
            common.request = replace(common.request, tier="batch")
        # Only the reader of a replay folder can do without a model.
        self._route = route = common.choice.resolved if Replay.folder else common.choice.route
        self.store = common.store = Store(common.choice, route and StoredRows(route), self.prompts.digest)
        usual = _LOCAL_CONCURRENCY if route and route.provider.profile.prices == "free" else _CONCURRENCY
        # Finding the limit can mean being refused, which would cost a row that may not be retried.
        most = MAX_CONCURRENCY if common.choice.config.max_retries else usual
        fixed = task.options.get("concurrency")
        self.pacer = common.pacer = JobPacer(fixed or usual, fixed or most)
        given = task.options.get("max_estimate")
        self._max_estimate = MAX_ESTIMATE if given is None else given
        self.guard = common.guard = job_guard(self._max_estimate, self._share)

        self._projector = Projector()
        self._renewal = Renewal(self.store, route.id if route else "")
        self.recall = Recall(self.prompts, self.store, self._renewal, self._projector)
        self.backlog = Backlog(self.prompts, self.recall, self._renewal, self.outcomes, self._projector)
        self.sender = Sender(self.prompts, self.backlog, self.pacer, self.outcomes)
        # Set once the job has to do with a batch.
        self.batches: Buyer | None = None
        # When sending began, by the monotonic clock.
        self.began: float | None = None
        # What the rows past a sample need, once the sample has run.
        self.later_demand = Demand()
        # The rows that were answered twice, because the server's model changed under its name.
        self.renewed = 0

    @property
    def is_sample(self) -> bool:
        return self.outcomes.total < self.rows.count

    async def run(self, _emit: object) -> None:
        try:
            await self._renewal.load()
            if self.task.options.get("fresh"):
                await self.backlog.refresh()
            await self._answer()
            # One column never holds two models' answers.
            served_model = self._renewal.served_model
            if self._route and served_model and self.outcomes.served_models.keys() - {served_model, None}:
                self.renewed = self.outcomes.withdraw(self._route.id, served_model)
                await self._answer()
            await self._look_past_sample()
        finally:
            await self.store.finish_job(self.backlog.failures())
            database.release()

    async def plan(self, _emit: object) -> tuple[Run | None, Demand]:
        """Sends nothing. The run of a first row, and what the job needs."""
        await self._renewal.load()
        rows, _ = await self.prompts.rows(range(min(self.outcomes.total, BATCH_ROWS)), Counter())
        await self._look_past_sample()
        demand = await self.backlog.estimate(range(self.outcomes.total))
        return self.prompts.run(rows[0]) if rows else None, demand

    def project(self, demand: Demand) -> Projection | None:
        """None if there is nothing to buy, or no model to price it by."""
        if not (demand.requests and self._route):
            return None
        no_batch = support.refusal(self.prompts.common, self._route)
        if no_batch and self._in_batches:
            raise no_batch
        plan, shared = prepare(self.prompts.common.request, self._route), self.prompts.shared_system_tokens()
        requests = math.ceil(round(demand.requests, 3))
        tokens = round(demand.input_tokens * requests / demand.requests)
        projection = self._projector.project(requests, tokens, shared, plan.request, plan.route)
        if projection.cost and not (no_batch or self._in_batches):
            batched = replace(plan.request, tier="batch", fast=False)
            cost = self._projector.project(requests, tokens, shared, batched, plan.route).cost
            projection = projection._replace(batch_cost=cost if cost and cost < projection.cost else None)
        scaled = f"; scaled up from {demand.sampled:,} rows" if demand.sampled else ""
        return projection._replace(basis=projection.basis + scaled)

    async def has_batch_rows(self) -> bool:
        """Whether an earlier batch may hold rows of this job."""
        return bool(self._route) and await batches.has_rows(self.store.owner, self.prompts.body_digest)

    def result(self) -> Any:
        """Rows that failed, or were not reached, are missing values."""
        return assemble(self.rows.data, list(self.outcomes.values), self.task.options.get("type"))

    async def _answer(self) -> None:
        self.backlog.open()
        if self._route and not self.store.offline and await self.backlog.has_rows():
            if self._in_batches:
                await self._buy_in_batches(self._route)
                return
            if await self.has_batch_rows():
                await self._buyer().collect_for_live_job()
        await self._begin()
        await self.sender.run()

    async def _buy_in_batches(self, route: Route) -> None:
        if refusal := support.refusal(self.prompts.common, route):
            raise refusal
        await check_access(self.prompts.common.choice.config, route)
        await (buyer := self._buyer()).join_earlier()
        if buyer.awaited_rows:
            self.began = self.began or time.monotonic()
        await buyer.run(self._begin)

    def _buyer(self) -> "Buyer":
        from nbprovider.bulk.batch.buyer import Buyer

        self.batches = Buyer(
            self.prompts, self.backlog, self.recall, self._renewal, self.outcomes, self.store
        )
        return self.batches

    async def _begin(self) -> None:
        """Unless the rows that are left would cost too much."""
        is_guarded = await self.backlog.has_rows() and self.guard and not self.store.offline
        if is_guarded and (projection := self.project(await self.backlog.demand())):
            check_estimate(projection, self._max_estimate, self._share, self.prompts.cache_hints)
        self.began = self.began or time.monotonic()

    async def _look_past_sample(self) -> None:
        self.later_demand = await self.backlog.estimate(range(self.outcomes.total, self.rows.count))
