"""The steps that a test queues on a FakeServer."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Call:
    """A tool call. A string is sent as it stands, so it can be malformed."""

    name: str
    arguments: dict | str = field(default_factory=dict)


@dataclass
class Say:
    """A model's answer. Deltas are counted across reasoning, text and tool arguments, in that order."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    searches: Sequence[str] = ()  # queries, run only if the request allows a search, and up to its cap
    sources: Sequence[tuple[str, str]] = ()  # the address and title of each page that they find
    images: Sequence[bytes] = ()  # PNG
    stop: str | None = None  # "length", "refusal", "incomplete", or "paused" on Claude and Gemini
    usage: dict | None = None  # input (including the cache), output, cached, written
    tier: str | None = None  # the tier served, if not the one asked for
    cost: float | None = None
    pieces: Sequence[str] | None = None  # the exact text deltas, in place of `text`
    gap: float = 0.0  # seconds between deltas
    wait: float = 0.0  # seconds before the head
    stall_after: int | None = None  # go silent until the client closes or the server is released
    drop_after: int | None = None  # close the socket
    end_after: int | None = None  # end the body cleanly, with no terminal event
    error_after: tuple[int, str | int] | None = None  # send an error event with this code
    headers: dict = field(default_factory=dict)


@dataclass
class Fail:
    """An HTTP error in the host's own shape."""

    status: int
    message: str = "The request failed."
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Exact bytes. A list is sent chunk by chunk; a content type of None is left out."""

    body: bytes | Sequence[bytes]
    status: int = 200
    content_type: str | None = "text/event-stream"
    headers: dict = field(default_factory=dict)
    gap: float = 0.0  # seconds between chunks


@dataclass
class Drop:
    """Close the connection with no response."""
