"""The ledger on disk, which every process of this user writes to, from a thread of its own.

A call is entered before it is sent, so that it is there if the process is killed: in the file itself if a cap
must see it, and otherwise in this process's journal, from which entries go to the file many at a time.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import itertools
import os
import sqlite3
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nbprovider.costs import ledger_tables as tables
from nbprovider.costs.caps import saved_caps
from nbprovider.costs.journal import Journal, left_by
from nbprovider.costs.ledger import Call
from nbprovider.costs.ledger_tables import LAYOUT, Entry, Spending, Ticket
from nbprovider.errors import ReplayError
from nbprovider.runtime.loop import on_shutdown
from nbprovider.runtime.paths import data_folder
from nbprovider.runtime.workers import is_worker, kernel_id
from nbprovider.store import database
from nbprovider.store.disk import NO_ANSWER, Unusable
from nbprovider.store.presence import Presence

Result = TypeVar("Result")

# With no cap to check and no journal, a call waits this long at most for its entry,
# which is then written behind it.
_ENTRY_SECONDS = 0.5
# How long an entry waits for others to be written with.
_LINGER_SECONDS = 0.1
_READ_SECONDS = 30.0
_MOST_AT_ONCE = 1000


class LedgerFile:
    def __init__(self) -> None:
        self._writer = database.Connection("nbprovider-ledger-writer", self._open_to_write, LAYOUT)
        self._reader = database.Connection(
            "nbprovider-ledger-reader", lambda path: database.open_to_read(path, LAYOUT), LAYOUT
        )
        self._presence = Presence()
        self._numbers = itertools.count()
        self._lingering: asyncio.TimerHandle | None = None
        # The file as it was when the latest call began.
        self._entered_in = Path()
        # A worker has none, since its kernel must see its calls at once.
        self._journal: Journal | None = None
        self.forget_unwritten()

    @property
    def path(self) -> Path:
        return tables.path_in(data_folder())

    @property
    def process(self) -> int:
        return self._presence.token

    def forget_unwritten(self) -> None:
        self._unwritten: deque[Entry] = deque()
        # Set once the entries that are now waiting have been written, or have been waited for long enough.
        self._next_write: asyncio.Event | None = None
        self._stop_lingering()
        self._failure = ""
        self._has_told = False

    def new_ticket(self) -> Ticket:
        self._entered_in = self.path
        return Ticket(self.process, next(self._numbers), kernel_id(), is_worker())

    def add(self, ticket: Ticket, call: Call | None) -> bool:
        """From the loop. It is written in a moment. Returns whether the journal holds it until then."""
        self._unwritten.append(entry := Entry.of(ticket, call))
        if self._lingering is None:
            self._lingering = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._write_soon)
        journal = None if ticket.by_worker else self._journal
        return bool(journal and journal.ledger_path == self._entered_in and journal.append(entry))

    async def enter(self, ticket: Ticket, call: Call) -> None:
        if not self.add(ticket, call):
            await self.written()

    async def written(self) -> None:
        """Waits a little for the entries so far. Never raises."""
        await self._write_soon().wait()

    async def enter_if(self, ticket: Ticket, decide: Callable[[Spending], Call | None]) -> None:
        """No process enters a call between the sums that `decide` sees and its own. Raises `Unusable`."""
        is_wanted = True

        def work(file: sqlite3.Connection) -> None:
            if is_wanted and (call := decide(tables.spending(file, ticket.kernel))):
                tables.write(file, [Entry.of(ticket, call)])

        try:
            await self.change(work)
        except BaseException:
            is_wanted = False
            self.add(ticket, None)
            raise

    async def change(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """In one transaction, after this process's entries. Raises `Unusable`."""
        path, unwritten = self.path, self._unwritten

        def transact(file: sqlite3.Connection) -> Result:
            self._write(file, unwritten)
            with file:
                file.execute("BEGIN IMMEDIATE")
                tables.lapse(file, self._presence.is_alive)
                return work(file)

        return await self._writer.thread.do(lambda: self._use_writer(path, transact))

    def catch_up(self) -> None:
        """Blocks a little, until this process's entries are written and dead processes' calls have ended."""
        path, unwritten = self.path, self._unwritten

        def work(file: sqlite3.Connection) -> None:
            self._write(file, unwritten)
            with file:
                file.execute("BEGIN IMMEDIATE")
                self._recover(file)

        def unless_there_is_nothing() -> None:
            if unwritten or path.exists():
                self._use_writer(path, work)

        done = self._writer.thread.submit(unless_there_is_nothing)
        concurrent.futures.wait([done], 0 if self._writer.thread.is_stuck else 2 * _ENTRY_SECONDS)

    def read(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Blocks. Raises `Unusable`."""
        path = self.path
        try:
            done = self._reader.thread.submit(lambda: _use(self._reader, path, work))
            return done.result(0 if self._reader.thread.is_stuck else _READ_SECONDS)
        except TimeoutError:
            raise Unusable(_cannot_be_used(path, NO_ANSWER)) from None

    def clear(self) -> None:
        self.catch_up()
        database.empty_file(self.path, LAYOUT, (self._reader, self._writer), ("calls", "totals"))

    @property
    def problem(self) -> str:
        """Why this process's calls are not reaching the file, or blank."""
        return _cannot_be_used(self.path, NO_ANSWER) if self._writer.thread.is_stuck else self._failure

    def news(self) -> list[str]:
        """The problem, once."""
        if self._has_told or not (problem := self.problem):
            return []
        self._has_told = True
        return [f"{problem} Until then, calls are counted only in this process."]

    def _stop_lingering(self) -> None:
        if self._lingering:
            self._lingering.cancel()
            self._lingering = None

    def _write_soon(self) -> asyncio.Event:
        self._stop_lingering()
        if written := self._next_write:
            return written
        loop, path, unwritten = asyncio.get_running_loop(), self._entered_in, self._unwritten
        self._next_write = event = asyncio.Event()
        patience = loop.call_later(_ENTRY_SECONDS, event.set)

        def wake() -> None:
            patience.cancel()
            event.set()
            if self._journal and not self._failure:
                self._journal.keep_only(unwritten.copy())

        def work() -> None:
            self._next_write = None
            try:
                if unwritten:
                    self._use_writer(path, lambda file: self._write(file, unwritten))
            finally:
                # A cap that another process saves reaches a job that is running.
                saved_caps.refresh()
                loop.call_soon_threadsafe(wake)

        self._writer.thread.submit(work)
        return event

    def _write(self, file: sqlite3.Connection, unwritten: deque[Entry]) -> None:
        """What fails to be written stays, for the next try."""
        while unwritten:
            with file:
                file.execute("BEGIN IMMEDIATE")
                entries = [unwritten[at] for at in range(min(len(unwritten), _MOST_AT_ONCE))]
                tables.write(file, entries)
            for _ in entries:
                unwritten.popleft()

    def _use_writer(self, path: Path, work: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            result = _use(self._writer, path, work)
        except Unusable as failure:
            self._failure = str(failure)
            raise
        self._failure = ""
        return result

    def _open_to_write(self, path: Path) -> sqlite3.Connection:
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(contextlib.closing(database.open_to_write(path, LAYOUT)))
            with file:
                file.execute("BEGIN IMMEDIATE")
                self._presence.announce(path.with_suffix(".alive"))
                self._recover(file)
                self._start_journal(file, path)
            on_failure.pop_all()
        return file

    def _start_journal(self, file: sqlite3.Connection, path: Path) -> None:
        if is_worker():
            return
        if self._journal and self._journal.ledger_path != path:
            self._close_journal(delete=True)
        with contextlib.suppress(OSError):
            journal = self._journal or Journal(path)
            file.execute("INSERT OR REPLACE INTO journals VALUES (?, ?)", (journal.path, self.process))
            self._journal = journal

    def _close_journal(self, *, delete: bool) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.close(delete=delete)

    def _recover(self, file: sqlite3.Connection) -> None:
        """Within a transaction. Takes in what dead processes left, and ends their calls."""
        is_alive = functools.cache(self._presence.is_alive)
        for path, process in file.execute("SELECT * FROM journals").fetchall():
            if not is_alive(process):
                tables.write(
                    file, [entry for entry in left_by(process, path) if not tables.has_ended(file, entry)]
                )
                file.execute("DELETE FROM journals WHERE path = ?", (path,))
                with contextlib.suppress(OSError):
                    Path(path).unlink()
        tables.lapse(file, is_alive)

    async def _close(self) -> None:
        if self._unwritten:
            self._write_soon()
        self._lingering = None
        for connection in (self._reader, self._writer):
            connection.stop()
        self._close_journal(delete=not self._unwritten)
        self._presence.close()

    def _after_fork(self) -> None:
        self._close_journal(delete=False)
        self._presence.close()
        self._presence = Presence()
        self.forget_unwritten()


def _use(connection: database.Connection, path: Path, work: Callable[[sqlite3.Connection], Result]) -> Result:
    """Every failure is an `Unusable` that gives the cause and the remedy."""
    try:
        return connection.use_here(path, work)
    except Unusable as reason:
        raise Unusable(_cannot_be_used(path, str(reason))) from None
    except ReplayError as error:
        raise Unusable(f"{error.cause} {error.remedy}") from None
    except (ValueError, TypeError):
        raise Unusable(f"{LAYOUT.name}, {path}, holds a damaged entry. {LAYOUT.if_damaged}") from None


def _cannot_be_used(path: Path, reason: str) -> str:
    return (
        f"{LAYOUT.name}, {path}, cannot be used: {reason}. Check its permissions and free space; "
        "if it is on a network disk, set NBPROVIDER_HOME to a local folder."
    )


ledger_file = LedgerFile()
on_shutdown(ledger_file._close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ledger_file._after_fork)
