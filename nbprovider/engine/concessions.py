"""Fields and forms that we choose unasked. They give way to a host that refuses them, whatever its words."""

import math
import re
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nbprovider.engine.attachments import with_pdfs_as_text
from nbprovider.errors import InputError, ProviderError, RequestRejected
from nbprovider.events import Emit, Notice
from nbprovider.messages import Reasoning
from nbprovider.providers.routes import Route
from nbprovider.request import Request
from nbprovider.wire.encoding import to_bytes
from nbprovider.wire.failures import NO_USER_QUERY
from nbprovider.wire.history import without_tool_turns

_UNBOUND_THINKING = ("bound to a different conversation", "invalid `signature`", "invalid_encrypted_content")
_ABOUT_CONTENT = "content.?(filter|policy|management)|usage polic|moderat|flagged|safety"
# A refusal that named nothing may have been a passing fault, and caching is worth asking for again.
_GUESS_SECONDS = 600.0
_FUTILE_SECONDS = 30.0


class Concession(NamedTuple):
    # Finds it in a refusal's message, in lower case.
    pattern: str
    quirks: Mapping[str, Any]
    # For the user, if they could tell the difference.
    note: str = ""


_SCHEMA = Concession(
    r"response.?(format|mime|schema)|json.?(schema|mode)|structured output|grammar"
    r"|(output_config|text)\.format",
    {"schema_mode": "prompt"},
    "the host refused this schema, so the type was asked for in words and checked here",
)
_STREAM = Concession(r"\bstream(ing|ed)?\b", {"streams": False}, "the host refused to stream")
_EXTRAS = (
    Concession("prompt_cache_key", {"prompt_cache_key": False}),
    Concession("diagnostics|comparison_response_id", {"cache_diagnostics": False}),
    Concession("prompt_cache_(options|breakpoint)", {"cache_breakpoints": False}),
    Concession(
        "cache_control|cachepoint|prompt caching",
        {"cache_markers": False, "chat_cache_markers": False, "cache_points": "none"},
        "the host refused prompt caching",
    ),
    Concession("stream_options|include_usage", {"usage_opt_in": False}),
    Concession(
        r"reasoning.summar|\.display|include_?thoughts|thinking is not enabled", {"reasoning_summary": False}
    ),
    Concession(
        r"\binclude\b|encrypted content is not",
        {"asks_for_sealed_reasoning": False, "search_sources_opt_in": False},
    ),
    Concession("server_?side_?tool|context circulation", {"reports_searches": False}),
    Concession(r"\bstrict\b", {"strict_chat_tools": False, "strict_response_tools": False}),
)
_FORMS = (
    Concession("use 'max_completion_tokens'", {"max_tokens_field": "max_completion_tokens"}),
    Concession(
        "max_completion_tokens.*(unsupported|not permitted|unknown)", {"max_tokens_field": "max_tokens"}
    ),
    Concession("role 'user' after role 'tool'", {"user_may_follow_tool": False}),
    Concession(
        "system (role|message|prompt)s? (is |are )?not (supported|allowed)|roles are supported"
        "|roles must alternate|developer instruction is not",
        {"system_role": False},
        "the model has no system role, so the system prompt went with the first message",
    ),
)
_ALL_EXTRAS = Concession(
    "",
    {name: value for extra in _EXTRAS for name, value in extra.quirks.items()},
    "the host refused the request until its caching and usage fields were left out",
)
# For a refusal that names nothing. Each is tried in place of the one before.
_GUESSES = ((_SCHEMA,), (_ALL_EXTRAS,), (_SCHEMA, _ALL_EXTRAS, _STREAM))

# By model, or by model and schema: what the host must be spared, and until when.
_learned: dict[Hashable, list[tuple[Concession, float]]] = {}
# By kind of request: until when our fields are above suspicion, because the host took them or because
# leaving them out did not help.
_cleared: dict[Hashable, float] = {}


def as_learned(route: Route, request: Request) -> Route:
    if not _learned:
        return route
    known = (*_learned.get(_model_key(route), ()), *_learned.get(_schema_key(route, request), ()))
    return _conceding(route, [concession for concession, until in known if time.monotonic() < until])


class Negotiation:
    """What one request gives up, refusal by refusal. It is remembered only once the host has answered."""

    def __init__(self, encode: Callable[[Request, Route], bytes]) -> None:
        self._encode = encode
        self._named: list[Concession] = []
        self._guessed: tuple[Concession, ...] = ()
        self._guesses = iter(_GUESSES)
        self._sent: set[bytes] = set()
        self._refusal: ProviderError | None = None

    def offered(self, route: Route) -> Route:
        return _conceding(route, [*self._named, *self._guessed])

    def yields_named(self, error: ProviderError, request: Request, route: Route) -> bool:
        """Whether the refusal names something that can go. `route` is as it was before any offer."""
        if not (_is_refusal(error) or error.status in (500, 501)):
            return False
        offered = self.offered(route)
        self._sent.add(self._encode(request, offered))
        # 501 is "not implemented". Local servers answer 500 to a schema that they cannot compile.
        may_be_any = _is_refusal(error) or error.status == 501
        for concession in (*_EXTRAS, _SCHEMA, *_FORMS, _STREAM) if may_be_any else (_SCHEMA,):
            is_named = re.search(concession.pattern, error.message.lower())
            if is_named and self._encode(request, _conceding(offered, [concession])) not in self._sent:
                self._named.append(concession)
                return True
        return False

    def yields_unnamed(self, error: ProviderError, request: Request, route: Route) -> bool:
        """Whether there is a plainer request that has not been tried."""
        if _STREAM not in self._guessed:
            self._refusal = error
        if not _is_refusal(error) or error.status == 500 or _blames_the_user(error.message.lower(), request):
            return False
        kind = _kind_key(route, request)
        if not self._guessed and time.monotonic() < _cleared.get(kind, 0):
            return False
        for guess in self._guesses:
            if self._encode(request, _conceding(route, [*self._named, *guess])) not in self._sent:
                self._guessed = tuple(part for part in guess if part is not _SCHEMA or request.schema)
                return True
        _cleared[kind] = time.monotonic() + _FUTILE_SECONDS
        return False

    def reason(self, error: ProviderError) -> ProviderError:
        """The failure to report: never that a host which only streams refused our last guess."""
        is_ours = _STREAM in self._guessed and isinstance(error, RequestRejected)
        return self._refusal if is_ours and self._refusal else error

    def settle(self, request: Request, route: Route) -> list[str]:
        """Remembers what it took to be answered, and gives the notes for the user."""
        if not self._guessed:
            _cleared[_kind_key(route, request)] = math.inf
        for concession in (*self._named, *self._guessed):
            key = _schema_key(route, request) if concession is _SCHEMA else _model_key(route)
            until = math.inf if concession in self._named else time.monotonic() + _GUESS_SECONDS
            others = [entry for entry in _learned.get(key, ()) if entry[0] is not concession]
            _learned[key] = [*others, (concession, until)]
        return [concession.note for concession in (*self._named, *self._guessed) if concession.note]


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


def _conceding(route: Route, concessions: list[Concession]) -> Route:
    changes = {name: value for concession in concessions for name, value in concession.quirks.items()}
    return route._replace(quirks=route.quirks._replace(**changes)) if changes else route


def _is_refusal(error: ProviderError) -> bool:
    """Of the request's form, that is: not of its size, and not of its address or model."""
    return type(error) is RequestRejected and error.status in (400, 415, 422, 500, None)


def _blames_the_user(message: str, request: Request) -> bool:
    """Whether the refusal is of the prompt's content, or names a setting that the user chose."""
    settings = {
        "temperature": request.temperature,
        "effort": request.effort,
        "max_tokens": request.max_tokens,
    }
    chosen = [*request.params, *(name for name, value in settings.items() if value is not None)]
    named = (rf"(?<![a-z]){re.escape(name.lower())}\b" for name in chosen)
    return re.search("|".join([_ABOUT_CONTENT, *named]), message) is not None


def _model_key(route: Route) -> Hashable:
    return route.base_url, route.wire, route.model


def _schema_key(route: Route, request: Request) -> Hashable:
    return _model_key(route), request.schema and hash(to_bytes(request.schema)), bool(request.tools)


def _kind_key(route: Route, request: Request) -> Hashable:
    return (
        _schema_key(route, request),
        request.cache,
        request.effort,
        request.web,
        bool(request.system),
        bool(request.chat),
    )
