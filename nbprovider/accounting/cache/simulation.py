"""Real calls, with their real pauses, played against a model of the provider's cache under another policy."""

import math
from dataclasses import dataclass

from nbprovider.accounting.cache.rules import USUAL_MINIMUM, Sent, Setup
from nbprovider.reply import Usage
from nbprovider.request import CachePolicy


@dataclass(slots=True)
class _Entry:
    tokens: int
    readable_at: float
    expires: float


def simulate(calls: list[Sent], policy: CachePolicy) -> list[Usage]:
    """The input that each call would have been billed for. The calls must be in the order they started."""
    entries: dict[tuple[Setup, int], _Entry] = {}
    return [_look_up(sent, policy, entries) for sent in calls]


def _look_up(sent: Sent, policy: CachePolicy, entries: dict[tuple[Setup, int], _Entry]) -> Usage:
    call, rules = sent.call, sent.rules
    prompt, tokens = call.prompt, call.usage.input_tokens if call.usage else 0
    if policy == "off":
        return Usage(tokens)
    expires = call.started + (rules.lifetime_under(policy) or math.inf)
    moving = policy != "system" and (rules.marks_first_turn or prompt.has_history)

    read = 0
    for digest in (prompt.extends, prompt.head) if moving else (prompt.head,):
        entry = entries.get((sent.setup, digest))
        if entry and entry.readable_at <= call.started < entry.expires:
            read, entry.expires = max(read, min(entry.tokens, tokens)), expires

    stored = read
    marks = [(prompt.head, _head_tokens(sent)), *([(prompt.whole, tokens)] if moving else [])]
    for digest, size in marks:
        if size < (call.route.quirks.cache_minimum or USUAL_MINIMUM):
            continue
        entry = entries.get((sent.setup, digest))
        if entry and call.started < entry.expires:
            size, entry.readable_at = entry.tokens, min(entry.readable_at, sent.readable_at)
        elif digest:
            entries[sent.setup, digest] = _Entry(size, sent.readable_at, expires)
        stored = max(stored, min(size, tokens))
    long = policy == "long" and rules.long_lifetime != rules.lifetime
    return Usage(tokens, 0, read, stored - read, stored - read if long else 0)


def _head_tokens(sent: Sent) -> int:
    """Exact if the call marked its head alone."""
    usage = sent.call.usage
    if usage and sent.call.policy == "system":
        return usage.cached_input_tokens + usage.cache_creation_input_tokens
    return sent.tokens_in(sent.call.prompt.head_characters)
