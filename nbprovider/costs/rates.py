"""What a token costs: by the user's config, else by the list that ships with genai-prices."""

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
_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "long_cache_write": "cache_write_1h_mtok",
    "search": "web_searches_kcount",
    "image_output": "output_image_mtok",
    "audio_input": "input_audio_mtok",
}
_PRIVATE_NAME = re.compile(r"[^.:]*|.*\.(localhost|local|internal|lan|home\.arpa)")


class Rates(NamedTuple):
    """US dollars per million tokens, per request, and per thousand searches."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    long_cache_write: float
    request: float = 0.0
    search: float = 0.0
    # Zero: as text.
    image_output: float = 0.0
    audio_input: float = 0.0

    def input_cost(self, usage: Usage) -> float:
        long = min(usage.long_cache_creation_input_tokens, usage.cache_creation_input_tokens)
        return (
            usage.uncached_input_tokens * self.input
            + usage.cached_input_tokens * self.cached_input
            + (usage.cache_creation_input_tokens - long) * self.cache_write
            + long * self.long_cache_write
            + usage.audio_input_tokens * max(0.0, self.audio_input - self.input)
        ) / _MILLION

    def cost(self, usage: Usage) -> float:
        output = usage.output_tokens * self.output
        output += usage.image_output_tokens * (self.dearest_output - self.output)
        fees = self.request + usage.web_searches * self.search / 1000
        return self.input_cost(usage) + output / _MILLION + fees

    @property
    def dearest_output(self) -> float:
        return max(self.output, self.image_output)


FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0)
# What a guard assumes of a hosted model that is listed nowhere. Few models cost more.
HIGH_PRICE = Rates(15.0, 75.0, 15.0, 18.75, 30.0)
# Where a model with no price at its own host is looked up: the makers, then the largest reseller.
_OTHER_SELLERS = ("openai", "anthropic", "google", "x-ai", "mistral", "deepseek", "openrouter")


def rates_for(
    route: Route, tier: str | None, input_tokens: int, when: float, searching: bool = False
) -> Rates | None:
    """None if unknown. A long prompt can raise every rate. Even a free model pays for `searching`."""
    rates = _model_rates(route, tier, input_tokens, when)
    return with_search_fee(rates, route) if rates and searching else rates


def with_search_fee(rates: Rates, route: Route) -> Rates:
    return rates._replace(search=rates.search or route.provider.profile.search_fee)


def _model_rates(route: Route, tier: str | None, input_tokens: int, when: float) -> Rates | None:
    provider = route.provider
    if given := provider.prices.get(route.model) or provider.prices.get("*"):
        return _rates(given)
    if provider.profile.prices in ("", "free"):
        return FREE if is_local(route) else None
    period = int(when // PRICE_PERIOD_SECONDS)
    steps = _listed_rates(provider.profile.prices, route.quirks.full_id(route.model), tier, period)
    return next((rates for threshold, rates in steps if input_tokens > threshold), None)


def assumed_rates(route: Route, input_tokens: int, when: float) -> Rates | None:
    """For a guard, where `rates_for` knows none. None at a local or private address, which may be free."""
    if standard := rates_for(route, None, input_tokens, when):
        return standard
    steps = _listed_elsewhere(route.model, int(when // PRICE_PERIOD_SECONDS))
    unlisted = None if _runs_nearby(route.base_url, route.model) else HIGH_PRICE
    return next((rates for threshold, rates in steps if input_tokens > threshold), unlisted)


def is_local(route: Route) -> bool:
    return route.provider.profile.prices == "free" and _runs_nearby(route.base_url, route.model)


def _rates(given: Mapping[str, float]) -> Rates:
    """From as many of its fields as are known."""
    plain = given.get("input", 0.0)
    write = given.get("cache_write", plain)
    # Every provider that has a long lifetime bills its writes at twice the input rate.
    usual = Rates(plain, 0.0, plain, write, max(write, 2 * plain))
    return usual._replace(**given)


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


@functools.lru_cache(maxsize=64)
def _listed_elsewhere(model: str, period: int) -> list[tuple[int, Rates]]:
    """A gateway may put the maker's name before the model's. That another host gives it away says nothing."""
    names = dict.fromkeys((model, model.rpartition("/")[2]))
    found = (_listed_rates(seller, name, None, period) for seller in _OTHER_SELLERS for name in names)
    return next((steps for steps in found if steps and steps[0][1].output), [])


@functools.lru_cache(maxsize=1024)
def _listed_rates(vendor: str, model: str, tier: str | None, period: int) -> list[tuple[int, Rates]]:
    """The rates for prompts longer than each threshold, longest first. Empty if unknown."""
    if (entry := listed_model(vendor, model)) is None:
        return []
    moment = datetime.fromtimestamp(period * PRICE_PERIOD_SECONDS, UTC)

    def in_force(offers: list[Any]) -> list[Any]:
        return [each.prices for each in offers if not each.constraint or each.constraint.active(moment)]

    standard = entry.prices
    layers = [[standard[0].prices, *in_force(standard)][-1] if isinstance(standard, list) else standard]
    if tier not in STANDARD_TIERS:
        contexts = ({"service_tier": tier}, {"speed": tier}, {"processing": tier})
        variants = in_force([each for each in entry.price_variants or () if each.when in contexts])
        # The library would price a tier that it does not list as the standard one. A batch costs no more.
        if not variants and tier != "batch":
            return []
        layers += reversed(variants)
    prices = {name: price for layer in layers for name, price in vars(layer).items() if price is not None}
    if prices and "input_mtok" not in prices:
        return []
    thresholds = {step.start for price in prices.values() for step in getattr(price, "tiers", ())}
    return [(start, _rates_above(start, prices)) for start in sorted({-1, *thresholds}, reverse=True)]


def _rates_above(threshold: int, prices: Mapping[str, Any]) -> Rates:
    def rate(price: Any) -> float:
        reached = [
            (step.start, step.price) for step in getattr(price, "tiers", ()) if step.start <= threshold
        ]
        return float(max(reached)[1] if reached else getattr(price, "base", price))

    rates = _rates({ours: rate(prices[theirs]) for ours, theirs in _LISTED_AS.items() if theirs in prices})
    return rates._replace(request=rate(prices.get("requests_kcount", 0)) / 1000)
