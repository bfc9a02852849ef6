"""The ways in which the truth could still reach the model, once it is out of the rows."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from enum import Enum
from numbers import Number
from typing import Any

from nbprovider.bulk.job import Job
from nbprovider.bulk.mistakes import reference
from nbprovider.bulk.prompts import Task
from nbprovider.bulk.rows import Rows
from nbprovider.bulk.scoring.truth import UNKNOWN, Target, Truth
from nbprovider.context.described import is_a
from nbprovider.context.tables import table_of
from nbprovider.context.template import Template
from nbprovider.errors import InputError

# A frame's cells are clipped when it is printed, so a row is known by how its text begins.
_SHORTEST_TEXT, _LONGEST_TEXT = 12, 24
_ROWS_FROM_EACH_END = 1000
_DEEPEST = 3
_SCALARS = (str, Number, Enum, date)
# Of a larger table, a summary is sent, which holds its ends.
_MOST_CELLS = 2_000_000


def refuse_reference(task: Task, truth: Sequence[str]) -> None:
    for name in _references(task):
        if name in truth:
            raise _leak(f"`{reference(name)}` is the truth", "Take it out of the prompt.")


def refuse_leaks(job: Job, truth: Truth) -> None:
    inputs, rows_by_text = job.rows.fields_of(job.prompts.row_names), dict[str, int]()
    for name in inputs:
        cells = job.rows.read(name, range(job.rows.count))
        if any(_is_copy(cells, target) for target in truth.targets):
            raise _leak(f"`{name}` is a copy of the truth", "Drop that column, or do not refer to it.")
        # Only a column whose texts mostly differ tells one row from another.
        texts = {cell: at for at, cell in enumerate(cells) if isinstance(cell, str) and truth.is_known(at)}
        rows_by_text |= texts if len(inputs) == 1 or len(texts) > len(cells) / 2 else {}
    remedy = "Take examples from rows that are not scored."
    variables = job.task.options.get("let") or {}
    for name in _references(job.task):
        is_variable = name in variables and name not in job.prompts.row_names
        if is_variable and _holds_truth(variables[name], truth, rows_by_text):
            raise _leak(f"`{reference(name)}` holds the truth of rows that are scored", remedy)
    for text in job.prompts.shared_texts():
        if quoted := _quoted_row(text, job.rows, inputs, truth):
            what = "A variable, a file or a cell that goes with the prompt"
            raise _leak(f"{what} shows the row that begins {quoted!r}, with its truth", remedy)


def _leak(cause: str, remedy: str) -> InputError:
    return InputError(f"{cause}, which the model must not see. Nothing was sent.", remedy)


def _references(task: Task) -> list[str]:
    texts = (task.body, task.options.get("system"))
    return [name for text in texts if isinstance(text, str) for name in Template(text).names]


def _is_copy(values: Sequence[Any], target: Target) -> bool:
    if len(values) != len(target.labels) or len(set(target.labels) - {UNKNOWN}) < 2:
        return False
    # What would score as right gives the truth away, in whatever case or spacing.
    return all(
        label is UNKNOWN or _equal(value, right) or _equal(target.field.label(value), label)
        for value, right, label in zip(values, target.values, target.labels, strict=True)
    )


def _equal(value: Any, other: Any) -> bool:
    """An array, whose `==` is not an answer, is equal to nothing."""
    return (value == other) is True or (is_a(value, "numpy", "generic") and bool(value == other))


def _tables(value: Any, depth: int = 0) -> Iterator[list[Sequence[Any]]]:
    """The value and the containers in it, each as its columns."""
    if table := table_of(value):
        is_large = table.rows * table.width > _MOST_CELLS
        yield [column.take(_ends(table.rows) if is_large else range(table.rows)) for column in table.columns]
    elif is_a(value, "numpy", "ndarray") and value.ndim and value.size <= _MOST_CELLS:
        yield from _tables(value.tolist(), depth)
    elif isinstance(value, Mapping | list | tuple) and depth < _DEEPEST:
        items = list(value.values() if isinstance(value, Mapping) else value)
        yield [list(value), items] if isinstance(value, Mapping) else [items]
        records = [list(item.values()) if isinstance(item, Mapping) else item for item in items]
        if all(isinstance(record, list | tuple) for record in records):
            yield records
            yield list(itertools.zip_longest(*records))
        for item in items:
            yield from _tables(item, depth + 1)


def _ends(rows: int) -> list[int]:
    return sorted({*range(rows)[:_ROWS_FROM_EACH_END], *range(rows)[-_ROWS_FROM_EACH_END:]})


def _is_the_column(values: Sequence[Any], truth: Truth) -> bool:
    """A list of the labels, each once, is not."""
    if len(values) != truth.rows.count:
        return False
    kept = [values[at] for at in truth.positions]
    return any(_is_copy(kept, one) and len(set(one.labels)) < len(kept) for one in truth.targets)


def _holds_truth(value: Any, truth: Truth, rows_by_text: Mapping[Any, int]) -> bool:
    """Under whatever names. A frame of other rows, such as a training set, is welcome."""
    for columns in _tables(value):
        if any(_is_the_column(column, truth) for column in columns):
            return True
        for record in itertools.zip_longest(*columns):
            cells = {cell for cell in record if isinstance(cell, _SCALARS)}
            for text in cells & rows_by_text.keys():
                rights = [target.values[rows_by_text[text]] for target in truth.targets]
                if any(isinstance(right, _SCALARS) and right != text and right in cells for right in rights):
                    return True
    return False


def _quoted_row(text: str, rows: Rows, inputs: Sequence[str], truth: Truth) -> str | None:
    """For a table that has become text, as a CSV file or a cell's output has."""
    if not any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in truth.names):
        return None
    positions = _ends(rows.count)
    for name in inputs:
        for at, value in zip(positions, rows.read(name, positions), strict=True):
            if not (isinstance(value, str) and len(value) >= _SHORTEST_TEXT and truth.is_known(at)):
                continue
            start = value[:_LONGEST_TEXT]
            if start not in text or not _is_a_cell(value, text):
                continue
            if any(str(target.values[at]) in text.replace(value, "") for target in truth.targets):
                return start
    return None


def _is_a_cell(value: str, text: str) -> bool:
    """Whole or clipped, and not the start of another text."""
    if re.search(rf"{re.escape(value)}(?! ?\w)", text):
        return True
    clipped = re.finditer(rf"({re.escape(value[:_LONGEST_TEXT])}.{{0,500}}?)(?:\.\.\.|…)", text)
    return any(value.startswith(found[1]) for found in clipped)
