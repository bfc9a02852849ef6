"""The `%llm` commands about money: usage, the budget and the prompt cache."""

import importlib.util
from typing import Any

from nbprovider.costs import reports as spending
from nbprovider.costs.ledger import ledger
from nbprovider.errors import InputError
from nbprovider.notebook.line_magic import usage_error
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.request import CACHE_POLICIES


def usage(session: Session) -> Any:
    if importlib.util.find_spec("pandas") is None:
        show_report(
            session.shell, *spending.usage_report(), "Install pandas to get every call as a DataFrame."
        )
        return None
    show_report(session.shell, *spending.usage_report())
    return spending.usage() if ledger.calls else None


def budget(session: Session, amount: str = "") -> None:
    show_report(session.shell, *spending.set_budget(amount))


def cache(session: Session, *words: str) -> Any:
    from nbprovider.diagnostics.cache.reports import cache_summary, cache_whatif, cache_why
    from nbprovider.notebook.charts import show_cache_chart

    match words:
        case ():
            summary = cache_summary()
            show_report(session.shell, *summary.report())
            show_cache_chart(session.shell, summary)
        case ("why",):
            show_report(session.shell, *cache_why().report())
        case ("whatif",):
            show_report(session.shell, *cache_whatif().report())
        case ("probe", *model):
            return _probe(session, model[0] if model else None)
        case (policy,) if policy in (*CACHE_POLICIES, "on"):
            policy = "auto" if policy == "on" else policy
            raise InputError(
                "`%llm cache` only reports, and sets no policy.",
                f'Write `%%llm --cache {policy}`, or `cache = "{policy}"` in the provider\'s block.',
            )
        case _:
            raise usage_error("cache")
    return None


def _probe(session: Session, model: str | None) -> Any:
    from nbprovider.diagnostics.cache.probe import cache_probe
    from nbprovider.notebook.charts import show_cache_chart

    probe = cache_probe(model)
    show_report(session.shell, *probe.report())
    show_cache_chart(session.shell, probe)
    return probe.frame() if importlib.util.find_spec("pandas") else None
