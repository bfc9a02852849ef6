"""What the private store holds, and how to be rid of it."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nbprovider.commands.table import command
from nbprovider.costs.history import measure_calls
from nbprovider.costs.ledger_file import ledger_file
from nbprovider.errors import ReplayError
from nbprovider.providers.embedded.models import models_folder
from nbprovider.report import Confirmation, NextStep, Report, ReportTable
from nbprovider.runtime import bridge
from nbprovider.runtime.paths import overwritten_folder
from nbprovider.store.answers import clear_answers
from nbprovider.store.database import reader, store_path
from nbprovider.store.disk import Unusable
from nbprovider.store.turns import KEPT_DAYS, clear_turns


class StoredKind(NamedTuple):
    holds: str
    # Gives its number of entries and of bytes.
    measure: Callable[[], tuple[int, float]]
    clear: Callable[[], None]
    afterwards: str


def _measure_table(name: str) -> tuple[int, float]:
    try:
        [(entries, size)] = bridge.run(
            lambda: reader.run(f"SELECT count(*), total(length(record)) FROM {name}")
        )
    except Unusable as reason:
        remedy = "Check its permissions, and that no other program has it locked."
        raise ReplayError(f"{store_path()} cannot be read: {reason}.", remedy) from None
    return entries, size


def _measure_folder(folder: Path) -> tuple[int, float]:
    sizes = []
    for path in folder.rglob("*"):
        # A download in progress renames its files.
        with contextlib.suppress(OSError):
            if path.is_file():
                sizes.append(path.lstat().st_size)
    return len(sizes), sum(sizes)


KINDS = {
    "turns": StoredKind(
        f"Chats' prompts, values, attachments, tool results and answers, until unused for {KEPT_DAYS} days",
        lambda: _measure_table("turns"),
        clear_turns,
        "After a restart, chats go on from the text that their notebooks show.",
    ),
    "answers": StoredKind(
        "The answers of bulk runs, and no prompts",
        lambda: _measure_table("answers"),
        clear_answers,
        "A bulk run buys its rows again. Replay folders are as they were.",
    ),
    "calls": StoredKind(
        "The ledger: each call's time, notebook, model, tokens and cost, and no prompts",
        measure_calls,
        ledger_file.clear,
        "Budgets and saved caps stay, and count from nothing again.",
    ),
}


@command("storage")
def storage() -> Report:
    """What is kept on disk, and its size."""
    rows = []
    for name, kind in KINDS.items():
        entries, size = kind.measure()
        rows.append((name, f"{entries:,}", _size_text(size), kind.holds))
    title = f"Kept in {store_path().name} and {ledger_file.path.name}"
    folders = []
    for folder, holds in (
        (overwritten_folder(), "Files that the `files` tool replaced"),
        (models_folder(), "Embedded models"),
    ):
        files, size = _measure_folder(folder)
        folders.append((_from_home(folder), f"{files:,}", _size_text(size), holds))
    return [
        ReportTable(("Kind", "Entries", "Size", "Holds"), rows, title),
        NextStep("`%llm storage clear KIND` deletes one kind, for every notebook."),
        ReportTable(("Folder", "Files", "Size", "Holds"), folders, "Kept until you delete them"),
    ]


@command(f"storage clear {'|'.join(KINDS)}")
def clear_storage(kind: str) -> Report:
    """Delete one kind of stored thing."""
    KINDS[kind].clear()
    return [Confirmation(f"The stored {kind} are deleted."), KINDS[kind].afterwards]


def _from_home(folder: Path) -> str:
    """The output is saved, so it leaves out the user's name."""
    return str("~" / folder.relative_to(Path.home()) if folder.is_relative_to(Path.home()) else folder)


def _size_text(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"
