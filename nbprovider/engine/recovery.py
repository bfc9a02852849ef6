"""Asking again when a turn is cut off in mid-call, or empty. Each has its own budget."""

from dataclasses import replace

from nbprovider.engine.inline_thinking import turn_with_thinking_apart
from nbprovider.engine.routing import Routing
from nbprovider.errors import MalformedOutput, OutputTruncated
from nbprovider.events import Emit, Notice
from nbprovider.messages import Message, ToolCall
from nbprovider.reply import Reply
from nbprovider.request import Request

MAX_CUT_OFF_RETRIES = 3
MAX_EMPTY_RETRIES = 3

_EMPTY = "Your last reply was empty. Answer now."
_CUT_OFF = (
    "Your last response hit the output limit while calling {names}, so none of its calls was run. "
    "Work in smaller steps: first write a short, valid skeleton, then grow it with focused edits "
    "of about 40 lines, one change per turn. Never send the whole content again."
)


async def usable_turn(request: Request, routing: Routing, emit: Emit) -> Reply:
    """A reply with text or with calls that are safe to run, or else a refusal or a text cut short."""
    lead_in: tuple[Message, ...] = ()
    cut_offs = empties = 0
    while True:
        asked = replace(request, messages=request.messages + lead_in) if lead_in else request
        try:
            reply = await turn_with_thinking_apart(asked, routing, emit)
            if reply.stop == "length" and reply.tool_calls:
                raise OutputTruncated([(call.id, call.name) for call in reply.tool_calls])
        except OutputTruncated as error:
            if (cut_offs := cut_offs + 1) > MAX_CUT_OFF_RETRIES:
                raise
            routing.settled_on = routing.calls[-1].model
            names = ", ".join(sorted({name for _, name in error.calls}))
            emit(
                Notice(
                    f"The response was cut off while calling {names}. Nothing ran; asking for smaller steps."
                )
            )
            lead_in = (Message.user(_CUT_OFF.format(names=names)),)
            continue

        if reply.stop != "end" or reply.text.strip():
            break
        if (empties := empties + 1) > MAX_EMPTY_RETRIES:
            raise MalformedOutput(
                f"{reply.model} gave an empty answer {empties} times.",
                "Reword the prompt, or use another model.",
            )
        routing.settled_on = reply.model
        emit(Notice("The answer was empty. Asking again."))
        lead_in = (Message.user(_EMPTY),)

    if reply.stop == "refusal" and reply.tool_calls:
        reply.message = Message.assistant(*(p for p in reply.message.parts if not isinstance(p, ToolCall)))
    reply.lead_in = lead_in
    return reply
