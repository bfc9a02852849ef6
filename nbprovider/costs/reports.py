"""`%llm usage` and `%llm budget`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from nbprovider.costs.budget import budget
from nbprovider.costs.ledger import Call, ledger
from nbprovider.costs.money import dollars
from nbprovider.errors import ConfigError, InputError
from nbprovider.reply import Usage
from nbprovider.report import Block, ReportTable

if TYPE_CHECKING:
    import pandas as pd

NO_CALLS = "No model has been called in this kernel yet."
TOKEN_COLUMNS = "input_tokens cached_input_tokens cache_creation_input_tokens output_tokens"
# Columns of any other name hold text.
_DTYPES = {
    **dict.fromkeys(("call", "size"), "int64"),
    **dict.fromkeys((*TOKEN_COLUMNS.split(), "tokens_lost", "web_searches"), "Int64"),
    **dict.fromkeys(("cost", "input_cost", "saved", "started", "first_token_seconds", "seconds"), "float64"),
}
_AMOUNT = re.compile(r"\$?\s*((?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d*)?|\.\d+)\s*(?:usd)?", re.ASCII)


def usage() -> "pd.DataFrame":
    """One row for each call. What a provider did not report is missing, never zero."""
    columns = f"call cost model cell outcome {TOKEN_COLUMNS} chat purpose tier cache"
    frame = data_frame(
        f"{columns} started first_token_seconds seconds web_searches",
        (_row(number, call) for number, call in enumerate(ledger.calls[:], 1)),
    )
    frame["started"] = (frame["started"] * 1000).astype("int64").astype("datetime64[ms, UTC]")
    return frame.set_index("call")


def usage_report() -> list[Block]:
    if not (calls := ledger.calls[:]):
        return [NO_CALLS, *([_budget_state()] if budget.limit is not None else [])]
    by_model: dict[str, list[Call]] = {}
    for call in calls:
        by_model.setdefault(call.model, []).append(call)
    rows = [_totals(model, own) for model, own in by_model.items()]
    rows += [_totals("Total", calls)] if len(rows) > 1 else []
    blocks: list[Block] = [ReportTable(("Model", "Calls", "Input", "Cached", "Output", "Cost"), rows)]

    outcomes = Counter(call.outcome for call in calls)
    if searches := sum(call.usage.web_searches for call in calls if call.usage):
        blocks.append(f"That includes the fees for {counted(searches, 'web search', 'es')}.")
    if outcomes["rejected"]:
        blocks.append(f"{counted(outcomes['rejected'], 'call')} failed before any answer, at no cost.")
    if bounded := [call.most_cost for call in calls if call.cost is None and _is_bounded(call)]:
        most = dollars(sum(filter(None, bounded)))
        blocks.append(f"{counted(len(bounded), 'call')} ended with no token count, and cost at most {most}.")
    if unpriced := _unpriced_models(calls):
        blocks.append(f"No price is known for {unpriced}. `prices` in a provider's block sets one.")
    if any(call.cost for call in calls):
        blocks.append("Costs are estimates from list prices, unless the provider reported them.")
    return [*blocks, *([_budget_state()] if budget.limit is not None else [])]


def set_budget(text: str) -> list[Block]:
    """Blank text changes nothing."""
    if (text := text.strip().lower()) == "off":
        budget.set(None)
    elif written := _AMOUNT.fullmatch(text):
        budget.set(float(written[1].replace(",", "")))
    elif text:
        raise InputError(
            f"`{text[:40]}` is not an amount in US dollars. The budget is unchanged.",
            "Write `%llm budget 5`, `%llm budget 0.50` or `%llm budget off`.",
        )
    unpriced = _unpriced_models(ledger.calls[:])
    return [
        _budget_state(),
        *([f"That leaves out calls to {unpriced}: no price is known."] if unpriced else []),
    ]


def data_frame(columns: str, rows: Iterable[Sequence[Any]]) -> "pd.DataFrame":
    """`columns` holds the names, with spaces between."""
    try:
        import pandas as pd
    except ImportError:
        raise ConfigError("A DataFrame needs pandas.", "Run `%pip install pandas`.") from None
    dtypes = {name: _DTYPES.get(name, "object") for name in columns.split()}
    return pd.DataFrame(list(rows), columns=list(dtypes), dtype=object).astype(dtypes)


def token_counts(usage: Usage | None) -> tuple[int | None, ...]:
    """The values of TOKEN_COLUMNS."""
    if usage is None:
        return None, None, None, None
    cache = (usage.cached_input_tokens, usage.cache_creation_input_tokens)
    return usage.input_tokens, *(cache if usage.cache_reported else (None, None)), usage.output_tokens


def counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"


def amount(usd: float) -> str:
    """For a sum that may be zero without anything being free."""
    return dollars(usd) if usd else "$0.00"


def percent(share: float) -> str:
    """Rounded down, as in a footer, so that 100% means all."""
    whole = int(round(100 * share, 9))
    return "<1%" if share and not whole else f"{whole}%"


def total_cost(costs: Sequence[float | None]) -> str:
    known = [cost for cost in costs if cost is not None]
    if len(known) == len(costs):
        return dollars(sum(known))
    return f"{dollars(sum(known))} + {len(costs) - len(known):,} unknown" if any(known) else "unknown"


def _row(number: int, call: Call) -> tuple[Any, ...]:
    return (
        *(number, call.cost, call.model, call.cell, call.outcome),
        *token_counts(call.usage),
        *(call.chat, call.purpose, call.tier, call.policy),
        *(call.started, call.first_token_seconds, call.seconds),
        call.usage and call.usage.web_searches,
    )


def _totals(name: str, calls: list[Call]) -> tuple[str, ...]:
    usages = [call.usage for call in calls if call.usage]
    answered = [call.cost for call in calls if call.outcome != "rejected"]
    reporting = sum(usage.input_tokens for usage in usages if usage.cache_reported)
    read = sum(usage.cached_input_tokens for usage in usages)
    return (
        name,
        f"{len(calls):,}",
        f"{sum(usage.input_tokens for usage in usages):,}" if usages else "–",
        percent(read / reporting) if reporting else "–",
        f"{sum(usage.output_tokens for usage in usages):,}" if usages else "–",
        total_cost(answered) if answered else "–",
    )


def _is_bounded(call: Call) -> bool:
    return call.most_cost is not None and call.rates is not None


def _unpriced_models(calls: list[Call]) -> str:
    models = {call.model for call in calls if call.cost is None and not _is_bounded(call)}
    return ", ".join(f"`{model}`" for model in sorted(models))


def _budget_state() -> str:
    bounded = any(call.cost is None and call.most_cost for call in ledger.calls[:])
    spent = f"this kernel has spent {'at most ' * bounded}{amount(budget.spent)}"
    if budget.limit is None:
        return f"No budget is set; {spent}. `%llm budget USD` sets one."
    left = budget.limit - budget.spent
    room = f"{dollars(left)} is left" if left > 0 else "paid calls are refused"
    return f"The budget is {amount(budget.limit)}; {spent}, so {room}."
