"""Fields and forms that we choose unasked. A host that refuses one is remembered, and is spared it."""

from typing import Any

from nbprovider.errors import ProviderError, RequestRejected
from nbprovider.providers.routes import Route

# What a refusal's message mentions, and the quirks that avoid it.
_OPTIONAL: tuple[tuple[tuple[str, ...], dict[str, Any]], ...] = (
    (("prompt_cache_key",), {"prompt_cache_key": False}),
    (("diagnostics", "comparison_response_id"), {"cache_diagnostics": False}),
    (("prompt_cache_options", "prompt_cache_breakpoint"), {"cache_breakpoints": False}),
    (("stream_options", "include_usage"), {"usage_opt_in": False}),
    (("reasoning.summary", "reasoning summaries", ".display"), {"reasoning_summary": False}),
    (("response_format", "json_schema", "output_config.format", "text.format"), {"schema_mode": "prompt"}),
    (("use 'max_completion_tokens'",), {"max_tokens_field": "max_completion_tokens"}),
    (("role 'user' after role 'tool'",), {"user_may_follow_tool": False}),
)

_learned: dict[tuple[str, str, str], dict[str, Any]] = {}


def as_learned(route: Route) -> Route:
    learned = _learned.get((route.base_url, route.wire, route.model))
    return route._replace(quirks=route.quirks._replace(**learned)) if learned else route


def learn(route: Route, error: ProviderError) -> bool:
    """Whether the refusal names an optional field that was not yet known to be refused."""
    if not isinstance(error, RequestRejected) or error.status not in (400, 422):
        return False
    message = error.message.lower()
    for mentions, quirks in _OPTIONAL:
        if any(word in message for word in mentions) and route.quirks._replace(**quirks) != route.quirks:
            _learned.setdefault((route.base_url, route.wire, route.model), {}).update(quirks)
            return True
    return False
