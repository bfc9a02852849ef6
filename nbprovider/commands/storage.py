"""What the private store holds, and how to be rid of it."""

from collections.abc import Callable
from typing import NamedTuple

from nbprovider.commands.table import command
from nbprovider.errors import ReplayError
from nbprovider.report import Confirmation, NextStep, Report, ReportTable
from nbprovider.runtime import bridge
from nbprovider.store.answers import clear_answers
from nbprovider.store.database import reader, store_path
from nbprovider.store.disk import Unusable
from nbprovider.store.turns import KEPT_DAYS, clear_turns


class StoredKind(NamedTuple):
    holds: str
    # A query for its number of entries and of bytes.
    measure: str
    clear: Callable[[], None]
    afterwards: str


KINDS = {
    "turns": StoredKind(
        f"Chats' prompts, values, attachments, tool results and answers, until unused for {KEPT_DAYS} days",
        "SELECT count(*), total(length(record)) FROM turns",
        clear_turns,
        "After a restart, chats go on from the text that their notebooks show.",
    ),
    "answers": StoredKind(
        "The answers of bulk runs, and no prompts",
        "SELECT count(*), total(length(record)) FROM answers",
        clear_answers,
        "A bulk run buys its rows again. Replay folders are as they were.",
    ),
}


@command("storage")
def storage() -> Report:
    """What is kept on disk, and its size."""

    async def row(name: str) -> tuple[str, ...]:
        [(entries, size)] = await reader.run(KINDS[name].measure)
        return name, f"{entries:,}", _size_text(size), KINDS[name].holds

    async def rows() -> list[tuple[str, ...]]:
        try:
            return [await row(name) for name in KINDS]
        except Unusable as reason:
            remedy = "Check its permissions, and that no other program has it locked."
            raise ReplayError(f"{store_path()} cannot be read: {reason}.", remedy) from None

    return [
        ReportTable(("Kind", "Entries", "Size", "Holds"), bridge.run(rows), f"Kept in {store_path().name}"),
        NextStep("`%llm storage clear KIND` deletes one kind, for every notebook."),
    ]


@command(f"storage clear {'|'.join(KINDS)}")
def clear_storage(kind: str) -> Report:
    """Delete one kind of stored thing."""
    KINDS[kind].clear()
    return [Confirmation(f"The stored {kind} are deleted."), KINDS[kind].afterwards]


def _size_text(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"
