"""The page as it was last saved."""

import functools
import json
from pathlib import Path

from nbprovider.notebook.page.marks import mapping
from nbprovider.notebook.page.merge import merged_page
from nbprovider.notebook.page.model import Page, PageCell, PageUnknown, cell_from_json, mappings
from nbprovider.notebook.page.runs import RunLog

_MOST_MEGABYTES = 256
_INSTEAD = "so turns go in the order of running."


def saved_page(path: Path, runs: RunLog) -> Page | None:
    try:
        status = path.stat()
        if status.st_size > _MOST_MEGABYTES * 2**20:
            raise PageUnknown(f"The saved notebook is over {_MOST_MEGABYTES} MB, {_INSTEAD}")
        cells = _cells(path, status.st_mtime_ns, status.st_size)
    except (OSError, ValueError, RecursionError):
        raise PageUnknown(f"The saved notebook could not be read, {_INSTEAD}") from None
    # Cells that ran while this one was queued may have been saved before their outputs came.
    page = merged_page(cells, min(status.st_mtime, runs.running.queued_at), runs, "saved file")
    if page is None and any(cell.answers for cell in cells):
        raise PageUnknown(f"This cell is not in the saved notebook, {_INSTEAD} Save, and run it again.")
    return page


@functools.lru_cache(maxsize=1)
def _cells(path: Path, *version: int) -> list[PageCell]:
    return [cell_from_json(cell) for cell in mappings(mapping(json.loads(path.read_bytes())).get("cells"))]
