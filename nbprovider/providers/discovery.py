"""Asking a provider about its models, with the same credentials as inference and a shorter timeout."""

import asyncio
from typing import Any
from urllib.parse import urlencode

from nbprovider.errors import NbProviderError, Unreachable, UnreadableResponse
from nbprovider.providers.backends.base import Api
from nbprovider.providers.config import Config
from nbprovider.providers.gateway import through_gateway
from nbprovider.providers.headers import provider_headers
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import Route, route_for
from nbprovider.runtime.fetch import fetch
from nbprovider.runtime.http import HttpRequest
from nbprovider.wire.encoding import to_bytes
from nbprovider.wire.failures import classify, readable
from nbprovider.wire.wires import wire_named

TOTAL_SECONDS = 30.0
_WINDOW_SECONDS = 2.0


async def list_models(config: Config, provider: Provider) -> list[str]:
    """Sorted ids. With `discover_models = false`, only those that the block names."""
    if not provider.discover_models:
        return sorted({provider.default_model, *provider.model_transports} - {""})
    seconds = min(provider.timeout, TOTAL_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            ids = await provider.backend.models(config, provider, api_of(config, provider))
            return sorted({cleaned for model in ids if (cleaned := model.strip()) and cleaned.isprintable()})
    except TimeoutError:
        cause = f"the model list took over {seconds:g} s"
        raise Unreachable(provider.name, None, cause, "Try again, or type the model's id.") from None
    except (AttributeError, LookupError, TypeError):
        remedy = "Check `base_url`. Any model id can be typed without a list."
        raise UnreadableResponse(provider.name, None, "the model list has an unknown shape", remedy) from None


async def served_window(config: Config, route: Route) -> int | None:
    """None unless the server says so at once. A prompt is waiting, and can do without."""
    provider = route.provider
    if not provider.discover_models:
        return None
    try:
        async with asyncio.timeout(_WINDOW_SECONDS):
            stated = await provider.backend.window(provider, route.model, api_of(config, provider))
    except (NbProviderError, TimeoutError, AttributeError, LookupError, TypeError):
        return None
    return stated if type(stated) is int and stated > 0 else None


def api_of(config: Config, provider: Provider) -> Api:
    async def api(url: str, body: object = None, **query: Any) -> Any:
        route, access = route_for(provider, provider.default_model or "any"), wire_named(provider.wire).ACCESS
        credential = through_gateway(
            provider, provider.backend.credential(config, provider, access.key_header)
        )
        await credential.check()
        headers = access.listing_headers(route.quirks) | provider_headers(route)
        address = f"{url}?{urlencode(query)}" if query else url
        method, data = ("GET", b"") if body is None else ("POST", to_bytes(body))
        for may_renew in (True, False):
            request = HttpRequest(method, address, dict(headers), data)
            await credential.authorize(request)
            response = await fetch(request, provider.name, TOTAL_SECONDS)
            if not (response.status == 401 and may_renew and await credential.renew(request)):
                break
        text = response.body.decode(errors="replace")
        if response.status != 200:
            raise classify(provider, response.status, response.headers, text)
        if (document := response.json()) is None:
            cause = f"the model list is not JSON: {readable(text)}"
            raise UnreadableResponse(provider.name, None, cause, "Check `base_url`.")
        return document

    return api
