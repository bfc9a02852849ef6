"""Which stored secrets belong to which provider."""

import re
from collections.abc import Iterable

from nbprovider.providers import secrets
from nbprovider.providers.config import Config
from nbprovider.providers.provider import Provider

KEY_SUFFIX = ".api_key"


def new_key_name(config: Config, provider: Provider) -> str:
    """Where a new key goes: never over a secret that another provider would then send."""
    name, taken = provider.key_name, _used_by_others(config, provider)
    while name in taken:
        name = f"{name.removesuffix(KEY_SUFFIX)}_{KEY_SUFFIX}"
    return name


def header_key_name(provider: Provider, header: str) -> str:
    """Where a key that was written in that header is sealed."""
    return f"{provider.name}.{header[:50]}.header"


def address_key_name(provider: Provider, part: str) -> str:
    """Where a password or key that was written in that part of `base_url` is sealed."""
    return f"{provider.name}.{re.sub('[^A-Za-z0-9_-]', '_', part[:50])}.address"


def own_keys(config: Config, provider: Provider, *, in_headers: bool = False) -> list[str]:
    """The names of the stored keys that only this provider uses."""
    names = {provider.key_name, _named_in(provider.api_key)}
    if in_headers:
        names |= {header_key_name(provider, header) for header in provider.headers}
        names |= {address_key_name(provider, part) for part in provider.written_address.secrets}
    return [name for name in sorted(names - _used_by_others(config, provider)) if secrets.place_of(name)]


def referenced_by(providers: Iterable[Provider]) -> set[str]:
    return {
        _named_in(text)
        for each in providers
        for text in (each.api_key, *each.headers.values(), *each.written_address.secrets.values())
    }


def _used_by_others(config: Config, provider: Provider) -> set[str]:
    others = [other for other in config.providers() if other.name != provider.name]
    return referenced_by(others) | {other.key_name for other in others if other.is_built_in}


def _named_in(text: str) -> str:
    return text.partition(secrets.PREFIX)[2].strip()
