"""Frames and Series: whole as CSV when small, else a summary of every column and a stable sample."""

import csv
import io
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

from nbprovider.context.described import (
    SHORTENED_PAST,
    SIZE_LIMIT,
    Described,
    block,
    check_cells,
    check_size,
    count,
    cut,
)
from nbprovider.context.literals import one_line, scalar_text
from nbprovider.context.tables import Column, Table

_WHOLE_CELLS = 5_000
# Columns past the first limit get a name and a type only; those past the second are counted.
_SUMMARISED_COLUMNS = 500
_NAMED_COLUMNS = 2_000
_COUNTED_ROWS = 5_000
_TOP_VALUES = 5
_SAMPLE_ROWS = 10
_SAMPLE_COLUMNS = 60
_CELL_CHARACTERS = 80


def describe_table(table: Table, name: str, whole: bool) -> Described:
    if whole:
        check_cells(name, table.rows * table.width)
    columns = list(islice(table.columns, None if whole else _NAMED_COLUMNS))
    if whole or (table.rows * table.width <= _WHOLE_CELLS and table.width <= _SUMMARISED_COLUMNS):
        room = SIZE_LIMIT if whole else SHORTENED_PAST
        rows = _csv(columns, range(table.rows if columns else 0), room, room)
        if len(rows) <= room:
            text = f"{table.heading}\nTypes: {names_and_types(columns)}\n{rows}"
            return Described(block("table", name, text), (), f"{name}: {table.heading}, whole")
        if whole:
            check_size(name, len(rows), "character")
    sent = f"{min(table.rows, _SAMPLE_ROWS)} of {count(table.rows, 'row')} sent"
    note = f"{name}: {table.heading}, summarised: {sent}, with long cells clipped"
    if table.width > _SUMMARISED_COLUMNS:
        note += f" (statistics for the first {_SUMMARISED_COLUMNS}, names for up to {_NAMED_COLUMNS:,})"
    return Described(block("table", name, _summary(table, columns)), (), note, True)


def names_and_types(columns: Iterable[Column]) -> str:
    return ", ".join(f"{_label(column)}: {cut(column.dtype, 200)}" for column in columns)


def _summary(table: Table, columns: list[Column]) -> str:
    lines = [f"{table.heading}. This is a summary, not the whole data.", "Columns:"]
    counted = _positions(table.rows, _COUNTED_ROWS if len(columns) <= 100 else _COUNTED_ROWS // 5)
    # A wide frame gets less about each column.
    top_values = _TOP_VALUES if len(columns) <= 100 else 1
    for column in columns[:_SUMMARISED_COLUMNS]:
        lines.append(f"- {names_and_types([column])}; {_facts(column, table.rows, counted, top_values)}")
    if named := columns[_SUMMARISED_COLUMNS:]:
        lines.append(f"Further columns: {cut(names_and_types(named), SHORTENED_PAST)}")
    if table.width > _NAMED_COLUMNS:
        lines.append(f"Columns after the first {_NAMED_COLUMNS:,} are not listed.")
    sample = _positions(table.rows, _SAMPLE_ROWS)
    narrowed = f", first {_SAMPLE_COLUMNS} columns" if len(columns) > _SAMPLE_COLUMNS else ""
    lines.append(f"Sample of {count(len(sample), 'row')}, from first to last{narrowed}:")
    lines.append(_csv(columns[:_SAMPLE_COLUMNS], sample, _CELL_CHARACTERS, SIZE_LIMIT))
    return "\n".join(lines)


def _facts(column: Column, rows: int, counted: Sequence[int], top_values: int) -> str:
    nulls, extremes, mean = column.statistics()
    if nulls == rows:
        return "all null"
    facts = [] if nulls is None else [f"{nulls:,} null"]
    if extremes:
        low, high = extremes
        return "; ".join(
            [*facts, f"min {_cell(low)}, max {_cell(high)}" + ("" if mean is None else f", mean {mean:.6g}")]
        )
    # Lists and the like, such as embeddings, are costly to write and have no top values worth reading.
    glimpse = column.take(counted[:: 1 + len(counted) // 50])
    if not all(isinstance(value, str) or scalar_text(value) for value in glimpse):
        kinds = sorted({type(value).__name__ for value in glimpse})
        return "; ".join([*facts, f"in a sample of {len(glimpse)}: {', '.join(kinds)}"])
    present = [value for value in column.take(counted) if value is not None]
    counts = Counter(value if type(value) is str else _cell(value) for value in present)
    top = ", ".join(f"{cut(text, 40)!r} ({times:,})" for text, times in counts.most_common(top_values))
    found = f"{len(counts):,} distinct, top: {top or 'none'}"
    if nulls is None:
        found = f"{len(counted) - len(present):,} null, {found}"
    return "; ".join([*facts, found if len(counted) == rows else f"in a sample of {len(counted):,}: {found}"])


def _positions(rows: int, wanted: int) -> Sequence[int]:
    """The first row, the last, and one from each stretch between. A fixed step could follow a cycle."""
    if rows <= wanted:
        return range(rows)
    chance = random.Random(0).random
    edges = [1 + (rows - 2) * part // (wanted - 2) for part in range(wanted - 1)]
    return [0, *(start + int(chance() * (end - start)) for start, end in pairwise(edges)), rows - 1]


def _csv(columns: Sequence[Column], positions: Sequence[int], cell_limit: int, room: int) -> str:
    """Stops at the first row that passes `room` characters."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_label, columns))
    for row in zip(*(column.take(positions) for column in columns), strict=True):
        writer.writerow(cut(_cell(value), cell_limit) for value in row)
        if output.tell() > room:
            break
    return output.getvalue()


def _label(column: Column) -> str:
    return cut(column.name, 200)


def _cell(value: object) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, str) else scalar_text(value) or one_line(value)
