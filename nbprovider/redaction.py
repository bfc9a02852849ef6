"""Keeps the secrets that this process has seen out of any text that it shows or sends."""

import re

MASK = "[masked]"
# Shorter values are placeholders such as `ollama`, and masking them would damage ordinary text.
_SHORTEST_SECRET = 8
# The long unbroken run sets a key apart from a model such as `pplx-70b-online`.
_KEY_SHAPE = re.compile(
    r"^\s*sk-\S{12}"
    r"|(?<![\w-])(?:sk-[\w-]{32}|AIza[\w-]{16}|(?:gsk_|xai-|pplx-|fw_|hf_|csk-|ABSK)[A-Za-z0-9]{16})"
)

_secrets: tuple[str, ...] = ()


def remember(secret: str) -> None:
    global _secrets
    if len(secret) >= _SHORTEST_SECRET and secret not in _secrets:
        # Longest first, in case one secret contains another.
        _secrets = tuple(sorted((*_secrets, secret), key=len, reverse=True))


def mask(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def has_key_shape(text: str) -> bool:
    return bool(_KEY_SHAPE.search(text))
