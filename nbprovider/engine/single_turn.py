"""`Client`: exactly one model turn, with routing, retries and fallback, but no history and no tool loop."""

import functools
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Self, Unpack

from nbprovider.engine.options import Options, check_options
from nbprovider.engine.question import Prompt, Question, make_question
from nbprovider.engine.stored import recall_or
from nbprovider.engine.turn import take_turn
from nbprovider.events import Done, Emit, Event
from nbprovider.reply import Reply
from nbprovider.runtime import bridge

if TYPE_CHECKING:
    from nbprovider.engine.preview import Preview


class Client:
    """Options given here are the defaults of each call. Tool calls are returned, not run.

    Connections belong to the process, so a client works on any event loop and needs no closing.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        check_options(options)
        self._options = options

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """The last event is `Done`. Leaving before it closes the connection."""
        question = make_question(prompt, self._options | options)

        async def job(emit: Emit) -> None:
            emit(Done(await _turn(question, emit)))

        return bridge.stream(job)

    async def complete(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        return await bridge.finish(functools.partial(_turn, make_question(prompt, self._options | options)))

    async def dry_run(self, prompt: Prompt, **options: Unpack[Options]) -> "Preview":
        """The request that `complete` would send. Nothing is sent."""
        from nbprovider.engine.preview import preview

        question = make_question(prompt, self._options | options)

        async def job(emit: Emit) -> "Preview":
            routing = question.routing()
            return await preview(await question.request_after(()), routing.model, fresh=routing.fresh)

        return await bridge.finish(job)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        return None


async def _turn(question: Question, emit: Emit) -> Reply:
    request, routing = await question.request_after(()), question.routing()
    if question.output:
        from nbprovider.engine.answering import one_turn

        return routing.add_up(await one_turn(question, request, routing, emit))
    reply = await recall_or(functools.partial(take_turn, request, routing, emit), request, routing, emit)
    return routing.add_up(reply) if len(routing.calls) > 1 else reply
