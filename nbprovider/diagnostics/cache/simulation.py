"""Real calls, with their real pauses, played against a model of the provider's cache under another policy."""

import math
from dataclasses import dataclass

from nbprovider.costs.cache_rules import USUAL_MINIMUM
from nbprovider.diagnostics.cache.sent import CacheScope, SentCall
from nbprovider.reply import Usage
from nbprovider.request import CachePolicy


@dataclass(slots=True)
class _Entry:
    tokens: int
    readable_at: float
    expires: float


def simulate(calls: list[SentCall], policy: CachePolicy) -> list[Usage]:
    """The input that each call would have been billed for. The calls must be in the order they started."""
    entries: dict[tuple[CacheScope, int], _Entry] = {}
    parents = {
        prompt.whole: prompt.extends
        for sent in calls
        if (prompt := sent.call.prompt).whole not in (0, prompt.extends)
    }
    return [_look_up(sent, policy, entries, parents) for sent in calls]


def _look_up(
    sent: SentCall,
    policy: CachePolicy,
    entries: dict[tuple[CacheScope, int], _Entry],
    parents: dict[int, int],
) -> Usage:
    call, rules = sent.call, sent.rules
    prompt, tokens = call.prompt, call.usage.input_tokens if call.usage else 0
    if policy == "off":
        return Usage(tokens)
    expires = call.started + (rules.lifetime_under(policy) or math.inf)
    moving = policy != "system" and (rules.marks_first_turn or prompt.has_history)

    read = 0
    earlier_turns: list[int] = []
    digest = prompt.extends
    while moving and digest and len(earlier_turns) < rules.turns_searched:
        earlier_turns.append(digest)
        digest = parents.get(digest, 0)
    for digest in (*earlier_turns, prompt.head):
        entry = entries.get((sent.scope, digest))
        if entry and entry.readable_at <= call.started < entry.expires:
            read, entry.expires = min(entry.tokens, tokens), expires
            break

    stored = read
    marks = [(prompt.head, _head_tokens(sent)), *([(prompt.whole, tokens)] if moving else [])]
    for digest, size in marks:
        if size < (rules.minimum or USUAL_MINIMUM):
            continue
        entry = entries.get((sent.scope, digest))
        if entry and call.started < entry.expires:
            size, entry.expires = entry.tokens, expires
            entry.readable_at = min(entry.readable_at, sent.readable_at)
        elif digest:
            entries[sent.scope, digest] = _Entry(size, sent.readable_at, expires)
        stored = max(stored, min(size, tokens))
    long = policy == "long" and rules.long_lifetime
    return Usage(tokens, 0, read, stored - read, stored - read if long else 0)


def _head_tokens(sent: SentCall) -> int:
    """Exact if the call marked its head alone."""
    usage = sent.call.usage
    if usage and sent.call.policy == "system":
        return usage.cached_input_tokens + usage.cache_creation_input_tokens
    return sent.tokens_in(sent.call.prompt.head_characters)
