"""From a settled request to the HTTP request that carries it."""

from nbprovider.providers.headers import provider_headers
from nbprovider.providers.routes import Route
from nbprovider.request import Request
from nbprovider.runtime.http import HttpRequest
from nbprovider.wire.encoding import merged, to_bytes
from nbprovider.wire.wires import wire_named


def http_request(request: Request, route: Route) -> HttpRequest:
    """Not yet authorised. The request's history must be adapted."""
    stream = route.provider.stream or route.quirks.stream_only
    url, body, headers, params = wire_named(route.wire).encode(request, route, stream)
    headers["content-type"] = "application/json"
    if route.quirks.stream_only:
        headers["accept"] = "text/event-stream"
    own = provider_headers(route, request.chat)
    if "anthropic-beta" in headers.keys() & own.keys():
        own["anthropic-beta"] += "," + headers["anthropic-beta"]
    return HttpRequest("POST", url, headers | own, to_bytes(merged(body, params or request.params)))
