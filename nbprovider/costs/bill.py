"""What some calls came to: the one sum of tokens, time and money."""

from collections.abc import Iterable

from nbprovider.costs.ledger import Call
from nbprovider.costs.money import dollars
from nbprovider.reply import Usage


class Bill:
    """A call that the provider refused is not billed, and is left out."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self.count = 0
        self.models: dict[str, None] = {}
        self.seconds = 0.0
        # None until a call reports any.
        self.usage: Usage | None = None
        self.has_whole_usage = True
        self.known_cost = 0.0
        # The calls whose cost is not known.
        self.unpriced: list[Call] = []
        self.add(calls)

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if call.outcome == "rejected":
                continue
            self.count += 1
            self.models[call.model] = None
            self.seconds += call.seconds
            if call.usage:
                self.usage = self.usage + call.usage if self.usage else call.usage
            if not call.usage or call.outcome not in ("ok", "truncated"):
                self.has_whole_usage = False
            if call.cost is None:
                self.unpriced.append(call)
            else:
                self.known_cost += call.cost

    @property
    def cost(self) -> float | None:
        """US dollars, or None unless the cost of every call is known."""
        return None if self.unpriced else self.known_cost

    @property
    def cost_text(self) -> str:
        if not self.unpriced:
            return dollars(self.known_cost)
        if all(call.most_cost is not None for call in self.unpriced):
            most = self.known_cost + sum(call.most_cost or 0.0 for call in self.unpriced)
            return f"at most {dollars(most)}"
        if self.known_cost:
            return f"{dollars(self.known_cost)} + {len(self.unpriced):,} unknown"
        return dollars(None)

    def __str__(self) -> str:
        """The models, calls, tokens and cost. Blank if nothing can have been billed."""
        if not self.count:
            return ""
        facts = [", ".join(self.models)]
        if self.count > 1:
            facts.append(f"{self.count:,} calls")
        if usage := self.usage:
            least = "" if self.has_whole_usage else "at least "
            facts.append(f"{least}{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
        return " · ".join([*facts, self.cost_text])
