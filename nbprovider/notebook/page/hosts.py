"""Which host tells the page: the best that there is, and the order of running when there is none."""

from typing import Any

from nbprovider.notebook.page.colab import ColabChannel
from nbprovider.notebook.page.location import NotebookFile
from nbprovider.notebook.page.marks import mapping
from nbprovider.notebook.page.model import Page, PageUnknown
from nbprovider.notebook.page.runs import RunLog
from nbprovider.notebook.page.saved import saved_page
from nbprovider.notebook.page.sent import sent_page


class PageReader:
    def __init__(self, runs: RunLog, file: NotebookFile) -> None:
        self.file = file
        self._runs = runs
        self._colab = ColabChannel()

    def read(self, request: dict[str, Any], every_cell: bool) -> Page:
        """`request` is the front end's message. `every_cell`: Markdown and plain code are wanted too."""
        runs = self._runs
        in_run_order = runs.page()

        def saved(request: dict[str, Any], runs: RunLog) -> Page | None:
            # nbclient and papermill send no id and take no input, and may inherit another notebook's name.
            has_editor = runs.running.cell_id or mapping(request.get("content")).get("allow_stdin")
            # Run All shows the order better than a file, which lacks the latest edits.
            is_better = has_editor and (every_cell or not runs.is_running_all)
            return saved_page(path, runs) if is_better and (path := self.file.path()) else None

        doubts: tuple[str, ...] = ()
        for host in (sent_page, self._colab.page, saved):
            try:
                if page := host(request, runs):
                    return page._replace(doubts=(*doubts, *page.doubts))
            except PageUnknown as reason:
                doubts += (str(reason),)
        return in_run_order._replace(doubts=doubts)
