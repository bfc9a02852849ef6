"""Turns what a tool returned or raised into what the model is told."""

import traceback
from typing import NamedTuple

from nbprovider.context.described import MASKED_NOTE
from nbprovider.context.values import describe
from nbprovider.errors import NbProviderError
from nbprovider.events import Emit, Notice
from nbprovider.messages import Attachment, ToolCall, ToolResult
from nbprovider.redaction import mask
from nbprovider.tools.capture import Capture

MAX_RESULT_CHARACTERS = 50_000


class Outcome(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False
    # For the user alone, so it is no part of the next request.
    note: str = ""


def returned(value: object, name: str) -> Outcome:
    """Call this where the tool ran: its value may belong to that thread, or be changed by the next call."""
    if isinstance(value, Outcome):
        return value
    if value is None or isinstance(value, str):
        return Outcome(value or "")
    try:
        described = describe(value, name)
    except Exception as error:
        return Outcome(f"The tool ran, but its result cannot be sent. {raised(error).text}", is_error=True)
    note = f"The result of {described.note}" if described.shortened or described.remarks else ""
    return Outcome(described.text, described.attachments, note=note)


def with_output(outcome: Outcome, capture: Capture) -> Outcome:
    """What the tool printed comes first, as on a screen. A figure that it also returned goes once."""
    printed, sent = capture.text, {attachment.data for attachment in outcome.attachments}
    pictures = [picture for picture in capture.pictures if picture.data not in sent]
    text = f"<printed>\n{printed}\n</printed>\n{outcome.text}".rstrip("\n") if printed else outcome.text
    return outcome._replace(text=text, attachments=(*pictures, *outcome.attachments))


def raised(error: BaseException) -> Outcome:
    ours = isinstance(error, NbProviderError)
    return Outcome(str(error) if ours else "".join(traceback.format_exception_only(error)).strip(), (), True)


def to_result(call: ToolCall, outcome: Outcome, emit: Emit) -> ToolResult:
    # Masked first, since a cut could leave half of a key.
    text = mask(outcome.text)
    if text != outcome.text:
        emit(Notice(f"The result of {call.name}: {MASKED_NOTE}."))
    if outcome.note:
        emit(Notice(mask(outcome.note)))
    if not text and not outcome.attachments:
        text = "(no output)"
    if len(text) > MAX_RESULT_CHARACTERS:
        cut = f"cut to its first {MAX_RESULT_CHARACTERS:,} of {len(text):,} characters"
        emit(Notice(f"The result of {call.name} was {cut}."))
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n[This result was {cut}. Ask for less at a time.]"
    return ToolResult(call.id, call.name, text, outcome.attachments, outcome.is_error)
