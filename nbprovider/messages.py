"""What a conversation is made of, whatever the provider."""

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
# The name of the tool that runs the model's code.
PYTHON_TOOL = "python"
# Opens the list of variables that each turn with that tool gives.
VARIABLES_TAG = "<variables>\n"
# The words that stand for a tool of ours.
BUILT_IN_TOOLS = (PYTHON_TOOL, "files", "web")


class Span(NamedTuple):
    """The characters `start:end` of a text came from `source`, such as `@sales`."""

    start: int
    end: int
    source: str


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    spans: tuple[Span, ...] = field(default=(), repr=False, compare=False)
    # What the wire that produced this part needs back. Never shown, and never sent elsewhere.
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A PNG, JPEG, GIF or WebP image, a PDF, or a sound or video recording."""

    data: bytes = field(repr=False)
    media_type: str
    name: str
    # For an image or a PDF that was made fit to send: the media type and SHA-256 of what was given, and
    # which piece of that this is.
    source: tuple[str, str, int] | None = field(default=None, repr=False, compare=False)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_recording(self) -> bool:
        return self.media_type.startswith(("audio/", "video/"))


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    # None when the model's arguments were complete but no JSON object; `malformed` then holds them.
    arguments: Json | None
    malformed: str = field(default="", repr=False)
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)

    @property
    def code(self) -> str | None:
        """What a step of `--tool python` would run. None for any other call."""
        is_step = self.name == PYTHON_TOOL and self.arguments and self.arguments.keys() == {"code"}
        code = self.arguments["code"] if is_step and self.arguments else None
        return code if isinstance(code, str) else None


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    name: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Citation:
    """A web page that an answer rests on. Both fields come from the open web."""

    url: str
    title: str = ""
    # The number by which the answer's text refers to it, if it does.
    number: int | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Search:
    """A step of the provider's own web search: a query or an address, what was found, or both."""

    query: str = ""
    sources: tuple[Citation, ...] = field(default=(), repr=False)
    # Further searches, which the provider asks to be shown with the answer.
    suggestions: tuple[Citation, ...] = field(default=(), repr=False)
    opaque: Mapping[str, Any] | None = field(default=None, repr=False)


def numbered(citations: Sequence[Citation]) -> list[tuple[int, Citation]]:
    """Each under the number that the text uses, else under the next that is free."""
    taken = {page.number for page in citations}
    free = (number for number in itertools.count(1) if number not in taken)
    return sorted(((page.number or next(free), page) for page in citations), key=lambda pair: pair[0])


Part = Text | Attachment | Reasoning | ToolCall | ToolResult | Search | Citation


def content_of_part(part: Part) -> Any:
    """What a part says, as JSON, without the ids and signatures that differ from run to run.

    Stored answers are filed under a digest of this, so what it gives for a part must never change.
    """
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Attachment):
        return [*part.source[:2]] if part.source else [part.media_type, hashlib.sha256(part.data).hexdigest()]
    if isinstance(part, Reasoning):
        return ["reasoning", part.text]
    if isinstance(part, ToolCall):
        return ["call", part.name, part.arguments]
    if isinstance(part, Search):
        return ["search", part.query]
    if isinstance(part, Citation):
        return ["citation", part.url]
    return ["result", part.text, part.is_error, *content_of_parts(part.attachments)]


def content_of_parts(parts: Iterable[Part]) -> list[Any]:
    """The first piece of an image that was cut up stands for all of it."""
    return [
        content_of_part(part)
        for part in parts
        if not (isinstance(part, Attachment) and part.source and part.source[2])
    ]


class Origin(NamedTuple):
    """Who wrote an assistant message, which decides where its opaque payloads may go."""

    provider: str
    wire: str
    model: str
    # A digest of the system prompt, tools and messages before it. Blank if nothing depends on them.
    prefix: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    """Tool results travel in a user message."""

    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    origin: Origin | None = None

    @classmethod
    def user(cls, *content: str | Part) -> "Message":
        return cls("user", tuple(Text(part) if isinstance(part, str) else part for part in content))

    @classmethod
    def assistant(cls, *content: str | Part) -> "Message":
        return cls("assistant", tuple(Text(part) if isinstance(part, str) else part for part in content))

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def citations(self) -> list[Citation]:
        """The pages that the provider marks as cited; if it marks none, all that its searches found."""
        pages = [part for part in self.parts if isinstance(part, Citation)] or [
            page for part in self.parts if isinstance(part, Search) for page in part.sources
        ]
        numbered = {page.url for page in pages if page.number}
        distinct: dict[tuple[str, int | None], Citation] = {}
        for page in pages:
            if page.number or page.url not in numbered:
                distinct.setdefault((page.url, page.number), page)
        return list(distinct.values())

    @property
    def attachments(self) -> list[Attachment]:
        """Those of tool results too."""
        found: list[Attachment] = []
        for part in self.parts:
            if isinstance(part, Attachment):
                found.append(part)
            elif isinstance(part, ToolResult):
                found += part.attachments
        return found
