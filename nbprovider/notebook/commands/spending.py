"""The commands about money, in a kernel: with no `--since` they mean its own calls."""

import importlib.util
from typing import Any

from nbprovider.commands import spending
from nbprovider.costs import reports
from nbprovider.costs.history import Grouping
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.report import Report


def usage(session: Session, since: str | None, by: Grouping | None) -> Any:
    if since or by:
        return spending.usage(since, by)
    report = reports.usage_report()
    if importlib.util.find_spec("pandas") is None:
        return [*report, "Install pandas to get every call as a DataFrame."]
    show_report(session.shell, *report)
    return None if reports.NO_CALLS in report else reports.usage()


def budget(session: Session, amount: str = "") -> Report:
    return reports.set_budget(amount)


def cache(session: Session, stray_word: str | None = None, *, since: str | None) -> None:
    from nbprovider.diagnostics.cache.reports import cache_summary
    from nbprovider.notebook.charts import show_cache_chart

    spending.refuse_cache_word(stray_word)
    summary = cache_summary(since)
    show_report(session.shell, *summary.report())
    show_cache_chart(session.shell, summary)


def why(session: Session, since: str | None) -> Report:
    from nbprovider.diagnostics.cache.reports import cache_why

    return cache_why(since).report()


def whatif(session: Session, since: str | None) -> Report:
    from nbprovider.diagnostics.cache.reports import cache_whatif

    return cache_whatif(since).report()


def probe(session: Session, model: str | None = None) -> Any:
    from nbprovider.diagnostics.cache.probe import cache_probe
    from nbprovider.notebook.charts import show_cache_chart

    measured = cache_probe(model)
    show_report(session.shell, *measured.report())
    show_cache_chart(session.shell, measured)
    return measured.frame() if importlib.util.find_spec("pandas") else None
