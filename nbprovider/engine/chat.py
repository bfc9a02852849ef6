"""`Chat` and `ask`: history, the tool loop, typed results and recovery."""

from collections.abc import AsyncGenerator, Hashable
from typing import Unpack

from nbprovider.engine.answering import Answer, answer
from nbprovider.engine.conversation import Conversation, Turn, inherited_system, messages_of
from nbprovider.engine.options import Options, check_options
from nbprovider.engine.question import Prompt, Question, make_question
from nbprovider.events import Done, Emit, Event, Notice
from nbprovider.messages import Message, Text
from nbprovider.reply import Reply
from nbprovider.runtime import bridge


class PendingTurn:
    """A question put to a conversation. Only `record` changes the history, so a failure does not."""

    def __init__(
        self, question: Question, conversation: Conversation, name: str | None, key: Hashable = None
    ) -> None:
        self.question, self._conversation, self._key = question, conversation, key
        self.earlier = conversation.before(key)
        self.history = messages_of(self.earlier)
        self.routing = question.routing()
        request = question.request
        request.chat = name
        self._own_system = None if question.options.get("system") is None else request.system or Text("")
        if self._own_system is None:
            request.system = inherited_system(self.earlier)

    async def run(self, emit: Emit) -> Answer:
        """A bridge job."""
        for note in self.question.notes:
            emit(Notice(note))
        return await answer(self.question, self.history, self.routing, emit)

    def record(self, answered: Answer) -> int:
        """The number of later turns that left the history."""
        turn = Turn(self._key, answered.messages, self._own_system, answered.reply.model)
        return self._conversation.record(turn)


class Chat:
    """A conversation. Options given here are each turn's defaults. A turn's `system` stays for later ones."""

    def __init__(self, *, name: str = "chat", **options: Unpack[Options]) -> None:
        check_options(options)
        self.name = name
        self._options = options
        self._conversation = Conversation()

    @property
    def history(self) -> list[Message]:
        return messages_of(self._conversation.turns)

    def reset(self) -> None:
        self._conversation.clear()

    async def send(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        turn = self._pending(prompt, options)
        return _recorded(turn, await bridge.finish(turn.run))

    def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        """`send`, blocking."""
        turn = self._pending(prompt, options)
        return _recorded(turn, bridge.follow(turn.run))

    async def stream(self, prompt: Prompt, **options: Unpack[Options]) -> AsyncGenerator[Event, None]:
        """Leaving before `Done` stops the model, and leaves the history as it was."""
        turn = self._pending(prompt, options)

        async def job(emit: Emit) -> None:
            answered = await turn.run(emit)
            emit(Done(await bridge.on_caller(lambda: _recorded(turn, answered))))

        events = bridge.stream(job)
        try:
            async for event in events:
                yield event
        finally:
            await events.aclose()

    def _pending(self, prompt: Prompt, options: Options) -> PendingTurn:
        merged = self._options.copy()
        if any(turn.system is not None for turn in self._conversation.turns):
            merged.pop("system", None)
        merged.update(options)
        return PendingTurn(make_question(prompt, merged), self._conversation, self.name)

    def __repr__(self) -> str:
        return f"Chat(name={self.name!r}, turns={len(self._conversation.turns)})"


def ask(prompt: Prompt, **options: Unpack[Options]) -> Reply:
    """One question with no history. Blocks, in a script or in a cell."""
    return bridge.follow(PendingTurn(make_question(prompt, options), Conversation(), None).run).reply


def _recorded(turn: PendingTurn, answered: Answer) -> Reply:
    turn.record(answered)
    return answered.reply
