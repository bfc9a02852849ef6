"""The keys that this process can know of."""

import contextlib
import os
import re

from nbprovider import redaction
from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
from nbprovider.providers.catalog import PROFILES
from nbprovider.providers.config import Config
from nbprovider.runtime import proxies

_OTHER_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN")


def remember_known_keys(config: Config) -> None:
    """Have every key that we can know of masked, in use or not, before notebook content is gathered."""
    variables = [name for profile in PROFILES.values() for name in profile.backend.variables]
    variables += [block.api_key_env for block in config.blocks.values() if block.api_key_env]
    for name in (*variables, *_OTHER_VARIABLES):
        redaction.remember(os.environ.get(name, "").strip())
    # An address that is malformed, or a proxy's, holds a password all the same.
    for name in (*proxies.VARIABLES, *(name for row in PROFILES.values() for name in row.address_variables)):
        if login := re.match(r"(?:\w+://)?(.*:(.+))@", os.environ.get(name, "")):
            redaction.remember(login[1])
            redaction.remember(login[2])
    for provider in config.providers():
        with contextlib.suppress(ConfigError):
            provider.full_address.remember_secrets()
            for header in provider.environment_headers.items():
                redaction.remember(redaction.secret_in_header(*header))
    # What cannot be read, this process cannot have put in a variable.
    with contextlib.suppress(ConfigError):
        for name in secrets.names():
            with contextlib.suppress(ConfigError):
                _remember_stored(name)


def _remember_stored(name: str) -> None:
    secrets.read(name)
    if name.endswith(".login"):
        from nbprovider.providers.auth.chatgpt_tokens import signed_in_as

        # Loading a sign-in makes each of its tokens known.
        signed_in_as(name.removesuffix(".login"))
