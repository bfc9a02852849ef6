"""The entries that a process has yet to write to the ledger's file, in case it is killed first.

Waiting for the ledger's thread would add half again to our cost for a short request. A line in this file
takes microseconds: it is one process's own, in the temporary folder, and is never locked or synced.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from nbprovider.costs.call_records import call_from_text
from nbprovider.costs.ledger_tables import Entry, Ticket
from nbprovider.runtime.workers import is_own_file


class Journal:
    def __init__(self, ledger_path: Path) -> None:
        import tempfile

        self.ledger_path = ledger_path
        handle, self.path = tempfile.mkstemp(prefix="nbprovider-calls-")
        self._file = os.fdopen(handle, "wb", buffering=0)

    def append(self, entry: Entry) -> bool:
        """Whether it is written."""
        try:
            return self._file.write(line := _line(entry)) == len(line)
        except (OSError, ValueError):
            return False

    def keep_only(self, entries: Iterable[Entry]) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._file.seek(0)
            self._file.write(b"".join(map(_line, entries)))
            self._file.truncate()

    def close(self, *, delete: bool) -> None:
        self._file.close()
        if delete:
            Path(self.path).unlink(missing_ok=True)


def left_by(process: int, path: str) -> list[Entry]:
    """Some may have reached the ledger already, and one may have been cut short."""
    entries = []
    with contextlib.suppress(OSError), Path(path).open("rb") as file:
        for line in file if is_own_file(file.fileno()) else ():
            with contextlib.suppress(ValueError, TypeError):
                number, kernel, record = line.decode().rstrip("\n").split(" ", 2)
                call = call_from_text(record) if record else None
                entries.append(Entry(Ticket(process, int(number), kernel, False), call, record))
    return entries


def _line(entry: Entry) -> bytes:
    return f"{entry.ticket.number} {entry.ticket.kernel} {entry.record}\n".encode()
