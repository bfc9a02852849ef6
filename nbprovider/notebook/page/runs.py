"""The cells that this kernel has run, and what their order says about the page.

A cell keeps the place of its first run. Run All corrects that: it is taken to be under way while
cells follow the one that loaded the extension without a pause.
"""

import math
import time
from datetime import datetime
from typing import Any

from nbprovider.notebook.page.marks import ShownAnswer, joined, mapping
from nbprovider.notebook.page.model import Page, PageCell

_PAUSE_SECONDS = 1.0
# Nobody starts two cells by hand in so short a time.
_ONE_CLICK_SECONDS = 0.1


class CellRun:
    """A cell, as of its latest run. Times are by the kernel's clock."""

    def __init__(self, cell_id: str | None = None) -> None:
        self.cell_id = cell_id
        self.request_id: str | None = None
        self.source = ""
        self.answers: list[ShownAnswer] = []
        # A saved file may know the cell only as it was before.
        self.former_turn_ids: set[str] = set()
        self.queued_at = self.ended_at = 0.0
        # The cell before it in Run All.
        self.follows: CellRun | None = None

    def as_cell(self) -> PageCell:
        return PageCell(self.cell_id, self.source, self.answers)


class RunLog:
    def __init__(self) -> None:
        self.running = CellRun()
        self.by_id: dict[str, CellRun] = {}
        # Only the cells that have used the magic, in what is thought to be page order.
        self.order: list[CellRun] = []
        # When the front end said that a cell was deleted. It says so of a cell that was cut and pasted, too.
        self.deleted_at: dict[str, float] = {}
        # Whether the front end queued every cell from the top at once, so that `order` is surely right.
        self.is_running_all = False
        self._top: CellRun | None = None
        # The cells run since the top one, and how many of them are in `order`. Empty after a pause.
        self._swept: set[CellRun] = set()
        self._swept_places = 0
        self._is_placed = False
        self._clock_offset = math.inf

    def begin(self, request: dict[str, Any], source: str, cell_id: str | None = None) -> None:
        """`request` is the front end's message, or empty in a terminal."""
        now, previous = time.time(), self.running
        header, metadata = mapping(request.get("header")), mapping(request.get("metadata"))
        queued_at = self._on_own_clock(header.get("date"), now)
        has_waited = queued_at < previous.ended_at
        pause = queued_at - (previous.queued_at if has_waited else previous.ended_at)
        cell_id = cell_id or joined(metadata.get("cellId") or mapping(metadata.get("colab")).get("cell_id"))

        if pause > _PAUSE_SECONDS:
            self._swept.clear()
        run = self.running = self._run_of(cell_id, source)
        self._note_deleted(metadata.get("deletedCells"), now)
        self.deleted_at.pop(cell_id, None)
        if self._top and (run is self._top or source == self._top.source):
            self._swept, self._swept_places, self.is_running_all = {run}, 0, False
        elif self._swept and run not in self._swept:
            self._swept.add(run)
            self.is_running_all |= has_waited and pause < _ONE_CLICK_SECONDS
        else:
            self._swept.clear()
            self.is_running_all = False

        run.former_turn_ids.update(answer.turn_id for answer in run.answers if answer.state == "finished")
        run.request_id, run.source, run.answers = header.get("msg_id"), source, []
        run.queued_at, run.ended_at = queued_at, now
        run.follows = previous if len(self._swept) > 1 else None
        self._is_placed = False

    def end(self) -> None:
        self.running.ended_at = time.time()

    def take_as_top(self) -> None:
        """The running cell loads the extension, so no turn stands above it."""
        if self._top is None:
            self._top, self._swept = self.running, {self.running}

    def page(self) -> Page:
        """Also gives the running cell its place."""
        run = self.running
        if not self._is_placed and self._swept:
            if run in self.order:
                self.order.remove(run)
            self.order.insert(self._swept_places, run)
            self._swept_places += 1
        elif run not in self.order:
            self.order.append(run)
        self._is_placed = True
        cells, position = [other.as_cell() for other in self.order], self.order.index(run)
        return Page(cells[:position], cells[position + 1 :], "run order")

    def drop(self, runs: list[CellRun]) -> None:
        """Their next run counts as their first."""
        gone = set(runs) - {self.running}
        self._swept_places -= len(gone.intersection(self.order[: self._swept_places]))
        self.order = [run for run in self.order if run not in gone]

    def _run_of(self, cell_id: str, source: str) -> CellRun:
        if cell_id:
            return self.by_id.setdefault(cell_id, CellRun(cell_id))
        # With no id, the same source is the same cell only in Run All: a console may well repeat "go on".
        waiting = self.order[self._swept_places :] if self._swept else []
        return next((run for run in waiting if not run.cell_id and run.source == source), CellRun())

    def _note_deleted(self, cell_ids: object, now: float) -> None:
        if cell_ids and isinstance(cell_ids, list):
            deleted = dict.fromkeys(map(str, cell_ids), now)
            self.deleted_at |= deleted
            self.drop([run for run in self.order if run.cell_id in deleted])

    def _on_own_clock(self, sent: object, now: float) -> float:
        """The request that took least time to start gives the offset between the two clocks."""
        if not isinstance(sent, datetime):
            return now
        self._clock_offset = min(self._clock_offset, now - sent.timestamp())
        return sent.timestamp() + self._clock_offset
