"""Use a language model from a notebook: `%load_ext nbprovider`, or `ask`, `Chat` and `Client`.

Names are imported on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nbprovider.version import __version__

if TYPE_CHECKING:
    from nbprovider.bulk.failures import details as details
    from nbprovider.bulk.failures import failed_rows as failed_rows
    from nbprovider.bulk.mapping import amap as amap
    from nbprovider.bulk.mapping import evaluate as evaluate
    from nbprovider.bulk.mapping import map as map
    from nbprovider.commands.functions import active_model as active_model
    from nbprovider.commands.functions import set_budget as set_budget
    from nbprovider.commands.functions import set_http_client as set_http_client
    from nbprovider.commands.functions import use as use
    from nbprovider.context.values import register as register
    from nbprovider.costs.reports import usage as usage
    from nbprovider.diagnostics.cache.probe import cache_probe as cache_probe
    from nbprovider.diagnostics.cache.reports import cache_summary as cache_summary
    from nbprovider.diagnostics.cache.reports import cache_whatif as cache_whatif
    from nbprovider.diagnostics.cache.reports import cache_why as cache_why
    from nbprovider.diagnostics.smoke.run import SmokeFailed as SmokeFailed
    from nbprovider.diagnostics.smoke.run import smoke as smoke
    from nbprovider.engine.chat import Chat as Chat
    from nbprovider.engine.chat import ask as ask
    from nbprovider.engine.client import Client as Client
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
    from nbprovider.events import AttachmentReceived as AttachmentReceived
    from nbprovider.events import Done as Done
    from nbprovider.events import Event as Event
    from nbprovider.events import Notice as Notice
    from nbprovider.events import Progress as Progress
    from nbprovider.events import ReasoningDelta as ReasoningDelta
    from nbprovider.events import Searching as Searching
    from nbprovider.events import TextDelta as TextDelta
    from nbprovider.events import ToolCallStarted as ToolCallStarted
    from nbprovider.events import ToolFinished as ToolFinished
    from nbprovider.events import ToolProposed as ToolProposed
    from nbprovider.events import ToolRunning as ToolRunning
    from nbprovider.events import Waiting as Waiting
    from nbprovider.messages import Attachment as Attachment
    from nbprovider.messages import Citation as Citation
    from nbprovider.messages import Message as Message
    from nbprovider.messages import Reasoning as Reasoning
    from nbprovider.messages import Search as Search
    from nbprovider.messages import Text as Text
    from nbprovider.messages import ToolCall as ToolCall
    from nbprovider.messages import ToolResult as ToolResult
    from nbprovider.notebook.extension import load_ipython_extension as load_ipython_extension
    from nbprovider.notebook.extension import unload_ipython_extension as unload_ipython_extension
    from nbprovider.notebook.replaying import replay as replay
    from nbprovider.reply import Reply as Reply
    from nbprovider.reply import Usage as Usage
    from nbprovider.store.answers import clear_answers as clear_answers
    from nbprovider.store.histories import messages_from_json as messages_from_json
    from nbprovider.store.histories import messages_to_json as messages_to_json
    from nbprovider.tools.mcp import McpServer as McpServer
    from nbprovider.tools.tool import Tool as Tool

_MODULES = {
    "engine.chat": "Chat ask",
    "engine.client": "Client",
    "context.values": "register",
    "tools.tool": "Tool",
    "tools.mcp": "McpServer",
    "store.histories": "messages_to_json messages_from_json",
    "notebook.replaying": "replay",
    "diagnostics.smoke.run": "smoke SmokeFailed",
    "bulk.mapping": "map amap evaluate",
    "bulk.failures": "failed_rows details",
    "store.answers": "clear_answers",
    "commands.functions": "use active_model set_budget set_http_client",
    "diagnostics.cache.probe": "cache_probe",
    "costs.reports": "usage",
    "diagnostics.cache.reports": "cache_summary cache_why cache_whatif",
    "errors": "NbProviderError InputError ConfigError ProviderNotConfigured LoginFailed ProviderError "
    "AuthenticationFailed QuotaExhausted UsageLimitReached RateLimited Unavailable BrokenStream "
    "EmptyResponse Unreachable TimedOut UnreadableResponse RequestRejected ContextOverflow OutputTruncated "
    "MalformedOutput TooManyToolRounds BudgetExceeded ReplayError",
    "events": "Event TextDelta ReasoningDelta ToolCallStarted ToolProposed ToolRunning ToolFinished "
    "Searching AttachmentReceived Waiting Progress Notice Done",
    "messages": "Message Text Attachment Reasoning ToolCall ToolResult Search Citation",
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
