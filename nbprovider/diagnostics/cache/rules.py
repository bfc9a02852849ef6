"""The calls that a model read, each with the rules of its cache."""

from collections.abc import Iterable
from typing import NamedTuple

from nbprovider.costs.cache_rules import CacheRules, rules_for
from nbprovider.costs.ledger import Call
from nbprovider.costs.rates import STANDARD_TIERS
from nbprovider.reply import Usage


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
