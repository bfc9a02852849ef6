"""The journal of batches, written ahead of each step so that a process may die at any of them.

A row stays here from before it is submitted until a job has taken its result. It holds no prompt.
"""

import asyncio
import contextlib
import json
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeVar

from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.runtime.files import PRIVATE
from nbprovider.runtime.paths import make_private
from nbprovider.store.database import reader, store_path, writer
from nbprovider.store.disk import Unusable

Result = TypeVar("Result")

# preparing: the provider has not been asked to create it. unconfirmed: it has, and its answer is not known.
# collected: its results are here. closed: the provider has nothing more for us to delete.
Stage = Literal["preparing", "unconfirmed", "running", "collected", "closed"]

LISTED_DAYS = 30
_LOOK_AGAIN_SECONDS = 0.1
_WITH_ROWS = "owner = ? AND EXISTS (SELECT 1 FROM batch_rows WHERE token = batches.token)"
# The `+` keeps SQLite to the index on the keys.
_THESE_ROWS = "owner = ? AND key IN (SELECT value FROM json_each(?)) AND +token = ?"


@dataclass(slots=True)
class Batch:
    # Ours, made before the provider gives it an id.
    token: str
    # Digests: of whose answers these are, of the job's prompt, and of the provider's address.
    owner: str
    prompt: str
    server: str
    model: str
    wire: str
    rows: int
    # The ledger's entry for all of it, at its bound.
    call: str
    # What the guard takes each row's worst cost for.
    guarded_cost: float = 0.0
    # The output limit, if a budget set it; and whether that is lower than usual, to let more rows go.
    budget_limit: int | None = None
    is_squeezed: bool = False
    created: float = field(default_factory=time.time)
    stage: Stage = "preparing"
    id: str = ""
    # Those to delete at the provider.
    files: list[str] = field(default_factory=list)
    # As the provider last told it.
    state: str = ""
    finished: int = 0
    is_cancelled: bool = False
    is_queue_full: bool = False

    @property
    def label(self) -> str:
        return f"nbprovider-{self.token}"

    @property
    def name(self) -> str:
        return self.id or self.label

    @property
    def shown_state(self) -> str:
        return (self.state or self.stage).replace("_", " ")

    @property
    def may_be_running(self) -> bool:
        return self.stage in ("unconfirmed", "running")

    @property
    def is_over(self) -> bool:
        return self.stage in ("collected", "closed")


@contextlib.asynccontextmanager
async def exclusively() -> AsyncIterator[None]:
    """One job at a time takes a step, so a step that is found half done was begun by one that has ended."""
    import filelock

    lock = filelock.FileLock(store_path().with_name("batches.lock"), mode=PRIVATE)
    while not lock.is_locked:
        try:
            make_private(store_path().parent)
            lock.acquire(blocking=False)
        except filelock.Timeout:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        except OSError as error:
            raise _unusable(error.strerror) from None
    try:
        yield
    finally:
        lock.release()


async def begin(batch: Batch, keys: Iterable[str]) -> None:
    rows = "REPLACE INTO batch_rows SELECT ?, value, ?, NULL, 0 FROM json_each(?)"
    await _save(batch, lambda file: file.execute(rows, (batch.owner, batch.token, json.dumps([*keys]))))


async def save(batch: Batch) -> None:
    await _save(batch, lambda file: None)


async def deliver(batch: Batch, results: Mapping[str, Json]) -> None:
    """Ends it. Its rows that have no result are free to be asked again."""
    batch.stage = "collected"
    rows = [(json.dumps(result), batch.owner, key, batch.token) for key, result in results.items()]

    def write(file: sqlite3.Connection) -> None:
        file.executemany("UPDATE batch_rows SET result = ? WHERE owner = ? AND key = ? AND token = ?", rows)
        file.execute("DELETE FROM batch_rows WHERE token = ? AND result IS NULL", (batch.token,))

    await _save(batch, write)


async def get(token: str) -> Batch | None:
    return next(iter(await _select("token = ?", token)), None)


async def every() -> list[Batch]:
    return await _select("true")


async def with_rows(owner: str) -> list[Batch]:
    return await _select(_WITH_ROWS, owner)


async def has_rows(owner: str, prompt: str) -> bool:
    """Only reads. A store that cannot be read has none, since that must stop no live job."""
    query = f"SELECT 1 FROM batches WHERE {_WITH_ROWS} AND json_extract(record, '$.prompt') = ?"
    with contextlib.suppress(Unusable, ReplayError):
        return bool(await reader.run(query, owner, prompt))
    return False


async def keys_of(batch: Batch, *, taken_too: bool) -> list[str]:
    query = "SELECT key FROM batch_rows WHERE token = ? AND (? OR NOT taken)"
    return [key for (key,) in await _using(writer.run(query, batch.token, taken_too))]


async def taken_keys(batch: Batch) -> list[str]:
    query = "SELECT key FROM batch_rows WHERE token = ? AND taken"
    return [key for (key,) in await _using(writer.run(query, batch.token))]


async def take(batch: Batch, keys: Iterable[str]) -> dict[str, Json]:
    """They stay until `remove`, and are marked: the taker may die with them stored, or not."""
    query = f"UPDATE batch_rows SET taken = 1 WHERE {_THESE_ROWS}"
    values = batch.owner, json.dumps([*keys]), batch.token
    await _using(writer.run(query, *values))
    rows = await _using(writer.run(f"SELECT key, result FROM batch_rows WHERE {_THESE_ROWS}", *values))
    return {key: json.loads(result) for key, result in rows}


async def remove(batch: Batch, keys: Iterable[str]) -> None:
    values = batch.owner, json.dumps([*keys]), batch.token
    await _using(writer.run(f"DELETE FROM batch_rows WHERE {_THESE_ROWS}", *values))


async def forget_old() -> None:
    old = (
        "SELECT token FROM batches WHERE json_extract(record, '$.created') < ? "
        "AND json_extract(record, '$.stage') IN ('collected', 'closed') "
        "AND NOT EXISTS (SELECT 1 FROM batch_rows WHERE token = batches.token AND NOT taken)"
    )
    for table in ("batch_rows", "batches"):
        before = time.time() - LISTED_DAYS * 86_400
        await _using(writer.run(f"DELETE FROM {table} WHERE token IN ({old})", before))


async def _select(condition: str, *values: Any) -> list[Batch]:
    query = f"SELECT record FROM batches WHERE {condition} ORDER BY json_extract(record, '$.created')"
    return [Batch(**json.loads(record)) for (record,) in await _using(writer.run(query, *values))]


async def _save(batch: Batch, also: Callable[[sqlite3.Connection], object]) -> None:
    row = batch.token, batch.owner, json.dumps(asdict(batch))

    def write(file: sqlite3.Connection) -> None:
        # What follows at the provider cannot be undone, so this must outlast even a power cut.
        file.execute("PRAGMA synchronous = FULL")
        with file:
            file.execute("BEGIN IMMEDIATE")
            file.execute("REPLACE INTO batches VALUES (?, ?, ?)", row)
            also(file)
        file.execute("PRAGMA synchronous = NORMAL")

    await _using(writer.use(write))


async def _using(work: Awaitable[Result]) -> Result:
    try:
        return await work
    except Unusable as reason:
        raise _unusable(reason) from None


def _unusable(reason: object) -> ReplayError:
    return ReplayError(
        f"Batches are recorded in {store_path()}, which cannot be used: {reason}.",
        "Check its permissions and free space, and run it again. A batch that was submitted goes on.",
    )
