"""The headers that every request to a provider carries, model lists included."""

import functools
import hashlib
import os

from nbprovider.providers import secrets
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import Route
from nbprovider.redaction import secret_in_header

_PROCESS = os.urandom(16)


def provider_headers(route: Route, chat: str | None = None) -> dict[str, str]:
    headers = extra_headers(route.provider)
    if name := route.quirks.session_header:
        session = hashlib.sha256(_PROCESS + repr(chat).encode()).hexdigest()[:32]
        headers.setdefault(name, f"nbprovider-{session}")
    return headers


def extra_headers(provider: Provider) -> dict[str, str]:
    """The catalog's and the block's, with `secret:NAME` values resolved."""
    headers = dict(provider.profile.headers)
    for name, value in provider.headers.items():
        scheme, prefix, secret = value.partition(secrets.PREFIX)
        headers[name] = scheme + secrets.referenced(provider.name, secret).value if prefix else value
    return headers


def routing_digest(provider: Provider) -> str:
    """Of the block's headers that are not credentials, since a gateway may pick the model by any of them."""
    return _digest(tuple(provider.headers.items()))


@functools.lru_cache(maxsize=64)
def _digest(headers: tuple[tuple[str, str], ...]) -> str:
    routing = sorted(
        f"{name}: {value}"
        for name, value in headers
        if name != "authorization" and secrets.PREFIX not in value and not secret_in_header(name, value)
    )
    return hashlib.sha256("\n".join(routing).encode()).hexdigest()[:16] if routing else ""
