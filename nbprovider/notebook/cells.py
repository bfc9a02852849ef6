"""Remembers the code cells that ran, for `--cells` and `%llm fix`.

The log adds what IPython's history lacks: cell ids, a kernel's displays, exceptions, and some prints.
"""

import linecache
import sys
import traceback
from typing import Any

from nbprovider.notebook.versions import Undo, kept_error, record_prints, watch_displays

# A MIME bundle, as `display` publishes it.
Bundle = dict[str, Any]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
KEPT_CELLS = 200
_KEPT_DISPLAYS = 50
_KEPT_CHARACTERS = 32_000_000
_OWN_LINES = (["%load_ext", "nbprovider"], ["%reload_ext", "nbprovider"])


class LoggedCell:
    """`count` is the key of its outputs in IPython's history, if it has any."""

    def __init__(self, source: str, count: int | None = None, cell_id: str | None = None) -> None:
        self.source = source
        self.count = count
        self.id = cell_id
        self.error = ""
        self.printed: list[str] = []
        self.displays: dict[object, Bundle] = {}
        self.lost_displays = 0
        self.size = 0

    def is_rerun_of(self, other: "LoggedCell") -> bool:
        if self.id and other.id:
            return self.id == other.id
        return self.source.strip() == other.source.strip() or (self.count or -1) == other.count

    def show(self, key: object, bundle: Bundle) -> None:
        kept = {
            kind: bundle[kind] for kind in ("text/plain", "text/markdown", *IMAGE_TYPES) if kind in bundle
        }
        self.size += _size(kept) - _size(self.displays.get(key, {}))
        self.displays[key] = kept
        self.shrink_to(_KEPT_CHARACTERS)

    def shrink_to(self, size: int) -> None:
        while len(self.displays) > _KEPT_DISPLAYS or self.size > size:
            self.size -= _size(self.displays.pop(next(iter(self.displays))))
            self.lost_displays += 1


class CellLog:
    """`failed` is the last cell that failed and has not run well since; `exception` is what it raised."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.cells: list[LoggedCell] = []
        self.failed: LoggedCell | None = None
        self.exception: BaseException | None = None
        self._running: Any = None
        self._current = LoggedCell("")
        self._recording: list[Undo] = []

    @property
    def records_displays(self) -> bool:
        """Only a kernel's publisher has hooks. In a terminal, IPython's history has the displays."""
        return hasattr(self.shell.display_pub, "register_hook")

    def install(self) -> None:
        self._read_history()
        self.shell.events.register("pre_run_cell", self._before)
        self.shell.events.register("post_run_cell", self._after)
        self._start_recording()

    def uninstall(self) -> None:
        self.shell.events.unregister("pre_run_cell", self._before)
        self.shell.events.unregister("post_run_cell", self._after)
        self._stop_recording()
        self.cells, self.failed, self.exception = [], None, None

    def _start_recording(self) -> None:
        """Anew for each cell: under `%%capture`, the one that loads the extension has other outlets."""
        self._stop_recording()
        self._recording.append(record_prints(self._current.printed))
        if self.records_displays:
            self._recording.append(watch_displays(self.shell.display_pub, self._on_display))

    def _stop_recording(self) -> None:
        while self._recording:
            self._recording.pop()()

    def _read_history(self) -> None:
        history = self.shell.history_manager
        sources = history.input_hist_raw
        # `%reset` empties the list but not the counter, and then positions no longer lead to outputs.
        numbered = self.shell.execution_count <= len(sources)
        last = getattr(sys, "last_value", None)
        raised_in = self._origin(last) if last else None
        for position in range(max(1, len(sources) - KEPT_CELLS), len(sources)):
            cell = LoggedCell(sources[position], position if numbered else None)
            exception = last if numbered and position == raised_in else None
            cell.error = kept_error(self.shell, cell.count) or (_summary(exception) if exception else "")
            self._add(cell, exception)

    def _origin(self, error: BaseException) -> int | None:
        """The execution count of the cell that raised it."""
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        own = [error.filename] if isinstance(error, SyntaxError) else []
        counts = {code.strip(): n for n, code in enumerate(self.shell.history_manager.input_hist_parsed)}
        # IPython gives linecache each cell's code, under the name that it compiles it with.
        codes = ("".join(linecache.getlines(file or "")).strip() for file in [*own, *files])
        return next(filter(None, map(counts.get, codes)), None)

    def _before(self, info: Any) -> None:
        if info.store_history or self._running is None:
            self._running, self._current = info, LoggedCell("")
            self._start_recording()

    def _after(self, result: Any) -> None:
        if result is None:
            self._running = None
            return
        info = result.info
        error = result.error_before_exec or result.error_in_exec
        # A magic such as `%%capture` runs its body as a cell within the cell.
        nested = self._running not in (None, info) and not info.store_history
        cell = LoggedCell("") if nested else self._current
        cell.source = info.raw_cell
        cell.error = "" if error is None else _summary(error)
        if nested:
            self._note_failure(cell, error)
            return
        cell.id = info.cell_id or self._colab_id()
        cell.count = result.execution_count if info.store_history else None
        self._running, self._current = None, LoggedCell("")
        self._stop_recording()
        self._add(cell, error)

    def _colab_id(self) -> str | None:
        request = getattr(self.shell, "parent_header", None) or {}
        cell_id: str | None = request.get("metadata", {}).get("colab", {}).get("cell_id")
        return cell_id

    def _add(self, cell: LoggedCell, error: BaseException | None) -> None:
        self.cells = [old for old in self.cells[1 - KEPT_CELLS :] if not cell.is_rerun_of(old)]
        if not has_code(cell.source):
            return
        self.cells.append(cell)
        self._note_failure(cell, error)
        room = _KEPT_CHARACTERS
        for kept in reversed(self.cells):
            kept.shrink_to(room)
            room -= kept.size

    def _note_failure(self, cell: LoggedCell, error: BaseException | None) -> None:
        if not cell.error:
            if self.failed and cell.is_rerun_of(self.failed):
                self.failed = self.exception = None
        elif _is_fault_of_code(cell, error):
            self.failed, self.exception = cell, error

    def _on_display(self, message: dict[str, Any]) -> dict[str, Any]:
        kind, content, cell = message["msg_type"], message["content"], self._current
        key = content.get("transient", {}).get("display_id") or object()
        if kind == "clear_output":
            cell.displays, cell.size, cell.lost_displays = {}, 0, 0
        elif kind == "display_data" or key in cell.displays:
            cell.show(key, content["data"])
        return message


def _size(bundle: Bundle) -> int:
    return sum(len(data) for data in bundle.values() if isinstance(data, str | bytes))


def _summary(error: BaseException) -> str:
    # A SyntaxError's first lines quote the file and the code.
    lines = traceback.format_exception_only(error)
    return (lines[-1] if isinstance(error, SyntaxError) else "".join(lines)).strip()


def has_code(source: str) -> bool:
    """False for a cell that only talks to this extension."""
    for line in source.splitlines():
        words = line.split(maxsplit=2)[:2]
        if words and not words[0].startswith("#") and words[0] != "%llm" and words not in _OWN_LINES:
            return words[0] != "%%llm"
    return False


def _is_fault_of_code(cell: LoggedCell, error: BaseException | None) -> bool:
    """Not Stop, and not a `%llm` line that failed among other code."""
    if cell.error.startswith(("KeyboardInterrupt", "asyncio.exceptions.CancelledError", "CancelledError")):
        return False
    is_ours = type(error).__module__ == "nbprovider.errors" or type(error).__name__ == "UsageError"
    return has_code(cell.source) and not (is_ours and "%llm" in cell.source)
