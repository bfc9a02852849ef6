"""Listing a provider's models, with the same credentials as inference and a shorter timeout."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlencode

from nbprovider.errors import AuthenticationFailed, Unreachable, UnreadableResponse
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.auth.select import aws_credential, credential_for
from nbprovider.providers.config import Config
from nbprovider.providers.headers import provider_headers
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import Route, route_for
from nbprovider.runtime.http import HttpRequest, fetch
from nbprovider.wire.encoding import to_bytes
from nbprovider.wire.failures import classify, readable
from nbprovider.wire.ollama_chat import server_root

TOTAL_SECONDS = 30.0
_MAX_PAGES = 100
# The backend hides models that are newer than the version that a client states.
_CLIENT_VERSION = "99.0.0"

Get = Callable[..., Awaitable[Any]]


async def list_models(config: Config, provider: Provider) -> list[str]:
    """Sorted ids. With `discover_models = false`, only those that the block names."""
    kind = provider.profile.discovery
    if not provider.discover_models or kind == "none":
        return sorted({provider.default_model, *provider.model_transports} - {""})
    seconds = min(provider.timeout, TOTAL_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            ids = await _LISTERS[kind](config, provider, _getter(config, provider, seconds))
            return sorted({cleaned for model in ids if (cleaned := model.strip()) and cleaned.isprintable()})
    except TimeoutError:
        cause = f"the model list took over {seconds:g} s"
        raise Unreachable(provider.name, None, cause, "Try again, or type the model's id.") from None
    except (AttributeError, LookupError, TypeError):
        remedy = "Check `base_url`. Any model id can be typed without a list."
        raise UnreadableResponse(provider.name, None, "the model list has an unknown shape", remedy) from None


async def sees_images(route: Route, credential: Credential) -> bool:
    """Asks Ollama, which would otherwise drop an image for a text model without a word."""
    request = HttpRequest("POST", f"{server_root(route.base_url)}/api/show", provider_headers(route))
    request.body = to_bytes({"model": route.model})
    await credential.authorize(request)
    document = (await fetch(request, route.provider.name, TOTAL_SECONDS)).json()
    # For an unknown model, the chat request that follows gives the better error.
    return not isinstance(document, dict) or "vision" in document.get("capabilities", ["vision"])


def _getter(config: Config, provider: Provider, seconds: float) -> Get:
    async def get(url: str, **query: Any) -> Any:
        route = route_for(provider, provider.default_model or "any")
        wire = provider.transport or provider.profile.wire
        credential = credential_for(config, provider, wire)
        await credential.check()
        headers = provider_headers(route)
        if wire == "anthropic_messages":
            headers.setdefault("anthropic-version", route.quirks.messages_version)
        address = f"{url}?{urlencode(query)}" if query else url
        for may_renew in (True, False):
            request = HttpRequest("GET", address, dict(headers))
            await credential.authorize(request)
            response = await fetch(request, provider.name, seconds)
            if not (response.status == 401 and may_renew and await credential.renew(request)):
                break
        text = response.body.decode(errors="replace")
        if response.status != 200:
            raise classify(provider, response.status, response.headers, text)
        if (document := response.json()) is None:
            cause = f"the model list is not JSON: {readable(text)}"
            raise UnreadableResponse(provider.name, None, cause, "Check `base_url`.")
        return document

    return get


async def _models(config: Config, provider: Provider, get: Get) -> list[str]:
    if provider.transport == "anthropic_messages":
        return await _paged(config, provider, get)
    document = await get(f"{provider.address_for('models')}/models")
    entries = document if isinstance(document, list) else document["data"] or ()
    return [entry["id"].removeprefix("models/") for entry in entries]


async def _paged(config: Config, provider: Provider, get: Get) -> list[str]:
    url = f"{provider.address_for('models').removesuffix('/v1')}/v1/models"
    ids: list[str] = []
    cursor: dict[str, str] = {}
    for _ in range(_MAX_PAGES):
        page = await get(url, limit=1000, **cursor)
        ids += [entry["id"] for entry in page["data"] if entry.get("lifecycle") != "retired"]
        if not page.get("has_more"):
            break
        cursor = {"after_id": page["last_id"]}
    return ids


async def _slugs(config: Config, provider: Provider, get: Get) -> list[str]:
    document = await get(f"{provider.address}/models", client_version=_CLIENT_VERSION)
    return [entry["slug"] for entry in document["models"] if entry.get("visibility", "list") == "list"]


async def _tags(config: Config, provider: Provider, get: Get) -> list[str]:
    document = await get(f"{server_root(provider.address)}/api/tags")
    return [entry["name"] for entry in document["models"] or ()]


async def _local(config: Config, provider: Provider, get: Get) -> list[str]:
    from nbprovider.providers.embedded.models import DEFAULT_MODEL, downloaded_models

    return [DEFAULT_MODEL, *await asyncio.to_thread(downloaded_models)]


async def _aws(config: Config, provider: Provider, get: Get) -> list[str]:
    """Active on-demand text models, and the inference profiles of text models. Either list may be denied."""
    root = provider.address or await aws_credential(config, provider).endpoint("bedrock")
    denied = None
    text_models = None
    ids = []
    try:
        summaries = (await get(f"{root}/foundation-models", byOutputModality="TEXT"))["modelSummaries"]
        text_models = {
            entry["modelId"]: entry.get("inferenceTypesSupported", ())
            for entry in summaries
            if entry.get("modelLifecycle", {}).get("status", "ACTIVE") == "ACTIVE"
            and "TEXT" in entry.get("outputModalities", ["TEXT"])
        }
        ids = [model for model, ways in text_models.items() if "ON_DEMAND" in ways]
    except AuthenticationFailed as error:
        denied = error
    try:
        for profile in await _inference_profiles(root, get):
            models = {model["modelArn"].partition("foundation-model/")[2] for model in profile["models"]}
            if profile["status"] == "ACTIVE" and (text_models is None or models & text_models.keys()):
                application = profile.get("type") == "APPLICATION"
                ids.append(profile["inferenceProfileArn" if application else "inferenceProfileId"])
    except AuthenticationFailed:
        if denied:
            raise
    return [model for model in ids if "embed" not in model]


async def _inference_profiles(root: str, get: Get) -> list[Any]:
    profiles = []
    cursor: dict[str, str] = {}
    for _ in range(_MAX_PAGES):
        page = await get(f"{root}/inference-profiles", maxResults=1000, **cursor)
        profiles += page["inferenceProfileSummaries"]
        if not page.get("nextToken"):
            break
        cursor = {"nextToken": page["nextToken"]}
    return profiles


_LISTERS = {"models": _models, "paged": _paged, "slugs": _slugs, "tags": _tags, "local": _local, "aws": _aws}
