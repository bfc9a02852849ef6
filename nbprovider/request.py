"""One model turn as the user asked for it, before any provider is chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from nbprovider.messages import Json, Message, Text

CachePolicy = Literal["auto", "long", "system", "off"]
CACHE_POLICIES: tuple[CachePolicy, ...] = get_args(CachePolicy)
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "adaptive")
# The `params` that a request with no tools may not have.
_TOOL_PARAMS = ("tools", "tool_choice", "parallel_tool_calls", "toolConfig")


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: Json


class OutputSchema(NamedTuple):
    """The JSON Schema of a typed answer. Its root is an object."""

    name: str
    schema: Json


@dataclass(frozen=True, slots=True)
class Request:
    """None means that the user did not say: the provider's block decides, else nothing is sent."""

    messages: tuple[Message, ...]
    system: Text | None = None
    tools: tuple[ToolSpec, ...] = ()
    schema: OutputSchema | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    effort: str | None = None
    fast: bool | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    cache: CachePolicy | None = None
    # The conversation's name, or None for a call that no later turn will follow.
    chat: str | None = None
    # Whether the last message is the model's own paused turn, which it is to go on with.
    resumes: bool = False
    # Why the call is made: answer, comparison, repair, summary, row, smoke or probe.
    purpose: str = "answer"
    # An earlier response's id, for providers that can say why its cache entry was not read.
    compare_with: str | None = None
    # Whether the model may use the provider's own web search.
    web: bool = False
    # A slow, cheap way to the same answer: `flex`, or `batch` for a line of a batch.
    tier: str | None = None

    def followed_by(self, *messages: Message) -> "Request":
        return replace(self, messages=(*self.messages, *messages))

    def without_tools(self) -> "Request":
        params = {name: value for name, value in self.params.items() if name not in _TOOL_PARAMS}
        return replace(self, tools=(), web=False, params=params)
