"""What a document holds but does not show. Whoever attaches it may not know that it is there."""

import io
import re
import zipfile
from typing import Any, NamedTuple

from nbprovider.context.described import count, remark

_YES = ("1", "true", "on")
_HIDING_STYLE = re.compile(r"(?i)(?<![\w-])(display\s*:\s*none|visibility\s*:\s*(hidden|collapse))")
_LAST_COLUMN = 16_384


class HiddenCells(NamedTuple):
    """Numbered from 1."""

    rows: set[int]
    columns: set[int]


def say_left_out(number: int, noun: str, where: str = "") -> None:
    if number:
        remark(f"{count(number, f'hidden {noun}')}{where and f' of {where}'} left out")


def hidden_cells(workbook: io.BytesIO) -> dict[str, HiddenCells]:
    """By sheet. openpyxl tells this only of a workbook that it holds whole in memory."""
    from xml.etree import ElementTree

    from openpyxl.reader.excel import ExcelReader

    reader: Any = ExcelReader(workbook, read_only=True)
    reader.read_manifest()
    reader.read_workbook()
    sheets = {}
    for sheet, part in reader.parser.find_sheets():
        hidden = sheets[sheet.name] = HiddenCells(set(), set())
        row = 0
        for _, element in ElementTree.iterparse(reader.archive.open(part.target)):
            # A drawing's anchor has a <row> and a <col> too, in another namespace.
            if element.tag.endswith("main}row"):
                row = int(float(element.get("r", row + 1)))
                if element.get("hidden") in _YES or element.get("ht") == "0":
                    hidden.rows.add(row)
                element.clear()
            elif element.tag.endswith("main}col") and (
                element.get("hidden") in _YES or element.get("width") == "0"
            ):
                first, last = int(element.attrib["min"]), int(element.attrib["max"])
                hidden.columns.update(range(max(first, 1), min(last, _LAST_COLUMN) + 1))
    return sheets


def remove_hidden_elements(page: Any) -> None:
    """Those that say so themselves. What a style sheet hides depends on the screen and on scripts."""

    def is_hidden(tag: Any) -> bool:
        # A script shows a hidden body once it has loaded, and a search opens what is hidden until found.
        return tag.name not in ("html", "body") and bool(
            tag.name == "template"
            or tag.get("hidden") not in (None, "until-found")
            or _HIDING_STYLE.search(tag.get("style", ""))
        )

    with_text = 0
    for element in page.find_all(is_hidden):
        if not element.decomposed:
            with_text += bool(element.get_text().strip())
            element.decompose()
    say_left_out(with_text, "element")


def without_hidden_text(word_file: io.BytesIO) -> io.BytesIO:
    """A copy of a Word file. Text is hidden by its own format, its style or its paragraph's style."""
    from xml.etree import ElementTree

    with zipfile.ZipFile(word_file) as package, zipfile.ZipFile(copy := io.BytesIO(), "w") as output:
        parts = {name: b"" if "/media/" in name else package.read(name) for name in package.namelist()}
        styles = ElementTree.fromstring(parts.get("word/styles.xml", b"<none/>"))
        hiding = {_value(style, ".", "styleId") for style in styles if _vanishes(style)}
        for name, data in parts.items():
            if re.fullmatch(r"word/\w+\.xml", name) and (hiding or b"vanish" in data):
                _empty_hidden_runs(part := ElementTree.fromstring(data), hiding)
                data = ElementTree.tostring(part, encoding="utf-8")
            output.writestr(name, data)
    return copy


def _empty_hidden_runs(part: Any, hiding_styles: set[str | None]) -> None:
    for paragraph in part.iterfind(".//{*}p"):
        for run in paragraph.findall(".//{*}r"):
            styles = {_value(paragraph, "{*}pPr/{*}pStyle"), _value(run, "{*}rPr/{*}rStyle")} - {None}
            if _vanishes(run, unless_said=bool(styles & hiding_styles)):
                if run.find("{*}t") is not None:
                    remark("hidden text left out")
                # A field may begin in a hidden run and end in another.
                run[:] = run.findall("{*}fldChar")


def _vanishes(element: Any, unless_said: bool = False) -> bool:
    if element.find("{*}rPr/{*}vanish") is None:
        return unless_said
    return _value(element, "{*}rPr/{*}vanish") in (None, *_YES)


def _value(element: Any, path: str, attribute: str = "val") -> str | None:
    attributes = (pair for found in element.iterfind(path) for pair in found.items())
    return next((value for name, value in attributes if name.endswith(f"}}{attribute}")), None)
