"""The pass before anything is sent: which rows are stored, which repeat, and which must be bought."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from nbprovider.bulk.outcomes import Outcomes
from nbprovider.bulk.projection import Projector
from nbprovider.bulk.prompts import BATCH_ROWS, RowPrompts
from nbprovider.bulk.renewal import Renewal
from nbprovider.engine.run import Run
from nbprovider.engine.steps import accept_stored
from nbprovider.errors import MalformedOutput
from nbprovider.reply import Reply
from nbprovider.request import Request
from nbprovider.store.answers import Store
from nbprovider.wire.tokens import estimate_input


@dataclass(slots=True)
class Demand:
    """Requests that no store can answer."""

    requests: int = 0
    input_tokens: int = 0


class Backlog:
    """Rows at `outcomes.total` and beyond lie past the sample, and are only counted."""

    def __init__(
        self, prompts: RowPrompts, store: Store, renewal: Renewal, outcomes: Outcomes, projector: Projector
    ) -> None:
        self._prompts, self._store, self._renewal = prompts, store, renewal
        self._outcomes, self._projector = outcomes, projector
        # The positions to run, with only the first of those that ask the same.
        self.waiting: deque[int] = deque()
        # Those of them that have a stored answer which will not do.
        self.stale: set[int] = set()
        self.demand, self.later_demand = Demand(), Demand()
        self.first: Run | None = None
        # What the user should know about the stored answers that were used.
        self.notes: dict[str, None] = {}

    async def fill(self, positions: Sequence[int]) -> None:
        self.demand = Demand()
        first_to_ask: dict[str, int] = {}
        for start in range(0, len(positions), BATCH_ROWS):
            rows = []
            for position, run in (await self._prompts.runs(positions[start : start + BATCH_ROWS])).items():
                if isinstance(run, Run):
                    self.first = self.first or run
                    request = await run.first_request()
                    rows.append((position, run, request, self._store.key(request, run.salt)))
                elif position < self._outcomes.total:
                    self._outcomes.fail(position, run.cause)
            keys = {key: None for *_, key in rows if key not in first_to_ask}
            stored = {} if self._prompts.common.options.get("fresh") else await self._store.get(list(keys))
            for position, run, request, key in rows:
                if key in first_to_ask:
                    if position < self._outcomes.total:
                        self._outcomes.twins.setdefault(first_to_ask[key], []).append(position)
                elif not await self._reuse(position, run, request, key, stored.get(key)):
                    first_to_ask[key] = position

    async def _reuse(self, position: int, run: Run, request: Request, key: str, stored: Reply | None) -> bool:
        """Whether the stored reply settles the row. If not, the row waits to be run."""
        is_run = position < self._outcomes.total
        reply = accept_stored(run, stored) if stored and not self._renewal.is_outdated(key, stored) else None
        # A row whose stored answer calls tools must run, since tools really run.
        if reply and not reply.tool_calls:
            try:
                value = self._prompts.value_of(reply)
            except MalformedOutput:
                # A refusal in a replay folder stands for a reader who could not ask again.
                reply = None if await self._store.can_buy() else reply
            else:
                self._projector.measure(request, reply)
                self.notes.update(dict.fromkeys(reply.notes))
                if is_run:
                    self._outcomes.succeed(position, value, reply)
                return True
        if reply is None:
            demand = self.demand if is_run else self.later_demand
            demand.requests += 1
            demand.input_tokens += estimate_input(request)
        if is_run:
            self.waiting.append(position)
            self._renewal.note_waiting(position, key)
            if stored and reply is None:
                self.stale.add(position)
        return False
