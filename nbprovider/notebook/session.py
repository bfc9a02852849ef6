"""What one kernel remembers: the cells that ran, the page around the running one, and its turns."""

import functools
from typing import TYPE_CHECKING, Any

from nbprovider.notebook.cells import CellLog
from nbprovider.notebook.page.hosts import PageReader
from nbprovider.notebook.page.location import NotebookFile
from nbprovider.notebook.page.model import Page
from nbprovider.notebook.page.runs import CellRun, RunLog
from nbprovider.runtime.attribution import current_cell
from nbprovider.runtime.workers import settings

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

    from nbprovider.notebook.page.kept import KeptTurns


class Session:
    def __init__(self, shell: "InteractiveShell") -> None:
        self.shell = shell
        self.cells = CellLog(shell)
        self.runs = RunLog()
        self.reader = PageReader(self.runs, NotebookFile(shell.user_ns, shell.starting_dir))
        self._pages: dict[bool, Page] = {}
        if "load_ext" in self.running.source:
            self.runs.take_as_top()

    @functools.cached_property
    def kept(self) -> "KeptTurns":
        from nbprovider.notebook.page.kept import KeptTurns

        return KeptTurns()

    @property
    def running(self) -> CellRun:
        # No event announces the cell that loads the extension, or a widget's callback.
        if self._request_id() != self.runs.running.request_id:
            self._begin(self._request().get("content", {}).get("code", ""))
        return self.runs.running

    def before_cell(self, info: "ExecutionInfo") -> None:
        if info.store_history:
            self.book_calls_to_cell(is_in_history=False)
        # A cell run by a cell, as under %%capture, is part of the outer one.
        if self._request_id() is None or self._request_id() != self.runs.running.request_id:
            self._begin(info.raw_cell or "", getattr(info, "cell_id", None))

    def after_cell(self, result: object) -> None:
        self.runs.end()

    def page(self, every_cell: bool = False) -> Page:
        """The running cell is above itself, once it has taken a turn: a loop can take several."""
        running = self.running
        if every_cell not in self._pages:
            self._pages[every_cell] = self.reader.read(self._request(), every_cell)
        page = self._pages[every_cell]
        return page._replace(above=[*page.above, running.as_cell()]) if running.answers else page

    def as_typed(self, body: str) -> str:
        """Without the newline that IPython adds to a cell that ends in none."""
        typed = self.running.source
        is_added = body.endswith("\n") and not typed.endswith("\n") and typed.endswith(body[:-1])
        return body[:-1] if typed and is_added else body

    def book_calls_to_cell(self, *, is_in_history: bool) -> None:
        """Whichever way a cell makes them. It enters the history only after `before_cell`."""
        if history := self.shell.history_manager:
            current_cell.set(f"In[{len(history.input_hist_raw) - is_in_history}]")
        path = self.reader.file.path()
        settings.set("notebook", path and str(path))

    @property
    def can_ask_user(self) -> bool:
        return bool(self._request().get("content", {}).get("allow_stdin", True))

    @property
    def can_add_cell(self) -> bool:
        """Colab ignores the request for one."""
        return "colab" not in (self._request().get("metadata") or {})

    def _begin(self, source: str, cell_id: str | None = None) -> None:
        self.runs.begin(self._request(), source, cell_id)
        self._pages = {}

    def _request_id(self) -> str | None:
        request_id: str | None = self._request().get("header", {}).get("msg_id")
        return request_id

    def _request(self) -> dict[str, Any]:
        """The front end's message. Terminal IPython has none."""
        get_parent = getattr(self.shell, "get_parent", None)
        return get_parent() or {} if get_parent else {}
