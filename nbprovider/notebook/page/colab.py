"""The page as Colab's front end gives it, when asked."""

import importlib
import sys
import threading
import time
from typing import Any

from nbprovider.notebook.page.marks import mapping
from nbprovider.notebook.page.merge import merged_page
from nbprovider.notebook.page.model import Page, PageUnknown, cell_from_json, mappings
from nbprovider.notebook.page.runs import RunLog

_TIMEOUT_SECONDS = 10
# A closed tab never answers, and Run All should not wait for it in every cell.
_QUIET_SECONDS = 120
# The last outputs of the cell before may not have reached the browser.
_LAG_SECONDS = 1


class ColabChannel:
    def __init__(self) -> None:
        self._quiet_until = 0.0

    def page(self, request: dict[str, Any], runs: RunLog) -> Page | None:
        # Colab's runtimes also serve other front ends, which would never answer.
        is_colab = "cell_id" in mapping(mapping(request.get("metadata")).get("colab"))
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not (is_colab and is_main_thread and "google.colab" in sys.modules):
            return None
        cells = [cell_from_json(cell) for cell in mappings(self._notebook().get("cells"))]
        page = merged_page(cells, runs.running.queued_at - _LAG_SECONDS, runs, "front end")
        if page is None:
            raise PageUnknown("Colab did not tell what is on the page, so turns go in the order of running.")
        return page

    def _notebook(self) -> dict[str, Any]:
        if time.monotonic() < self._quiet_until:
            return {}
        try:
            # Colab has no public call for this, so any failure must leave the cell working.
            channel = importlib.import_module("google.colab._message")
            return mapping(channel.blocking_request("get_ipynb", timeout_sec=_TIMEOUT_SECONDS)["ipynb"])
        except Exception:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            return {}
