"""What a company's gateway asks of each request, besides the provider's own credential."""

import base64
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from nbprovider import redaction
from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.provider import Provider
from nbprovider.runtime.http import HttpRequest, add_query


@dataclass(slots=True)
class _GatewayCredential:
    """Secrets are added only as a request is authorised, so that nothing earlier can show or store them."""

    inner: Credential
    query: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    client: Any = field(repr=False)

    async def check(self) -> None:
        await self.inner.check()

    async def authorize(self, request: HttpRequest) -> None:
        request.url, request.client = add_query(request.url, self.query), self.client
        for name, value in self.headers.items():
            # A header that lists features is added to.
            if request.headers.setdefault(name, value) != value and name.endswith("-beta"):
                request.headers[name] += f",{value}"
        await self.inner.authorize(request)

    async def renew(self, rejected: HttpRequest) -> bool:
        return await self.inner.renew(rejected)


def through_gateway(provider: Provider, credential: Credential) -> Credential:
    """Adds the address's query and password, the environment's headers, and the user's HTTP client."""
    address, headers, client = provider.full_address, provider.environment_headers, provider.http_client
    if not (address.login or address.query or headers) and client is None:
        return credential
    if client is not None and client.base_url.host not in ("", urlsplit(address.url).hostname):
        raise ConfigError(
            f"The HTTP client's `base_url` is at {client.base_url.host}, and `{provider.name}` is not. "
            "Nothing was sent.",
            f"Give the provider that address with `%llm set {provider.name} base_url=URL`.",
        )

    def stored(part: str, value: str) -> str:
        return secrets.referenced(provider.name, value).value if value.startswith(secrets.PREFIX) else value

    address = address.with_secrets(stored)
    address.remember_secrets()
    if address.login:
        login = address.login if ":" in address.login else f"{address.login}:"
        redaction.remember(token := base64.b64encode(unquote_to_bytes(login)).decode())
        headers = {"authorization": f"Basic {token}"} | headers
    return _GatewayCredential(credential, address.query, headers, client)
