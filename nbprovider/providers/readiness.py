"""Whether a provider could answer, judged without the network."""

import importlib.util
import os
import re
from pathlib import Path
from typing import NamedTuple

from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.providers import secrets
from nbprovider.providers.auth.keys import extra_headers, find_key
from nbprovider.providers.catalog import STARTERS
from nbprovider.providers.config import Config
from nbprovider.providers.embedded.models import DEFAULT_MODEL, FALLBACK_MODEL, model_file
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import Route, active_id
from nbprovider.report import Chip

READY = Chip("ready", "good")
NO_KEY = "no key"
_AWS_VARIABLES = ("AWS_PROFILE", "AWS_ACCESS_KEY_ID")


class Readiness(NamedTuple):
    """`chip` is `ready` or the one missing step. `detail` is where the credential is, or what is wrong."""

    chip: Chip
    detail: str = ""
    # Whether it is worth asking for its models.
    usable: bool = False


def readiness(config: Config, provider: Provider) -> Readiness:
    """May wait for the keyring."""
    try:
        extra_headers(provider)
        found = _CHECKS.get(provider.profile.auth, _keyed)(config, provider)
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


def must_download(route: Route) -> bool:
    if route.provider.profile.auth != "in_process":
        return False
    try:
        return not model_file(route.model or DEFAULT_MODEL).exists()
    except ConfigError:
        return False


def with_tilde(text: str) -> str:
    """Outputs get shared, and the home folder's path names the user."""
    # Unlike pathlib's, this expanduser does not raise where there is no home folder.
    home = Path(os.path.expanduser("~"))  # noqa: PTH111
    return re.sub(rf"(?<![\w/\\]){re.escape(str(home))}(?=[/\\])", "~", text) if home.name else text


def destination(provider: Provider) -> str:
    """Where its prompts go."""
    if provider.profile.auth == "in_process":
        return "this machine"
    try:
        address = provider.address
    except ConfigError:
        return ""
    if provider.profile.auth == "aws" and not address:
        overrides = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
        return next(filter(None, map(os.environ.get, overrides)), f"AWS, region {provider.region}")
    return address


def _keyed(config: Config, provider: Provider) -> Readiness:
    if not provider.address:
        return Readiness(Chip("needs an address", "warn"))
    key = find_key(config, provider)
    if key and provider.plaintext_key:
        detail = f"key in {key.source}: the file is read-only, or the key could not be stored"
        return Readiness(READY, detail, usable=True)
    if key:
        return Readiness(READY, f"key from {key.source}", usable=True)
    if provider.profile.auth == "key":
        return Readiness(Chip("needs a key", "warn"))
    if provider.name in config.blocks:
        return Readiness(READY, NO_KEY, usable=True)
    return Readiness(Chip("no key needed"), NO_KEY, usable=True)


def _signed_in(config: Config, provider: Provider) -> Readiness:
    from nbprovider.providers.auth.chatgpt import signed_in_as
    from nbprovider.providers.auth.chatgpt_tokens import secret_name

    if signed_in_as(provider.name) is None:
        return Readiness(Chip("needs sign-in", "warn"))
    return Readiness(READY, f"sign-in from {secrets.place_of(secret_name(provider.name))}", usable=True)


def _aws(config: Config, provider: Provider) -> Readiness:
    key = find_key(config, provider)
    if key and not (provider.aws_profile and key.source in provider.profile.key_env):
        return Readiness(READY, f"key from {key.source}", usable=True)
    profile = provider.aws_profile or os.environ.get("AWS_PROFILE")
    if provider.name in config.blocks or any(map(os.environ.get, _AWS_VARIABLES)):
        source = f"AWS profile {profile}" if profile else "the AWS credential chain"
        return Readiness(Chip("uses AWS login"), source, usable=True)
    return Readiness(Chip("needs AWS login", "warn"))


def _embedded(config: Config, provider: Provider) -> Readiness:
    if importlib.util.find_spec("xllamacpp") is None:
        step = 'run `pip install ".[embedded]"` in the nbprovider checkout, with the Python of this kernel'
        return Readiness(Chip("needs installing", "warn"), step)
    models = [provider.model] if provider.model else [DEFAULT_MODEL, FALLBACK_MODEL]
    if any(model_file(model).exists() for model in models):
        return Readiness(READY, NO_KEY, usable=True)
    return Readiness(Chip("needs a download"), NO_KEY, usable=True)


_CHECKS = {"oauth": _signed_in, "aws": _aws, "in_process": _embedded}
