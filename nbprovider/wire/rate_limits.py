"""What a response's headers say of the account's limits per minute."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from nbprovider.wire.failures import seconds_in

# `uncached_input` leaves out what is read from the prompt cache.
Unit = Literal["requests", "tokens", "input", "uncached_input", "output"]

# The blank is `limit`, `remaining` or `reset`.
_SPELLINGS: dict[str, Unit] = {
    # OpenAI, and most hosts of its shape.
    "x-ratelimit-{}-requests": "requests",
    "x-ratelimit-{}-tokens": "tokens",
    # Its `tokens` headers only repeat the tighter of the last two.
    "anthropic-ratelimit-requests-{}": "requests",
    "anthropic-ratelimit-input-tokens-{}": "uncached_input",
    "anthropic-ratelimit-output-tokens-{}": "output",
    # Cerebras and Mistral.
    "x-ratelimit-{}-requests-minute": "requests",
    "x-ratelimit-{}-req-minute": "requests",
    "x-ratelimit-{}-tokens-minute": "tokens",
    # Fireworks.
    "x-ratelimit-{}-tokens-prompt": "input",
    "x-ratelimit-{}-tokens-generated": "output",
}
_HEADERS = [
    (unit, spelling.format("limit"), spelling.format("remaining"), spelling.format("reset"))
    for spelling, unit in _SPELLINGS.items()
]
_AMOUNT = re.compile(r"\d{1,15}(?:\.\d+)?")
# Some hosts give a day's allowance under the same name. It shows by taking longer than this to refill.
_LONGEST_REFILL_SECONDS = 65


class RateLimit(NamedTuple):
    per_minute: float
    remaining: float


def rate_limits(headers: Mapping[str, str]) -> dict[Unit, RateLimit]:
    """`headers` have lower-case names. A limit that is absent, zero or unreadable is left out."""
    found = {}
    for unit, limit, remaining, reset in _HEADERS:
        if not (limit in headers and all(_AMOUNT.fullmatch(headers.get(n, "")) for n in (limit, remaining))):
            continue
        if float(headers[limit]) and seconds_in(headers.get(reset, "")) <= _LONGEST_REFILL_SECONDS:
            found[unit] = RateLimit(float(headers[limit]), float(headers[remaining]))
    return found
