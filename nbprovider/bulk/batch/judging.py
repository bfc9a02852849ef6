"""A row's result meets the checks of a live reply. It is stored, or fails, or is to be asked again."""

import math
from dataclasses import dataclass, field, replace

from nbprovider.bulk.backlog import Backlog
from nbprovider.bulk.batch.packing import whole_request
from nbprovider.bulk.batch.results import RowResult
from nbprovider.bulk.faults import Faults
from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.prompts import Row, RowPrompts
from nbprovider.costs.bill import Bill
from nbprovider.engine.concessions import Negotiation
from nbprovider.engine.plan import Plan, prepare
from nbprovider.engine.policy import next_step
from nbprovider.engine.recovery import FLAWS, Recovery, checked
from nbprovider.engine.run import Run
from nbprovider.errors import MalformedOutput, NbProviderError, ProviderError, Unavailable
from nbprovider.reply import Reply
from nbprovider.store.answers import Store
from nbprovider.store.batches import Batch

_CANCELLED = "Its batch was cancelled. Run the job again to ask for it."
_CUT = "The answer ran into the output limit that the budget set. Raise --max-tokens or the budget."


@dataclass(slots=True)
class _Tries:
    run: Run
    recovery: Recovery
    failures: int = 0
    bill: Bill = field(default_factory=Bill)


class Judge:
    def __init__(self, prompts: RowPrompts, backlog: Backlog, outcomes: Outcomes, store: Store) -> None:
        self._prompts, self._backlog, self._outcomes, self._store = prompts, backlog, outcomes, store
        self._route = prompts.common.choice.route
        self.faults = Faults()
        # A failure after which no row should be submitted.
        self.error: NbProviderError | None = None
        # By key, for the rows that are being asked again.
        self._tries: dict[str, _Tries] = {}
        self._negotiation = Negotiation(lambda request, route: whole_request(prepare(request, route)).body)
        self._refusals_met: set[str] = set()
        self._longest_answer = 0.0

    @property
    def enough_tokens(self) -> float:
        """An output limit that the answers so far were well within."""
        return 2 * self._longest_answer or math.inf

    def plan(self, row: Row) -> Plan:
        """What to ask of the row next."""
        tries = self._tries.get(row.key)
        request = tries.recovery.request if tries else self._prompts.request(row)
        return prepare(request, self._negotiation.offered(self._route))

    async def settles(self, row: Row, result: RowResult, batch: Batch) -> bool:
        """False if the row is to be asked again."""
        if (tries := self._tries.pop(row.key, None)) is None:
            run = self._prompts.run(row)
            run.settled_on, tries = self._route.id, _Tries(run, Recovery(run, run.request))
        if call := result.call:
            tries.bill.add([call])
            self._longest_answer = max(self._longest_answer, call.usage.output_tokens if call.usage else 0)
        try:
            if result.reply:
                is_settled = await self._accepts(row, result.reply, tries, batch)
            else:
                self._allow_retry(result.error, tries, batch)
                is_settled = False
        except NbProviderError as error:
            if self.faults.stops_job(error):
                self.error = self.error or error
            self.faults.note_failure(error, some_row_done=self._outcomes.done > 0)
            self._outcomes.fail(row.position, error.cause)
            return True
        if not is_settled and batch.is_cancelled:
            self._outcomes.fail(row.position, _CANCELLED)
            return True
        if not is_settled:
            self._tries[row.key] = tries
        return is_settled

    async def _accepts(self, row: Row, reply: Reply, tries: _Tries, batch: Batch) -> bool:
        if reply.cut_by_budget and batch.is_squeezed:
            self._longest_answer = math.inf
            return False
        if reply.cut_by_budget:
            raise MalformedOutput(_CUT)
        try:
            reply = tries.recovery.finished(checked(tries.run, reply))
        except FLAWS as flaw:
            tries.recovery.ask_again(flaw)
            return False
        if reply.tool_calls:
            raise MalformedOutput("The model called a tool, and a batch runs none.")
        reply = replace(reply, cost=tries.bill.cost)
        if any(message.attachments for message in tries.run.request.messages):
            reply = reply.noting(*self.plan(row).notes)
        await self._store.put(row.key, reply)
        await self._backlog.settle(row, reply)
        self.faults.note_success()
        return True

    def _allow_retry(self, error: ProviderError | None, tries: _Tries, batch: Batch) -> None:
        """Raises unless asking again may help."""
        route = self._route
        if batch.is_queue_full or (error is None and (batch.is_cancelled or not batch.id)):
            return
        tries.failures += 1
        may_retry = tries.failures <= tries.run.choice.config.max_retries
        error = error or Unavailable(route.provider.name, None, "the batch expired before this row")
        if self._negotiation.yields_named(error, tries.run.request, route):
            self._refusals_met.add(error.message)
        if may_retry and error.message in self._refusals_met:
            return
        if next_step(error, route.quirks, retries_left=may_retry, shown=False) != "retry":
            raise error
