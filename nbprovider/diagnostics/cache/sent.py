"""The calls that a model read, as its cache saw them."""

from typing import NamedTuple

from nbprovider.costs.ledger import Call, ledger
from nbprovider.costs.rates import STANDARD_TIERS
from nbprovider.reply import Usage
from nbprovider.wire.caching import CacheRules


class CacheScope(NamedTuple):
    """Calls share cache entries only if all of this is equal."""

    model: str
    tier: str
    effort: str
    chat: str


class SentCall(NamedTuple):
    # Its position in the ledger, from 1.
    number: int
    call: Call
    scope: CacheScope

    @property
    def rules(self) -> CacheRules:
        return self.call.cache_rules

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
        usage, whole = self.call.usage, self.call.characters
        return round(usage.input_tokens * characters / whole) if usage and whole else 0


def sent_calls() -> list[SentCall]:
    """Without refused requests, and without probes and smoke tests, which miss on purpose."""
    return [
        SentCall(number, call, _scope(call))
        for number, call in enumerate(ledger.calls[:], 1)
        if call.outcome != "rejected" and call.purpose not in ("probe", "smoke")
    ]


def _scope(call: Call) -> CacheScope:
    tier = "standard" if call.tier in STANDARD_TIERS else str(call.tier)
    chat = call.chat if call.cache_rules.keyed else None
    return CacheScope(call.model, tier, call.effort or "default", chat or "no chat")
