"""What `evaluate` returns, and what `--truth` shows."""

from collections.abc import Hashable, Iterator
from typing import Any

from nbprovider.bulk.scoring.marks import Marks, ScoreTables
from nbprovider.bulk.scoring.metrics import FAILED, Confusion, Metrics, margins, measure
from nbprovider.bulk.scoring.truth import Target
from nbprovider.context.described import count
from nbprovider.context.literals import one_line
from nbprovider.costs.money import dollars
from nbprovider.redaction import mask
from nbprovider.report import Block, Chip, Report, ReportTable, Shaded, TableCell, report_text, shorten

_LEVEL = 0.05
_MOST_LABELS, _MOST_WRONG_ROWS, _MOST_INPUTS = 12, 8, 2
_LABEL_LENGTH, _TEXT_LENGTH = 28, 120
_METRIC_NAMES = ("Accuracy", "95% interval", "Macro F1", "Kappa")


class Scores(ScoreTables):
    """Shows itself as a report. `frame`, `fields`, `confusion`, `wrong` and `difference` are its figures."""

    def __repr__(self) -> str:
        return report_text(*self.report())

    def report(self) -> Report:
        if not self.ranked:
            return ["None of these rows has a truth, so there is no score."]
        best = self.ranked[0]
        return [
            self._overview(),
            self._verdict(),
            *self._caveats(best),
            *self._prompts(),
            *self._by_field(),
            *self._matrices(best),
            *self._mistakes(best),
        ]

    def _overview(self) -> ReportTable:
        rows = [
            (one.candidate.name or one.candidate.model, *_cells(one.metrics), f"{one.failed:,}", _price(one))
            for one in self.ranked
        ]
        names = ", ".join(f"`{name}`" for name in self.truth.names)
        title = f"Scores on {count(len(self.scored), 'row')}, against {names}"
        return ReportTable(("", *_METRIC_NAMES, "Failed", "Per 1,000 rows"), rows, title)

    def _verdict(self) -> str:
        if (difference := self.difference) is None:
            return ""
        best, second, only_best, only_second, p_value = difference
        if not only_best:
            return f"The best two, {best} and {second}, are right on the same rows."
        finding = "The best two differ" if p_value < _LEVEL else "These rows do not tell the best two apart"
        p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        return (
            f"{finding}: {best} alone is right on {count(only_best, 'row')}, "
            f"and {second} alone on {only_second:,} (McNemar's exact test, {p})."
        )

    def _caveats(self, best: Marks) -> Iterator[str]:
        if any(one.failed for one in self.marks):
            yield "A failed row counts as wrong."
        left_out = self.truth.rows.count - len(self.truth.positions)
        if unscored := left_out + best.candidate.rows - len(self.scored):
            yield f"Not scored, for want of a truth: {count(unscored, 'row')}."
        for target, confusion in zip(self.truth.targets, best.confusions, strict=True):
            truths, answers = margins(confusion)
            strays = sum(rows for label, rows in answers.items() if label not in (*truths, FAILED))
            if strays and target.field.is_free_text and len(truths) <= min(_MOST_LABELS, truths.total() / 2):
                yield (
                    f"In {count(strays, 'row')}, `{target.field.name}` is none of the truth's labels. "
                    "A type such as `Literal[...]` holds the model to them."
                )

    def _prompts(self) -> Iterator[Block]:
        prompts = list(dict.fromkeys(candidate.prompt for candidate in self.candidates))
        if len(prompts) > 1:
            rows = [(f"prompt {n}", _text(prompt, _TEXT_LENGTH)) for n, prompt in enumerate(prompts, 1)]
            yield ReportTable((), rows)

    def _by_field(self) -> Iterator[Block]:
        if len(self.truth.targets) > 1:
            rows = [
                (target.field.name, one.candidate.name, *_cells(measure(one.confusions[index])))
                for index, target in enumerate(self.truth.targets)
                for one in self.ranked
                if one.confusions[index]
            ]
            title = "By field. Above, a row is right only if all of these are"
            yield ReportTable(("Field", "", *_METRIC_NAMES), rows, title)

    def _matrices(self, best: Marks) -> Iterator[Block]:
        for target, confusion in zip(self.truth.targets, best.confusions, strict=True):
            truths, _ = margins(confusion)
            # Names and amounts are not classes.
            if not confusion or (len(truths) > truths.total() / 2 and not target.field.choices):
                continue
            about = [f"`{target.field.name}`" * target.field.of_record, best.candidate.name]
            title = ", ".join(["Confusion matrix", *filter(None, about)])
            if len(truths) <= _MOST_LABELS:
                yield _matrix(confusion, target, title)
            elif pairs := [(pair, rows) for pair, rows in confusion.most_common() if pair[0] != pair[1]]:
                commonest = [(*map(_label_text, pair), f"{n:,}") for pair, n in pairs[:_MOST_LABELS]]
                yield ReportTable(("Truth", "Answer", "Rows"), commonest, f"{title}: its commonest mistakes")

    def _mistakes(self, best: Marks) -> Iterator[Block]:
        if not (shown := list(best.wrong)[:_MOST_WRONG_ROWS]):
            return
        data, positions = self.truth.rows, [self.truth.positions[at] for at in shown]
        inputs, names_fields = self.inputs[:_MOST_INPUTS], len(self.truth.targets) > 1
        columns = [data.labels(positions), *(data.read(name, positions) for name in inputs)]
        rows: list[list[TableCell]] = [
            [
                *(_text(cell, _TEXT_LENGTH) for cell in cells),
                *[field.name] * names_fields,
                _text(values[at], _TEXT_LENGTH),
                Chip("failed", "bad")
                if at in best.reasons
                else _text(field.read(best.values[at]), _TEXT_LENGTH),
            ]
            for at, *cells in zip(shown, *columns, strict=True)
            for field, values, _ in best.wrong[at]
        ]
        title = ", ".join(filter(None, [f"{count(len(best.wrong), 'row')} wrong", best.candidate.name]))
        title += f": the first {len(shown)}" * (len(shown) < len(best.wrong))
        yield ReportTable(("", *inputs, *["Field"] * names_fields, "Truth", "Answer"), rows, title)


def _matrix(confusion: Confusion, target: Target, title: str) -> ReportTable:
    """Each count is shaded by its share of that truth's rows."""
    truths, answers = margins(confusion)
    listed = [choice for choice in target.field.choices if isinstance(choice, Hashable) and choice in truths]
    labels = list(dict.fromkeys([*listed, *sorted(truths, key=repr)]))
    strays = [label for label, _ in answers.most_common() if label not in truths and label is not FAILED]
    room = max(0, _MOST_LABELS - len(labels))
    columns = [(_label_text(label), [label]) for label in (*labels, *strays[:room])]
    columns += [("(other)", strays[room:])] * (len(strays) > room)
    columns += [(_label_text(FAILED), [FAILED])] * (FAILED in answers)

    def cell(truth: Hashable, given: list[Hashable]) -> Shaded:
        rows = sum(confusion[truth, answer] for answer in given)
        return Shaded(f"{rows:,}", rows / truths[truth], "good" if given == [truth] else "bad")

    rows: list[list[TableCell]] = [
        [_label_text(truth), *(cell(truth, given) for _, given in columns)] for truth in labels
    ]
    return ReportTable(("Truth ↓ Answer →", *(name for name, _ in columns)), rows, title)


def _cells(metrics: Metrics) -> tuple[str, ...]:
    accuracy, low, high, f1, kappa = metrics
    interval = f"{_percent(low)} to {_percent(high)}"
    return _percent(accuracy), interval, f"{f1:.2f}", "undefined" if kappa is None else f"{kappa:z.2f}"


def _percent(share: float) -> str:
    """Only a perfect score reads as one."""
    return f"{share if share == 1 else min(share, 0.999):.1%}"


def _price(marks: Marks) -> str:
    return dollars(marks.cost_per_1000)


def _label_text(label: Hashable) -> str:
    return "(failed)" if label is FAILED else _text(label, _LABEL_LENGTH)


def _text(value: Any, length: int) -> str:
    text = value if isinstance(value, str) else one_line(value)
    return shorten(" ".join(mask(text).split()), length)
