"""The calls that a model read, as its cache saw them."""

import time
from pathlib import PurePath
from typing import NamedTuple

from nbprovider.costs.history import calls_since, kernel_calls, start_of
from nbprovider.costs.ledger import Call
from nbprovider.costs.rates import STANDARD_TIERS
from nbprovider.reply import Usage
from nbprovider.wire.caching import CacheRules


class CacheScope(NamedTuple):
    """Calls share cache entries only if all of this is equal."""

    model: str
    tier: str
    effort: str
    chat: str


class SentCall(NamedTuple):
    # Its position in the ledger, from 1.
    number: int
    call: Call
    scope: CacheScope
    # Whether it stands among other kernels' calls.
    is_past: bool = False

    @property
    def place(self) -> str:
        """A cell's number means something only within one run of one notebook."""
        cell = self.call.cell or f"call {self.number}"
        if not self.is_past:
            return cell
        day = time.strftime("%b %d", time.localtime(self.call.started))
        return " ".join(filter(None, (day, PurePath(self.call.notebook or "").name, cell)))

    @property
    def thread(self) -> tuple[int, str | None, str]:
        """A prompt's `change` is from the call before it in this."""
        return self.call.process, self.call.chat, self.call.purpose

    @property
    def rules(self) -> CacheRules:
        return self.call.cache_rules

    @property
    def usage(self) -> Usage | None:
        """None unless the provider said what was cached."""
        usage = self.call.usage
        return usage if usage and usage.input_tokens and (usage.cache_reported or self.rules.marked) else None

    @property
    def readable_at(self) -> float:
        """An entry can be read once the answer that wrote it has begun."""
        return self.call.started + (self.call.first_token_seconds or self.call.seconds)

    def tokens_in(self, characters: int) -> int:
        """That share of the tokens that the provider counted."""
        usage, whole = self.call.usage, self.call.characters
        return round(usage.input_tokens * characters / whole) if usage and whole else 0


def sent_calls(since: str | None = None) -> list[SentCall]:
    """Without refused requests, and without probes, smoke tests and summaries, which miss on purpose."""
    calls = kernel_calls() if since is None else calls_since(start_of(since))
    return [
        SentCall(number, call, _scope(call), since is not None)
        for number, call in enumerate(calls, 1)
        if call.outcome != "rejected" and call.purpose not in ("probe", "smoke", "summary")
    ]


def _scope(call: Call) -> CacheScope:
    tier = "standard" if call.tier in STANDARD_TIERS else str(call.tier)
    chat = call.chat if call.cache_rules.keyed else None
    return CacheScope(call.model, tier, call.effort or "default", chat or "no chat")
