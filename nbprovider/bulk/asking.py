"""How one row of a job is asked, and how its answer is read."""

import functools
from collections.abc import AsyncIterator, Sequence
from typing import Any

from nbprovider.bulk.pacing import JobPacer
from nbprovider.bulk.questions import RowQuestions, Task
from nbprovider.bulk.store import RowStore
from nbprovider.engine.formats import content_of
from nbprovider.engine.question import Question
from nbprovider.engine.routing import Routing
from nbprovider.engine.stored import Replay
from nbprovider.errors import BudgetExceeded, ConfigError, InputError, MalformedOutput
from nbprovider.providers.access import check_access
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import Route, resolve
from nbprovider.reply import Reply
from nbprovider.runtime.bridge import on_caller

# Questions are built this many at a time, so that memory does not grow with the rows.
BATCH_ROWS = 64


class Asker:
    """`route` is None for a reader who has a replay folder and no settings."""

    store: RowStore

    def __init__(self, task: Task, questions: RowQuestions, concurrency: int | None, salt: str) -> None:
        self._task, self._questions, self._salt = task, questions, salt
        self._model = task.options.get("model")
        self.fallback = bool(task.options.get("fallback"))
        self.fresh = bool(task.options.get("fresh"))
        self.route: Route | None = None
        try:
            self.route = resolve(load_config(), self._model)
        except ConfigError:
            if Replay.folder is None:
                raise
        self.pacer = JobPacer(concurrency or _default_concurrency(self.route))

    async def build(self, positions: Sequence[int]) -> dict[int, Question | InputError]:
        built = await on_caller(functools.partial(self._questions.build, positions))
        return dict(zip(positions, built, strict=True))

    async def questions(self, positions: range) -> AsyncIterator[tuple[int, Question | InputError]]:
        for start in range(0, len(positions), BATCH_ROWS):
            for built in (await self.build(positions[start : start + BATCH_ROWS])).items():
                yield built

    def routing(self, position: int, *, fresh: bool = False) -> Routing:
        salt = "" if self._questions.row_names else f"{self._salt}{position}"
        return Routing(self._model, self.fallback, fresh or self.fresh, self.store, salt, self.pacer)

    def hold_model(self) -> None:
        """Keep to the job's model if the Active one, or an alias, has changed since it began."""
        if self.route and resolve(load_config(), self._model).id != self.route.id:
            self._model = self.route.id

    async def can_send(self) -> bool:
        if Replay.offline or self.route is None:
            return False
        try:
            await check_access(load_config(), self.route)
        except ConfigError:
            return False
        return True

    def value_of(self, reply: Reply) -> Any:
        if reply.cut_by_budget:
            raise BudgetExceeded(
                "The budget cut an answer short, so that row was not kept.",
                "Raise it with `%llm budget USD`.",
            )
        if reply.stop == "refusal":
            raise MalformedOutput(f"{reply.model} refused to answer.", "Reword it, or use another model.")
        output = self._questions.common.output
        if output is None:
            if not reply.text.strip():
                raise MalformedOutput("The output limit came before any text.", "Raise --max-tokens.")
            return content_of(reply.text, self._task.format)
        if reply.value is not None:
            return reply.value
        from nbprovider.typed.output import final_text

        try:
            return output.read(final_text(reply.message)).value
        except ValueError as problem:
            raise MalformedOutput(f"The stored answer no longer fits the type: {problem}.") from None


def _default_concurrency(route: Route | None) -> int:
    """A local server queues what it cannot run at once, and a long queue would time out."""
    return 4 if route and route.provider.profile.prices == "free" else 16
