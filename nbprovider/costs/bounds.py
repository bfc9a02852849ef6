"""The most that a request can be billed for."""

from collections.abc import Mapping
from typing import Any

from nbprovider.costs.rates import PRICE_PERIOD_SECONDS, Rates, rates_for
from nbprovider.messages import Reasoning, Search
from nbprovider.providers.routes import Route
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.wire.tokens import contents, estimate_attachment

# What a provider adds: role markers, and its own instructions on using tools and schemas.
_TOKENS_PER_PART = 16
_TOKENS_PER_REQUEST = 64
_TOKENS_FOR_TOOLS = 1000
_MOST_TOKENS_PER_IMAGE = 16_000
_PDF_MARGIN = 3
# Each search reads the earlier results again. The costliest turn on record took this much for each.
_MOST_TOKENS_PER_SEARCH = 40_000
_LIMIT_PARAMS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
    "num_predict",
)
_COUNT_PARAMS = ("n", "best_of", "candidateCount")
_OPTION_TABLES = ("inferenceConfig", "generationConfig", "options")


def most_searches(request: Request, route: Route) -> int:
    return route.quirks.max_searches if request.web else 0


def most_searched_tokens(request: Request, route: Route) -> int:
    return most_searches(request, route) * _MOST_TOKENS_PER_SEARCH


def most_input_tokens(request: Request) -> int:
    """No tokenizer makes more than one token of a byte. Attachments get an allowance."""
    texts, attachments = contents(request)
    parts = [part for message in request.messages for part in message.parts]
    # Encrypted reasoning and search results are read again as input.
    texts += [str(part.opaque) for part in parts if isinstance(part, Reasoning | Search) and part.opaque]
    if request.params:
        texts.append(str(request.params))
    tokens = sum(len(text) if text.isascii() else len(text.encode(errors="replace")) for text in texts)
    tokens += sum(
        _MOST_TOKENS_PER_IMAGE if attachment.is_image else _PDF_MARGIN * estimate_attachment(attachment)
        for attachment in attachments
    )
    tokens += _TOKENS_FOR_TOOLS if request.tools or request.schema else 0
    return tokens + _TOKENS_PER_PART * len(parts) + _TOKENS_PER_REQUEST


def writes_long(request: Request) -> bool:
    return request.cache == "long" or "cache_control" in request.params


def requested_tier(request: Request, route: Route) -> str | None:
    if params := request.params:
        tier = params.get("speed") or params.get("service_tier") or params.get("serviceTier")
        if tier:
            return str(tier.get("type") if isinstance(tier, Mapping) else tier)
    if request.fast:
        return "fast" if route.quirks.fast_field == "speed" else "priority"
    return request.tier


def limits_in_params(request: Request) -> dict[str, Any]:
    """Output limits given as `--param`, which replace the one that we send."""
    return _params_named(request, _LIMIT_PARAMS)


def answers_asked(request: Request) -> int:
    counts = _params_named(request, _COUNT_PARAMS).values()
    return max([1, *(int(count) for count in counts if isinstance(count, int | float))])


def _params_named(request: Request, names: tuple[str, ...]) -> dict[str, Any]:
    if not request.params:
        return {}
    tables = [request.params, *map(request.params.get, _OPTION_TABLES)]
    return {
        name: table[name] for table in tables if isinstance(table, Mapping) for name in names if name in table
    }


def highest_rates(
    route: Route, tier: str | None, input_tokens: int, when: float, searching: bool
) -> Rates | None:
    """A provider may serve the standard tier instead, and the price may change while it answers."""
    found = [
        rates_for(route, served, input_tokens, moment, searching)
        for served in ({tier} if tier == "batch" else {tier, None})
        for moment in (when, when + PRICE_PERIOD_SECONDS)
    ]
    known = [rates for rates in found if rates is not None]
    return Rates(*map(max, *known)) if len(known) == len(found) else None


def most_cost(rates: Rates, request: Request, usage: Usage) -> float:
    """As if every token were of the dearest kind, such as a write to the cache."""
    dearest = max(rates.input, rates.long_cache_write if writes_long(request) else rates.cache_write)
    return rates._replace(input=max(dearest, rates.audio_input), output=rates.dearest_output).cost(
        Usage(usage.input_tokens, usage.output_tokens, web_searches=usage.web_searches)
    )
