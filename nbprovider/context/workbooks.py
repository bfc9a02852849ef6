"""An Excel workbook as one CSV per sheet, with each cell as its format means it."""

import csv
import datetime
import io
import re
from collections.abc import Iterator
from typing import Any

from nbprovider.context.described import remark

# In a number format: quoted or escaped text, a space as wide as a character, a colour or a locale.
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
_CURRENCY = re.compile(r"(?<!\[)\$|[€£¥₹₩₽]")


def workbook_text(file: io.BytesIO) -> str:
    import openpyxl

    results, formulas = (
        openpyxl.load_workbook(file, read_only=True, data_only=only) for only in (True, False)
    )
    output = io.StringIO()
    for sheet in results.worksheets:
        if sheet.sheet_state != "visible":
            remark(f"the hidden sheet {sheet.title} was left out")
            continue
        output.write(f"[sheet: {sheet.title}]\n")
        csv.writer(output, lineterminator="\n").writerows(_rows(sheet, formulas[sheet.title]))
    return output.getvalue()


def _rows(results: Any, formulas: Any) -> Iterator[list[str]]:
    """A run of empty rows becomes one, which still parts two tables."""
    # Many programs write a wrong size for the sheet.
    results.reset_dimensions()
    formulas.reset_dimensions()
    above: list[str] = []
    for cells, typed in zip(results.iter_rows(), formulas.iter_rows(values_only=True), strict=True):
        row = [_text(cell, formula) for cell, formula in zip(cells, typed, strict=True)]
        while row and not row[-1]:
            row.pop()
        if row or above:
            yield row
        above = row


def _text(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None:
        if formula is None or cell.data_type != "n":
            return ""
        remark("a formula with no saved result went as it is written")
        return str(getattr(formula, "text", formula))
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
