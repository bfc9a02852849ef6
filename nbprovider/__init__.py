"""Use a language model from a notebook: `%load_ext nbprovider`, or `ask`, `Chat` and `Client`.

Names are imported on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nbprovider.version import __version__

if TYPE_CHECKING:
    from nbprovider.chat.bulk.failures import failed_rows as failed_rows
    from nbprovider.chat.bulk.mapping import amap as amap
    from nbprovider.chat.bulk.mapping import map as map
    from nbprovider.chat.bulk.store import clear_answers as clear_answers
    from nbprovider.chat.chat import Chat as Chat
    from nbprovider.chat.chat import ask as ask
    from nbprovider.chat.references.values import register as register
    from nbprovider.chat.single_turn import Client as Client
    from nbprovider.chat.tools.mcp import McpServer as McpServer
    from nbprovider.chat.tools.tool import Tool as Tool
    from nbprovider.client.replay import replay as replay
    from nbprovider.commands.cache import cache_summary as cache_summary
    from nbprovider.commands.cache import cache_whatif as cache_whatif
    from nbprovider.commands.cache import cache_why as cache_why
    from nbprovider.commands.functions import active_model as active_model
    from nbprovider.commands.functions import set_budget as set_budget
    from nbprovider.commands.functions import use as use
    from nbprovider.commands.probe import cache_probe as cache_probe
    from nbprovider.commands.smoke import SmokeFailed as SmokeFailed
    from nbprovider.commands.smoke import smoke as smoke
    from nbprovider.commands.usage import usage as usage
    from nbprovider.errors import AuthenticationFailed as AuthenticationFailed
    from nbprovider.errors import BrokenStream as BrokenStream
    from nbprovider.errors import BudgetExceeded as BudgetExceeded
    from nbprovider.errors import ConfigError as ConfigError
    from nbprovider.errors import ContextOverflow as ContextOverflow
    from nbprovider.errors import EmptyResponse as EmptyResponse
    from nbprovider.errors import InputError as InputError
    from nbprovider.errors import LoginFailed as LoginFailed
    from nbprovider.errors import MalformedOutput as MalformedOutput
    from nbprovider.errors import NbProviderError as NbProviderError
    from nbprovider.errors import OutputTruncated as OutputTruncated
    from nbprovider.errors import ProviderError as ProviderError
    from nbprovider.errors import ProviderNotConfigured as ProviderNotConfigured
    from nbprovider.errors import QuotaExhausted as QuotaExhausted
    from nbprovider.errors import RateLimited as RateLimited
    from nbprovider.errors import ReplayError as ReplayError
    from nbprovider.errors import RequestRejected as RequestRejected
    from nbprovider.errors import TimedOut as TimedOut
    from nbprovider.errors import TooManyToolRounds as TooManyToolRounds
    from nbprovider.errors import Unavailable as Unavailable
    from nbprovider.errors import Unreachable as Unreachable
    from nbprovider.errors import UnreadableResponse as UnreadableResponse
    from nbprovider.errors import UsageLimitReached as UsageLimitReached
    from nbprovider.events import Done as Done
    from nbprovider.events import Event as Event
    from nbprovider.events import Notice as Notice
    from nbprovider.events import Progress as Progress
    from nbprovider.events import ReasoningDelta as ReasoningDelta
    from nbprovider.events import TextDelta as TextDelta
    from nbprovider.events import ToolCallStarted as ToolCallStarted
    from nbprovider.events import ToolFinished as ToolFinished
    from nbprovider.events import ToolRunning as ToolRunning
    from nbprovider.events import Waiting as Waiting
    from nbprovider.messages import Attachment as Attachment
    from nbprovider.messages import Message as Message
    from nbprovider.messages import Reasoning as Reasoning
    from nbprovider.messages import Text as Text
    from nbprovider.messages import ToolCall as ToolCall
    from nbprovider.messages import ToolResult as ToolResult
    from nbprovider.notebook.extension import load_ipython_extension as load_ipython_extension
    from nbprovider.notebook.extension import unload_ipython_extension as unload_ipython_extension
    from nbprovider.reply import Reply as Reply
    from nbprovider.reply import Usage as Usage

_MODULES = {
    "chat.chat": "Chat ask",
    "chat.single_turn": "Client",
    "chat.references.values": "register",
    "chat.tools.tool": "Tool",
    "chat.tools.mcp": "McpServer",
    "client.replay": "replay",
    "commands.smoke": "smoke SmokeFailed",
    "chat.bulk.mapping": "map amap",
    "chat.bulk.failures": "failed_rows",
    "chat.bulk.store": "clear_answers",
    "commands.functions": "use active_model set_budget",
    "commands.probe": "cache_probe",
    "commands.usage": "usage",
    "commands.cache": "cache_summary cache_why cache_whatif",
    "errors": "NbProviderError InputError ConfigError ProviderNotConfigured LoginFailed ProviderError "
    "AuthenticationFailed QuotaExhausted UsageLimitReached RateLimited Unavailable BrokenStream "
    "EmptyResponse Unreachable TimedOut UnreadableResponse RequestRejected ContextOverflow OutputTruncated "
    "MalformedOutput TooManyToolRounds BudgetExceeded ReplayError",
    "events": "Event TextDelta ReasoningDelta ToolCallStarted ToolRunning ToolFinished "
    "Waiting Progress Notice Done",
    "messages": "Message Text Attachment Reasoning ToolCall ToolResult",
    "reply": "Reply Usage",
    "notebook.extension": "load_ipython_extension unload_ipython_extension",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

# `import *` must not hide the built-in `map`.
__all__ = ["__version__", *(name for name in _HOMES if name != "map")]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nbprovider' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"nbprovider.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return ["__version__", *_HOMES]
