"""The same question to several models at once."""

import asyncio
from collections.abc import Callable, Sequence

from nbprovider.engine.answering import Answer, answer
from nbprovider.engine.chat import PendingTurn
from nbprovider.engine.routing import Routing
from nbprovider.engine.stored import recall
from nbprovider.errors import InputError, NbProviderError
from nbprovider.events import Done, Event
from nbprovider.providers.access import check_access
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from nbprovider.providers.settling import settle

MAX_MODELS = 8


class Comparison:
    """`models` are as the user wrote them, with None for the Active one. No column falls back."""

    def __init__(self, turn: PendingTurn, models: Sequence[str | None]) -> None:
        if len(models) > MAX_MODELS:
            raise InputError(f"At most {MAX_MODELS} models can be compared at once.", "Leave some out.")
        if turn.question.toolbox:
            raise InputError(
                "Tools cannot be used with --vs: each model would run them.", "Leave out one option."
            )
        self._turn = turn
        self.labels: list[str] = []
        fresh = turn.question.options.get("fresh", False)
        # A model named twice gives two answers, which must not share one stored answer.
        self.routings = [
            Routing(model, fallback=False, fresh=fresh, salt="again" * models[:position].count(model))
            for position, model in enumerate(models)
        ]

    async def check(self) -> None:
        """Raises unless every model can take the request. Nothing is sent."""
        config, request = load_config(), await self._turn.question.request_after(self._turn.history)
        ids = []
        for routing in self.routings:
            if stored := await recall(request, routing):
                ids.append(stored.model)
            else:
                route = resolve(config, routing.model)
                settle(request, route)
                await check_access(config, route)
                ids.append(route.id)
        self.labels = distinct(ids)

    async def run(
        self, emit: Callable[[tuple[int, Event | NbProviderError]], None]
    ) -> list[Answer | NbProviderError]:
        """A bridge job."""
        question, history = self._turn.question, self._turn.history

        async def column(index: int, routing: Routing) -> Answer | NbProviderError:
            try:
                answered = await answer(question, history, routing, lambda event: emit((index, event)))
            except NbProviderError as error:
                emit((index, error))
                return error
            emit((index, Done(answered.reply)))
            return answered

        return await asyncio.gather(*(column(index, routing) for index, routing in enumerate(self.routings)))


def distinct(ids: list[str]) -> list[str]:
    """The ids, with repeats numbered."""
    repeats = [ids[:position].count(model) for position, model in enumerate(ids)]
    return [f"{model} ({n + 1})" if n else model for model, n in zip(ids, repeats, strict=True)]
