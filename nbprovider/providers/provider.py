"""A provider as the user has it: a catalog row, plus whatever a block of config.toml says."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nbprovider.errors import ConfigError
from nbprovider.providers.catalog import PROFILES, Profile
from nbprovider.request import CachePolicy
from nbprovider.wire.target import WireName

SECRET_PREFIX = "secret:"
DEFAULT_AWS_REGION = "us-east-1"
_ENDPOINT = re.compile(r"(/chat/completions|/responses|/messages|/models|/api/chat|/api/tags)?/*$")
_PLACEHOLDER = re.compile(r"your[-_ ].*|<.*>|.*\.\.\.|change[-_]?me|", re.IGNORECASE)


class Provider(NamedTuple):
    """The fields are the keys of a `[[provider]]` block."""

    name: str
    type: str
    base_url: str = ""
    api_key: str = ""
    api_key_env: str = ""
    model: str = ""
    transport: WireName | None = None
    model_transports: Mapping[str, WireName] = {}
    stream: bool = True
    fast_mode: bool = False
    effort: str | None = None
    cache: CachePolicy | None = None
    max_tokens: int | None = None
    context_window: int | None = None
    supports_vision: bool | None = None
    discover_models: bool = True
    headers: Mapping[str, str] = {}
    timeout: float = 300.0
    aws_profile: str = ""
    aws_region: str = ""
    login_url: str = ""
    # Model id, or "*", to US dollars per million tokens: input, output, cached_input, cache_write.
    prices: Mapping[str, Mapping[str, float]] = {}
    quirks: Mapping[str, Any] = {}

    def __repr__(self) -> str:
        return f"Provider({self.name!r}, type={self.type!r})"

    @property
    def profile(self) -> Profile:
        return PROFILES[self.type]

    @property
    def default_model(self) -> str:
        return self.model or self.profile.default_model

    @property
    def address(self) -> str:
        """The base URL in force, or blank."""
        if self.base_url:
            return self.base_url
        profile = self.profile
        if not (given := profile.base_url_env and os.environ.get(profile.base_url_env, "").strip()):
            return profile.base_url
        if "://" not in given and (port := urlsplit(profile.base_url).port):
            given = f"http://{given}" if re.search(r":\d+", given) else f"http://{given.rstrip('/')}:{port}"
        try:
            return clean_base_url(given)
        except ValueError as problem:
            raise ConfigError(f"{profile.base_url_env} {problem}.", "Correct or unset it.") from None

    def address_for(self, purpose: str) -> str:
        """The base URL for one wire, or for `models`."""
        address = self.address
        ending, replacement = self.profile.paths.get(purpose, ("", ""))
        if address.endswith(ending) and (ending or not address.endswith(replacement)):
            return address.removesuffix(ending) + replacement
        return address

    @property
    def key_name(self) -> str:
        """Where its key is stored. A block that borrows a built-in's name does not share its key."""
        borrowed = self.name in PROFILES and self.name != self.type
        return f"{self.name}-{self.type}.api_key" if borrowed else f"{self.name}.api_key"

    @property
    def plaintext_key(self) -> str:
        """A key written out in config.toml, or blank."""
        is_key = not self.api_key.startswith(SECRET_PREFIX) and not _PLACEHOLDER.fullmatch(self.api_key)
        return self.api_key if is_key else ""

    @property
    def if_credentials_refused(self) -> str:
        if self.profile.auth != "aws":
            return ""
        login = "aws sso login" + (f" --profile {self.aws_profile}" if self.aws_profile else "")
        return f"If the credentials expired, run `{login}`. Otherwise check the IAM policy and model access."

    @property
    def if_model_missing(self) -> str:
        return self.profile.if_model_missing

    @property
    def issuer(self) -> str:
        return self.login_url or self.profile.login_url

    @property
    def region(self) -> str:
        names = ("AWS_REGION", "AWS_DEFAULT_REGION")
        named = self.aws_region or next(filter(None, map(os.environ.get, names)), "")
        return named or _profile_region(self.aws_profile) or DEFAULT_AWS_REGION


def _profile_region(profile: str) -> str:
    """Where AWS's own tools would send the request. A broken file is reported when credentials are read."""
    import configparser

    profile = profile or os.environ.get("AWS_PROFILE") or "default"
    settings = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError, RuntimeError):
        settings.read(Path(os.environ.get("AWS_CONFIG_FILE", "~/.aws/config")).expanduser(), "utf-8")
    region = settings.get(f"profile {profile}", "region", fallback="")
    return region or settings.get(profile, "region", fallback="")


def clean_base_url(text: str) -> str:
    """Drop a trailing slash or endpoint. The ValueError completes a sentence and quotes nothing."""
    text = text.strip()
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", text):
        raise ValueError("must be an address that starts with http:// or https://")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("must hold no user name, `?` or `#`; a key belongs in `api_key`")
    return f"{parts.scheme}://{parts.netloc}{_ENDPOINT.sub('', parts.path, count=1)}"
