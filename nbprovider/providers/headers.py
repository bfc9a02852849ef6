"""The headers that every request to a provider carries, model lists included."""

import hashlib
import os

from nbprovider.providers.auth.keys import extra_headers
from nbprovider.providers.routes import Route
from nbprovider.wire.encoding import to_bytes

_PROCESS = os.urandom(16)


def provider_headers(route: Route, chat: str | None = None) -> dict[str, str]:
    headers = extra_headers(route.provider)
    if name := route.quirks.session_header:
        session = hashlib.sha256(_PROCESS + to_bytes(chat)).hexdigest()[:32]
        headers.setdefault(name, f"nbprovider-{session}")
    return headers
