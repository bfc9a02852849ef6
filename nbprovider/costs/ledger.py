"""A call to a model, and those that this process has made. `ledger_file.py` has every process's."""

import functools
from dataclasses import dataclass, field
from typing import Literal

from nbprovider.costs.fingerprints import Fingerprint, Fingerprinter
from nbprovider.costs.rates import Rates
from nbprovider.reply import Usage
from nbprovider.request import CachePolicy
from nbprovider.wire.caching import CacheRules

Outcome = Literal["ok", "truncated", "rejected", "broken", "stopped", "running", "killed"]


@dataclass(slots=True, eq=False)
class Call:
    """One HTTP attempt, as plain data that outlives the settings that it was made with."""

    # As `provider/model`.
    model: str
    cell: str | None
    chat: str | None
    purpose: str
    policy: CachePolicy
    effort: str | None
    # The tier served, or the one asked for if the provider did not say.
    tier: str | None
    outcome: Outcome
    usage: Usage | None
    # US dollars, or None if unknown.
    cost: float | None
    # The cost, or else a bound on it. None if the model has no known price.
    most_cost: float | None
    rates: Rates | None = field(repr=False)
    # Seconds since the epoch.
    started: float
    seconds: float
    first_token_seconds: float | None
    cache_miss_reason: str | None
    cache_rules: CacheRules = field(repr=False)
    prompt: Fingerprint = field(repr=False)
    characters: int = field(repr=False)
    # The path of the notebook or script, if it is known.
    notebook: str | None = None
    process: int = 0


class Ledger:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        # In the order in which they ended.
        self.calls: list[Call] = []
        self.fingerprinter = Fingerprinter()
        # By chat and model.
        self.response_ids: dict[tuple[str, str], str] = {}
        self._most_spent = 0.0

    def add(self, call: Call) -> None:
        call.model, call.rates, call.cache_rules = _shared((call.model, call.rates, call.cache_rules))
        self.calls.append(call)
        self._most_spent += call.most_cost or 0.0

    def most_spent(self) -> float:
        """Known costs, plus the bounds of interrupted calls."""
        return self._most_spent


@functools.lru_cache(maxsize=64)
def _shared(facts: tuple[str, Rates | None, CacheRules]) -> tuple[str, Rates | None, CacheRules]:
    """The rows of a job keep one copy between them."""
    return facts


ledger = Ledger()
