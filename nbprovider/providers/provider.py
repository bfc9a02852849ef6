"""A provider as the user has it: a catalog row, plus whatever a block of config.toml says."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
from nbprovider.providers.backends.base import Backend
from nbprovider.providers.catalog import CUSTOM, PROFILES, Profile
from nbprovider.redaction import secret_in_header
from nbprovider.request import CachePolicy
from nbprovider.wire.target import WireName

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
    def backend(self) -> Backend:
        return self.profile.backend

    @property
    def service(self) -> str:
        return self.profile.label

    @property
    def is_custom(self) -> bool:
        """An endpoint of the user's own, which exists only as a block."""
        return self.type == CUSTOM

    @property
    def is_built_in(self) -> bool:
        """A catalog row under its own name. It reads `key_name` with no reference to it."""
        return self.name == self.type != CUSTOM

    @property
    def wire(self) -> WireName:
        """For any model that `model_transports` does not name."""
        return self.transport or self.profile.wire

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
        is_key = not self.api_key.startswith(secrets.PREFIX) and not _PLACEHOLDER.fullmatch(self.api_key)
        return self.api_key if is_key else ""

    @property
    def plaintext_headers(self) -> dict[str, str]:
        """By header, the secrets that are written out in config.toml."""
        written = ((name, value) for name, value in self.headers.items() if secrets.PREFIX not in value)
        return {name: secret for name, value in written if (secret := secret_in_header(name, value))}

    @property
    def if_credentials_refused(self) -> str:
        return self.backend.if_refused(self)

    @property
    def if_model_missing(self) -> str:
        return self.profile.if_model_missing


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
