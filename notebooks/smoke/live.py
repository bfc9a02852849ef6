"""What the live notebooks share. Nothing here calls a provider unless NBPROVIDER_LIVE=1."""

import contextlib
import os

from IPython.core.error import StdinNotImplementedError

import nbprovider
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import provider_named

ON = os.environ.get("NBPROVIDER_LIVE") == "1"


def models(*providers):
    """NBPROVIDER_LIVE_MODEL, else those of these providers that have credentials. Empty unless live."""
    if not ON:
        print("Nothing will be called. For a live run, start Jupyter with NBPROVIDER_LIVE=1.")
        return []
    if chosen := os.environ.get("NBPROVIDER_LIVE_MODEL"):
        return [chosen]
    # With no credentials at all, the first check fails and says what to set.
    return list(filter(_has_credentials, providers)) or [providers[0]]


def smoke(models):
    """Runs the checks of `%llm smoke` on every model, and then fails if any check did."""
    reports = []
    for model in models:
        reports.append(nbprovider.smoke(model, lambda check: print(".", end="", flush=True)))
        print(f"\n{reports[-1]}\n")
    for report in reports:
        report.raise_if_failed()


def by_hand(step):
    """Asks a person to do a step. With nobody to answer, the step is reported as not done."""
    answer = ""
    if ON:
        with contextlib.suppress(StdinNotImplementedError, EOFError):
            answer = input(f"{step}\nDid it go as described? [y/n, or Enter to skip] ").strip().lower()
    if answer.startswith("n"):
        raise AssertionError(f"Failed by hand: {step}")
    print(f"{'Confirmed' if answer.startswith('y') else 'Not done'}: {step}")


def _has_credentials(name):
    config = load_config()
    provider = provider_named(config, name)
    try:
        provider.backend.credential(config, provider)
    except nbprovider.ProviderNotConfigured:
        return False
    return True
