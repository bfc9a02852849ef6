"""How a route's prompt cache behaves, as far as its provider documents it."""

from typing import NamedTuple

from nbprovider.costs.rates import is_local
from nbprovider.providers.routes import Route
from nbprovider.request import CachePolicy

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
