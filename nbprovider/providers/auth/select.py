"""Which credential a provider uses."""

import functools
from typing import TYPE_CHECKING

from nbprovider.errors import ProviderNotConfigured
from nbprovider.providers.auth.credential import Credential
from nbprovider.providers.auth.keys import KeyCredential, environment_names, find_key
from nbprovider.providers.config import Config
from nbprovider.providers.provider import Provider

if TYPE_CHECKING:
    from nbprovider.providers.auth.aws import AwsCredential


def credential_for(config: Config, provider: Provider, wire: str = "") -> Credential:
    """Raises `ProviderNotConfigured` if an address or a required key is missing."""
    profile = provider.profile
    if profile.auth == "in_process":
        return KeyCredential(None)
    if profile.auth == "aws":
        return aws_credential(config, provider)
    if profile.auth == "oauth":
        return _signed_in(provider.name, provider.issuer)
    if not provider.address:
        raise ProviderNotConfigured(
            provider.name,
            f"`{provider.name}` has no address.",
            f"Add one with `%llm setup`, or as `base_url` in a [[provider]] block of {config.path}.",
        )
    key = find_key(config, provider)
    if key is None and profile.auth == "key":
        variables = " or ".join(environment_names(config, provider))
        raise ProviderNotConfigured(
            provider.name,
            profile.unconfigured or f"{profile.label} API key missing.",
            f"Run `%llm login {provider.name}`, or set {variables} before starting the kernel.",
        )
    return KeyCredential(key, "x-api-key" if wire == "anthropic_messages" else profile.key_header)


def aws_credential(config: Config, provider: Provider) -> "AwsCredential":
    key = find_key(config, provider)
    # botocore reads AWS_PROFILE itself.
    profile = provider.aws_profile or None
    # A profile named in the block is a choice, which a variable that happens to be set must not undo.
    ambient = key is not None and key.source in provider.profile.key_env and bool(provider.aws_profile)
    return _aws(provider.name, profile, provider.region, key.value if key and not ambient else None)


@functools.lru_cache(maxsize=16)
def _aws(name: str, profile: str | None, region: str, bearer_key: str | None) -> "AwsCredential":
    from nbprovider.providers.auth.aws import AwsCredential

    return AwsCredential(name, profile, region, bearer_key)


def _signed_in(name: str, issuer: str) -> Credential:
    from nbprovider.providers.auth.chatgpt import ChatGptCredential

    return ChatGptCredential(name, issuer)
