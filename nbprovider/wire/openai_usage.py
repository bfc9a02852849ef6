"""The usage object of Responses and Chat Completions, with the variations of compatible hosts."""

import math

from nbprovider.messages import Json
from nbprovider.reply import Usage
from nbprovider.wire.decoding import count

_TICKS_PER_DOLLAR = 1e10


def read_usage(usage: Json, input_name: str, output_name: str) -> Usage:
    prompt, output = count(usage.get(input_name)), count(usage.get(output_name))
    details = usage.get(f"{input_name}_details") or {}

    # Some hosts count reasoning, or audio, only in the total.
    excess = count(usage.get("total_tokens")) - prompt - output
    if excess > 0:
        reasoning = (usage.get(f"{output_name}_details") or {}).get("reasoning_tokens")
        if reasoning is not None:
            output += min(excess, count(reasoning))
        elif not any("audio" in name for name in (*usage, *details)):
            output += excess

    names = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")
    nested = (details.get("cached_tokens"), details.get("cache_read_input_tokens"))
    reads = [n for n in (*nested, *map(usage.get, names)) if n is not None]
    return Usage(
        prompt,
        output,
        count(max(reads, default=0)),
        count(details.get("cache_write_tokens") or details.get("cache_creation_input_tokens")),
        count((details.get("cache_write_tokens_details") or {}).get("ttl_12h_tokens")),
        cache_reported=bool(reads),
        web_searches=stated_searches(usage) or 0,
        image_output_tokens=count((usage.get(f"{output_name}_details") or {}).get("image_tokens")),
    )


def stated_searches(usage: Json) -> int | None:
    """Each host has its own place for the count."""
    by_tool = usage.get("tool_calls_details") or {}
    counts = (
        (usage.get("server_tool_use_details") or usage.get("server_tool_use") or {}).get(
            "web_search_requests"
        ),
        (usage.get("server_side_tool_usage_details") or {}).get("web_search_calls"),
        (by_tool.get("web_search") or by_tool.get("search_web") or {}).get("invocation"),
        usage.get("num_search_queries"),
    )
    return next((count(number) for number in counts if number is not None), None)


def read_cost(usage: Json) -> float | None:
    """What the provider says that it charged, in US dollars."""
    cost = usage.get("cost")
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    if cost is None and "cost_in_usd_ticks" in usage:
        cost = count(usage["cost_in_usd_ticks"]) / _TICKS_PER_DOLLAR
    if not isinstance(cost, int | float):
        return None
    # With the user's own upstream key, `cost` is only the router's fee.
    if usage.get("is_byok"):
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(cost) if 0 <= cost < math.inf else None
