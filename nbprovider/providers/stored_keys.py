"""Which stored secrets belong to which provider."""

from nbprovider.providers import secrets
from nbprovider.providers.config import Config
from nbprovider.providers.provider import SECRET_PREFIX, Provider

KEY_SUFFIX = ".api_key"


def new_key_name(config: Config, provider: Provider) -> str:
    """Where a new key goes: never over a secret that another provider would then send."""
    name, taken = provider.key_name, _used_by_others(config, provider)
    while name in taken:
        name = f"{name.removesuffix(KEY_SUFFIX)}_{KEY_SUFFIX}"
    return name


def own_keys(config: Config, provider: Provider) -> list[str]:
    """The names of the stored keys that only this provider uses."""
    names = {provider.key_name, _named_in(provider.api_key)} - _used_by_others(config, provider)
    return [name for name in sorted(names) if secrets.place_of(name)]


def _used_by_others(config: Config, provider: Provider) -> set[str]:
    others = [other for other in config.providers() if other.name != provider.name]
    referenced = {_named_in(text) for other in others for text in (other.api_key, *other.headers.values())}
    return referenced | {other.key_name for other in others if other.is_built_in}


def _named_in(text: str) -> str:
    return text.partition(SECRET_PREFIX)[2].strip()
