"""What a stream yields. A stream that succeeds ends with `Done`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nbprovider.messages import Attachment, Message, Reasoning, Search, Text, ToolCall, ToolResult
from nbprovider.reply import Reply


@dataclass(slots=True)
class TextDelta:
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    text: str


@dataclass(slots=True)
class ToolCallStarted:
    """The model began to write a call. Its arguments are not exposed until they are whole."""

    id: str
    name: str


@dataclass(slots=True)
class ToolProposed:
    """A whole, valid call, which `approve` is about to be asked about."""

    call: ToolCall


@dataclass(slots=True)
class ToolRunning:
    call: ToolCall


@dataclass(slots=True)
class ToolFinished:
    call: ToolCall
    result: ToolResult
    declined: bool = False


@dataclass(slots=True)
class Searching:
    """The provider searches the web for `query`, or opens it if it is an address."""

    query: str


@dataclass(slots=True)
class AttachmentReceived:
    """The answer holds a file, such as an image that the model drew."""

    attachment: Attachment


@dataclass(slots=True)
class Waiting:
    """A pause before the same model is tried again."""

    model: str
    reason: str
    seconds: float


@dataclass(slots=True)
class Progress:
    """Slow preparation, such as a download. `total` is in bytes, or 0 if there is nothing to count."""

    label: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        if not self.total:
            return self.label
        scale, unit = (1e9, "GB") if self.total >= 1e9 else (1e6, "MB") if self.total >= 1e6 else (1e3, "kB")
        return f"{self.label} · {self.done / scale:.1f} of {self.total / scale:.1f} {unit}"


@dataclass(slots=True)
class Notice:
    """Something the user should see and keep: a fallback hop, a cut, a second attempt."""

    text: str


@dataclass(slots=True)
class Done:
    reply: Reply


Event = (
    TextDelta
    | ReasoningDelta
    | ToolCallStarted
    | ToolProposed
    | ToolRunning
    | ToolFinished
    | Searching
    | AttachmentReceived
    | Waiting
    | Progress
    | Notice
    | Done
)
Emit = Callable[[Event], None]


def events_of(answer: Message) -> Iterator[Event]:
    """What it showed as it arrived, apart from its tool calls."""
    gap = ""
    for part in answer.parts:
        if isinstance(part, Reasoning) and part.text:
            yield ReasoningDelta(gap + part.text)
            gap = "\n\n"
        elif isinstance(part, Text) and part.text:
            yield TextDelta(part.text)
        elif isinstance(part, Search) and part.query:
            yield Searching(part.query)
        elif isinstance(part, Attachment):
            yield AttachmentReceived(part)
