"""`%llm cache`, `%llm cache why` and `%llm cache whatif`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from nbprovider.costs.bill import Bill
from nbprovider.costs.fingerprints import NOT_KEPT
from nbprovider.costs.money import dollars
from nbprovider.costs.rates import Rates
from nbprovider.costs.reports import (
    NO_CALLS,
    TOKEN_COLUMNS,
    amount,
    counted,
    data_frame,
    percent,
    token_counts,
    total_cost,
)
from nbprovider.diagnostics.cache.advice import fix_for, what_happened
from nbprovider.diagnostics.cache.misses import Miss, find_misses
from nbprovider.diagnostics.cache.sent import SentCall, sent_calls
from nbprovider.diagnostics.cache.simulation import simulate
from nbprovider.reply import Usage
from nbprovider.report import Block, Chip, Code, ReportTable, report_text
from nbprovider.request import CachePolicy

if TYPE_CHECKING:
    import pandas as pd

_MISSES_LISTED = 15
_FIXES_SHOWN = 8
# From the least to the most that is stored. A later one is recommended only if it saves enough.
_POLICIES: tuple[CachePolicy, ...] = ("off", "system", "auto", "long")
_WORTHWHILE = 0.98
# Misses that come from the policy or the provider. Any other is avoided by changing the calls.
_NOT_THE_CALLS = frozenset({"expired", "not marked", "below minimum", "not reported", "unknown"})


class ChartedCall(NamedTuple):
    label: str
    usage: Usage
    first_token_seconds: float | None


class Analysis(ABC):
    @abstractmethod
    def report(self) -> list[Block]: ...

    @abstractmethod
    def frame(self) -> "pd.DataFrame": ...

    def __repr__(self) -> str:
        return report_text(*self.report())


class CacheSummary(Analysis):
    """`hit_rate` is the share of input tokens read. `saved` is in US dollars, net of write premiums."""

    def __init__(self, calls: list[SentCall], since: str | None = None) -> None:
        self._no_calls = _no_calls(since)
        self._calls = [sent for sent in calls if sent.call.usage]
        self._reporting = [(sent, usage) for sent in calls if (usage := sent.usage)]
        self._silent = sum(sent.call.outcome == "ok" and not sent.usage for sent in calls)
        self._savings = [_saving(sent) for sent, _ in self._reporting]
        self.usage = Bill(sent.call for sent, _ in self._reporting).usage or Usage()
        self.hit_rate = self.usage.cached_input_tokens / self.usage.input_tokens if self._reporting else None
        known = [saving for saving in self._savings if saving is not None]
        self.saved = sum(known) if known else None

    def bars(self) -> list[ChartedCall]:
        cells = Counter(place for place, _ in {(sent.place, sent.scope.model) for sent in self._calls})

        def label(sent: SentCall) -> str:
            return sent.place + (f" {sent.scope.model}" if cells[sent.place] > 1 else "")

        return [
            ChartedCall(label(sent), usage, sent.call.first_token_seconds)
            for sent in self._calls
            if (usage := sent.call.usage)
        ]

    def report(self) -> list[Block]:
        silent = f"{counted(self._silent, 'call')} came with no cache counts, so hits there cannot be seen."
        if self.hit_rate is None:
            return [silent if self._silent else self._no_calls]
        usage = self.usage
        rows = [
            ("Hit rate", f"{percent(self.hit_rate)} of the input of {counted(len(self._reporting), 'call')}"),
            (
                "Input tokens",
                f"{usage.cached_input_tokens:,} read, {usage.cache_creation_input_tokens:,} written, "
                f"{usage.uncached_input_tokens:,} uncached",
            ),
            ("Saved", self._saved()),
            ("First token", self._first_tokens()),
        ]
        return [ReportTable((), [row for row in rows if row[1]]), *([silent] if self._silent else [])]

    def frame(self) -> "pd.DataFrame":
        columns = f"call notebook cell model {TOKEN_COLUMNS} first_token_seconds saved"
        rows = (
            (*_identity(sent), *token_counts(sent.call.usage), sent.call.first_token_seconds, _saving(sent))
            for sent in self._calls
        )
        return data_frame(columns, rows).set_index("call")

    def _saved(self) -> str:
        if self.saved is None:
            return "unknown: these models have no known price"
        unpriced = self._savings.count(None)
        rest = f", leaving out {counted(unpriced, 'call')} with no price" if unpriced else ""
        if self.saved < 0:
            return f"nothing yet: writes cost {dollars(-self.saved)} more than reads saved{rest}"
        return f"{amount(self.saved)}, net of write premiums{rest}"

    def _first_tokens(self) -> str:
        hits: list[float] = []
        others: list[float] = []
        for sent, usage in self._reporting:
            if (seconds := sent.call.first_token_seconds) is not None:
                (hits if 2 * usage.cached_input_tokens >= usage.input_tokens else others).append(seconds)
        if hits and others:
            return f"median {median(hits):.2f} s when mostly read, {median(others):.2f} s otherwise"
        return f"median {median(hits or others):.2f} s" if hits or others else ""


class CacheWhy(Analysis):
    def __init__(self, calls: list[SentCall], since: str | None = None) -> None:
        self._no_calls = _no_calls(since)
        self._checked = len(calls)
        self.misses = find_misses(calls)

    def report(self) -> list[Block]:
        if not self._checked:
            return [self._no_calls]
        if not self.misses:
            return [
                f"No cache faults in {counted(self._checked, 'call')}. The first use of a text is not one."
            ]
        groups = _repeats(self.misses)
        listed = groups[-_MISSES_LISTED:]
        title = f"{counted(len(self.misses), 'miss', 'es')} in {counted(self._checked, 'call')}"
        title += f"; the latest {sum(map(len, listed)):,}" if len(listed) < len(groups) else ""
        columns = ("Where", "Cause", "What happened", "Tokens lost", "Cost", "Verdict")
        blocks: list[Block] = [ReportTable(columns, [_miss_row(group) for group in listed], title)]

        alike: dict[tuple[str, str], list[Miss]] = {}
        for miss in self.misses:
            alike.setdefault((miss.cause, fix_for(miss)), []).append(miss)
        worst = sorted(alike.items(), key=lambda item: -sum(miss.tokens or 0 for miss in item[1]))
        for (cause, fix), misses in worst[:_FIXES_SHOWN]:
            blocks.append(f"{cause.capitalize()} ({_losses(misses)}). {fix}")
            if (change := misses[-1].change) and NOT_KEPT not in (change.before, change.after):
                lines = [(sign, text) for sign, text in (("-", change.before), ("+", change.after)) if text]
                blocks.append(Code("\n".join(f"{sign} {_one_line(text)}" for sign, text in lines), "diff"))
        blocks.append(
            "Measured: seen by comparing the requests, or reported by the provider. "
            "Inferred: from the provider's documented rules. Tokens lost are estimates."
        )
        return blocks

    def frame(self) -> "pd.DataFrame":
        columns = "call notebook cell model cause detail basis provider_reason source before after fix"
        return data_frame(f"{columns} tokens_lost cost", map(_miss_record, self.misses)).set_index("call")


class Repriced(NamedTuple):
    """The input side of the bill under one policy."""

    usage: Usage
    cost: float


class CacheWhatIf(Analysis):
    """`policies` holds each policy and `actual`. `recommended` is None if no call can be repriced."""

    def __init__(self, calls: list[SentCall], since: str | None = None) -> None:
        self._no_calls = _no_calls(since)
        priced = [sent for sent in calls if sent.rules.marked and sent.usage and sent.call.rates]
        self._calls = sorted(priced, key=lambda sent: sent.call.started)
        self._all_calls = calls
        self._left_out = len(calls) - len(priced)
        self.policies: dict[str, Repriced] = {}
        self.recommended: CachePolicy | None = None
        if priced:
            self.policies["actual"] = self._repriced([sent.usage or Usage() for sent in self._calls])
            for policy in _POLICIES:
                self.policies[policy] = repriced = self._repriced(simulate(self._calls, policy))
                if not self.recommended or repriced.cost < _WORTHWHILE * self.policies[self.recommended].cost:
                    self.recommended = policy

    def report(self) -> list[Block]:
        reason = "the provider decides what to cache, or the price or the token counts are unknown"
        if self.recommended is None:
            return [f"No call can be repriced: {reason}." if self._left_out else self._no_calls]
        beyond_policy = [miss for miss in find_misses(self._all_calls) if miss.cause not in _NOT_THE_CALLS]
        rows = [
            (
                Chip(name, "good") if name == self.recommended and not beyond_policy else name,
                percent(usage.cached_input_tokens / usage.input_tokens),
                f"{usage.cache_creation_input_tokens:,}",
                dollars(cost),
            )
            for name, (usage, cost) in self.policies.items()
        ]
        title = (
            f"{counted(len(self._calls), 'call')} with their real pauses; all rows but `actual` are simulated"
        )
        blocks: list[Block] = [ReportTable(("Policy", "Read", "Tokens written", "Input cost"), rows, title)]
        actual, best = self.policies["actual"].cost, self.policies[self.recommended].cost
        if beyond_policy:
            blocks.append(
                f"No policy mends {counted(len(beyond_policy), 'avoidable miss', 'es')} here. "
                "See `%llm cache why` before you choose one."
            )
        if best < _WORTHWHILE * actual:
            saving = f"{dollars(actual - best)} ({1 - best / actual:.0%} of the input bill)"
            blocks.append(f"`--cache {self.recommended}` would have saved {saving}.")
        else:
            verdict = "As the calls stand," if beyond_policy else "Keep what you have:"
            blocks.append(f"{verdict} no policy would have cost noticeably less.")
        if self._left_out:
            blocks.append(f"Left out: {counted(self._left_out, 'call')} where {reason}.")
        return blocks

    def frame(self) -> "pd.DataFrame":
        columns = "policy input_tokens cached_input_tokens cache_creation_input_tokens input_cost"
        rows = (
            (name, usage.input_tokens, usage.cached_input_tokens, usage.cache_creation_input_tokens, cost)
            for name, (usage, cost) in self.policies.items()
        )
        return data_frame(columns, rows).set_index("policy")

    def _repriced(self, usages: Sequence[Usage]) -> Repriced:
        rates = [sent.call.rates for sent in self._calls if sent.call.rates]
        return Repriced(sum(usages, Usage()), sum(map(Rates.input_cost, rates, usages)))


def cache_summary(since: str | None = None) -> CacheSummary:
    """Tokens read, written and uncached, and what the cache saved: here, or anywhere `since` such as "7d"."""
    return CacheSummary(sent_calls(since), since)


def cache_why(since: str | None = None) -> CacheWhy:
    """Each call that paid again for text sent before: the cause, the loss and the fix."""
    return CacheWhy(sent_calls(since), since)


def cache_whatif(since: str | None = None) -> CacheWhatIf:
    """The calls, repriced under each cache policy."""
    return CacheWhatIf(sent_calls(since), since)


def _identity(sent: SentCall) -> tuple[int, str | None, str | None, str]:
    return sent.number, sent.call.notebook, sent.call.cell, sent.scope.model


def _saving(sent: SentCall) -> float | None:
    if (usage := sent.usage) is None or (rates := sent.call.rates) is None:
        return None
    return rates.input_cost(Usage(usage.input_tokens)) - rates.input_cost(usage)


def _no_calls(since: str | None) -> str:
    return NO_CALLS if since is None else f"No model has been called on this machine in that time ({since})."


def _repeats(misses: list[Miss]) -> list[list[Miss]]:
    """Misses of one cell with one cause and one fix belong on one line."""
    groups: dict[object, list[Miss]] = {}
    for miss in misses:
        call = miss.sent.call
        where = call.cell or call.purpose == "row" or f"call {miss.sent.number}"
        groups.setdefault((call.process, where, call.model, miss.cause, fix_for(miss)), []).append(miss)
    return list(groups.values())


def _miss_record(miss: Miss) -> tuple[object, ...]:
    change = miss.change
    return (
        *_identity(miss.sent),
        *(miss.cause, what_happened(miss), miss.basis, miss.sent.call.cache_miss_reason),
        *((change.source, change.before, change.after) if change else (None, None, None)),
        *(fix_for(miss), miss.tokens, miss.cost),
    )


def _miss_row(misses: list[Miss]) -> tuple[str | Chip, ...]:
    miss = misses[-1]
    harmless = miss.cause in ("below minimum", "not reported")
    return (
        miss.sent.place + (f" (×{len(misses):,})" if len(misses) > 1 else ""),
        Chip(miss.cause, "quiet" if harmless else "warn"),
        what_happened(miss),
        "unknown" if miss.tokens is None else f"{sum(each.tokens or 0 for each in misses):,}",
        total_cost([each.cost for each in misses]),
        "measured; the provider agrees" if miss.confirmed else miss.basis,
    )


def _losses(misses: list[Miss]) -> str:
    calls = counted(len(misses), "call")
    if misses[0].tokens is None:
        return calls
    costs = [miss.cost for miss in misses]
    cost = f", {total_cost(costs)}" if any(costs) else ""
    return f"{calls}, {sum(miss.tokens or 0 for miss in misses):,} tokens{cost}"


def _one_line(text: str) -> str:
    """Invisible differences must show."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
