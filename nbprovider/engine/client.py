"""`Client`: a model turn with retries and fallback, but no history and no tool loop."""

import functools
from collections.abc import AsyncGenerator, Generator
from typing import TYPE_CHECKING, Self, Unpack

from nbprovider.engine.options import Options, check_options, refuse_unnamed
from nbprovider.engine.prompting import Prompt, new_run
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import InputError
from nbprovider.events import Done, Emit, Event
from nbprovider.reply import Reply
from nbprovider.runtime import bridge

if TYPE_CHECKING:
    from nbprovider.engine.preview import Preview


class Client:
    """Options given here are the defaults of each call. Tool calls are returned, not run.

    Connections belong to the process, so a client works on any event loop and needs no closing.
    """

    def __init__(self, *unnamed: object, **options: Unpack[Options]) -> None:
        refuse_unnamed("Client", unnamed, 'Client(model="openai")')
        check_options(options)
        self._options = options

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """The last event is `Done`. Leaving before it closes the connection."""
        return bridge.stream(functools.partial(_streaming, self._run(prompt, options)))

    def stream_sync(self, prompt: Prompt, **options: Unpack[Options]) -> Generator[Event, None, None]:
        """`stream`, blocking."""
        return bridge.iterate(functools.partial(_streaming, self._run(prompt, options)))

    async def complete(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        return await bridge.finish(functools.partial(answer, self._run(prompt, options)))

    async def dry_run(self, prompt: Prompt, **options: Unpack[Options]) -> "Preview":
        """The request that `complete` would send. Nothing is sent."""
        from nbprovider.engine.preview import preview

        run = self._run(prompt, options)
        return await bridge.finish(lambda _: preview(run))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        return None

    def _run(self, prompt: Prompt, options: Options) -> Run:
        run = new_run(prompt, self._options | options)
        if run.options.get("max_rounds"):
            raise InputError("`Client` runs no tools, so it takes no `max_rounds`.", "Use `ask` or `Chat`.")
        run.single_turn = True
        return run


async def _streaming(run: Run, emit: Emit) -> None:
    emit(Done(await answer(run, emit)))
