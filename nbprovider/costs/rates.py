"""What a token costs: by the user's config, else by the table that ships with genai-prices."""

import functools
import ipaddress
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nbprovider.costs.price_list import listed_model
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage

_MILLION = 1_000_000
STANDARD_TIERS = frozenset({None, "auto", "default", "on_demand", "standard", "standard_only"})
# Prices that depend on the time of day change on the half hour.
PRICE_PERIOD_SECONDS = 1800
_PRIVATE_NAME = re.compile(r"[^.:]*|.*\.(localhost|local|internal|lan|home\.arpa)")


class Rates(NamedTuple):
    """US dollars per million tokens, and per request."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    long_cache_write: float
    request: float = 0.0

    def input_cost(self, usage: Usage) -> float:
        long = min(usage.long_cache_creation_input_tokens, usage.cache_creation_input_tokens)
        return (
            usage.uncached_input_tokens * self.input
            + usage.cached_input_tokens * self.cached_input
            + (usage.cache_creation_input_tokens - long) * self.cache_write
            + long * self.long_cache_write
        ) / _MILLION

    def cost(self, usage: Usage) -> float:
        return self.input_cost(usage) + usage.output_tokens * self.output / _MILLION + self.request


FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0)


def rates_for(route: Route, tier: str | None, input_tokens: int, when: float) -> Rates | None:
    """None if unknown. A long prompt can raise every rate."""
    if (known := rates_without_table(route)) is not None:
        return known
    if not in_table(route):
        return None
    period = int(when // PRICE_PERIOD_SECONDS)
    for threshold, rates in _listed_rates(route.provider.profile.prices, route.model, tier, period):
        if input_tokens > threshold:
            return rates
    return None


def rates_without_table(route: Route) -> Rates | None:
    provider = route.provider
    if provider.prices and (given := provider.prices.get(route.model) or provider.prices.get("*")):
        return _configured(given, route)
    return FREE if is_local(route) else None


def is_local(route: Route) -> bool:
    return route.provider.profile.prices == "free" and _runs_nearby(route.base_url, route.model)


def in_table(route: Route) -> bool:
    """Whether the table lists this provider. Asking does not load it."""
    return route.provider.profile.prices not in ("", "free")


def _configured(given: Mapping[str, float], route: Route) -> Rates:
    plain = given["input"]
    write = given.get("cache_write", plain)
    # Claude bills a one-hour write at twice the input rate.
    hourly = route.wire in ("anthropic_messages", "bedrock_converse") or route.quirks.chat_cache_markers
    long_write = max(write, 2 * plain) if hourly else write
    return Rates(plain, given["output"], given.get("cached_input", plain), write, long_write)


@functools.lru_cache(maxsize=256)
def _runs_nearby(base_url: str, model: str) -> bool:
    """A local server can forward a model to its maker's paid service, and says so in the name."""
    if model.endswith(("-cloud", ":cloud")):
        return False
    host = urlsplit(base_url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return _PRIVATE_NAME.fullmatch(host) is not None


@functools.lru_cache(maxsize=1024)
def _listed_rates(provider_id: str, model: str, tier: str | None, period: int) -> list[tuple[int, Rates]]:
    """The rates for prompts longer than each threshold, longest first. Empty if unknown."""
    if (entry := listed_model(provider_id, model)) is None:
        return []
    moment = datetime.fromtimestamp(period * PRICE_PERIOD_SECONDS, UTC)

    def in_force(offers: list[Any]) -> list[Any]:
        return [each.prices for each in offers if not each.constraint or each.constraint.active(moment)]

    standard = entry.prices
    layers = [[standard[0].prices, *in_force(standard)][-1] if isinstance(standard, list) else standard]
    if tier not in STANDARD_TIERS:
        contexts = ({"service_tier": tier}, {"speed": tier})
        variants = in_force([each for each in entry.price_variants or () if each.when in contexts])
        # The library would price a tier that it does not list as the standard one.
        if not variants:
            return []
        layers += reversed(variants)
    prices = {name: price for layer in layers for name, price in vars(layer).items() if price is not None}
    if prices and "input_mtok" not in prices:
        return []
    thresholds = {step.start for price in prices.values() for step in getattr(price, "tiers", ())}
    return [(start, _rates_above(start, prices)) for start in sorted({-1, *thresholds}, reverse=True)]


def _rates_above(threshold: int, prices: Mapping[str, Any]) -> Rates:
    def rate(name: str, otherwise: float) -> float:
        price = prices.get(name, otherwise)
        reached = [step.price for step in getattr(price, "tiers", ()) if step.start <= threshold]
        return float(reached[-1] if reached else getattr(price, "base", price))

    plain = rate("input_mtok", 0.0)
    write = rate("cache_write_mtok", plain)
    return Rates(
        plain,
        rate("output_mtok", 0.0),
        rate("cache_read_mtok", plain),
        write,
        rate("cache_write_1h_mtok", write),
        rate("requests_kcount", 0.0) / 1000,
    )
