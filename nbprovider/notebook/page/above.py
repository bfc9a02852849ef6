"""What `--above` sends: every cell above the running one, with its outputs."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nbprovider.context.described import Described, count, with_remarks
from nbprovider.errors import InputError
from nbprovider.notebook.cells import IMAGE_TYPES, Bundle, CellLog, has_code
from nbprovider.notebook.page.marks import joined, mapping
from nbprovider.notebook.page.model import Page, PageCell
from nbprovider.notebook.recent_cells import CellContent, content_of_logged, described_cells

_HEADING = "The notebook cells above this one, in order:"
_MOST_COUNTED = 10_000_000


def cells_above(page: Page, in_history: Collection[int], log: CellLog) -> Described:
    """`in_history` holds the `id()` of the cells that go as earlier turns, and so not here."""
    if page.known_from == "run order":
        contents = [content_of_logged(log, cell) for cell in log.cells]
        caveat = ". The page is not known here, so these are the code cells that ran, with no Markdown."
    else:
        cells = [cell for cell in page.above if cell.source.strip() and id(cell) not in in_history]
        logged = {cell.id or cell.source: cell for cell in log.cells}
        contents, unknown = [], 0
        for cell in cells:
            if cell.outputs is not None or not has_code(cell.source):
                contents.append(_content(cell))
            elif found := logged.get(cell.id or "") or logged.get(cell.source):
                contents.append(content_of_logged(log, found))
            else:
                contents.append(CellContent(cell.source, []))
                unknown += 1
        caveat = ", as last saved" * (page.known_from == "saved file")
        caveat += f"; the outputs of {count(unknown, 'cell')} had not reached the page" * bool(unknown)
    if not contents and not in_history:
        raise InputError("There is no cell above this one to send.", "Leave out --above.")
    described = with_remarks(described_cells, contents, _HEADING) if contents else Described("")
    return replace(described, note=described.note and described.note + caveat)


def _content(cell: PageCell) -> CellContent:
    """In the form that the kernel's log has, so that Run All gives the same prompt as a single run."""
    if cell.kind != "code":
        return CellContent(cell.source, [], tag="markdown" if cell.kind == "markdown" else "raw")
    # Footers and reports tell of times and costs, which differ from run to run.
    if not has_code(cell.source):
        answers = [answer for answer in cell.answers if answer.state == "finished"]
        return CellContent(cell.source, [{"text/plain": answer.text} for answer in answers])
    outputs = sorted(cell.outputs or (), key=lambda output: output.get("output_type") == "display_data")
    errors = [f"{joined(o.get('ename'))}: {joined(o.get('evalue'))}" for o in outputs if o.get("ename")]
    return CellContent(cell.source, [_bundle(output) for output in outputs], "\n".join(errors))


def _bundle(output: dict[str, Any]) -> Bundle:
    data = mapping(output.get("data")) or {"text/plain": output.get("text")}
    return {kind: _text(data[kind]) for kind in ("text/plain", "text/markdown", *IMAGE_TYPES) if kind in data}


def _text(value: object) -> str:
    """The extension sends only the ends of a long text. Its middle is cut here anyway, but is counted."""
    if isinstance(omitted := mapping(value).get("omitted"), int):
        ends = mapping(value)
        return joined(ends.get("start")) + " " * min(omitted, _MOST_COUNTED) + joined(ends.get("end"))
    return joined(value)
