"""All that a wire knows of where a request goes."""

from typing import Literal, Protocol

from nbprovider.wire.quirks import Quirks

WireName = Literal[
    "responses", "chat_completions", "anthropic_messages", "bedrock_converse", "ollama_chat", "gemini_content"
]


def efforts_on(wire: WireName, quirks: Quirks) -> tuple[str, ...] | None:
    """The model's levels that this wire carries."""
    if quirks.efforts and wire == "chat_completions" and quirks.strict_chat_tools:
        return tuple(level for level in quirks.efforts if level != "max")
    return quirks.efforts


def tools_while_reasoning_on(wire: WireName, quirks: Quirks) -> bool:
    return wire != "chat_completions" or quirks.chat_tools_while_reasoning


class Host(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_window(self) -> int | None: ...

    @property
    def if_credentials_refused(self) -> str:
        """The remedy, where it is not the usual one."""

    @property
    def if_model_missing(self) -> str:
        """The remedy, where it is not the usual one."""


class Target(Protocol):
    @property
    def provider(self) -> Host: ...

    @property
    def model(self) -> str: ...

    @property
    def id(self) -> str: ...

    @property
    def wire(self) -> WireName: ...

    @property
    def base_url(self) -> str: ...

    @property
    def quirks(self) -> Quirks: ...
