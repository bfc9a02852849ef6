"""Every built-in provider, one row each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nbprovider.providers.backends.api_key import ApiKey, Azure, CustomEndpoint, OpenCode, OpenRouter
from nbprovider.providers.backends.aws import Aws
from nbprovider.providers.backends.base import Backend
from nbprovider.providers.backends.chatgpt import ChatGpt
from nbprovider.providers.backends.embedded import Embedded
from nbprovider.providers.backends.ollama import Ollama
from nbprovider.wire.target import WireName

# The wires that a user may choose for a provider or a model.
TRANSPORTS: Mapping[WireName, str] = {
    "responses": "Responses API",
    "chat_completions": "Chat Completions API",
    "anthropic_messages": "Anthropic Messages API",
    "gemini_content": "Gemini generateContent API",
}
CUSTOM = "openai_compatible"
# Configured by a top-level table of this name too.
LEGACY_TABLE = "openrouter"
# Offered first to someone who has set nothing up.
STARTERS = ("openrouter", "ollama", "embedded")


class Profile(NamedTuple):
    id: str
    label: str
    base_url: str = ""
    default_model: str = ""
    wire: WireName = "chat_completions"
    backend: Backend = ApiKey(optional=True)
    # The variables that may name its address, in order, each with the path that the variable leaves out.
    address_variables: Mapping[str, str] = {}
    headers_variable: str = ""
    keys_url: str = ""
    headers: Mapping[str, str] = {}
    # For a wire or for "models": an ending of the base URL, and what replaces it.
    paths: Mapping[str, tuple[str, str]] = {}
    # What `base_url` once was. The answers of the same service are still filed under it.
    former_url: str = ""
    # Patterns for endings of the base URL that mean another wire than `wire`.
    wire_at: Mapping[str, WireName] = {}
    # The wires on which it can search the web, if not on all. A request for that moves to the first.
    search_wires: tuple[WireName, ...] = ()
    # The wires on which it takes batches.
    batch_wires: tuple[WireName, ...] = ()
    # US dollars for 1,000 searches, where the price list has no figure for the model.
    search_fee: float = 10.0
    # The provider's id in genai-prices; `free` where tokens cost nothing.
    prices: str = ""
    # Prefixes that always mean a provider of this type, whatever its block is called.
    reserved: tuple[str, ...] = ()
    # What to say when it is made Active without a key. Blank: that is allowed.
    cannot_activate: str = ""
    # Remedies for a server that the user runs.
    if_unreachable: str = ""
    if_model_missing: str = ""
    quirks: Mapping[str, Any] = {}


_WHOLE_SCHEMAS = {"schema_with_tools": True, "any_schema_pattern": True}
_OPENAI_STYLE = _WHOLE_SCHEMAS | {
    "max_tokens_field": "max_completion_tokens",
    "strict_chat_tools": True,
    "cache_minimum": 1024,
}
_OPENAI_WIRES: tuple[WireName, ...] = ("responses", "chat_completions")
_NO_CACHE_KEY = {"prompt_cache_key": False}

_ROWS = (
    Profile(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        "gpt-6-luna",
        wire="responses",
        backend=ApiKey("OPENAI_API_KEY"),
        address_variables=dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_API_BASE_URL"), ""),
        headers_variable="OPENAI_CUSTOM_HEADERS",
        keys_url="https://platform.openai.com/api-keys",
        prices="openai",
        batch_wires=_OPENAI_WIRES,
        search_wires=("responses",),
        quirks=_OPENAI_STYLE
        | {
            "sends_store": True,
            "flex_tier": True,
            "fast_field": "service_tier",
            "search_tool": "web_search",
            "search_cap_field": "max_tool_calls",
            "search_sources_opt_in": True,
        },
    ),
    Profile(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        "claude-sonnet-5-6",
        wire="anthropic_messages",
        backend=ApiKey("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        address_variables={"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": ""},
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        keys_url="https://platform.claude.com/settings/keys",
        prices="anthropic",
        batch_wires=("anthropic_messages",),
        search_wires=("anthropic_messages",),
        # Later versions of the search run in a code sandbox, and may then cite nothing.
        quirks=_WHOLE_SCHEMAS
        | {"messages_version": "2026-10-21", "cache_diagnostics": True, "search_tool": "web_search_20250305"},
    ),
    Profile(
        "chatgpt",
        "ChatGPT (Codex)",
        "https://chatgpt.com/backend-api/codex",
        "gpt-6-luna",
        wire="responses",
        backend=ChatGpt(),
        headers={"originator": "nbprovider", "openai-beta": "responses=experimental"},
        quirks=_WHOLE_SCHEMAS
        | {
            "session_header": "session_id",
            "stream_only": True,
            "system_as_instructions": True,
            "takes_max_tokens": False,
            "temperature": "never",
            "reasons_by_default": True,
            "fast_field": "service_tier",
        },
    ),
    Profile(
        "bedrock",
        "Amazon Bedrock",
        default_model="global.anthropic.claude-sonnet-5-6",
        wire="bedrock_converse",
        backend=Aws("AWS_BEARER_TOKEN_BEDROCK"),
        address_variables={"ANTHROPIC_BEDROCK_BASE_URL": ""},
        prices="aws",
        quirks=_WHOLE_SCHEMAS
        | {"effort_field": "output", "schema_mode": "prompt", "tool_history_needs_tools": True},
    ),
    Profile(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "moonshotai/kimi-k2.6",
        backend=OpenRouter("OPENROUTER_API_KEY"),
        keys_url="https://openrouter.ai/keys",
        headers={"x-openrouter-title": "nbprovider"},
        prices="openrouter",
        search_wires=("chat_completions", "responses"),
        quirks={
            "effort_field": "reasoning",
            "search_tool": "openrouter:web_search",
            "search_cap_field": "max_tool_calls",
            "search_cap_in_tool": True,
        },
    ),
    Profile(
        "opencode",
        "OpenCode Go",
        "https://opencode.ai/inference/go/openai/v1",
        "deepseek-v4.1-flash",
        backend=OpenCode(
            "OPENCODE_API_KEY", if_missing="OpenCode peer path not configured; chat is not available."
        ),
        paths={"models": ("/openai/v1", "/v1"), "anthropic_messages": ("/openai/v1", "/anthropic/v1")},
        reserved=("opencode", "opencode-go"),
        cannot_activate="OpenCode cannot be Active until peer path is configured.",
        quirks={"session_header": "x-opencode-session", "leaves_only_on_quota": True},
    ),
    Profile(
        "xai",
        "xAI",
        "https://api.x.ai/v1",
        "grok-4.7",
        backend=ApiKey(
            "XAI_API_KEY",
            if_missing="xAI is misconfigured (missing API key or base URL); chat is not available.",
        ),
        keys_url="https://console.x.ai",
        prices="x-ai",
        search_fee=5.0,
        search_wires=("responses",),
        quirks={"search_tool": "web_search", "search_cap_field": "max_turns"},
        reserved=("xai",),
        cannot_activate="xAI cannot be Active while misconfigured (set api_key + base_url).",
    ),
    Profile(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        "openai/gpt-oss-120b",
        backend=ApiKey("GROQ_API_KEY"),
        address_variables={"GROQ_BASE_URL": "/openai/v1"},
        prices="groq",
        batch_wires=("chat_completions",),
        quirks=_NO_CACHE_KEY,
    ),
    Profile(
        "together",
        "Together AI",
        "https://api.together.xyz/v1",
        "deepseek-ai/DeepSeek-V4.1-Flash",
        backend=ApiKey("TOGETHER_API_KEY"),
        prices="together",
        quirks={"effort_field": "enabled"},
    ),
    Profile(
        "fireworks",
        "Fireworks AI",
        "https://api.fireworks.ai/inference/v1",
        "accounts/fireworks/routers/deepseek-flash-latest",
        backend=ApiKey("FIREWORKS_API_KEY"),
        prices="fireworks",
    ),
    Profile(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "deepseek-flash",
        backend=ApiKey("DEEPSEEK_API_KEY"),
        prices="deepseek",
        quirks={
            "effort_field": "thinking",
            "reasons_by_default": True,
            "temperature": "ignored_while_reasoning",
            "replays_reasoning_content": True,
            "schema_mode": "json_object",
        },
    ),
    Profile(
        "mistral",
        "Mistral AI",
        "https://api.mistral.ai/v1",
        "mistral-small-latest",
        backend=ApiKey("MISTRAL_API_KEY"),
        prices="mistral",
        quirks=_NO_CACHE_KEY
        | {
            "usage_opt_in": False,
            "tool_id_length": 9,
            "user_may_follow_tool": False,
            "chat_document_part": "document_url",
            "efforts": ("none", "high"),
        },
    ),
    Profile(
        "perplexity",
        "Perplexity",
        "https://api.perplexity.ai/v1",
        "sonar",
        wire="responses",
        backend=ApiKey("PERPLEXITY_API_KEY"),
        paths={"models": ("", "/v1"), "responses": ("", "/v1")},
        search_wires=("responses",),
        former_url="https://api.perplexity.ai",
        search_fee=2.5,
        prices="perplexity",
        quirks=_NO_CACHE_KEY
        | {
            "plain_responses": True,
            "own_maker": "perplexity",
            "asks_for_sealed_reasoning": False,
            "schema_with_tools": True,
            "reasoning_summary": False,
            "documents": False,
            "efforts": ("minimal", "low", "medium", "high", "xhigh"),
            "presets": ("fast", "low", "medium", "high", "xhigh"),
            "search_tool": "web_search",
            "search_cap_field": "max_steps",
        },
    ),
    Profile(
        "gemini",
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        "gemini-flash-latest",
        wire="gemini_content",
        backend=ApiKey("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        address_variables={"GOOGLE_GEMINI_BASE_URL": "/v1beta"},
        keys_url="https://aistudio.google.com/apikey",
        paths={"gemini_content": ("/openai", "")}
        | dict.fromkeys(("chat_completions", "models"), ("/v1beta", "/v1beta/openai")),
        former_url="https://generativelanguage.googleapis.com/v1beta/openai",
        wire_at={"/openai": "chat_completions", "/openapi": "chat_completions"},
        search_wires=("gemini_content",),
        search_fee=14.0,
        prices="google",
        batch_wires=("gemini_content",),
        quirks=_NO_CACHE_KEY
        | {
            "call_signature_stand_in": "skip_thought_signature_validator",
            "chat_document_part": "image_url",
            "search_tool": "googleSearch",
            "flex_tier": True,
        },
    ),
    Profile(
        "azure",
        "Azure OpenAI",
        wire="responses",
        backend=Azure("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", header="api-key"),
        address_variables={"AZURE_OPENAI_ENDPOINT": "/openai/v1"},
        # Azure's portal shows a resource's root, and a deployment's own address.
        paths=dict.fromkeys(
            ("responses", "chat_completions", "models"), (".azure.com", ".azure.com/openai/v1")
        ),
        wire_at={"/deployments/[^/]+": "chat_completions"},
        prices="azure",
        batch_wires=_OPENAI_WIRES,
        quirks=_OPENAI_STYLE | {"batch_path_prefix": ""},
    ),
    Profile(
        "ollama",
        "Ollama",
        "http://localhost:11434",
        "llama3.1",
        wire="ollama_chat",
        backend=Ollama(),
        address_variables={"OLLAMA_HOST": ""},
        if_unreachable="Start it with `ollama serve`, or check OLLAMA_HOST and `base_url`.",
        if_model_missing="Download it with `ollama pull MODEL`, or pick one from `%llm models ollama`.",
        paths={"chat_completions": ("", "/v1"), "responses": ("", "/v1")},
        prices="free",
        quirks=_NO_CACHE_KEY
        | {
            "documents": False,
            "tool_schema_references": False,
            "efforts": ("none", "low", "medium", "high", "max"),
        },
    ),
    Profile(
        "lmstudio",
        "LM Studio",
        "http://localhost:1234/v1",
        backend=ApiKey("LM_API_TOKEN", optional=True),
        prices="free",
        quirks=_NO_CACHE_KEY | {"documents": False},
    ),
    Profile(
        "embedded",
        "Embedded model",
        backend=Embedded(),
        prices="free",
        quirks=_NO_CACHE_KEY | {"images": False, "documents": False, "efforts": ()},
    ),
    Profile(
        CUSTOM,
        "Custom endpoint",
        backend=CustomEndpoint("OPENAI_COMPATIBLE_API_KEY", optional=True),
        batch_wires=tuple(TRANSPORTS),
        quirks={"names_stop": None},
    ),
)


def _with_usual_variables(row: Profile) -> Profile:
    """SDKs and frameworks name a vendor's gateway in two ways, and a company may have set either."""
    if not (row.base_url and row.backend.needs_key):
        return row
    usual = (f"{row.id.upper()}_BASE_URL", f"{row.id.upper()}_API_BASE")
    added = {name: "" for name in usual if name not in row.address_variables}
    return row._replace(address_variables={**row.address_variables, **added})


PROFILES: Mapping[str, Profile] = {row.id: _with_usual_variables(row) for row in _ROWS}
