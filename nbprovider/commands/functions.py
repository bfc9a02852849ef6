"""Commands as plain Python functions, for scripts and for notebooks that decide in code."""

import warnings
from typing import Any

from nbprovider.commands import choices
from nbprovider.commands.login import named_provider
from nbprovider.costs.budget import budget
from nbprovider.costs.caps import Period
from nbprovider.providers.loading import load_config
from nbprovider.report import Caveat
from nbprovider.runtime import http_clients


def use(model: str, *, save: bool = True) -> None:
    """Make a model Active. With `save=False`, for this process only."""
    for block in choices.use(model, no_save=not save):
        if isinstance(block, Caveat):
            warnings.warn(str(block), stacklevel=2)


def active_model() -> str | None:
    """Its `provider/model`, or None if the settings name none."""
    route = choices.active_route()
    return route.id if route else None


def set_budget(usd: float | None, *, per: Period | None = None) -> None:
    """Cap what this process and its workers spend, past calls included. None lifts the cap.

    With `per`, "day" or "month", the cap is saved, and every process on this machine shares it.
    """
    budget.set(usd, per)


def set_http_client(client: Any, provider: str | None = None) -> None:
    """Send a provider's requests, or every provider's, through your `httpx.AsyncClient`. None undoes that."""
    name = http_clients.EVERY_PROVIDER if provider is None else named_provider(load_config(), provider).name
    http_clients.set_client(name, client)
