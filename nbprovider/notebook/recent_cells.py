"""What `--cells` sends: the cells that ran last, with their outputs."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbprovider.context.described import Described, count, cut, with_remarks
from nbprovider.context.figures import bytes_of
from nbprovider.context.images import describe_image, format_of
from nbprovider.context.literals import without_addresses
from nbprovider.errors import InputError
from nbprovider.notebook.cells import IMAGE_TYPES, KEPT_CELLS, Bundle, CellLog, LoggedCell
from nbprovider.notebook.versions import kept_outputs

SOURCE_LIMIT = 20_000
_OUTPUT_LIMIT = 6_000
_IMAGE_LIMIT = 10
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")


class CellContent(NamedTuple):
    source: str
    outputs: list[Bundle]
    error: str = ""
    lost_displays: int = 0
    tag: str = "cell"


def recent_cells(log: CellLog, n: int) -> Described:
    return with_remarks(_recent_cells, log, n)


def _recent_cells(log: CellLog, n: int) -> Described:
    if not 1 <= n <= KEPT_CELLS:
        raise InputError(f"--cells takes a number from 1 to {KEPT_CELLS}, not {n}.")
    cells = log.cells[-n:]
    if not cells:
        raise InputError("No code cell has run in this kernel yet.", "Run one first, or leave out --cells.")
    contents = [content_of_logged(log, cell) for cell in cells]
    return described_cells(contents, "The notebook cells that ran last, oldest first:")


def content_of_logged(log: CellLog, cell: LoggedCell) -> CellContent:
    return CellContent(cell.source, list(_bundles(log, cell)), cell.error, cell.lost_displays)


def described_cells(cells: Sequence[CellContent], heading: str) -> Described:
    outputs = [[_image(bundle) or _text(bundle) for bundle in cell.outputs] for cell in cells]
    images = list(dict.fromkeys(item for shown in outputs for item in shown if isinstance(item, bytes)))
    attachments = {
        data: describe_image(data, f"output {number}")
        for number, data in enumerate(images[-_IMAGE_LIMIT:], 1)
    }
    # Cells carry no execution count, so that the same cells give the same prompt after a restart.
    blocks = []
    shortened = 0
    for cell, shown in zip(cells, outputs, strict=True):
        output = "\n".join(filter(None, [*(_line(item, attachments) for item in shown), cell.error]))
        shortened += len(cell.source) > SOURCE_LIMIT or len(output) > _OUTPUT_LIMIT
        blocks.append(f"<{cell.tag}>\n{cut(cell.source.strip(), SOURCE_LIMIT)}\n</{cell.tag}>")
        if output:
            blocks.append(f"<output>\n{cut(output, _OUTPUT_LIMIT)}\n</output>")
    left_out = len(images) - len(attachments) + sum(cell.lost_displays for cell in cells)
    notes = [f"{count(len(cells), 'cell')} with outputs"]
    if attachments:
        notes.append(f"{count(len(attachments), 'image')} attached")
    if shortened:
        notes.append(f"{count(shortened, 'cell')} cut")
    if left_out:
        notes.append(f"{count(left_out, 'earlier display')} left out")
    text = "\n".join([heading, *blocks])
    pieces = tuple(piece for image in attachments.values() for piece in image.attachments)
    return Described(text, pieces, ", ".join(notes), bool(shortened or left_out))


def _bundles(log: CellLog, cell: LoggedCell) -> Iterator[Bundle]:
    if cell.printed:
        yield {"text/plain": "".join(cell.printed)}
    yield from kept_outputs(log.shell, cell.count, displays=not log.records_displays)
    yield from cell.displays.values()


def _image(bundle: Bundle) -> bytes | None:
    for kind in IMAGE_TYPES:
        try:
            data = bytes_of(bundle.get(kind))
        except ValueError:
            continue
        if data and format_of(data):
            return data
    return None


def _text(bundle: Bundle) -> str:
    text = str(bundle.get("text/markdown") or bundle.get("text/plain", ""))
    # Of a progress bar that redraws its line, only the last state is on screen.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _TERMINAL_CODE.sub("", text).split("\n"))
    return without_addresses("\n".join(lines)).rstrip()


def _line(item: str | bytes, attachments: dict[bytes, Described]) -> str:
    if isinstance(item, str):
        return item
    return attachments[item].text if item in attachments else "[image left out]"
