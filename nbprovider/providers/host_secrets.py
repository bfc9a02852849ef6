"""Keys in the secret store of Colab or Kaggle.

Neither can list its secrets, each question is a round trip, and Colab may put it to the user. So one is
asked for only when a provider in use has no other key. It stays out of the environment, which gets printed.
"""

import importlib
import os
import sys
import threading
import time
from collections.abc import Sequence

from nbprovider.providers.auth.credential import Key, KeyCredential
from nbprovider.providers.secrets import clean_key
from nbprovider.runtime.http import HttpRequest

# A failure stands for a while, or every row of a job would wait for it. Adding a secret takes longer.
_SHORTEST_PAUSE_SECONDS = 2.0
_PAUSE_PER_SECOND_WAITED = 3
# By the name of the host's exception. Kaggle has one error for every refusal.
_ABSENT = {"SecretNotFoundError", "BackendError"}
_FAULTS = {
    "NotebookAccessError": "This notebook has no access to the Colab secret {name}: turn that on.",
    "TimeoutException": "Colab gave no answer about the secret {name}: it does so only in its own page.",
}

_lock = threading.Lock()
_found: dict[str, Key] = {}
# Why a name gave no key (blank if there is no such secret), and until when that stands.
_failed: dict[str, tuple[str, float]] = {}


def host() -> str:
    """Blank where there is no store. Kaggle comes first, since its image is built on Colab's."""
    if os.environ.get("KAGGLE_KERNEL_RUN_TYPE"):
        return "Kaggle"
    return "Colab" if "google.colab" in sys.modules else ""


def known(name: str) -> Key | None:
    """What the host has given. It is not asked."""
    return _found.get(name)


def ask(names: Sequence[str]) -> str:
    """Make the first of these that the host has `known`. Returns what the user can do if none is."""
    if not (names and host()):
        return ""
    with _lock:
        for name in names:
            fault = _ask_for(name)
            if fault or name in _found:
                return fault
    return f"Add {names[0]} to this notebook's secrets in {host()}, and run the cell again."


class AskedAgainIfRefused(KeyCredential):
    """The user mends a refused key in the host's store, and runs the cell again."""

    async def renew(self, rejected: HttpRequest) -> bool:
        for name, key in list(_found.items()):
            if key is self.key:
                _found.pop(name, None)
        return False


def _ask_for(name: str) -> str:
    fault, until = _failed.get(name, ("", 0.0))
    began = time.monotonic()
    if name in _found or began < until:
        return "" if name in _found else fault
    try:
        value = _read(name)
    except Exception as error:
        kind, now = type(error).__name__, time.monotonic()
        unknown = f"{host()} did not give the secret {{name}} ({kind})."
        fault = "" if kind in _ABSENT else _FAULTS.get(kind, unknown).format(name=name)
        _failed[name] = fault, now + max(_SHORTEST_PAUSE_SECONDS, (now - began) * _PAUSE_PER_SECOND_WAITED)
        return fault
    source = f"the {host()} secret {name}"
    _found[name] = Key(clean_key(value, source), source)
    return ""


def _read(name: str) -> str:
    if host() == "Kaggle":
        return str(importlib.import_module("kaggle_secrets").UserSecretsClient().get_secret(name))
    return str(importlib.import_module("google.colab.userdata").get(name))
