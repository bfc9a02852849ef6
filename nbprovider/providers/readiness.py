"""Whether a provider could answer, judged without the network."""

import os
import re
from pathlib import Path

from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.providers.auth.credential import KeyCredential
from nbprovider.providers.backends.base import Readiness
from nbprovider.providers.catalog import STARTERS
from nbprovider.providers.config import Config
from nbprovider.providers.gateway import through_gateway
from nbprovider.providers.headers import extra_headers
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import active_id
from nbprovider.report import Chip


def readiness(config: Config, provider: Provider) -> Readiness:
    """May wait for the keyring."""
    try:
        extra_headers(provider)
        through_gateway(provider, KeyCredential(None))
        found = provider.backend.status(config, provider)
    except ProviderNotConfigured as missing:
        found = Readiness(Chip("needs a key", "warn"), missing.cause)
    except ConfigError as problem:
        found = Readiness(Chip("cannot be used", "bad"), str(problem))
    return found._replace(detail=with_tilde(found.detail))


def offered(config: Config) -> list[Provider]:
    """The Active provider, those with a block, those that are quickest to start with, and the rest."""
    first = (active_provider(config), *config.blocks, *STARTERS)
    return sorted(config.providers(), key=lambda p: first.index(p.name) if p.name in first else len(first))


def active_provider(config: Config) -> str | None:
    try:
        provider = config.provider(active_id(config).partition("/")[0])
    except ConfigError:
        return None
    return provider.name if provider else None


def with_tilde(text: str) -> str:
    """Outputs get shared, and the home folder's path names the user."""
    # Unlike pathlib's, this expanduser does not raise where there is no home folder.
    home = Path(os.path.expanduser("~"))  # noqa: PTH111
    return re.sub(rf"(?<![\w/\\]){re.escape(str(home))}(?=[/\\])", "~", text) if home.name else text


def destination(provider: Provider) -> str:
    """Where its prompts go."""
    try:
        return provider.backend.destination(provider)
    except ConfigError:
        return ""
