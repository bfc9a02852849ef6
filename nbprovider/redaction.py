"""Keeps the secrets that this process has seen out of any text that it shows or sends."""

import re

MASK = "[masked]"
_SHORTEST_SECRET = 8
_SHORTEST_PASSPHRASE = 12
# JavaScript reads this pattern too.
# The long unbroken run sets a key apart from a model such as `pplx-70b-online`.
KEY_SHAPE = re.compile(
    r"^\s*sk-\S{12}"
    r"|(?<![\w-])(?:sk-[\w-]{32}|AIza[\w-]{16}|(?:gsk_|xai-|pplx-|fw_|hf_|csk-|ABSK)[A-Za-z0-9]{16})"
)
# Letters in one case, or capitalised, with no run of consonants that only chance would write.
_WORD = r"(?!.*(?i:[^aeiouy]{5}))(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})"
_PLACEHOLDER_WORD = r"(?i)no|not|none|any|unused|empty|dummy|fake|placeholder|your|here"
# One character repeated, counting, `<key>` or `$KEY`.
_FILLER = r"(.)\1+|0?12345678(?:90?)?|<.*>|\$\{?[A-Z_]+\}?"
# As a whole word or as the ending, which leaves out `x-author` and `x-portkey-provider`.
_CREDENTIAL_WORD = r"(?:auth|authentication|authorization|key|token|secret|cookie|pass|password|credentials?)"
_CREDENTIAL_HEADER = rf"(?i)(?<![a-z]){_CREDENTIAL_WORD}(?![a-z])|{_CREDENTIAL_WORD}$"

_secrets: tuple[str, ...] = ()


def remember(secret: str) -> None:
    global _secrets
    if secret not in _secrets and could_be_secret(secret):
        # Longest first, in case one secret contains another.
        _secrets = tuple(sorted((*_secrets, secret), key=len, reverse=True))


def mask(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def has_key_shape(text: str) -> bool:
    return bool(KEY_SHAPE.search(text))


def could_be_secret(text: str) -> bool:
    """Not what people write where a server wants no key: masking that would damage ordinary text."""
    if len(text) < _SHORTEST_SECRET or re.fullmatch(_FILLER, text):
        return False
    words = re.split(r"[-_. ]", text)
    if not all(re.fullmatch(_WORD, word) for word in words):
        return True
    is_phrase = len(words) > 1 and len(text) >= _SHORTEST_PASSPHRASE
    return is_phrase and not any(re.fullmatch(_PLACEHOLDER_WORD, word) for word in words)


def is_credential_header(name: str) -> bool:
    return bool(re.search(_CREDENTIAL_HEADER, name))


def secret_in_header(name: str, value: str) -> str:
    """The ending of the value that is a secret, or blank."""
    schemes = r"\w+" if name.lower().endswith("authorization") else "bearer|basic|token"
    scheme = re.match(rf"(?i)(?:{schemes}) +", value)
    credential = value[scheme.end() :] if scheme else value
    suspect = scheme or is_credential_header(name) or has_key_shape(credential)
    return credential if suspect and could_be_secret(credential) else ""
