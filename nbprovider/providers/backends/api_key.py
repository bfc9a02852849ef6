"""Providers that take an API key. A key goes only to the provider that it was given for."""

import asyncio
import functools
import os
import re
from typing import TYPE_CHECKING, Any

from nbprovider.errors import ProviderNotConfigured
from nbprovider.providers import host_secrets, secrets
from nbprovider.providers.auth.credential import Credential, Key
from nbprovider.providers.backends.base import (
    NO_KEY,
    READY,
    Account,
    Api,
    Backend,
    Field,
    Readiness,
    Settings,
)
from nbprovider.report import Chip

if TYPE_CHECKING:
    from nbprovider.providers.auth.login import Flow

# The vendors' SDKs send these as `Authorization: Bearer`, whichever header a key goes in.
_BEARER_VARIABLE = re.compile(r"\b(ANTHROPIC_AUTH_TOKEN|AZURE_OPENAI_AD_TOKEN)\b")
_WINDOW_FIELDS = (
    *("max_input_tokens", "inputTokenLimit", "max_model_len"),
    *("context_length", "max_context_length", "context_window"),
)


class ApiKey(Backend):
    """`header` carries the key, unless the wire has its own. Blank: `Authorization: Bearer`."""

    takes_key = True
    any_wire = True

    def __init__(
        self, *variables: str, header: str = "", optional: bool = False, if_missing: str = ""
    ) -> None:
        self.variables, self.needs_key = variables, not optional
        self._header, self._if_missing = header, if_missing

    def status(self, config: Settings, provider: Account) -> Readiness:
        if not provider.address:
            return Readiness(Chip("needs an address", "warn"))
        key = self.key(config, provider)
        if key and provider.plaintext_key:
            detail = f"key in {key.source}: the file is read-only, or the key could not be stored"
            return Readiness(READY, detail, usable=True)
        if key:
            return Readiness(READY, f"key from {key.source}", usable=True)
        if self.needs_key and provider.authorized_otherwise:
            return Readiness(READY, "no key: its address, headers or HTTP client sign in", usable=True)
        if self.needs_key:
            return Readiness(Chip("needs a key", "warn"))
        return Readiness(READY if provider.name in config.blocks else Chip("no key needed"), NO_KEY, True)

    def credential(self, config: Settings, provider: Account, key_header: str = "") -> Credential:
        if not provider.address:
            raise ProviderNotConfigured(
                provider.name,
                f"`{provider.name}` has no address.",
                f"Add one with `%llm setup`, or as `base_url` in a [[provider]] block of {config.path}.",
            )
        from_host = host_secrets.ask(self._lacking_variables(config, provider))
        if from_host and provider.api_key_env:
            raise _unset(provider, from_host)
        key = self.key(config, provider)
        if key is None and self.needs_key and not provider.authorized_otherwise:
            variables = " or ".join(self.variables)
            raise ProviderNotConfigured(
                provider.name,
                self._if_missing or f"{provider.service} API key missing.",
                f"{from_host} Or run `%llm login {provider.name}`."
                if from_host
                else f"Run `%llm login {provider.name}`, or set {variables} before starting the kernel.",
            )
        is_token = key is not None and _BEARER_VARIABLE.search(key.source)
        return host_secrets.AskedAgainIfRefused(key, "" if is_token else key_header or self._header)

    def key(self, config: Settings, provider: Account) -> Key | None:
        """The block's key, else its variable, else the key that `login` stored, else the type's variable."""
        if provider.api_key.startswith(secrets.PREFIX):
            secret = secrets.referenced(provider.name, provider.api_key)
            return _key(secret.value, secret.place)
        if provider.plaintext_key:
            return _key(provider.plaintext_key, f"{config.path}, in plain text")
        if provider.api_key_env:
            if key := _from_environment(provider.api_key_env):
                return key
            raise _unset(provider, f"Set it before starting the kernel, or run `%llm login {provider.name}`.")
        # Any other block must name its secret, so that a new block never inherits an old one's key.
        if provider.is_built_in and (stored := secrets.read(provider.key_name)):
            return _key(stored.value, stored.place)
        return next(filter(None, map(_from_environment, self._variables_for(config, provider))), None)

    async def models(self, config: Settings, provider: Account, api: Api) -> list[str]:
        return list(await _listing(provider, api))

    async def window(self, provider: Account, model: str, api: Api) -> object:
        listing = await _listing(provider, api)
        # llama.cpp answers to any name, and lists the one model that it has loaded.
        if len(listing) == 1 and (loaded := next(iter(listing.values())).get("meta")):
            return loaded["n_ctx"]
        return next(filter(None, map(listing[model].get, _WINDOW_FIELDS)), None)

    def summary(self) -> str:
        variables = " or ".join(f"`{name}`" for name in self.variables)
        if self.needs_key:
            return f"{variables}, or a browser sign-in" if self.issuer else variables
        return f"optional: {variables}" if variables else "none"

    def fields(self, provider: Account, default_address: str) -> list[Field]:
        hosted = self.needs_key and default_address
        return [] if hosted else [Field("base_url", "Base URL", default_address or "https://…")]

    def caption(self, provider: Account, state: Readiness) -> str:
        if not self.needs_key:
            return super().caption(provider, state)
        name, host = self.variables[0], host_secrets.host()
        hint = (
            f"Or keep `{name}` in {host}'s secrets: it is read on first use." if host else f"Or set `{name}`."
        )
        return super().caption(provider, state) or hint

    def _lacking_variables(self, config: Settings, provider: Account) -> tuple[str, ...]:
        """Those that the notebook's host should be asked for, as the provider has no key without them."""
        if not host_secrets.host() or provider.api_key.startswith(secrets.PREFIX) or provider.plaintext_key:
            return ()
        if provider.api_key_env:
            return () if _from_environment(provider.api_key_env) else (provider.api_key_env,)
        lacks_key = self.needs_key and self.key(config, provider) is None
        return self._variables_for(config, provider) if lacks_key else ()

    def _variables_for(self, config: Settings, provider: Account) -> tuple[str, ...]:
        return self.variables


class CustomEndpoint(ApiKey):
    def _variables_for(self, config: Settings, provider: Account) -> tuple[str, ...]:
        """Its variable names no host, so it serves only where one endpoint can be meant."""
        several = sum(block.type == provider.type for block in config.blocks.values()) > 1
        return () if several and provider.name != provider.type else self.variables


class Azure(ApiKey):
    def _variables_for(self, config: Settings, provider: Account) -> tuple[str, ...]:
        """People are told of the key first, but Azure's SDK prefers the token."""
        return self.variables[::-1]


class OpenRouter(ApiKey):
    issuer = "https://openrouter.ai"

    def login(self, provider: Account, owner: str, device: bool) -> "Flow":
        from nbprovider.providers.auth import oauth, openrouter

        issuer = oauth.Issuer(owner, provider.login_url or self.issuer)
        return functools.partial(openrouter.sign_in, issuer, device)


class OpenCode(ApiKey):
    detectable = True

    async def describe(self, config: Settings, provider: Account, api: Api) -> str:
        from nbprovider.providers.auth.opencode import detect

        remedy = "To chat, add an OpenCode Go key with `%llm login opencode` or OPENCODE_API_KEY."
        return f"{await asyncio.to_thread(detect)} {remedy}"


async def _listing(provider: Account, api: Api) -> dict[str, Any]:
    """Each model's entry, by its id."""
    if provider.wire == "gemini_content":
        return await _generating_models(provider, api)
    root, query = provider.address_for("models"), dict[str, object]()
    if provider.wire == "anthropic_messages":
        root, query = f"{root.removesuffix('/v1')}/v1", {"limit": 1000}
    entries: list[Any] = []
    while True:
        page = await api(f"{root}/models", **query)
        page = {"data": page} if isinstance(page, list) else page
        entries += page["data"] or ()
        if not page.get("has_more") or page.get("last_id") == query.get("after_id"):
            break
        query["after_id"] = page["last_id"]
    return {
        entry["id"].removeprefix("models/"): entry for entry in entries if entry.get("lifecycle") != "retired"
    }


async def _generating_models(provider: Account, api: Api) -> dict[str, Any]:
    from nbprovider.wire.gemini_content import models_url

    url, cursor = models_url(provider.address_for(provider.wire)), dict[str, str]()
    entries: list[Any] = []
    while True:
        page = await api(url, pageSize=1000, **cursor)
        entries += page["models"]
        if (token := page.get("nextPageToken")) in (None, "", cursor.get("pageToken")):
            break
        cursor = {"pageToken": token}
    return {
        entry["name"].removeprefix("models/"): entry
        for entry in entries
        if "generateContent" in entry.get("supportedGenerationMethods", ["generateContent"])
    }


def _from_environment(name: str) -> Key | None:
    value = os.environ.get(name, "")
    return _key(value, name) if value.strip() else host_secrets.known(name)


def _unset(provider: Account, remedy: str) -> ProviderNotConfigured:
    cause = f"`{provider.name}` takes its key from {provider.api_key_env}, which is not set."
    return ProviderNotConfigured(provider.name, cause, remedy)


def _key(text: str, source: str) -> Key:
    return Key(secrets.clean_key(text, source), source)
