"""The headers that every request to a provider carries, model lists included."""

import functools
import hashlib

from nbprovider.providers import secrets
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import Route
from nbprovider.redaction import secret_in_header
from nbprovider.wire.encoding import session_id

_CLIENT_DEFAULTS = ("accept", "accept-encoding", "connection", "user-agent")


def provider_headers(route: Route, chat: str | None = None) -> dict[str, str]:
    headers = extra_headers(route.provider)
    if name := route.quirks.session_header:
        headers.setdefault(name, session_id(chat))
    return headers


def extra_headers(provider: Provider) -> dict[str, str]:
    """The catalog's and the block's, with `secret:NAME` values resolved."""
    headers = dict(provider.profile.headers)
    for name, value in provider.headers.items():
        scheme, prefix, secret = value.partition(secrets.PREFIX)
        headers[name] = scheme + secrets.referenced(provider.name, secret).value if prefix else value
    return headers


def routing_digest(provider: Provider) -> str:
    """Of all that each request carries, credentials aside, since a gateway may pick the model by it."""
    sent = [*provider.headers.items(), *provider.environment_headers.items()]
    if query := provider.full_address.plain_query:
        sent.append(("?", query))
    if (client := provider.http_client) is not None:
        # A client's hooks or `auth` may send a request elsewhere.
        sent += [("client", ""), *client.params.multi_items()]
        sent += [(name, value) for name, value in client.headers.items() if name not in _CLIENT_DEFAULTS]
    return _digest(tuple(sent))


@functools.lru_cache(maxsize=64)
def _digest(headers: tuple[tuple[str, str], ...]) -> str:
    routing = sorted(
        f"{name}: {value}"
        for name, value in headers
        if name != "authorization" and secrets.PREFIX not in value and not secret_in_header(name, value)
    )
    return hashlib.sha256("\n".join(routing).encode()).hexdigest()[:16] if routing else ""
