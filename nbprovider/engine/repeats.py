"""A large value goes once in a conversation, and a later mention refers back to it.

Turns hold their values whole. What is left out is decided afresh for each request, from the messages
before it alone, so no edit can leave a reference dangling and a prompt cache keeps its prefix.
"""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

from nbprovider.messages import VARIABLES_TAG, Attachment, Message, Part, Span, Text, ToolResult
from nbprovider.request import Request

# In characters. Anything shorter reads better in its place, and costs little.
LARGE = 1_000
_QUOTED = 60
# A model cannot be expected to tell more versions of one text apart.
_MOST_LOOKALIKES = 3
_REFERENCE = "[{}, unchanged: {} given earlier that {}]"
_SAME_VARIABLES = "[variables: as last listed]\n"


def without_repeats(request: Request) -> Request:
    if request.chat is None:
        return request
    given = GivenValues(request.system)
    return replace(request, messages=tuple(map(given.left_out_of, request.messages)))


class GivenValues:
    """Those of the messages so far."""

    def __init__(self, system: Text | None = None) -> None:
        self._system = system.text if system else ""
        self._latest_variables = ""
        # By their opening, which finds a long text without reading all of it.
        self._texts: dict[str, list[str]] = {}
        # By whether they are images, in order.
        self._attachments: dict[bool, list[Attachment | None]] = {True: [], False: []}

    def left_out_of(self, message: Message) -> Message:
        """The message without what was given before. What it gives is remembered."""
        if message.role == "user":
            parts = tuple(map(self._part, message.parts))
            return message if parts == message.parts else replace(message, parts=parts)
        self._count(message.attachments)
        return message

    def _count(self, attachments: Sequence[Attachment]) -> None:
        """Those that a model or a tool made have a place in the order, and are never referred to."""
        for attachment in attachments:
            self._attachments[attachment.is_image].append(None)

    def _part(self, part: Part) -> Part:
        if isinstance(part, Attachment):
            return self._attachment(part)
        if isinstance(part, ToolResult):
            self._count(part.attachments)
        if isinstance(part, Text) and part.text.startswith(VARIABLES_TAG):
            if part.text == self._latest_variables:
                return Text(_SAME_VARIABLES)
            self._latest_variables = part.text
            return part
        if not isinstance(part, Text) or len(part.text) < LARGE:
            return part
        text, spans, position = "", [], 0
        for start, end, source in part.spans or _file_in(part.text):
            text += part.text[position:start]
            value = self._text(part.text, start, end, source)
            spans.append(Span(len(text), len(text) + len(value), source))
            text, position = text + value, end
        text += part.text[position:]
        return part if len(text) == len(part.text) else Text(text, tuple(spans))

    def _text(self, text: str, start: int, end: int, source: str) -> str:
        if end - start < LARGE:
            return text[start:end]
        alike = self._texts.setdefault(text[start : start + _QUOTED], [])
        value = next((old for old in alike if len(old) == end - start and text.startswith(old, start)), None)
        if value is None:
            alike.append(value := text[start:end])
            if value not in self._system:
                return value
        if value is alike[-1]:
            which = "the last text" if len(alike) > 1 else "the text"
            return _REFERENCE.format(source, which, f"begins «{value[:_QUOTED]}»")
        if quotes := _telling_apart(value, tuple(old for old in alike if old is not value)):
            return _REFERENCE.format(source, "the text", quotes)
        alike.remove(value)
        alike.append(value)
        return value

    def _attachment(self, attachment: Attachment) -> Part:
        """A model is not told an image's name, so it is pointed to it by its place."""
        kind, earlier = "image" if attachment.is_image else "file", self._attachments[attachment.is_image]
        if attachment not in earlier:
            earlier.append(attachment)
            return attachment
        which = f"{kind} number {earlier.index(attachment) + 1}" if len(earlier) > 1 else f"the {kind}"
        return Text(f"[{attachment.name}, unchanged: {which} in this conversation]\n\n")


def _file_in(text: str) -> Sequence[Span]:
    """An attached file's text is a part of its own, in a tag that names it."""
    is_tagged = text.startswith("<") and ' name="' in text[:40] and text.rstrip().endswith(">")
    return [Span(0, len(text.rstrip()), text[:300].split('"')[1])] if is_tagged else []


@functools.lru_cache(maxsize=16)
def _telling_apart(value: str, rivals: tuple[str, ...]) -> str | None:
    """Quotations that tell it from the other values that begin as it does, if any can."""
    if len(rivals) > _MOST_LOOKALIKES:
        return None
    quotes = [f"begins «{value[:_QUOTED]}»"]
    for rival in rivals:
        parting = len(os.path.commonprefix([value, rival]))  # noqa: RUF071 - these are not paths
        if (excerpt := value[parting - _QUOTED // 2 : parting + _QUOTED // 2]) in rival:
            return None
        quotes.append(f"holds «{excerpt}»")
    return " and ".join(dict.fromkeys(quotes))
