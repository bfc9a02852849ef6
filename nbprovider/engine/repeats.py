"""A large value goes once in a conversation, and a later mention refers back to it.

Turns hold their values whole. What is left out is decided afresh for each request, from the messages
before it alone, so no edit can leave a reference dangling and a prompt cache keeps its prefix.
"""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

from nbprovider.messages import Attachment, Message, Part, Span, Text
from nbprovider.request import Request

# In characters. Anything shorter reads better in its place, and costs little.
LARGE = 1_000
_QUOTED = 60
# A model cannot be expected to tell more versions of one text apart.
_MOST_LOOKALIKES = 3


def without_repeats(request: Request) -> Request:
    if request.chat is None:
        return request
    given = GivenValues(request.system)
    return replace(request, messages=tuple(map(given.left_out_of, request.messages)))


class GivenValues:
    """Those of the messages so far."""

    def __init__(self, system: Text | None = None) -> None:
        self._system = system.text if system else ""
        # By their opening, which finds a long text without reading all of it.
        self._texts: dict[str, list[str]] = {}
        self._attachments: dict[str, list[Attachment]] = {}

    def left_out_of(self, message: Message) -> Message:
        """The message without what was given before. What it gives is remembered."""
        if message.role != "user":
            return message
        return replace(message, parts=tuple(map(self._part, message.parts)))

    def _part(self, part: Part) -> Part:
        if isinstance(part, Attachment):
            return self._attachment(part)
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
        rivals = tuple(old for old in alike if old is not value)
        return _reference(source, value, rivals) or value

    def _attachment(self, attachment: Attachment) -> Part:
        """A model is not told an image's name, so it is pointed to it by its place."""
        kind = "image" if attachment.is_image else "file"
        earlier = self._attachments.setdefault(kind, [])
        if attachment not in earlier:
            earlier.append(attachment)
            return attachment
        which = f"{kind} number {earlier.index(attachment) + 1}" if len(earlier) > 1 else f"the {kind}"
        return Text(f"[{attachment.name}, unchanged: {which} that I attached earlier]\n\n")


def _file_in(text: str) -> Sequence[Span]:
    """An attached file's text is a part of its own, in a tag that names it."""
    is_tagged = text.startswith("<") and ' name="' in text[:40] and text.rstrip().endswith(">")
    return [Span(0, len(text.rstrip()), text[:300].split('"')[1])] if is_tagged else []


@functools.lru_cache(maxsize=16)
def _reference(source: str, value: str, rivals: tuple[str, ...]) -> str | None:
    """None unless quotations can tell it from the other values that begin as it does."""
    if len(rivals) > _MOST_LOOKALIKES:
        return None
    quotes = [f"begins «{value[:_QUOTED]}»"]
    for rival in rivals:
        parting = len(os.path.commonprefix([value, rival]))  # noqa: RUF071 - these are not paths
        if (excerpt := value[parting - _QUOTED // 2 : parting + _QUOTED // 2]) in rival:
            return None
        quotes.append(f"holds «{excerpt}»")
    return f"[{source}, unchanged: the text given earlier that {' and '.join(dict.fromkeys(quotes))}]"
