"""Keeps the secrets that this process has seen out of any text that it shows or sends."""

MASK = "[masked]"
# Shorter values are placeholders such as `ollama`, and masking them would damage ordinary text.
_SHORTEST_SECRET = 8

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
