"""What each service documents about itself, as data."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.fakes import errors

CHAT = ("chat_completions",)
OPENAI = ("responses", *CHAT)
SSE = (*OPENAI, "anthropic_messages")
OPENAI_ONLY = ("store", "prompt_cache_options", "prompt_cache_retention")


@dataclass(frozen=True)
class Host:
    name: str
    wires: tuple = CHAT
    key_headers: tuple = ("authorization",)
    bad_key: tuple = (401, "Incorrect API key provided: {key}.", "invalid_api_key")
    error_shape: Callable = errors.openai
    model_rules: bool = False  # whether a model's name selects its maker's rules
    open_listing: bool = False  # whether the model list needs no key
    caches: bool = True
    extra_fields: tuple = ()  # known here, though not to OpenAI
    refused_fields: tuple = ()
    unknown_field: tuple = (400, "Unknown parameter: '{field}'.", "unknown_parameter")
    answers_under_grammar: bool = False  # whether a schema is compiled, as llama.cpp does
    schema_with_tools: bool = True
    # The rest describes its Chat Completions.
    limit_fields: tuple = ("max_completion_tokens", "max_tokens")
    developer_role: bool = False
    reasoning_field: str | None = "reasoning_content"
    reasoning_replay: str | None = None  # the field that must come back in a tool loop
    call_id_pattern: str = r".+"
    call_id_prefix: str = "call_"
    always_reports_usage: bool = False
    user_may_follow_tool: bool = True
    pdf_part: str = "file"


_openai = {
    "wires": OPENAI,
    "model_rules": True,
    "developer_role": True,
    "reasoning_field": None,
    "call_id_pattern": r".{1,40}",
}
_deepseek = {
    "extra_fields": ("thinking",),
    "limit_fields": ("max_tokens",),
    "reasoning_replay": "reasoning_content",
}
_local = {
    "wires": SSE,
    "limit_fields": ("max_tokens",),
    "reasoning_field": "reasoning",
    "caches": False,
    "answers_under_grammar": True,
}

HOSTS = {
    host.name: host
    for host in [
        Host("openai", **_openai),
        Host(
            "azure",
            **_openai,
            key_headers=("api-key", "authorization"),
            bad_key=(401, "Access denied due to invalid subscription key or wrong API endpoint.", "401"),
        ),
        Host(
            "chatgpt",
            ("responses",),
            bad_key=(401, "Provided authentication token is expired.", "token_expired"),
            error_shape=errors.codex,
            unknown_field=(400, "Unsupported parameter: {field}", None),
            model_rules=True,
        ),
        Host(
            "anthropic",
            ("anthropic_messages",),
            key_headers=("x-api-key", "authorization"),
            bad_key=(401, "invalid x-api-key", None),
            error_shape=errors.anthropic,
            unknown_field=(400, "{field}: Extra inputs are not permitted", None),
            model_rules=True,
        ),
        Host(
            "bedrock",
            ("bedrock_converse",),
            bad_key=(403, "Authentication failed: Please make sure your API Key is valid.", None),
            error_shape=errors.bedrock,
            unknown_field=(400, "Malformed input request: extraneous key [{field}] is not permitted.", None),
            model_rules=True,
        ),
        Host(
            "openrouter",
            SSE,
            bad_key=(401, "User not found.", None),
            error_shape=errors.openrouter,
            extra_fields=(
                "reasoning",
                "cache_control",
                "session_id",
                "provider",
                "usage",
                "models",
                "top_k",
                "max_tool_calls",
            ),
            developer_role=True,
            reasoning_field="reasoning",
            reasoning_replay="reasoning_details",
            always_reports_usage=True,
        ),
        Host(
            "opencode",
            SSE,
            bad_key=(401, "Invalid credential", None),
            error_shape=errors.opencode,
            open_listing=True,
            **_deepseek,
        ),
        Host(
            "xai",
            OPENAI,
            bad_key=(400, "Incorrect API key provided: {key}.", None),
            error_shape=errors.xai,
            extra_fields=("max_turns",),
        ),
        Host(
            "groq",
            refused_fields=("prompt_cache_key", *OPENAI_ONLY),
            unknown_field=(400, "property '{field}' is unsupported", None),
            schema_with_tools=False,
            reasoning_field="reasoning",
        ),
        Host(
            "together", extra_fields=("reasoning",), limit_fields=("max_tokens",), reasoning_field="reasoning"
        ),
        Host(
            "fireworks",
            refused_fields=OPENAI_ONLY,
            unknown_field=(400, "Extra inputs are not permitted, field: '{field}'", None),
        ),
        Host("deepseek", **_deepseek),
        Host(
            "mistral",
            error_shape=errors.mistral,
            bad_key=(401, "Unauthorized", None),
            extra_fields=("random_seed", "safe_prompt"),
            refused_fields=("max_completion_tokens", "stream_options", *OPENAI_ONLY),
            unknown_field=(422, "Extra inputs are not permitted: {field}", "extra_forbidden"),
            reasoning_field="content",
            call_id_pattern=r"[a-zA-Z0-9]{9}",
            call_id_prefix="",
            user_may_follow_tool=False,
            pdf_part="document_url",
            always_reports_usage=True,
        ),
        Host(
            "perplexity",
            ("responses",),
            unknown_field=(400, 'invalid request body: json: unknown field "{field}"', None),
            extra_fields=("preset", "max_steps", "response_format"),
            caches=False,
        ),
        Host(
            "gemini",
            ("gemini_content", *CHAT),
            bad_key=(400, "Please pass a valid API key", None),
            error_shape=errors.gemini,
            extra_fields=("extra_body",),
            refused_fields=("prompt_cache_key", *OPENAI_ONLY),
            unknown_field=(
                400,
                'Invalid JSON payload received. Unknown name "{field}": Cannot find field.',
                None,
            ),
            reasoning_field=None,
            reasoning_replay="extra_content",
            schema_with_tools=False,
            pdf_part="image_url",
        ),
        Host("ollama", **_local | {"wires": ("ollama_chat", *SSE)}, key_headers=()),
        Host("lmstudio", **_local),
        Host(
            "compatible",
            SSE,
            key_headers=("authorization", "x-api-key"),
            extra_fields=("chat_template_kwargs", "top_k", "min_p"),
            answers_under_grammar=True,
            developer_role=True,
        ),
    ]
}
