"""An Excel workbook as one CSV per sheet, with each cell as its format means it."""

import csv
import datetime
import io
import re
from collections.abc import Iterator
from typing import Any

from nbprovider.context.described import remark
from nbprovider.context.hidden import HiddenCells, hidden_cells, say_left_out

# In a number format: quoted or escaped text, a space as wide as a character, a colour or a locale.
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
_CURRENCY = re.compile(r"(?<!\[)\$|[€£¥₹₩₽]")
_SHOWS_NOTHING = ";;;"


def workbook_text(file: io.BytesIO) -> str:
    import openpyxl

    results, formulas = (
        openpyxl.load_workbook(file, read_only=True, data_only=only) for only in (True, False)
    )
    output, hidden = io.StringIO(), hidden_cells(file)
    for sheet in results.worksheets:
        if sheet.sheet_state != "visible":
            remark(f"the hidden sheet {sheet.title} was left out")
            continue
        output.write(f"[sheet: {sheet.title}]\n")
        rows = _rows(sheet, formulas[sheet.title], hidden[sheet.title])
        csv.writer(output, lineterminator="\n").writerows(rows)
    return output.getvalue()


def _rows(results: Any, formulas: Any, hidden: HiddenCells) -> Iterator[list[str]]:
    """A run of empty rows becomes one, which still parts two tables."""
    # Many programs write a wrong size for the sheet.
    results.reset_dimensions()
    formulas.reset_dimensions()
    above: list[str] = []
    # Those that hold something.
    left_out = HiddenCells(set(), set())
    pairs = zip(results.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    for number, (cells, typed) in enumerate(pairs, 1):
        if number in hidden.rows:
            if any(value is not None for value in typed):
                left_out.rows.add(number)
            continue
        row = []
        for column, (cell, formula) in enumerate(zip(cells, typed, strict=True), 1):
            if column not in hidden.columns:
                row.append(_text(cell, formula))
            elif formula is not None:
                left_out.columns.add(column)
        while row and not row[-1]:
            row.pop()
        if row or above:
            yield row
        above = row
    say_left_out(len(left_out.rows), "row", results.title)
    say_left_out(len(left_out.columns), "column", results.title)


def _text(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None:
        if formula is None or cell.data_type != "n":
            return ""
        remark("a formula with no saved result went as it is written")
        return str(getattr(formula, "text", formula))
    if cell.number_format == _SHOWS_NOTHING:
        remark("cells that are formatted to show nothing were left out")
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if type(value) not in (int, float):
        return str(value)
    digits = _DECORATION.sub("", cell.number_format)
    if "%" in digits:
        return f"{value * 100:.15g}%"
    if isinstance(value, int) and re.fullmatch("0+", digits):
        return str(value).zfill(len(digits))
    currency = _CURRENCY.search(cell.number_format)
    # Excel itself keeps 15 digits.
    return f"{currency[0] if currency else ''}{value:{'d' if isinstance(value, int) else '.15g'}}"
