"""The same question to several models at once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from nbprovider.engine.compaction import Compaction
from nbprovider.engine.plan import prepare
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer, recall
from nbprovider.engine.window import Window
from nbprovider.errors import InputError, NbProviderError
from nbprovider.events import Done, Event
from nbprovider.providers.access import check_access
from nbprovider.providers.choice import choose
from nbprovider.reply import Reply

MAX_MODELS = 8


def runs_beside(run: Run, rivals: Sequence[str]) -> list[Run]:
    """One for the run's own model, and one for each rival. None of them falls back."""
    models = [run.choice.asked, *rivals]
    if len(models) > MAX_MODELS:
        raise InputError(f"At most {MAX_MODELS} models can be compared at once.", "Leave some out.")
    if run.toolbox:
        raise InputError(
            "Tools cannot be used with --vs: each model would run them.", "Leave out one option."
        )
    return [
        run.directed_to(
            choose(model, False, run.choice.config),
            # A model named twice gives two answers, which must not share one stored answer.
            salt="again" * models[:position].count(model),
            notes=() if position else run.notes,
            request=replace(run.request, purpose="comparison") if position else run.request,
        )
        for position, model in enumerate(models)
    ]


async def check_all(runs: Sequence[Run]) -> list[str]:
    """A label for each. Raises unless every model can take the request. Nothing is sent."""
    ids = []
    for run in runs:
        request = await run.first_request()
        if stored := await recall(run, request):
            ids.append(stored.model)
        else:
            if run.history:
                request = await Compaction(run, request, Window(run.choice.route, request)).next_request()
            route = prepare(request, run.choice.route).route
            await check_access(run.choice.config, route)
            ids.append(route.id)
    return distinct(ids)


async def answer_all(
    runs: Sequence[Run], emit: Callable[[tuple[int, Event | NbProviderError]], None]
) -> list[Reply | NbProviderError]:
    """A bridge job."""

    async def column(index: int, run: Run) -> Reply | NbProviderError:
        try:
            reply = await answer(run, lambda event: emit((index, event)))
        except NbProviderError as error:
            emit((index, error))
            return error
        emit((index, Done(reply)))
        return reply

    return await asyncio.gather(*(column(index, run) for index, run in enumerate(runs)))


def distinct(ids: list[str]) -> list[str]:
    """The ids, with repeats numbered."""
    repeats = [ids[:position].count(model) for position, model in enumerate(ids)]
    return [f"{model} ({n + 1})" if n else model for model, n in zip(ids, repeats, strict=True)]
