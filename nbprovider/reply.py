"""What a model answered, and what that took."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nbprovider.messages import Attachment, Citation, Message, Reasoning, Search, ToolCall

# `incomplete`: the provider ended the answer for a reason that is not on our list of good ends.
Stop = Literal["end", "tool_calls", "length", "refusal", "incomplete"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes cache reads and writes, and output includes reasoning, on every wire."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    # The share of the cache writes that has the long lifetime, which costs more.
    long_cache_creation_input_tokens: int = field(default=0, repr=False)
    # False when the provider sent no cache counts, so that their zeros mean "not reported".
    cache_reported: bool = field(default=False, repr=False, compare=False)
    # Those that the provider bills for.
    web_searches: int = 0
    # The shares of the output that is images, and of the uncached input that is sound. Both cost more.
    image_output_tokens: int = field(default=0, repr=False)
    audio_input_tokens: int = field(default=0, repr=False)

    @property
    def uncached_input_tokens(self) -> int:
        return max(0, self.input_tokens - self.cached_input_tokens - self.cache_creation_input_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.cache_creation_input_tokens + other.cache_creation_input_tokens,
            self.long_cache_creation_input_tokens + other.long_cache_creation_input_tokens,
            self.cache_reported or other.cache_reported,
            self.web_searches + other.web_searches,
            self.image_output_tokens + other.image_output_tokens,
            self.audio_input_tokens + other.audio_input_tokens,
        )


@dataclass(slots=True, repr=False)
class Reply:
    """From a `Chat`, `usage`, `cost` and `seconds` cover every call that the answer took."""

    message: Message
    stop: Stop
    # The `provider/model` that answered.
    model: str
    usage: Usage | None = None
    # US dollars, or None if unknown.
    cost: float | None = None
    value: Any = None
    # The service tier that the provider says it served, such as `priority`, `fast` or `default`.
    tier: str | None = None
    first_token_seconds: float | None = None
    seconds: float = 0.0
    replayed: bool = False
    # What the user should know about how this answer came about: a fallback, a repair, a hint.
    notes: tuple[str, ...] = ()
    # What recovery told the model before it gave this answer. It belongs in the history too.
    lead_in: tuple[Message, ...] = ()
    # The budget lowered the output limit, and the answer ran into it.
    cut_by_budget: bool = False
    # The model's id as the provider reported it, if it did.
    served_model: str | None = None
    # It is `incomplete`, and the model goes on if it is sent this turn back.
    paused: bool = False
    # What a replayed answer cost when it was bought, if that is known.
    bought_for: float | None = None
    # When a replayed answer was bought, in seconds since 1970, if that is known.
    bought_at: float | None = None
    # How much of the model's window the last request and its answer took, from 0 to 1, if that is known.
    window_share: float | None = None

    def noting(self, *notes: str) -> "Reply":
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def with_findings_of(self, earlier: "Sequence[Reply]") -> "Reply":
        """With the sources and files of the turns that led to it, which are part of the same answer."""
        found = [
            replace(part, opaque=None) if isinstance(part, Search) else part
            for reply in earlier
            for part in reply.message.parts
            if isinstance(part, Search | Citation | Attachment)
        ]
        return replace(self, message=replace(self.message, parts=(*found, *self.message.parts)))

    def continued_by(self, rest: "Reply") -> "Reply":
        """This paused reply and the next, as one."""
        return replace(
            rest,
            message=replace(self.message, parts=self.message.parts + rest.message.parts),
            usage=self.usage + rest.usage if self.usage and rest.usage else None,
            cost=None if self.cost is None or rest.cost is None else self.cost + rest.cost,
            first_token_seconds=self.first_token_seconds or rest.first_token_seconds,
            seconds=self.seconds + rest.seconds,
            notes=tuple(dict.fromkeys(self.notes + rest.notes)),
        )

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def reasoning(self) -> str:
        parts = self.message.parts
        return "\n\n".join([part.text for part in parts if isinstance(part, Reasoning) and part.text])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.message.tool_calls

    @property
    def citations(self) -> list[Citation]:
        return self.message.citations

    @property
    def images(self) -> list[Attachment]:
        return [attachment for attachment in self.message.attachments if attachment.is_image]

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Reply({self.text!r}, stop={self.stop!r}, model={self.model!r}, cost={self.cost!r})"
