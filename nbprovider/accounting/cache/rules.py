"""How a route's prompt cache behaves, as far as its provider documents it."""

from collections.abc import Iterable
from typing import NamedTuple

from nbprovider.accounting.ledger import Call
from nbprovider.accounting.rates import STANDARD_TIERS, is_local
from nbprovider.reply import Usage
from nbprovider.request import CachePolicy
from nbprovider.settings.routes import Route

USUAL_MINIMUM = 1024
LARGEST_MINIMUM = 4096
_MINUTE, _HOUR = 60, 3600


class CacheRules(NamedTuple):
    # Whether only what our markers cover is stored. Otherwise the provider decides, whatever the policy.
    marked: bool
    # Seconds that an entry lives after its last use. None: until something replaces it.
    lifetime: int | None
    long_lifetime: int | None
    # Whether each chat has a cache of its own.
    keyed: bool = False
    marks_first_turn: bool = True
    # How far back an entry is found. Claude looks through about twenty blocks.
    turns_searched: int = 9

    def lifetime_under(self, policy: CachePolicy) -> int | None:
        return self.long_lifetime if policy == "long" else self.lifetime


class Setup(NamedTuple):
    """Calls share cache entries only if all of this is equal."""

    model: str
    tier: str
    effort: str | None
    chat: str | None


class Sent(NamedTuple):
    """A call that a model read."""

    # Its position in the ledger, from 1.
    number: int
    call: Call
    rules: CacheRules
    setup: Setup

    @property
    def usage(self) -> Usage | None:
        """None unless the provider said what was cached."""
        usage = self.call.usage
        return usage if usage and usage.input_tokens and (usage.cache_reported or self.rules.marked) else None

    @property
    def readable_at(self) -> float:
        """An entry can be read once the answer that wrote it has begun."""
        return self.call.started + (self.call.first_token_seconds or self.call.seconds)

    def tokens_in(self, characters: int) -> int:
        """That share of the tokens that the provider counted."""
        call = self.call
        return (
            round(call.usage.input_tokens * characters / call.characters)
            if call.usage and call.characters
            else 0
        )


def rules_for(route: Route) -> CacheRules:
    quirks = route.quirks
    if is_local(route):
        return CacheRules(False, None, None)
    if route.wire == "anthropic_messages" or (quirks.chat_cache_markers and route.wire == "chat_completions"):
        return CacheRules(True, 5 * _MINUTE, _HOUR)
    if quirks.cache_points != "none":
        return CacheRules(True, 5 * _MINUTE, _HOUR if quirks.long_cache_points else 5 * _MINUTE)
    if quirks.cache_breakpoints and route.wire == "responses":
        return CacheRules(
            True, 30 * _MINUTE, 12 * _HOUR, keyed=True, marks_first_turn=False, turns_searched=1
        )
    lifetime = (30 if quirks.cache_breakpoints else 5) * _MINUTE
    return CacheRules(False, lifetime, lifetime, quirks.prompt_cache_key and route.wire != "bedrock_converse")


def sent_calls(calls: Iterable[Call]) -> list[Sent]:
    """Without refused requests, and without probes and smoke tests, which miss on purpose."""
    sent, route = [], None
    for number, call in enumerate(calls, 1):
        if call.outcome == "rejected" or call.purpose in ("probe", "smoke"):
            continue
        if call.route is not route:
            route, rules = call.route, rules_for(call.route)
        tier = "standard" if call.tier in STANDARD_TIERS else str(call.tier)
        sent.append(
            Sent(number, call, rules, Setup(route.id, tier, call.effort, call.chat if rules.keyed else None))
        )
    return sent
