"""What has become of a job's rows, and what they cost. The loop writes it, and the caller reads it."""

import copy
import math
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from nbprovider.context.pdfs import SENT_AS_TEXT
from nbprovider.costs.bill import Bill
from nbprovider.reply import Reply


class Source(NamedTuple):
    """Where a row's answer came from."""

    model: str
    served_model: str | None
    # From a store; or from an equal row of this job, which was sent in its place.
    reused: bool
    repeated: bool
    cut_short: bool


class RowFacts(NamedTuple):
    """About one row's answer, as it was bought. None is unknown, as for a row that 0.1.0 stored."""

    source: Source
    # US dollars. A repeated row has that of the row which was sent in its place.
    cost: float | None
    input_tokens: int | None
    output_tokens: int | None
    # In seconds since 1970.
    bought_at: float | None


_FIGURES = len(RowFacts._fields) - 1


class Outcomes:
    """The counts are of rows. `done` includes `reused`, `repeated` and `cut_short`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.values: list[Any] = [None] * total
        self.sources: list[Source | None] = [None] * total
        # The numbers of `RowFacts`, row after row, with NaN for None.
        self._figures = array("d", [math.nan]) * (_FIGURES * total)
        # By position.
        self.reasons: dict[int, str] = {}
        self.done = 0
        self.bill = Bill()
        # How many rows each note on a PDF that went as text is true of.
        self.pdf_notes: Counter[str] = Counter()
        # By a waiting row's position, the later rows that ask the same.
        self._twins: dict[int, list[int]] = {}
        self._counts: Counter[Source] = Counter()
        # Rows share one copy of each.
        self._sources: dict[Source, Source] = {}

    @classmethod
    def together(cls, parts: "Sequence[Outcomes]") -> "Outcomes":
        """The counts, reasons and bill of several jobs, and none of their answers."""
        whole = cls(0)
        for part in parts:
            whole.reasons |= {whole.total + at: reason for at, reason in dict(part.reasons).items()}
            whole.total += part.total
            whole.done += part.done
            whole._counts.update(dict(part._counts))
            whole.bill.merge(part.bill)
        return whole

    @property
    def failed(self) -> int:
        return len(self.reasons)

    @property
    def left(self) -> int:
        return self.total - self.done - self.failed

    @property
    def reused(self) -> int:
        return self._count_by("reused")[True]

    @property
    def repeated(self) -> int:
        return self._count_by("repeated")[True]

    @property
    def cut_short(self) -> int:
        return self._count_by("cut_short")[True]

    @property
    def models(self) -> Counter[str]:
        return self._count_by("model")

    @property
    def served_models(self) -> Counter[str | None]:
        return self._count_by("served_model")

    @property
    def spend(self) -> str:
        if self.bill.count:
            return self.bill.cost_text
        return "nothing billed" if self.failed else "nothing sent"

    def facts(self, position: int) -> RowFacts | None:
        """None for a row with no answer."""
        if (source := self.sources[position]) is None:
            return None
        cost, *tokens, bought_at = (None if math.isnan(n) else n for n in self._figures[_span(position)])
        input_tokens, output_tokens = (None if count is None else int(count) for count in tokens)
        return RowFacts(source, cost, input_tokens, output_tokens, bought_at)

    def is_settled(self, position: int) -> bool:
        return self.sources[position] is not None or position in self.reasons

    def succeed(self, position: int, value: Any, reply: Reply) -> None:
        source = Source(reply.model, reply.served_model, reply.replayed, False, reply.stop == "length")
        cost, when = (reply.bought_for, reply.bought_at) if reply.replayed else (reply.cost, time.time())
        tokens = (reply.usage.input_tokens, reply.usage.output_tokens) if reply.usage else (None, None)
        figures = [math.nan if figure is None else figure for figure in (cost, *tokens, when)]
        self._figures[_span(position)] = array("d", figures)
        self._enter(position, value, source)
        if reply.notes:
            self.pdf_notes.update(
                {note[note.index(SENT_AS_TEXT) :] for note in reply.notes if SENT_AS_TEXT in note}
            )
        for twin in self._twins.pop(position, ()):
            self.share(position, twin)

    def fail(self, position: int, reason: str) -> None:
        self.reasons.update(dict.fromkeys((position, *self._twins.pop(position, ())), reason))

    def share(self, first: int, twin: int) -> None:
        """The row at `twin` asks the same as that at `first`, and gets its outcome, now or later."""
        if source := self.sources[first]:
            self._figures[_span(twin)] = self._figures[_span(first)]
            self._enter(twin, copy.deepcopy(self.values[first]), source._replace(repeated=not source.reused))
        elif first in self.reasons:
            self.reasons[twin] = self.reasons[first]
        else:
            self._twins.setdefault(first, []).append(twin)

    def withdraw(self, model: str, served_model: str) -> int:
        """Forget this model's answers that its server gave under another name. Returns how many."""
        before = self.done
        for position, source in enumerate(self.sources):
            if source and source.model == model and source.served_model not in (None, served_model):
                self.values[position] = self.sources[position] = None
                self._counts[source] -= 1
                self.done -= 1
        return before - self.done

    def _enter(self, position: int, value: Any, source: Source) -> None:
        self.values[position], self.sources[position] = value, self._sources.setdefault(source, source)
        self._counts[source] += 1
        self.done += 1

    def _count_by(self, field: str) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for source, rows in dict(self._counts).items():
            counts[getattr(source, field)] += rows
        return +counts


def _span(position: int) -> slice:
    return slice(_FIGURES * position, _FIGURES * (position + 1))
