"""How a prompt cache behaves, as far as its provider documents it. Each wire declares its own."""

from typing import NamedTuple

from nbprovider.request import CachePolicy

MINUTE, HOUR = 60, 3600


class CacheRules(NamedTuple):
    """The defaults are for a provider that decides by itself what to keep."""

    # Whether only what our markers cover is stored. Otherwise the policy changes nothing.
    marked: bool = False
    # Seconds that an entry lives after its last use. None: until something replaces it.
    lifetime: int | None = 5 * MINUTE
    # The same under the policy `long`, where that is longer.
    long_lifetime: int | None = None
    # Whether each chat has a cache of its own.
    keyed: bool = False
    marks_first_turn: bool = True
    # How far back an entry is found. Claude looks through about twenty blocks.
    turns_searched: int = 9
    # The tokens in the shortest prefix that is stored, where that is published.
    minimum: int | None = None

    def lifetime_under(self, policy: CachePolicy) -> int | None:
        return (policy == "long" and self.long_lifetime) or self.lifetime
