"""The pass before anything is sent: which rows are stored, which repeat, and which must be bought."""

from collections import deque
from dataclasses import dataclass

from nbprovider.bulk.asking import Asker
from nbprovider.bulk.projection import Projector
from nbprovider.bulk.tally import Tally
from nbprovider.engine.question import Question
from nbprovider.engine.stored import Lookup, Replay, request_key
from nbprovider.errors import InputError, MalformedOutput
from nbprovider.wire.tokens import estimate_input


@dataclass(slots=True)
class Demand:
    """Requests that no store can answer."""

    requests: int = 0
    input_tokens: int = 0


class Survey:
    """Rows at `tally.total` and beyond lie past the sample, and are only counted."""

    def __init__(self, asker: Asker, tally: Tally, projector: Projector) -> None:
        self._asker, self._tally, self._projector = asker, tally, projector
        # The positions to run, with only the first of those that ask the same.
        self.waiting: deque[int] = deque()
        # Those of them whose stored answer will not do.
        self.stale: set[int] = set()
        # The keys that an unfinished refresh has yet to buy again.
        self._outdated: set[str] = set()
        # By position, the keys of the waiting rows that this job refreshes.
        self._refreshing: dict[int, str] = {}
        self._refresh_is_unmarked = False
        self.demand, self.later_demand = Demand(), Demand()
        self.first: Question | None = None

    async def run(self, rows: int) -> None:
        asker = self._asker
        if not Replay.offline and (outdated := asker.store.outdated()) and await asker.can_send():
            self._outdated = outdated
        first_to_ask: dict[str, int] = {}
        async for position, question in self._asker.questions(range(rows)):
            if not isinstance(question, InputError):
                await self._place(position, question, first_to_ask)
            elif position < self._tally.total:
                self._tally.fail(position, question.cause)
        if asker.fresh or self._outdated:
            self._refreshing = {
                position: key
                for key, position in first_to_ask.items()
                if position < self._tally.total and (asker.fresh or key in self._outdated)
            }
            self._refresh_is_unmarked = asker.fresh

    def note_answered(self, position: int) -> None:
        """From its first new answer on, a refresh is on record, so that a later run can finish it."""
        if (key := self._refreshing.pop(position, None)) is None:
            return
        store = self._asker.store
        if self._refresh_is_unmarked:
            self._refresh_is_unmarked = False
            store.mark_outdated(self._refreshing.values(), only_stored=Replay.folder is None)
            self._outdated = store.outdated()
        if key in self._outdated:
            store.mark_current(key)

    async def _place(self, position: int, question: Question, first_to_ask: dict[str, int]) -> None:
        asker, tally = self._asker, self._tally
        self.first = self.first or question
        request, routing = await question.request_after(()), asker.routing(position)
        key, runs = request_key(request, routing), position < tally.total
        if key in first_to_ask:
            if runs:
                tally.twins.setdefault(first_to_ask[key], []).append(position)
            return
        if key in self._outdated:
            self.stale.add(position)
            reply = None
        else:
            reply = await Lookup(key, routing).recall()
        if reply and not reply.tool_calls:
            try:
                value = asker.value_of(reply)
            except MalformedOutput:
                # A refusal in a replay folder stands for a reader who could not ask again.
                if not await asker.can_send():
                    self.waiting += [position] * runs
                    return
                self.stale.add(position)
                reply = None
            else:
                self._projector.measure(request, reply)
                if runs:
                    tally.succeed(position, value, reply)
                return
        # A row whose stored answer calls tools must run too, since tools really run.
        first_to_ask[key] = position
        self.waiting += [position] * runs
        if reply is None:
            demand = self.demand if runs else self.later_demand
            demand.requests += 1
            demand.input_tokens += estimate_input(request)
