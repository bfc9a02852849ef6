"""The tables of the ledger's file, and what is asked of them. Each function runs on a disk thread."""

import functools
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nbprovider.costs.bill import FIGURES, Bill
from nbprovider.costs.call_records import call_from_text, call_to_text
from nbprovider.costs.caps import PERIODS, first_day
from nbprovider.costs.ledger import Call
from nbprovider.report import encodable
from nbprovider.store.database import Layout

LAYOUT = Layout(
    version=2,
    tables=(
        # Calls that have been sent and have not ended. `process` is a token of `Presence`.
        "running (process, number, kernel, by_worker, bound, record, PRIMARY KEY (process, number)) "
        "WITHOUT ROWID",
        "calls (started, process, number, kernel, by_worker, record, PRIMARY KEY (started, process, number)) "
        "WITHOUT ROWID",
        # Batches whose calls are not known yet. Unlike a running call, one outlives its process.
        "batches (token PRIMARY KEY, kernel, bound, record) WITHOUT ROWID",
        # What the calls of each local day came to, so that no cap or report has to read them all.
        f"totals (day, notebook, model, kernel, {', '.join(FIGURES)}, "
        "PRIMARY KEY (day, notebook, model, kernel)) WITHOUT ROWID",
        "journals (path PRIMARY KEY, process) WITHOUT ROWID",
    ),
    indexes=("workers_calls ON calls (kernel) WHERE by_worker", "kernels_totals ON totals (kernel)"),
    # A log is read through when the file is opened after a kill.
    log_pages=1000,
    name="The ledger",
    if_damaged="Restore it or move it aside. `%llm storage clear calls` starts an empty one.",
)
_ADD_TO_TOTALS = (
    f"INSERT INTO totals VALUES (?, ?, ?, ?{', ?' * len(FIGURES)}) "
    "ON CONFLICT (day, notebook, model, kernel) "
    f"DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in FIGURES)}"
)
_PAGE_ROWS = 20_000


class Ticket(NamedTuple):
    """Names one call, from before it is sent."""

    process: int
    number: int
    kernel: str
    by_worker: bool


class Entry(NamedTuple):
    """A call as it now stands. With no call, it was not sent after all."""

    ticket: Ticket
    call: Call | None
    record: str

    @classmethod
    def of(cls, ticket: Ticket, call: Call | None) -> "Entry":
        return cls(ticket, call, call_to_text(call) if call else "")


class Spending(NamedTuple):
    """In US dollars, by `kernel`, `day` and `month`. Calls with no exact cost count at their bounds."""

    ended: dict[str, float]
    running: dict[str, float]
    # The last day with a call, if that is after today.
    future_day: str | None = None
    # The bounds of every process's batches. Nobody can wait for those, so they are part of `ended`.
    batches: float = 0.0
    # The part of that which is this kernel's.
    own_batches: float = 0.0


@functools.lru_cache(maxsize=1)
def path_in(folder: Path) -> Path:
    return folder / "calls.sqlite"


def day_of(call: Call) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(call.started))


def write(file: sqlite3.Connection, entries: Sequence[Entry]) -> None:
    """Within a transaction."""
    running, over, ended = [], [], []
    groups: dict[tuple[str, ...], list[Call]] = {}
    for ticket, call, record in {entry.ticket: entry for entry in entries}.values():
        if call and call.outcome == "running":
            running.append((*ticket, call.most_cost, record))
            continue
        over.append(ticket[:2])
        if call:
            ended.append((call.started, *ticket, record))
            groups.setdefault((day_of(call), call.notebook or "", call.model, ticket.kernel), []).append(call)
    file.executemany("INSERT OR REPLACE INTO running VALUES (?, ?, ?, ?, ?, ?)", running)
    file.executemany("DELETE FROM running WHERE process = ? AND number = ?", over)
    file.executemany("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)", ended)
    sums = [(*map(encodable, group), *Bill(calls).figures()) for group, calls in groups.items()]
    file.executemany(_ADD_TO_TOTALS, sums)


def has_ended(file: sqlite3.Connection, entry: Entry) -> bool:
    query = "SELECT 1 FROM calls WHERE started = ? AND process = ? AND number = ?"
    return bool(entry.call and file.execute(query, (entry.call.started, *entry.ticket[:2])).fetchall())


def lapse(file: sqlite3.Connection, is_alive: Callable[[int], bool]) -> None:
    """Within a transaction. A dead process's calls end, at their bounds, so that nobody waits for them."""
    for (process,) in file.execute("SELECT DISTINCT process FROM running").fetchall():
        if not is_alive(process):
            rows = file.execute("SELECT * FROM running WHERE process = ?", (process,)).fetchall()
            calls = [replace(call_from_text(row[-1]), outcome="killed") for row in rows]
            write(file, [Entry.of(Ticket(*row[:4]), call) for row, call in zip(rows, calls, strict=True)])


def spending(file: sqlite3.Connection, kernel: str) -> Spending:
    """One statement, so that a call that ends meanwhile is counted once. A later day counts as today."""
    ended = "SELECT total(known_cost + bound) FROM totals WHERE"
    *sums, own, everyones, future_day, own_batches, batches = file.execute(
        f"SELECT ({ended} kernel = ?1), ({ended} day >= ?2), ({ended} day >= ?3), "
        "(SELECT total(bound) FROM running WHERE kernel = ?1), (SELECT total(bound) FROM running), "
        "(SELECT max(day) FROM totals WHERE day > ?2), "
        "(SELECT total(bound) FROM batches WHERE kernel = ?1), (SELECT total(bound) FROM batches)",
        (kernel, *map(first_day, PERIODS)),
    ).fetchone()
    running: dict[str, float] = {"kernel": own, "day": everyones, "month": everyones}
    spent = {
        scope: calls + (own_batches if scope == "kernel" else batches)
        for scope, calls in zip(("kernel", *PERIODS), sums, strict=True)
    }
    return Spending(spent, running, future_day, batches, own_batches)


def hold(file: sqlite3.Connection, token: str, kernel: str, whole: Call) -> None:
    file.execute(
        "INSERT INTO batches VALUES (?, ?, ?, ?)", (token, kernel, whole.most_cost, call_to_text(whole))
    )


def move_hold(file: sqlite3.Connection, token: str, kernel: str) -> None:
    file.execute("UPDATE batches SET kernel = ? WHERE token = ?", (kernel, token))


def end_hold(file: sqlite3.Connection, token: str, ticket: Ticket, calls: Sequence[Call]) -> bool:
    """Within a transaction. False if it had ended already."""
    if has_ended := file.execute("DELETE FROM batches WHERE token = ?", (token,)).rowcount > 0:
        write(file, [Entry.of(ticket._replace(number=number), call) for number, call in enumerate(calls)])
    return has_ended


def totals(file: sqlite3.Connection, since_day: str, by: str) -> list[tuple[str, str, Bill]]:
    """For each value of the column `by`, and each model."""
    sums = ", ".join(f"total({name})" for name in FIGURES)
    rows = file.execute(f"SELECT {by}, model, {sums} FROM totals WHERE day >= ? GROUP BY 1, 2", (since_day,))
    return [(name, model, Bill.of_figures(model, figures)) for name, model, *figures in rows]


def size(file: sqlite3.Connection) -> tuple[int, float]:
    [(calls, size)] = file.execute(
        "SELECT (SELECT total(count + refused) FROM totals), page_count * page_size "
        "FROM pragma_page_count, pragma_page_size"
    )
    return int(calls), size if calls else 0


def running_calls(file: sqlite3.Connection) -> list[Call]:
    query = "SELECT record FROM running UNION ALL SELECT record FROM batches"
    return [call_from_text(record) for (record,) in file.execute(query)]


def workers_calls(file: sqlite3.Connection, kernel: str, but_process: int) -> list[Call]:
    theirs = "WHERE by_worker AND kernel = ?1 AND process != ?2"
    query = f"SELECT record FROM calls {theirs} UNION ALL SELECT record FROM running {theirs}"
    return [call_from_text(record) for (record,) in file.execute(query, (kernel, but_process))]


def calls_after(file: sqlite3.Connection, key: Sequence[float]) -> tuple[list[Call], Sequence[float]]:
    """A page of them, and the key to go on from."""
    rows = file.execute(
        "SELECT started, process, number, record FROM calls WHERE (started, process, number) > (?, ?, ?) "
        f"ORDER BY 1, 2, 3 LIMIT {_PAGE_ROWS}",
        key,
    ).fetchall()
    return [call_from_text(row[-1]) for row in rows], rows[-1][:3] if rows else key
