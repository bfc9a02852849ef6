"""The page as our extension for JupyterLab and Notebook 7 sends it, with the request to run a cell."""

from typing import Any

from nbprovider.notebook.page.marks import KEY, joined, mapping
from nbprovider.notebook.page.model import Page, PageCell, PageUnknown, cell_from_json, mappings
from nbprovider.notebook.page.runs import RunLog

_VERSION = 1


def sent_page(request: dict[str, Any], runs: RunLog) -> Page | None:
    sent = mapping(mapping(request.get("metadata")).get(KEY))
    # A cell's own metadata arrives in the same place, and whoever wrote the notebook chose that.
    if not sent or sent.get("client") != request["header"].get("session"):
        return None
    if sent.get("version") != _VERSION:
        raise PageUnknown(
            "JupyterLab has another release of nbprovider than this kernel, so the page could not be read. "
            "Install the same one in both, and reload the page."
        )
    if sent.get("is_too_large"):
        raise PageUnknown("The page is too large for JupyterLab to send, so unsaved edits are not seen.")
    above, below = ([_cell(cell, runs) for cell in mappings(sent.get(side))] for side in ("above", "below"))
    return Page(above, below, "front end")


def _cell(cell: dict[str, Any], runs: RunLog) -> PageCell:
    run = runs.by_id.get(joined(cell.get("id")))
    if run and cell.get("pending") and cell["pending"] == run.request_id:
        return run.as_cell()
    return cell_from_json(cell)
