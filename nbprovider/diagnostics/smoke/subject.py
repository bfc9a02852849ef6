"""The calls of one smoke run: live, to one model, and small."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from nbprovider.costs.ledger import Call
from nbprovider.engine.options import Options
from nbprovider.engine.prompting import Prompt, new_run
from nbprovider.engine.run import Run
from nbprovider.engine.steps import answer
from nbprovider.errors import UnreadableResponse
from nbprovider.events import Emit, Event, ReasoningDelta, TextDelta, ToolCallStarted
from nbprovider.providers.choice import choose
from nbprovider.providers.config import Config
from nbprovider.providers.routes import Route
from nbprovider.providers.settling import efforts_of
from nbprovider.reply import Reply
from nbprovider.request import Request

ANSWER_TOKENS = 128
REASONING_TOKENS = 2048
# For a model that takes no output limit, or ignores it.
MOST_CHARACTERS = 20_000


@dataclass(slots=True)
class Subject:
    config: Config
    route: Route
    # Hears of downloads and of waits before a retry.
    emit: Emit
    calls: list[Call]
    replies: list[Reply] = field(default_factory=list)

    @property
    def reasons(self) -> bool:
        """Whether reasoning, shown or hidden, takes up part of the output limit."""
        return self.route.quirks.reasons_by_default or any(
            reply.reasoning or (reply.stop == "length" and not reply.text) for reply in self.replies
        )

    def limit(self, tokens: int) -> int | None:
        if not self.route.quirks.takes_max_tokens:
            return None
        return min(tokens, self.route.provider.max_tokens or tokens)

    async def request(self, prompt: Prompt, **options: Unpack[Options]) -> Request:
        limit = self.limit(REASONING_TOKENS if self.reasons else ANSWER_TOKENS)
        defaults = Options(max_tokens=limit, effort=self._effort(), fast=False)
        return replace(await new_run(prompt, defaults | options).first_request(), purpose="smoke")

    async def ask(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        return (await self.watch(await self.request(prompt, **options)))[0]

    async def watch(self, request: Request) -> tuple[Reply, list[str]]:
        """The reply, and the pieces in which its text arrived."""
        reply, pieces = await self.stop_after(MOST_CHARACTERS, request)
        if reply is None:
            cause = f"a short question drew over {MOST_CHARACTERS:,} characters, so the answer was stopped"
            raise UnreadableResponse(self.route.provider.name, None, cause)
        return reply, pieces

    async def stop_after(self, characters: int, request: Request) -> tuple[Reply | None, list[str]]:
        """Cancels the call, as Stop does, once that much has arrived. There is then no reply."""
        pieces: list[str] = []

        def receive(event: Event) -> None:
            nonlocal characters
            if isinstance(event, TextDelta):
                pieces.append(event.text)
            if isinstance(event, TextDelta | ReasoningDelta):
                characters -= len(event.text)
                if characters <= 0 and not turn.cancelling():
                    turn.cancel()
            elif not isinstance(event, ToolCallStarted):
                self.emit(event)

        run = Run(request, choose(self.route.id), single_turn=True)
        turn = asyncio.create_task(answer(run, receive))
        try:
            reply = await turn
        except asyncio.CancelledError:
            if (this := asyncio.current_task()) and this.cancelling():
                raise
            return None, pieces
        finally:
            self.calls += run.calls
        self.replies.append(reply)
        return reply, pieces

    def _effort(self) -> str | None:
        """The cheapest level. A model that reasons by default still does, so that its replay is tested."""
        quirks = self.route.quirks
        wanted: Sequence[str] = ()
        if quirks.reasons_by_default:
            wanted = ("low", "none")
        elif self.route.provider.effort:
            wanted = ("none", "low") if quirks.efforts else ("low",)
        return next((level for level in wanted if level in efforts_of(self.route)), None)
