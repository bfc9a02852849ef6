"""What has become of a job's rows, and what they cost. The loop writes it, and the caller reads it."""

import copy
from collections import Counter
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


class Outcomes:
    """The counts are of rows. `done` includes `reused`, `repeated` and `cut_short`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.values: list[Any] = [None] * total
        self.sources: list[Source | None] = [None] * total
        # By position.
        self.reasons: dict[int, str] = {}
        self.done = 0
        self.bill = Bill()
        # How many rows each note on a PDF that went as text is true of.
        self.pdf_notes: Counter[str] = Counter()
        # By a waiting row's position, the later rows that ask the same.
        self.twins: dict[int, list[int]] = {}
        self._counts: Counter[Source] = Counter()
        # Rows share one copy of each.
        self._sources: dict[Source, Source] = {}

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

    def succeed(self, position: int, value: Any, reply: Reply) -> None:
        source = Source(reply.model, reply.served_model, reply.replayed, False, reply.stop == "length")
        self._enter(position, value, source)
        self.pdf_notes.update(
            {note[note.index(SENT_AS_TEXT) :] for note in reply.notes if SENT_AS_TEXT in note}
        )
        for twin in self.twins.pop(position, ()):
            self._enter(twin, copy.deepcopy(value), source._replace(repeated=not reply.replayed))

    def fail(self, position: int, reason: str) -> None:
        self.reasons.update(dict.fromkeys((position, *self.twins.pop(position, ())), reason))

    def withdraw(self, model: str, served_model: str) -> list[int]:
        """Forget this model's answers that its server gave under another name. Returns their positions."""
        positions = []
        for position, source in enumerate(self.sources):
            if source and source.model == model and source.served_model not in (None, served_model):
                self.values[position] = self.sources[position] = None
                self._counts[source] -= 1
                self.done -= 1
                positions.append(position)
        return positions

    def _enter(self, position: int, value: Any, source: Source) -> None:
        self.values[position], self.sources[position] = value, self._sources.setdefault(source, source)
        self._counts[source] += 1
        self.done += 1

    def _count_by(self, field: str) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for source, rows in dict(self._counts).items():
            counts[getattr(source, field)] += rows
        return +counts
