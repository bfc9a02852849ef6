"""Finding a provider's API key. A key goes only to the provider that it was given for."""

import contextlib
import os
from dataclasses import dataclass, field

from nbprovider import redaction
from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.providers import secrets
from nbprovider.providers.catalog import CUSTOM, PROFILES
from nbprovider.providers.config import Config
from nbprovider.providers.provider import SECRET_PREFIX, Provider
from nbprovider.runtime.http import HttpRequest


@dataclass(slots=True)
class Key:
    value: str = field(repr=False)
    source: str


@dataclass(slots=True)
class KeyCredential:
    """A blank `header` means `Authorization: Bearer`. With no key, no header is sent."""

    key: Key | None
    header: str = ""

    async def check(self) -> None:
        """The key was found when this was made."""

    async def authorize(self, request: HttpRequest) -> None:
        if self.key and self.header:
            request.headers.setdefault(self.header, self.key.value)
        elif self.key:
            request.headers.setdefault("authorization", f"Bearer {self.key.value}")

    async def renew(self, rejected: HttpRequest) -> bool:
        return False


def find_key(config: Config, provider: Provider) -> Key | None:
    """The block's key, else its variable, else the key that `login` stored, else the type's variable."""
    if provider.api_key.startswith(SECRET_PREFIX):
        return _referenced(provider, provider.api_key)
    if provider.api_key and provider.plaintext_key:
        return _key(provider.plaintext_key, f"{config.path}, in plain text")
    if provider.api_key_env:
        if key := _from_environment(provider.api_key_env):
            return key
        raise ProviderNotConfigured(
            provider.name,
            f"`{provider.name}` takes its key from {provider.api_key_env}, which is not set.",
            f"Set it before starting the kernel, or run `%llm login {provider.name}`.",
        )
    # Any other block must name its secret, so that a new block never inherits an old one's key.
    if provider.name == provider.type != CUSTOM and (secret := secrets.read(provider.key_name)):
        return _key(secret.value, secret.place)
    for name in environment_names(config, provider):
        if key := _from_environment(name):
            return key
    return None


def environment_names(config: Config, provider: Provider) -> tuple[str, ...]:
    """The variable of custom endpoints names no host, so it serves only where one endpoint can be meant."""
    if provider.type == CUSTOM != provider.name:
        several = sum(block.type == CUSTOM for block in config.blocks.values()) > 1
        return () if several else provider.profile.key_env
    return provider.profile.key_env


def extra_headers(provider: Provider) -> dict[str, str]:
    """The catalog's and the block's, with `secret:NAME` values resolved."""
    headers = dict(provider.profile.headers)
    for name, value in provider.headers.items():
        scheme, prefix, secret = value.partition(SECRET_PREFIX)
        headers[name] = scheme + _referenced(provider, secret).value if prefix else value
    return headers


def remember_known_keys(config: Config) -> None:
    """Have every key that we can know of masked, in use or not, before notebook content is gathered."""
    variables = [name for profile in PROFILES.values() for name in profile.key_env]
    variables += [block.api_key_env for block in config.blocks.values() if block.api_key_env]
    for name in (
        *variables,
        "ANTHROPIC_AUTH_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "HF_TOKEN",
    ):
        redaction.remember(os.environ.get(name, "").strip())
    # What cannot be read, this process cannot have put in a variable.
    with contextlib.suppress(ConfigError):
        for name in secrets.names():
            with contextlib.suppress(ConfigError):
                _remember_stored(name)


def _remember_stored(name: str) -> None:
    secrets.read(name)
    if name.endswith(".login"):
        from nbprovider.providers.auth.chatgpt import signed_in_as

        # Loading a sign-in makes each of its tokens known.
        signed_in_as(name.removesuffix(".login"))


def _referenced(provider: Provider, reference: str) -> Key:
    name = reference.removeprefix(SECRET_PREFIX).strip()
    secrets.check_name(name)
    if secret := secrets.read(name):
        return _key(secret.value, secret.place)
    raise ProviderNotConfigured(
        provider.name,
        f"`{provider.name}` refers to the secret `{name}`, which is not stored.",
        f"Run `%llm login {provider.name}`, or correct the reference in config.toml.",
    )


def _from_environment(name: str) -> Key | None:
    value = os.environ.get(name)
    return _key(value, name) if value and not value.isspace() else None


def _key(text: str, source: str) -> Key:
    value = secrets.clean_key(text, source)
    redaction.remember(value)
    return Key(value, source)
