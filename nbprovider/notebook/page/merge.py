"""A copy of the notebook lags the page. This brings it up to date with the cells that ran since."""

import re
from typing import Literal

from nbprovider.notebook.page.model import Page, PageCell
from nbprovider.notebook.page.runs import CellRun, RunLog

# VS Code's id is not the file's. Its handle, in base 7, is the cell's position when the notebook opened.
_VS_CODE_ID = re.compile(r"vscode-notebook-cell:.*#[W-Za-f]([0-6]+)s")


def merged_page(
    cells: list[PageCell], copied_at: float, runs: RunLog, known_from: Literal["front end", "saved file"]
) -> Page | None:
    """None if the copy does not seem to be of this notebook."""
    running = runs.running
    positions = _positions(cells, runs)
    may_be_unsaved = known_from == "saved file" and running.cell_id is not None
    if running not in positions and not (may_be_unsaved and positions):
        return None

    run_at = {position: run for run, position in positions.items()}
    entries: list[tuple[CellRun | None, PageCell]] = []
    doubts = []
    for position, cell in enumerate(cells):
        run = run_at.get(position)
        shown = _updated(cell, run, copied_at) if run else cell
        if runs.deleted_at.get(cell.id or "", 0) <= copied_at:
            entries.append((run, shown))
        elif shown.answers:
            doubts.append("A cell that was deleted or cut since the last save is left out.")

    if may_be_unsaved:
        for run in runs.order:
            if run not in positions and (run is running or run.ended_at > copied_at):
                entries.insert(_after(run.follows, entries), (run, run.as_cell()))
    position = next(n for n, (run, _) in enumerate(entries) if run is running)
    page = [cell for _, cell in entries]
    if running not in positions and not running.follows and any(cell.answers for cell in cells):
        doubts.append("This cell is not saved yet, so it counts as the last on the page.")
    return Page(page[:position], page[position + 1 :], known_from, tuple(dict.fromkeys(doubts)))


def _updated(cell: PageCell, run: CellRun, copied_at: float) -> PageCell:
    if run.ended_at > copied_at:
        return run.as_cell()
    # A host may drop the marks from outputs.
    if [answer.text for answer in cell.answers] == [answer.text for answer in run.answers]:
        return cell._replace(answers=run.answers)
    return cell


def _after(previous: CellRun | None, entries: list[tuple[CellRun | None, PageCell]]) -> int:
    return next((n + 1 for n, (run, _) in enumerate(entries) if previous and run is previous), len(entries))


def _positions(cells: list[PageCell], runs: RunLog) -> dict[CellRun, int]:
    """Where each cell that ran is in the copy: by its id, else by its answers, else by its source."""
    by_id = {cell.id: n for n, cell in enumerate(cells)}
    found = {run: by_id[cell_id] for cell_id, run in runs.by_id.items() if cell_id in by_id}
    by_turn = {answer.turn_id: n for n, cell in enumerate(cells) for answer in cell.answers}
    by_source: dict[str, list[int]] = {}
    for n, cell in enumerate(cells):
        by_source.setdefault(cell.source.strip(), []).append(n)

    taken = set(found.values())
    # With no ids, each run of a cell is on record, and it is the latest that counts.
    others = dict.fromkeys([*runs.by_id.values(), runs.running, *reversed(runs.order)])
    for run in (run for run in others if run not in found):
        handle = _VS_CODE_ID.match(run.cell_id or "")
        turn_ids = run.former_turn_ids | {answer.turn_id for answer in run.answers}
        alike = by_source.get(run.source.strip(), [])
        candidates = [by_turn[turn_id] for turn_id in turn_ids if turn_id in by_turn]
        candidates += sorted(alike, key=lambda n: abs(n - int(handle[1], 7))) if handle else alike
        # Where both have real ids and these differ, one is a copy of the other.
        free = (n for n in candidates if n not in taken and (handle or not run.cell_id or not cells[n].id))
        if (position := next(free, None)) is not None:
            found[run] = position
            taken.add(position)
    return found
