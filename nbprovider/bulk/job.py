"""One bulk run: survey the rows, check the cost, and send what is missing."""

import contextlib
import math
import time
from dataclasses import dataclass
from typing import Any

from nbprovider.bulk.asking import Asker
from nbprovider.bulk.projection import MAX_ESTIMATE, Projection, Projector, guard
from nbprovider.bulk.questions import RowQuestions, Task
from nbprovider.bulk.results import assemble
from nbprovider.bulk.rows import Rows
from nbprovider.bulk.sending import Sender
from nbprovider.bulk.store import RowStore
from nbprovider.bulk.survey import Demand, Survey
from nbprovider.bulk.tally import Tally
from nbprovider.engine.stored import Replay
from nbprovider.errors import InputError
from nbprovider.providers.settling import settle

MAX_CONCURRENCY = 1024


@dataclass(frozen=True, slots=True)
class Limits:
    sample: int | None = None
    concurrency: int | None = None
    # US dollars. With no budget, a job estimated above this is refused.
    max_estimate: float = MAX_ESTIMATE

    def __post_init__(self) -> None:
        for name, value in (("sample", self.sample), ("concurrency", self.concurrency)):
            if value is not None and (type(value) is not int or value < 1):
                raise InputError(f"`{name}` must be a whole number, 1 or more.")
        if (self.concurrency or 0) > MAX_CONCURRENCY:
            raise InputError(f"`concurrency` can be up to {MAX_CONCURRENCY:,}.")
        if not isinstance(self.max_estimate, int | float) or not 0 <= self.max_estimate <= math.inf:
            raise InputError("`max_estimate` must be US dollars, 0 or more.")


class Job:
    """Made on the caller's thread. `run` and `plan` are bridge jobs, whose progress the caller can read."""

    def __init__(self, task: Task, data: Any, limits: Limits, part: tuple[int, int] = (0, 1)) -> None:
        """The data is partition `part[0]` of `part[1]`."""
        self.task, self.limits, self._share = task, limits, 1 / part[1]
        self.rows = Rows(data)
        self.questions = RowQuestions(task, self.rows)
        self.tally = Tally(min(self.rows.count, limits.sample or self.rows.count))
        self.asker = Asker(task, self.questions, limits.concurrency, f"{part[0]}:" if part[0] else "")
        self._projector = Projector()
        self.survey = Survey(self.asker, self.tally, self._projector)
        self.sender = Sender(self.asker, self.survey, self.tally, self._projector)
        # When sending began, by the monotonic clock, and how many rows were left then.
        self.began: tuple[float, int] | None = None

    @property
    def is_sample(self) -> bool:
        return self.tally.total < self.rows.count

    async def run(self, _emit: object) -> None:
        with self._open_store():
            await self.survey.run(self.rows.count)
            if not Replay.offline and (projection := self.project(self.survey.demand)):
                guard(projection, self.limits.max_estimate, self._share, self.questions.cache_hints)
            self.began = time.monotonic(), self.tally.left
            await self.sender.run()

    async def plan(self, _emit: object) -> None:
        """The survey alone."""
        with self._open_store():
            await self.survey.run(self.rows.count)

    def project(self, demand: Demand) -> Projection | None:
        """None if there is nothing to buy, or no model to price it by."""
        route = self.asker.route
        if not (demand.requests and route):
            return None
        settled = settle(self.questions.common.request, route)
        shared = self.questions.shared_system_tokens()
        return self._projector.project(demand.requests, demand.input_tokens, shared, settled, route)

    def result(self) -> Any:
        """Rows that failed, or were not reached, are missing values."""
        return assemble(self.rows.data, list(self.tally.values), self.task.options.get("type"))

    def _open_store(self) -> "contextlib.closing[RowStore]":
        route = self.asker.route
        address, model = (route.base_url, route.id) if route else ("", "")
        self.asker.store = RowStore(address, model, fallback=self.asker.fallback)
        return contextlib.closing(self.asker.store)
