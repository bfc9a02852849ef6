"""The commands about what this kernel spends: usage, the budget and the prompt cache."""

import importlib.util
from typing import Any

from nbprovider.commands.models import model_ids
from nbprovider.commands.table import COMMANDS, command
from nbprovider.costs import reports
from nbprovider.costs.ledger import ledger
from nbprovider.errors import InputError
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.report import Report
from nbprovider.request import CACHE_POLICIES


@command("usage")
def usage(session: Session) -> Any:
    """Tokens and cost so far. Returns a DataFrame of every call."""
    if importlib.util.find_spec("pandas") is None:
        return [*reports.usage_report(), "Install pandas to get every call as a DataFrame."]
    show_report(session.shell, *reports.usage_report())
    return reports.usage() if ledger.calls else None


@command("budget [USD|off]")
def budget(session: Session, amount: str = "") -> Report:
    """A hard cap on what this kernel spends."""
    return reports.set_budget(amount)


@command("cache")
def cache(session: Session, stray_word: str | None = None) -> None:
    """What prompt caching saved."""
    from nbprovider.diagnostics.cache.reports import cache_summary
    from nbprovider.notebook.charts import show_cache_chart

    if (policy := "auto" if stray_word == "on" else stray_word) in CACHE_POLICIES:
        raise InputError(
            "`%llm cache` only reports, and sets no policy.",
            f'Write `%%llm --cache {policy}`, or `cache = "{policy}"` in the provider\'s block.',
        )
    if stray_word:
        raise COMMANDS["cache"].refusal("cannot take that")
    summary = cache_summary()
    show_report(session.shell, *summary.report())
    show_cache_chart(session.shell, summary)


@command("cache why")
def why(session: Session) -> Report:
    """Why the cache missed."""
    from nbprovider.diagnostics.cache.reports import cache_why

    return cache_why().report()


@command("cache whatif")
def whatif(session: Session) -> Report:
    """What other cache policies would have cost."""
    from nbprovider.diagnostics.cache.reports import cache_whatif

    return cache_whatif().report()


@command("cache probe [MODEL]", complete=model_ids)
def probe(session: Session, model: str | None = None) -> Any:
    """Measure a model's cache with real calls. Returns a DataFrame of them."""
    from nbprovider.diagnostics.cache.probe import cache_probe
    from nbprovider.notebook.charts import show_cache_chart

    measured = cache_probe(model)
    show_report(session.shell, *measured.report())
    show_cache_chart(session.shell, measured)
    return measured.frame() if importlib.util.find_spec("pandas") else None
