"""Changing the attachments of messages, wherever in them they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from nbprovider.messages import Attachment, Message, Part, Text, ToolResult

if TYPE_CHECKING:
    from nbprovider.context.described import Described

# The messages, and what to tell the user about them.
Changed = tuple[tuple[Message, ...], tuple[str, ...]]


def with_fit_attachments(messages: Sequence[Message]) -> Changed:
    """For messages that the user built, whose attachments must leave as any other does."""
    if not any(message.attachments for message in messages):
        return tuple(messages), ()
    from nbprovider.context.files import attach

    return _changed(messages, lambda found: None if found.source else attach(found))


def with_pdfs_as_text(messages: Sequence[Message]) -> Changed:
    from nbprovider.context.pdfs import MEDIA_TYPE, pdf_as_text

    return _changed(messages, lambda found: pdf_as_text(found) if found.media_type == MEDIA_TYPE else None)


def _changed(messages: Sequence[Message], change: "Callable[[Attachment], Described | None]") -> Changed:
    notes: dict[str, None] = {}

    def parts_for(part: Part) -> Sequence[Part]:
        if isinstance(part, ToolResult):
            inner = [new for old in part.attachments for new in parts_for(old)]
            text = "\n".join([part.text, *(new.text for new in inner if isinstance(new, Text))])
            kept = tuple(new for new in inner if isinstance(new, Attachment))
            return [replace(part, text=text, attachments=kept)]
        if not (isinstance(part, Attachment) and (described := change(part))):
            return [part]
        if described.remarks or not described.attachments:
            notes[described.note] = None
        return described.attachments or [Text(described.text)]

    changed = tuple(
        replace(message, parts=tuple(new for old in message.parts for new in parts_for(old)))
        for message in messages
    )
    return changed, tuple(notes)
