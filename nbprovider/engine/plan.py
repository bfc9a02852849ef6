"""A request made ready for one model, and not sent. It can be shown, priced or sent."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nbprovider.costs.prices import Estimate, estimate
from nbprovider.engine import concessions
from nbprovider.engine.attachments import with_pdfs_as_text
from nbprovider.engine.repeats import without_repeats
from nbprovider.errors import ContextOverflow, InputError
from nbprovider.messages import Message
from nbprovider.providers.headers import provider_headers
from nbprovider.providers.routes import Route, route_for_search
from nbprovider.providers.settling import settle
from nbprovider.request import Request
from nbprovider.runtime.http import HttpRequest
from nbprovider.wire.encoding import merged, to_bytes
from nbprovider.wire.failures import SEND_LESS
from nbprovider.wire.history import adapt_history
from nbprovider.wire.tokens import estimate_input
from nbprovider.wire.wires import wire_named

# Our token count is a guess, so only a prompt that is far too long is refused unsent.
WINDOW_MARGIN = 1.5
# A flex request may wait this long in the provider's queue, in silence.
_FLEX_SECONDS = 900.0
_CHOICE_COUNTS = ("n", "candidateCount", "candidate_count")


class Plan(NamedTuple):
    route: Route
    # With the provider's saved settings filled in, and a history that this model accepts.
    request: Request
    # The digest that the answer's origin must record.
    prefix: str
    # How it differs from what was asked, for the user.
    notes: tuple[str, ...] = ()

    @property
    def quote(self) -> Estimate:
        return estimate(self.request, self.route)

    def http_request(self) -> HttpRequest:
        """Not yet authorised."""
        route, request = self.route, self.request
        stream = (route.provider.stream and route.quirks.streams) or route.quirks.stream_only
        url, body, headers, params = wire_named(route.wire).encode(request, route, stream)
        headers["content-type"] = "application/json"
        if route.quirks.stream_only:
            headers["accept"] = "text/event-stream"
        own = provider_headers(route, request.chat)
        # A header that lists features is added to, not replaced.
        for name in headers.keys() & own.keys():
            if name.endswith("-beta"):
                own[name] += "," + headers[name]
        return HttpRequest("POST", url, headers | own, to_bytes(merged(body, params or request.params)))


def prepare(request: Request, route: Route) -> Plan:
    """Raises if this model cannot take the request. Needs no credentials, and does no I/O."""
    _refuse_several_choices(request.params)
    route = concessions.as_learned(route, request)
    request = settle(without_repeats(request), route)
    if request.tier == "flex" and route.provider.timeout < _FLEX_SECONDS:
        route = route._replace(provider=route.provider._replace(timeout=_FLEX_SECONDS))
    notes: tuple[str, ...] = ()
    if not route.quirks.documents and any(message.attachments for message in request.messages):
        messages, notes = with_pdfs_as_text(request.messages)
        request = replace(request, messages=messages)
    if request.web:
        route = route_for_search(route)
    if request.schema and (request.tools or request.web) and not route.quirks.schema_with_tools:
        # The prompt states the schema too, and the answer is checked here.
        request = replace(request, schema=None)
    if request.system and not route.quirks.system_role:
        request = replace(request, system=None, messages=(Message.user(request.system), *request.messages))
    messages, prefix = adapt_history(request, route)
    if messages != request.messages:
        request = replace(request, messages=messages)
    window = route.provider.context_window
    if window and (tokens := estimate_input(request)) > window * WINDOW_MARGIN:
        raise ContextOverflow(
            route.provider.name,
            None,
            f"the prompt is about {tokens:,} tokens, and `context_window` is {window:,}; nothing was sent",
            SEND_LESS,
        )
    return Plan(route, request, prefix, notes)


def _refuse_several_choices(params: Mapping[str, Any]) -> None:
    for name, value in params.items():
        if name in _CHOICE_COUNTS and value not in (None, 1):
            raise InputError(
                f"`{name}` asks for several answers at once, and a reply holds one.",
                "Leave it out. For several answers, use --vs, or --each with --repeat.",
            )
        if name in ("generationConfig", "generation_config") and isinstance(value, dict):
            _refuse_several_choices(value)
