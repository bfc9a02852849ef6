"""The commands about money: usage, the budget and the prompt cache. A notebook has views of its own."""

from nbprovider.commands.models import model_ids
from nbprovider.commands.table import COMMANDS, command
from nbprovider.costs import reports
from nbprovider.costs.history import Grouping
from nbprovider.errors import InputError
from nbprovider.report import Report
from nbprovider.request import CACHE_POLICIES

# With no `--since`, where there is no kernel to report on.
_USAGE_SINCE, _CACHE_SINCE = "30d", "7d"


@command("usage [--since AGE] [--by notebook|model|day]")
def usage(since: str | None = None, by: Grouping | None = None) -> Report:
    """Tokens and cost: this kernel's, as a DataFrame too, or with an option every process's."""
    return reports.history_report(since or _USAGE_SINCE, by or "model")


@command("budget [USD|off]", complete=lambda _: ("5/day", "50/month", "off/day", "off/month"))
def budget(amount: str = "") -> Report:
    """A hard cap on what this kernel spends. `50/month` or `5/day` saves one for every process."""
    return reports.set_budget(amount, in_kernel=False)


@command("cache [--since AGE]")
def cache(stray_word: str | None = None, since: str | None = None) -> Report:
    """What prompt caching saved."""
    from nbprovider.diagnostics.cache.reports import cache_summary

    refuse_cache_word(stray_word)
    return cache_summary(since or _CACHE_SINCE).report()


@command("cache why [--since AGE]")
def why(since: str | None = None) -> Report:
    """Why the cache missed."""
    from nbprovider.diagnostics.cache.reports import cache_why

    return cache_why(since or _CACHE_SINCE).report()


@command("cache whatif [--since AGE]")
def whatif(since: str | None = None) -> Report:
    """What other cache policies would have cost."""
    from nbprovider.diagnostics.cache.reports import cache_whatif

    return cache_whatif(since or _CACHE_SINCE).report()


@command("cache probe [MODEL]", complete=model_ids)
def probe(model: str | None = None) -> Report:
    """Measure a model's cache with real calls. In a notebook, returns a DataFrame of them."""
    from nbprovider.diagnostics.cache.probe import cache_probe

    return cache_probe(model).report()


def refuse_cache_word(word: str | None) -> None:
    if (policy := "auto" if word == "on" else word) in CACHE_POLICIES:
        raise InputError(
            "`%llm cache` only reports, and sets no policy.",
            f'Write `%%llm --cache {policy}`, or `cache = "{policy}"` in the provider\'s block.',
        )
    if word:
        raise COMMANDS["cache"].refusal("cannot take that")
