"""Where each row's answer came from, what it cost, and how far the passes agreed on it."""

import datetime
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nbprovider.bulk.candidates import Candidate
from nbprovider.bulk.results import table_like
from nbprovider.context.described import is_a

_KINDS = {
    "model": str,
    "cost": float,
    "tokens": int,
    "agreement": float,
    "failure": str,
    "bought_at": datetime.datetime,
    "reused": bool,
}


class Provenance(NamedTuple):
    """What is kept of a job beside its result. It holds none of the input's values."""

    candidates: Sequence[Candidate]
    # An empty container of the input's library.
    container: Any
    # The rows' labels, if they are of pandas.
    index_labels: Any

    @classmethod
    def of(cls, candidates: Sequence[Candidate], data: Any, positions: Sequence[int] | None) -> "Provenance":
        """`positions` are those of the rows that were run, unless they are the first."""
        if is_a(data, "pandas", "DataFrame", "Series"):
            return cls(candidates, None, data.index if positions is None else data.index.take(positions))
        return cls(candidates, data.clear() if is_a(data, "polars", "DataFrame", "Series") else None, None)

    def frame(self) -> Any:
        first = self.candidates[0]
        by_field = first.fields if len(first.passes) > 1 and len(first.fields) > 1 else ()
        kinds = _KINDS | {f"agreement_{field.name}": float for field in by_field}
        rows = [row[: len(kinds)] for candidate in self.candidates for row in _rows(candidate)]
        if len({candidate.prompt for candidate in self.candidates}) > 1:
            kinds = {"prompt": str} | kinds
            rows = [(self.candidates[at // first.rows].prompt, *row) for at, row in enumerate(rows)]
        frame = table_like(self.container, kinds, rows)
        if self.index_labels is None:
            return frame
        return frame.set_axis(self.index_labels.take(list(range(first.rows)) * len(self.candidates)))


def _rows(candidate: Candidate) -> Iterator[tuple[Any, ...]]:
    reasons, is_repeated = candidate.reasons(), len(candidate.passes) > 1
    no_shares = [None] * len(candidate.fields)
    for at in range(candidate.rows):
        if (vote := candidate.vote(at)) is None:
            failure = reasons.get(at, "Not finished.")
            yield candidate.model, None, None, 0.0 if is_repeated else None, failure, None, False, *no_shares
            continue
        answers = [facts for outcomes in candidate.passes if (facts := outcomes.facts(at))]
        times = [facts.bought_at for facts in answers if facts.bought_at is not None]
        source = vote.winner.sources[at]
        yield (
            source and source.model,
            _total([facts.cost for facts in answers]),
            _total([n for facts in answers for n in (facts.input_tokens, facts.output_tokens)]),
            statistics.fmean(vote.agreement) if is_repeated else None,
            None,
            datetime.datetime.fromtimestamp(max(times), datetime.UTC) if times else None,
            all(facts.source.reused for facts in answers),
            *vote.agreement,
        )


def _total(figures: list[Any]) -> Any:
    return None if None in figures else sum(figures)
