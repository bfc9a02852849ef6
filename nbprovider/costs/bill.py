"""What some calls came to: the one sum of tokens, time and money."""

import operator
from collections.abc import Iterable, Sequence

from nbprovider.costs.ledger import Call
from nbprovider.costs.money import dollars
from nbprovider.reply import Usage

_SUMS = (
    "count",
    "refused",
    "seconds",
    "known_cost",
    "bounded",
    "bound",
    "unpriced",
    "partial",
    "cache_input",
)
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "web_searches")
# The numbers that the ledger's file keeps of a bill.
FIGURES = (*_SUMS, *_COUNTS)
_sums_of, _counts_of = operator.attrgetter(*_SUMS), operator.attrgetter(*_COUNTS)


class Bill:
    """A call that the provider refused is not billed, and counts only in `refused`."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self.count = self.refused = 0
        # For each model, whether some call to it has neither a cost nor a bound.
        self.models: dict[str, bool] = {}
        self.seconds = 0.0
        # None until a call reports any.
        self.usage: Usage | None = None
        # The calls that `usage` does not wholly cover.
        self.partial = 0
        # The input tokens of the calls that said what was cached.
        self.cache_input = 0
        self.known_cost = 0.0
        # Of the calls whose cost is not known, those that have a bound, their bounds' sum, and the others.
        self.bounded, self.bound, self.unpriced = 0, 0.0, 0
        self.add(calls)

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if call.outcome == "rejected":
                self.refused += 1
                continue
            self.count += 1
            self.models.setdefault(call.model, False)
            self.seconds += call.seconds
            if usage := call.usage:
                self.usage = self.usage + usage if self.usage else usage
                self.cache_input += usage.input_tokens * usage.cache_reported
            self.partial += not usage or call.outcome not in ("ok", "truncated")
            if call.cost is not None:
                self.known_cost += call.cost
            elif call.most_cost is not None:
                self.bounded += 1
                self.bound += call.most_cost
            else:
                self.unpriced += 1
                self.models[call.model] = True

    def merge(self, other: "Bill") -> None:
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for model, is_unpriced in dict(other.models).items():
            self.models[model] = self.models.get(model) or is_unpriced
        if other.usage:
            self.usage = self.usage + other.usage if self.usage else other.usage

    def figures(self) -> tuple[float, ...]:
        """As floats, since a server may report a count that no integer column holds."""
        usage = self.usage or Usage()
        return tuple(map(float, (*_sums_of(self), *_counts_of(usage))))

    @classmethod
    def of_figures(cls, model: str, figures: Sequence[float]) -> "Bill":
        bill = cls()
        for name, figure in zip(_SUMS, figures, strict=False):
            setattr(bill, name, type(getattr(bill, name))(figure))
        read, written, cached, searches = map(int, figures[len(_SUMS) :])
        bill.usage = Usage(read, written, cached, web_searches=searches) if read or written else None
        bill.models = {model: bool(bill.unpriced)} if bill.count else {}
        return bill

    @property
    def cost(self) -> float | None:
        """US dollars, or None unless the cost of every call is known."""
        return None if self.bounded or self.unpriced else self.known_cost

    @property
    def most_cost(self) -> float:
        """Of the calls that have a price."""
        return self.known_cost + self.bound

    @property
    def cost_text(self) -> str:
        if not self.unpriced:
            return "at most " * bool(self.bounded) + dollars(self.most_cost)
        if self.known_cost:
            return f"{dollars(self.known_cost)} + {self.bounded + self.unpriced:,} unknown"
        return dollars(None)

    @property
    def tokens_and_cost(self) -> str:
        if not (usage := self.usage):
            return self.cost_text
        least = "at least " * bool(self.partial)
        return f"{least}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out · {self.cost_text}"

    def __str__(self) -> str:
        """The models, calls, tokens and cost. Blank if nothing can have been billed."""
        if not self.count:
            return ""
        calls = [f"{self.count:,} calls"] if self.count > 1 else []
        return " · ".join([", ".join(self.models), *calls, self.tokens_and_cost])
