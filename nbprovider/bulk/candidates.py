"""One prompt on one model: its passes over the rows, and the answer that they agree on."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nbprovider.bulk.labels import Field
from nbprovider.bulk.outcomes import Outcomes


class Vote(NamedTuple):
    # The pass whose answer stands.
    winner: Outcomes
    # For each field, the share of all passes that gave that answer's value.
    agreement: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Candidate:
    prompt: str
    model: str
    # Tells it from the others that it is run with. Blank if it is alone.
    name: str
    passes: Sequence[Outcomes]
    fields: Sequence[Field]

    @property
    def rows(self) -> int:
        return self.passes[0].total

    def answered_by(self, model: str) -> "Candidate":
        names_model = self.name.rpartition(" on ")[2] == self.model
        name = self.name.removesuffix(self.model) + model if names_model else self.name
        return replace(self, model=model, name=name)

    def vote(self, position: int) -> Vote | None:
        """None if no pass has an answer. A tie goes to the earlier pass.

        A record is never pieced together: the one that shares the most with the others stands whole.
        """
        answered = [outcomes for outcomes in self.passes if outcomes.sources[position]]
        if len(answered) < 2:
            return Vote(answered[0], (1 / len(self.passes),) * len(self.fields)) if answered else None
        answers = [outcomes.values[position] for outcomes in answered]
        by_field = [_support([field.label(field.read(a)) for a in answers]) for field in self.fields]
        support = list(zip(*by_field, strict=True))

        def weight(index: int) -> tuple[int, int]:
            # Two equal explanations must not outvote three equal labels.
            pairs = zip(self.fields, support[index], strict=True)
            return sum(votes for field, votes in pairs if not field.is_free_text), sum(support[index])

        best = max(range(len(answered)), key=weight)
        return Vote(answered[best], tuple(votes / len(self.passes) for votes in support[best]))

    def values(self) -> list[Any]:
        if len(self.passes) == 1:
            return list(self.passes[0].values)
        votes = map(self.vote, range(self.rows))
        return [vote.winner.values[at] if vote else None for at, vote in enumerate(votes)]

    def reasons(self) -> dict[int, str]:
        """By position, why a row has no answer from any pass."""
        failed = {at: why for outcomes in reversed(self.passes) for at, why in dict(outcomes.reasons).items()}
        return {at: failed[at] for at in sorted(failed) if not any(one.sources[at] for one in self.passes)}

    def cost(self) -> float | None:
        """What its answers were bought for, stored or not, and what the rows that failed cost."""
        total = 0.0
        for outcomes in self.passes:
            if (billed := outcomes.bill.cost) is None:
                return None
            for facts in filter(None, map(outcomes.facts, range(self.rows))):
                if facts.cost is None:
                    return None
                if facts.source.reused or facts.source.repeated:
                    billed += facts.cost
            total += billed
        return total


def _support(labels: Sequence[Hashable]) -> list[int]:
    """For each label, how many are equal to it."""
    counts = Counter(labels)
    return [counts[label] for label in labels]
