"""A provider as the user has it: a catalog row, plus whatever a block of config.toml says."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
from nbprovider.providers.address import Address, from_variable, parse_address
from nbprovider.providers.backends.base import Backend
from nbprovider.providers.catalog import CUSTOM, PROFILES, Profile
from nbprovider.redaction import is_credential_header, remember, secret_in_header
from nbprovider.request import CachePolicy
from nbprovider.runtime.http_clients import client_for, has_own_client
from nbprovider.wire.target import WireName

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
        if self.transport:
            return self.transport
        for ending, wire in self.profile.wire_at.items():
            # An address that cannot be used is reported where it is needed.
            with contextlib.suppress(ConfigError):
                if re.search(f"{ending}$", self.address):
                    return wire
        return self.profile.wire

    @property
    def default_model(self) -> str:
        return self.model or self.profile.default_model

    @property
    def address(self) -> str:
        """The base URL in force, or blank. It has no password and no query."""
        return self.full_address.url

    @property
    def full_address(self) -> Address:
        """The block's, else the environment's, else the vendor's."""
        public = self.profile.base_url
        if not self.base_url:
            return self._from_environment() or Address(public)
        written = self.written_address
        # A block that only spells out the default, as the example file does, is no choice against a gateway.
        if self.is_built_in and self.backend.needs_key and _host(written.url) == _host(public):
            named = self._from_environment()
            if named and _host(named.url) != _host(public):
                raise ConfigError(
                    f"{self._address_variable()} names a gateway for `{self.name}`, "
                    "and its `base_url` is the vendor's public address. Nothing was sent.",
                    f"To use the gateway, run `%llm set {self.name} base_url=`. Or unset the variable.",
                )
        return written

    @property
    def environment_headers(self) -> dict[str, str]:
        """Lines of `Name: value`. They belong with the environment's address, so a block's gets none."""
        variable = self.profile.headers_variable
        if self.base_url or not variable or not (lines := os.environ.get(variable)):
            return {}
        pairs = (line.partition(":") for line in lines.splitlines() if line.strip())
        headers = {name.strip().lower(): value.strip() for name, _, value in pairs}
        for name, value in headers.items():
            remember(secret_in_header(name, value))
            if not re.fullmatch(r"[\w.-]+: [ -~]+", f"{name}: {value}", re.ASCII):
                raise ConfigError(f"{variable} must hold lines of `Name: value`.", "Correct or unset it.")
        return headers

    @property
    def http_client(self) -> Any:
        """The user's own, or None."""
        return None if self.backend.in_process else client_for(self.name)

    @property
    def authorized_otherwise(self) -> bool:
        """Whether its address, the environment's headers or the user's client may stand in for a key."""
        address, client = self.full_address, self.http_client
        if client is not None and has_own_client(self.name):
            return True
        # A client for every provider signs in to the company's gateway, not to each vendor.
        headers = list(self.environment_headers)
        if client is not None and address.url not in ("", self.profile.base_url):
            headers += ["authorization"] if client.auth else client.headers
        return bool(address.secrets) or any(map(is_credential_header, headers))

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
    def written_address(self) -> Address:
        """The block's own, which may be blank."""
        return parse_address(self.base_url) if self.base_url else Address("")

    @property
    def if_credentials_refused(self) -> str:
        return self.backend.if_refused(self)

    @property
    def if_model_missing(self) -> str:
        return self.profile.if_model_missing

    def _address_variable(self) -> str:
        return next((name for name in self.profile.address_variables if os.environ.get(name, "").strip()), "")

    def _from_environment(self) -> Address | None:
        if not (name := self._address_variable()):
            return None
        profile = self.profile
        try:
            port = urlsplit(profile.base_url).port
            return from_variable(os.environ[name], port, profile.address_variables[name])
        except ValueError as problem:
            raise ConfigError(f"{name} {problem}.", "Correct or unset it.") from None


def _host(url: str) -> str | None:
    return urlsplit(url).hostname
