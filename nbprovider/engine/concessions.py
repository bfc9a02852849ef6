"""Fields and forms that we choose unasked. A host that refuses one is remembered, and is spared it."""

from dataclasses import replace
from typing import Any

from nbprovider.engine.attachments import with_pdfs_as_text
from nbprovider.errors import InputError, ProviderError, RequestRejected
from nbprovider.events import Emit, Notice
from nbprovider.messages import Reasoning
from nbprovider.providers.routes import Route
from nbprovider.request import Request
from nbprovider.wire.failures import NO_USER_QUERY
from nbprovider.wire.history import without_tool_turns

_UNBOUND_THINKING = ("bound to a different conversation", "invalid `signature`", "invalid_encrypted_content")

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


def with_readable_history(request: Request, route: Route, error: ProviderError, emit: Emit) -> Request | None:
    """The request to send instead, if the host refused something in its history that can be left out."""
    message = error.message.lower()
    if any(phrase in message for phrase in _UNBOUND_THINKING):
        signed = any(
            isinstance(part, Reasoning) for turn in request.messages if turn.origin for part in turn.parts
        )
        foreign = tuple(replace(turn, origin=None) for turn in request.messages)
        return replace(request, messages=foreign) if signed else None
    if NO_USER_QUERY in message and request.tools:
        emit(Notice(f"{route.id} cannot read tool results, so it gets them as text, without the tools."))
        return replace(request.without_tools(), messages=without_tool_turns(request.messages))
    return None


def without_pdfs(
    request: Request, route: Route, error: ProviderError
) -> tuple[Request, tuple[str, ...]] | None:
    """The request with its PDFs as text, and notes that say so. Hosts refuse one in many ways."""
    if not route.quirks.documents or error.status not in (400, 415, 422, 501):
        return None
    try:
        messages, notes = with_pdfs_as_text(request.messages)
    except InputError:
        # There is no text to send instead, so the host's own reason stands.
        return None
    return (replace(request, messages=messages), notes) if notes else None
