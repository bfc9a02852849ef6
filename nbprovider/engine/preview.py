"""A request as it would be sent, for --dry-run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nbprovider.costs.budget import budget
from nbprovider.costs.prices import Estimate, estimate
from nbprovider.engine import leniency
from nbprovider.engine.outgoing import http_request
from nbprovider.engine.routing import Routing
from nbprovider.engine.stored import recall
from nbprovider.errors import BudgetExceeded
from nbprovider.messages import Json
from nbprovider.providers.access import addressed
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import resolve
from nbprovider.providers.settling import settle
from nbprovider.redaction import MASK, mask
from nbprovider.request import Request
from nbprovider.wire.history import adapt_history

_CACHE_FIELDS = (
    "cache_control",
    "cachePoint",
    "prompt_cache_breakpoint",
    "prompt_cache_key",
    "prompt_cache_options",
)


@dataclass(frozen=True)
class Preview:
    model: str
    url: str
    # Without the header that authorises the request. Those set in config.toml are masked.
    headers: dict[str, str]
    body: Json
    cache_policy: str
    # Where the body has a cache marker or key, as paths.
    markers: tuple[str, ...]
    estimate: Estimate
    # Why it would not be sent after all: its answer is stored, or the budget refuses it.
    notes: tuple[str, ...] = ()


async def preview(request: Request, model: str | None, *, fresh: bool = False) -> Preview:
    """Sends nothing, downloads nothing and needs no credentials."""
    config = load_config()
    route = leniency.as_learned(await addressed(config, resolve(config, model)))
    notes = []
    if await recall(request, Routing(model, fresh=fresh)):
        notes.append("Its answer is in the replay folder, so it would not be sent, and would cost nothing.")
    request = settle(request, route)
    request = replace(request, messages=adapt_history(request, route)[0])
    try:
        budget.release(reservation := await budget.reserve(request, route))
        request.max_tokens = reservation.max_tokens
    except BudgetExceeded as refusal:
        notes += [] if notes else [f"The budget would refuse it. {refusal.cause} {refusal.remedy}"]
    masked = route.provider._replace(headers=dict.fromkeys(route.provider.headers, MASK))
    outgoing = http_request(request, route._replace(provider=masked))
    body = json.loads(mask(outgoing.body.decode()))
    url = outgoing.url if route.base_url else f"(this machine){outgoing.url}"
    return Preview(
        route.id,
        url,
        outgoing.headers,
        body,
        request.cache or "",
        tuple(_markers(body)),
        estimate(request, route),
        tuple(notes),
    )


def _markers(node: Any, path: str = "") -> Iterator[str]:
    if isinstance(node, list):
        for position, child in enumerate(node):
            yield from _markers(child, f"{path}[{position}]")
    elif isinstance(node, dict):
        for name, child in node.items():
            if name in _CACHE_FIELDS:
                yield f"{path}.{name}".lstrip(".")
            else:
                yield from _markers(child, f"{path}.{name}")
