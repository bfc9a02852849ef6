"""A whole answer: model turns, with the tools that run between them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nbprovider.engine.question import Question
from nbprovider.engine.recovery import usable_turn
from nbprovider.engine.routing import Routing
from nbprovider.engine.stored import recall_or
from nbprovider.errors import ReplayError, TooManyToolRounds
from nbprovider.events import Emit
from nbprovider.messages import Message, ToolCall, ToolResult
from nbprovider.reply import Reply
from nbprovider.request import Request

MAX_TOOL_ROUNDS = 25


class Answer(NamedTuple):
    reply: Reply
    # What the question adds to a history, from the prompt to the last reply.
    messages: tuple[Message, ...]


async def answer(question: Question, history: Sequence[Message], routing: Routing, emit: Emit) -> Answer:
    """A bridge job's body: tools run on the job's caller."""
    request = await question.request_after(history)
    notes: tuple[str, ...] = ()
    first_token_seconds = None
    for round_number in range(MAX_TOOL_ROUNDS + 1):
        reply = await one_turn(question, request, routing, emit)
        notes += reply.notes
        first_token_seconds = first_token_seconds or reply.first_token_seconds
        messages = (*request.messages, *reply.lead_in)
        if not reply.tool_calls:
            reply.notes, reply.first_token_seconds = tuple(dict.fromkeys(notes)), first_token_seconds
            return Answer(routing.add_up(reply), (*messages[len(history) :], reply.message))
        if round_number < MAX_TOOL_ROUNDS:
            routing.settled_on = routing.settled_on if reply.replayed else reply.model
            request = replace(request, messages=(*messages, *await _run_tools(question, reply.message, emit)))
    raise TooManyToolRounds(
        f"The model was still calling tools after {MAX_TOOL_ROUNDS} rounds.",
        "Split the task into smaller ones. What the tools already did is not undone.",
    )


async def one_turn(question: Question, request: Request, routing: Routing, emit: Emit) -> Reply:
    """One accepted model turn, stored or live."""
    output = question.output
    if output is None:
        return await recall_or(functools.partial(usable_turn, request, routing, emit), request, routing, emit)

    from nbprovider.engine.repair import typed_turn
    from nbprovider.typed.output import final_text

    reply = await recall_or(
        functools.partial(typed_turn, request, output, routing, emit), request, routing, emit
    )
    if reply.replayed and not reply.tool_calls:
        try:
            reply.value = output.read(final_text(reply.message)).value
        except ValueError as problem:
            raise ReplayError(
                f"The stored answer no longer fits the type: {problem}.", "Use --fresh."
            ) from None
    return reply


async def _run_tools(question: Question, message: Message, emit: Emit) -> tuple[Message, Message]:
    """The model's message with its calls mended, and the message that holds their results."""
    calls = message.tool_calls
    if not question.toolbox:
        refusal = "No tools are available in this turn. Answer without them."
        return message, Message.user(
            *(ToolResult(call.id, call.name, refusal, is_error=True) for call in calls)
        )
    calls = question.toolbox.mend(calls)
    mended = iter(calls)
    parts = tuple(next(mended) if isinstance(part, ToolCall) else part for part in message.parts)
    results = await question.toolbox.run(calls, emit, question.options.get("approve"))
    return replace(message, parts=parts), Message.user(*results)
