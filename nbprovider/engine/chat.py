"""`Chat` and `ask`."""

import functools
from collections.abc import AsyncGenerator, Generator, Sequence
from typing import Unpack

from nbprovider.engine.attachments import Changed, with_fit_attachments
from nbprovider.engine.conversation import (
    continuing,
    inherited_scratch,
    inherits_python,
    messages_of,
    tools_left_behind,
    turn_of,
    turns_of,
)
from nbprovider.engine.options import Options, check_options, refuse_unnamed
from nbprovider.engine.prompting import Prompt, new_run, python_tool
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import InputError
from nbprovider.events import Done, Emit, Event
from nbprovider.messages import Message
from nbprovider.reply import Reply
from nbprovider.runtime import bridge


class Chat:
    """A conversation. Options given here are each turn's defaults. A turn's `system` stays for later ones."""

    def __init__(
        self,
        *unnamed: object,
        name: str = "chat",
        history: Sequence[Message] = (),
        **options: Unpack[Options],
    ) -> None:
        refuse_unnamed("Chat", unnamed, 'Chat(name="notes") or Chat(model="openai")')
        check_options(options)
        self.name = name
        self._options = options
        messages, self._history_notes = _given_history(history)
        self._turns = [turn for turn in turns_of(messages) if not turn.is_unanswered]

    @property
    def history(self) -> list[Message]:
        return list(messages_of(self._turns))

    def reset(self) -> None:
        self._turns.clear()

    async def send(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        run = self._next_run(prompt, options)
        return self._record(run, await bridge.finish(functools.partial(answer, run)))

    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        """`send`, blocking."""
        run = self._next_run(prompt, options)
        return self._record(run, bridge.follow(functools.partial(answer, run)))

    async def stream(self, prompt: Prompt, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """Leaving before `Done` stops the model, and leaves the history as it was."""
        events = bridge.stream(functools.partial(self._streaming, self._next_run(prompt, options)))
        try:
            async for event in events:
                yield event
        finally:
            await events.aclose()

    def stream_sync(self, prompt: Prompt, **options: Unpack[Options]) -> Generator[Event, None, None]:
        """`stream`, blocking."""
        yield from bridge.iterate(functools.partial(self._streaming, self._next_run(prompt, options)))

    async def _streaming(self, run: Run, emit: Emit) -> None:
        reply = await answer(run, emit)
        emit(Done(await bridge.on_caller(lambda: self._record(run, reply))))

    def _next_run(self, prompt: Prompt, options: Options) -> Run:
        earlier, defaults = self._turns, self._options.copy()
        if any(turn.system is not None for turn in earlier):
            defaults.pop("system", None)
        check_options(merged := defaults | options)
        python = python_tool(merged, inherited_scratch(earlier), inherited=inherits_python(earlier))
        return continuing(new_run(prompt, merged, python=python), earlier, self.name)

    def _record(self, run: Run, reply: Reply) -> Reply:
        """Only this changes the history, so a failure does not."""
        reply = reply.noting(*self._history_notes, *tools_left_behind(run, self._turns))
        self._history_notes = ()
        if not (turn := turn_of(run, reply)).is_unanswered:
            self._turns.append(turn)
        return reply

    def __repr__(self) -> str:
        return f"Chat(name={self.name!r}, turns={len(self._turns)})"


def _given_history(history: object) -> Changed:
    if not isinstance(history, list | tuple) or not all(isinstance(item, Message) for item in history):
        raise InputError(
            "`history` must be a list of Messages.",
            'Pass another chat\'s `history`, or Message.user("...") and Message.assistant("...").',
        )
    return with_fit_attachments(history)


def ask(prompt: Prompt, *unnamed: object, **options: Unpack[Options]) -> Reply:
    """One question with no history. Blocks, in a script or in a cell."""
    refuse_unnamed("ask", unnamed, 'ask("Why?", model="openai")')
    return bridge.follow(functools.partial(answer, new_run(prompt, options)))
