"""Telling a secret that was put in an ordinary field, where it would be widget state."""

import contextlib

from nbprovider.commands.typed_keys import holds_key
from nbprovider.providers.address import parse_address
from nbprovider.redaction import KEY_SHAPE

# For the browser, which knows no stored key but can refuse text before the widget has it.
BROWSER_PATTERN = "|".join(
    [
        KEY_SHAPE.pattern,
        # A key with no prefix.
        r"^\s*[A-Za-z0-9]{32,}\s*$",
        # An address with a password, or with a key in its query.
        r":\/\/(?![^\/@]*secret:)[^\/@\s]+@",
        r"[?&][\w-]*(?:[Kk]ey|[Tt]oken|sig|code)=(?!secret:)[^&]{8}",
    ]
)
ADVICE = "A key goes in the API key field, and an address with a password in config.toml."


def holds_secret(text: str) -> bool:
    with contextlib.suppress(ValueError):
        if parse_address(text).plaintext_secrets:
            return True
    return holds_key(text)
