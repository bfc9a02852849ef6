"""Each prompt and model, marked against the truth, and the frames that say how they did."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from nbprovider.bulk.candidates import Candidate
from nbprovider.bulk.results import table_like
from nbprovider.bulk.scoring.metrics import FAILED, Confusion, Metrics, mcnemar, measure
from nbprovider.bulk.scoring.truth import UNKNOWN, Target, Truth

_METRICS = dict.fromkeys(Metrics._fields, float)


class Marks:
    """One candidate's answers beside the truth. A row is right if every field that has a truth is."""

    def __init__(self, candidate: Candidate, truth: Truth, scored: Sequence[int]) -> None:
        self.candidate = candidate
        self.values, self.reasons = candidate.values(), candidate.reasons()
        by_target = [self._pairs(target, scored) for target in truth.targets]
        # One for each of the truth's targets.
        self.confusions: list[Confusion] = [Counter(filter(None, pairs)) for pairs in by_target]
        # By row, the targets that it got wrong.
        self.wrong: dict[int, list[Target]] = {}
        whole: Confusion = Counter()
        for at, *pairs in zip(scored, *by_target, strict=True):
            truths, answers = zip(*(pair or (UNKNOWN, UNKNOWN) for pair in pairs), strict=True)
            whole[truths, FAILED if at in self.reasons else answers] += 1
            if truths != answers:
                marked = zip(truth.targets, truths, answers, strict=True)
                self.wrong[at] = [target for target, right, given in marked if right != given]
        self.metrics = measure(whole)
        self.failed = sum(at in self.reasons for at in scored)
        cost = candidate.cost()
        self.cost_per_1000 = None if cost is None else 1000 * cost / candidate.rows

    def _pairs(self, target: Target, scored: Sequence[int]) -> list[tuple[Hashable, Hashable] | None]:
        field, _, labels = target
        return [
            None
            if labels[at] is UNKNOWN
            else (labels[at], FAILED if at in self.reasons else field.label(field.read(self.values[at])))
            for at in scored
        ]


class Difference(NamedTuple):
    """Between the two most accurate candidates, on the same rows."""

    best: str
    second: str
    # The rows that only the one got right.
    only_best: int
    only_second: int
    # McNemar's exact test, two-sided.
    p_value: float


class ScoreTables:
    """The frames are of the data's own library, or of pandas for a list."""

    def __init__(self, candidates: Sequence[Candidate], truth: Truth, inputs: Sequence[str]) -> None:
        self.candidates, self.truth, self.inputs = candidates, truth, inputs
        self.scored = [at for at in range(candidates[0].rows) if truth.is_known(at)]
        self.marks = [Marks(candidate, truth, self.scored) for candidate in candidates if self.scored]
        # Best first, and of equals the cheaper.
        self.ranked = sorted(self.marks, key=_rank)

    @property
    def difference(self) -> Difference | None:
        """None with one candidate."""
        if len(self.ranked) < 2:
            return None
        best, second = self.ranked[:2]
        only_best = len(second.wrong.keys() - best.wrong.keys())
        only_second = len(best.wrong.keys() - second.wrong.keys())
        names = best.candidate.name, second.candidate.name
        return Difference(*names, only_best, only_second, mcnemar(only_best, only_second))

    def frame(self) -> Any:
        """One row for each prompt and model, in the order given."""
        kinds = _METRICS | {"cost_per_1000": float, "rows": int, "failed": int}
        rows = [(one, *one.metrics, one.cost_per_1000, len(self.scored), one.failed) for one in self.marks]
        return self._table(kinds, rows)

    def fields(self) -> Any:
        """One row for each prompt, model and field of a record."""
        rows = [
            (one, target.field.name, *measure(confusion), confusion.total())
            for one in self.marks
            for target, confusion in zip(self.truth.targets, one.confusions, strict=True)
            if confusion
        ]
        return self._table({"field": str, **_METRICS, "rows": int}, rows)

    def confusion(self) -> Any:
        """How many rows had each truth and answer. The answer of failed rows is missing."""
        rows = [
            (one, target.field.name, right, None if given is FAILED else given, given is FAILED, count)
            for one in self.marks
            for target, confusion in zip(self.truth.targets, one.confusions, strict=True)
            for (right, given), count in confusion.most_common()
        ]
        return self._table({"field": str, "truth": None, "answer": None, "failed": bool, "rows": int}, rows)

    def wrong(self) -> Any:
        """One row for each wrong or failed answer. `row` is its index label, or its position in the data."""
        mistakes = [(one, at, target) for one in self.marks for at in one.wrong for target in one.wrong[at]]
        positions = [self.truth.positions[at] for _, at, _ in mistakes]
        kinds = {"row": None, "field": str, "truth": None, "answer": None, "failure": str}
        sent = [self.truth.rows.read(name, positions) for name in self.inputs]
        inputs = [_apart(name, (*kinds, "prompt", "model"), self.inputs) for name in self.inputs]
        rows = [
            (one, row, field.name, values[at], field.read(one.values[at]), one.reasons.get(at), *cells)
            for (one, at, (field, values, _)), row, *cells in zip(
                mistakes, self.truth.rows.labels(positions), *sent, strict=True
            )
        ]
        return self._table(kinds | dict.fromkeys(inputs), rows)

    def _table(self, kinds: dict[str, Any], rows: Sequence[tuple[Any, ...]]) -> Any:
        named = [(one.candidate.prompt, one.candidate.model, *rest) for one, *rest in rows]
        return table_like(self.truth.rows.data, {"prompt": str, "model": str} | kinds, named)


def _apart(name: str, own: Sequence[str], inputs: Sequence[str]) -> str:
    """An input that has the name of one of the frame's own columns, such as `prompt`, is `input_prompt`."""
    if name in own:
        while name in (*own, *inputs):
            name = f"input_{name}"
    return name


def _rank(marks: Marks) -> tuple[int, float]:
    return len(marks.wrong), float("inf") if marks.cost_per_1000 is None else marks.cost_per_1000
