"""A request as it would be sent, for --dry-run."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nbprovider.costs.budget import budget
from nbprovider.costs.prices import Estimate
from nbprovider.engine.compaction import Compaction
from nbprovider.engine.plan import prepare
from nbprovider.engine.run import Run
from nbprovider.engine.steps import recall
from nbprovider.engine.window import Window
from nbprovider.errors import BudgetExceeded
from nbprovider.messages import Json
from nbprovider.providers.access import addressed
from nbprovider.redaction import MASK, mask
from nbprovider.runtime.http import add_query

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


async def preview(run: Run) -> Preview:
    """Sends nothing, downloads nothing and needs no credentials."""
    request, route = await run.first_request(), await addressed(run.choice.config, run.choice.route)
    notes = []
    if stored := await recall(run, request):
        notes.append("Its answer is stored, so it would not be sent, and would cost nothing.")
    if run.history:
        compaction = Compaction(run, request, Window(route, request))
        if (request := await compaction.next_request()).purpose == "summary":
            notes.append(f"This request would go before it. {compaction.announcement()}")
    plan = prepare(request, route)
    notes += plan.notes
    try:
        max_tokens = await asyncio.to_thread(budget.foresee, plan.request, route)
        plan = plan._replace(request=replace(plan.request, max_tokens=max_tokens))
    except BudgetExceeded as refusal:
        notes += [] if stored else [f"The budget would refuse it. {refusal.cause} {refusal.remedy}"]
    masked = route.provider._replace(headers=dict.fromkeys(route.provider.headers, MASK))
    outgoing = plan._replace(route=plan.route._replace(provider=masked)).http_request()
    body = json.loads(mask(outgoing.body.decode()))
    url = outgoing.url if route.base_url else f"(this machine){outgoing.url}"
    url = add_query(url, route.provider.full_address.shown.query)
    policy, markers = plan.request.cache or "", tuple(_markers(body))
    return Preview(route.id, url, outgoing.headers, body, policy, markers, plan.quote, tuple(notes))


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
