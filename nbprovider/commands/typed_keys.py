"""Refusing a key that was typed where it would be saved or shown."""

import contextlib
from typing import NoReturn

from nbprovider import redaction
from nbprovider.errors import ConfigError, InputError
from nbprovider.providers.auth.keys import remember_known_keys
from nbprovider.providers.loading import load_config

# Longer than any built-in's name, and shorter than any key.
LONGEST_LIKELY_NAME = 19


def holds_key(text: str) -> bool:
    """Whether it has the shape of a key, or holds one that we know."""
    with contextlib.suppress(ConfigError):
        remember_known_keys(config := load_config())
        # A local server's key is often just its name.
        name, _, model = text.partition("/")
        text = model if config.provider(name) else text
    return redaction.has_key_shape(text) or redaction.mask(text) != text


def check_no_key(*words: str | None) -> None:
    if keys := [word for word in words if word and holds_key(word)]:
        refuse_key(*keys)


def refuse_key(*words: str) -> NoReturn:
    for word in words:
        if len(word) > LONGEST_LIKELY_NAME:
            redaction.remember(word)
    raise InputError(
        "A key cannot go on this line, which a notebook or a shell's history keeps. Nothing was stored.",
        "`%llm login PROVIDER` asks for it in a hidden field. If you typed a key, delete the line, "
        "and replace the key if others can read it.",
    )
