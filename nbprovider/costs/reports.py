"""`%llm usage` and `%llm budget`."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from nbprovider.costs.bill import Bill
from nbprovider.costs.budget import budget
from nbprovider.costs.caps import PERIODS
from nbprovider.costs.history import Grouping, bills_of, bills_since, calls_since, kernel_calls, start_of
from nbprovider.costs.ledger import Call
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.costs.money import dollars
from nbprovider.errors import BudgetExceeded, ConfigError, InputError
from nbprovider.providers.readiness import with_tilde
from nbprovider.reply import Usage
from nbprovider.report import Block, Caveat, ChartBar, ReportTable, TableCell

if TYPE_CHECKING:
    import pandas as pd

NO_CALLS = "No model has been called in this kernel yet."
TOKEN_COLUMNS = "input_tokens cached_input_tokens cache_creation_input_tokens output_tokens"
# Columns of any other name hold text.
_DTYPES = {
    **dict.fromkeys(("call", "size", "process"), "int64"),
    **dict.fromkeys((*TOKEN_COLUMNS.split(), "tokens_lost"), "Int64"),
    **dict.fromkeys(("cost", "input_cost", "saved", "started", "first_token_seconds", "seconds"), "float64"),
}
_CAP_NAMES = {"day": "Cap for today", "month": "Cap for this month"}
_AMOUNT = re.compile(r"\$?\s*((?:\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.\d*)?|\.\d+)\s*(?:usd)?", re.ASCII)


def usage(since: str | None = None) -> "pd.DataFrame":
    """One row for each call of this kernel and its workers or, `since` such as "30d", of every process.

    What a provider did not report is missing, never zero.
    """
    columns = f"call cost model cell outcome {TOKEN_COLUMNS} chat purpose tier cache notebook process"
    calls = kernel_calls() if since is None else calls_since(start_of(since))
    frame = data_frame(
        f"{columns} started first_token_seconds seconds web_searches",
        (_row(number, call) for number, call in enumerate(calls, 1)),
    )
    frame["started"] = (frame["started"] * 1000).astype("int64").astype("datetime64[ms, UTC]")
    return frame.set_index("call")


def usage_report() -> list[Block]:
    """Of this kernel and its workers."""
    bills = bills_of(kernel_calls(), "model")
    blocks = _tabled(bills, "model") if bills else [] if budget.in_batches else [NO_CALLS]
    state = _budget_state() if budget.limit is not None else _batches_state()
    return [*blocks, *filter(None, [state]), *_caps_state()]


def history_report(since: str, by: Grouping) -> list[Block]:
    """Of every process."""
    start = start_of(since)
    period = f"since {start:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if not (bills := bills_since(start, by)):
        return [f"No model has been called on this machine {period}.", *_caps_state()]
    order = sorted(bills) if by == "day" else sorted(bills, key=lambda name: -bills[name].most_cost)
    blocks = _tabled({name: bills[name] for name in order}, by, f"Every process on this machine, {period}")
    return [*blocks, *_caps_state()]


def set_budget(text: str, *, in_kernel: bool = True) -> list[Block]:
    """Blank text changes nothing."""
    written, slash, period = (part.strip() for part in text.lower().partition("/"))
    if written or slash:
        usd = _AMOUNT.fullmatch(written)
        if not usd and written != "off":
            raise InputError(
                f"`{written[:40]}` is not an amount in US dollars. The budget is unchanged.",
                "Write `%llm budget 5`, `%llm budget 50/month`, `%llm budget 5/day` or `%llm budget off`."
                if in_kernel
                else "Write `%llm budget 50/month`, `%llm budget 5/day` or `%llm budget off/month`.",
            )
        if not (slash or in_kernel):
            raise InputError(
                "With no period a budget is one kernel's, and there is none here. Nothing was changed.",
                f"Write `%llm budget {written}/month` or `%llm budget {written}/day`.",
            )
        budget.set(float(usd[1].replace(",", "")) if usd else None, period if slash else None)
    if slash or not in_kernel:
        return _caps_state() or ["No cap is saved. `%llm budget 50/month` saves one."]
    unpriced = _unpriced_models(Bill(kernel_calls()))
    left_out = [f"That leaves out calls to {unpriced}: no price is known."] if unpriced else []
    return [_budget_state(), *left_out, *_caps_state()]


def cap_rows() -> list[tuple[str, str]]:
    """A name and a state for each cap in force, for `status` and the panel. Blocks."""
    try:
        caps, _ = budget.standing()
    except BudgetExceeded as refusal:
        return [("Budget", f"{refusal.cause} {refusal.remedy}")]
    return [
        (_CAP_NAMES.get(cap.scope, "Budget"), f"{amount(cap.spent)} spent of {amount(cap.limit)}")
        for cap in caps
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
        *(call.chat, call.purpose, call.tier, call.policy, call.notebook, call.process),
        *(call.started, call.first_token_seconds, call.seconds),
        call.usage and call.usage.web_searches,
    )


def _tabled(bills: dict[str, Bill], by: Grouping, chart_title: str = "") -> list[Block]:
    total = Bill()
    for bill in bills.values():
        total.merge(bill)
    dearest = max(bill.most_cost for bill in bills.values()) if chart_title else 0
    rows: list[tuple[TableCell, ...]] = [
        (_label(name), *_figures(bill), *([ChartBar(bill.most_cost / dearest)] if dearest else []))
        for name, bill in bills.items()
    ]
    chart = [""] if dearest else []
    rows += [("Total", *_figures(total), *chart)] if len(rows) > 1 else []
    columns = (by.capitalize(), "Calls", "Input", "Cached", "Output", "Cost", *chart)
    blocks: list[Block] = [ReportTable(columns, rows, chart_title)]
    if total.usage and (searches := total.usage.web_searches):
        blocks.append(f"That includes the fees for {counted(searches, 'web search', 'es')}.")
    if total.refused:
        blocks.append(f"{counted(total.refused, 'call')} failed before any answer, at no cost.")
    if total.bounded:
        blocks.append(
            f"The exact cost of {counted(total.bounded, 'call')} is not known, as when one is cut off, "
            f"killed or still running. It is at most {dollars(total.bound)}."
        )
    if unpriced := _unpriced_models(total):
        blocks.append(f"No price is known for {unpriced}. `prices` in a provider's block sets one.")
    if total.known_cost:
        blocks.append("Costs are estimates from list prices, unless the provider reported them.")
    return blocks


def _label(name: str) -> str:
    return with_tilde(name) or "(no notebook)"


def _figures(bill: Bill) -> tuple[str, ...]:
    usage = bill.usage
    return (
        f"{bill.count + bill.refused:,}",
        f"{usage.input_tokens:,}" if usage else "–",
        percent(usage.cached_input_tokens / bill.cache_input) if usage and bill.cache_input else "–",
        f"{usage.output_tokens:,}" if usage else "–",
        bill.cost_text.removeprefix("cost ") if bill.count else "–",
    )


def _unpriced_models(bill: Bill) -> str:
    return ", ".join(f"`{model}`" for model, is_unpriced in sorted(bill.models.items()) if is_unpriced)


def _budget_state() -> str:
    spent = budget.spent
    is_bound = bool(budget.in_batches or Bill(kernel_calls()).bound)
    said = f"this kernel has spent {'at most ' * is_bound}{amount(spent)}"
    if budget.limit is None:
        state = f"No budget is set; {said}. `%llm budget USD` sets one."
    else:
        state = f"The budget is {amount(budget.limit)}; {said}, so {_left(budget.limit - spent)}."
    return f"{state} {_batches_state()}".rstrip()


def _batches_state() -> str:
    """Blank unless this kernel has submitted a batch that is not collected."""
    if not (bound := budget.in_batches):
        return ""
    return (
        f"Batches are billed when they are collected, and count as up to {amount(bound)} until then. "
        "`%llm batches` lists them."
    )


def _caps_state() -> list[Block]:
    try:
        caps, caution = budget.standing()
    except BudgetExceeded as refusal:
        return [Caveat(f"{refusal.cause} {refusal.remedy}")]
    states = [
        f"All processes share a saved cap of {amount(cap.limit)} a {cap.scope}; "
        f"{amount(cap.spent)} is spent, so {_left(cap.room)}."
        for cap in caps
        if cap.scope in PERIODS
    ]
    return [*states, *map(Caveat, filter(None, (caution, ledger_file.problem)))]


def _left(room: float) -> str:
    return f"{dollars(room)} is left" if room > 0 else "paid calls are refused"
