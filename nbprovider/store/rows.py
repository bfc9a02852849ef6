"""The answers of bulk runs, in the private store. It holds request digests, and no prompt."""

import asyncio
import hashlib
import json
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Sequence

from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.providers.routes import Route
from nbprovider.store.database import reader, store_path, writer

_GATHERING_SECONDS = 0.004


class StoredRows:
    """Those of one model at one address."""

    def __init__(self, route: Route) -> None:
        self.path = store_path()
        # Every notebook shares this file, and one provider's name may mean several servers over time.
        profile = route.provider.profile
        address = (route.base_url == profile.base_url and profile.former_url) or route.base_url
        self._server = hashlib.sha256(address.encode()).hexdigest()[:8]
        self._model = route.id + self._server
        self._unwritten: deque[tuple[str, str, str, str]] = deque()
        self._next_write: asyncio.Future[None] | None = None
        self._is_busy = False

    async def load(self, keys: Sequence[str]) -> dict[str, list[Json]]:
        """The records of each key, oldest first."""
        rows = await reader.run(
            "SELECT value, record FROM json_each(?) CROSS JOIN answers ON answers.key = value || ? "
            "ORDER BY answers.rowid",
            json.dumps(keys),
            self._server,
        )
        found: dict[str, list[Json]] = {}
        for key, text in rows:
            try:
                found.setdefault(key, []).append(json.loads(text))
            except (TypeError, ValueError):
                raise self.damaged(key) from None
        return found

    async def save(self, key: str, record: Json) -> None:
        """In place of any record for the same model and settings."""
        slot = json.dumps(record["resolved"], sort_keys=True)
        self._unwritten.append((key + self._server, slot, record["identity"], json.dumps(record)))
        if (write := self._next_write) is None or write.done():
            write = self._next_write = asyncio.ensure_future(writer.use(self._write))
            # Nobody may be left to hear of a failure.
            write.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(write)

    def _write(self, connection: sqlite3.Connection) -> None:
        """The rows that are waiting share a transaction, since each trip to this thread is dear."""
        if self._is_busy:
            time.sleep(_GATHERING_SECONDS)
        self._next_write = None
        rows = [self._unwritten.popleft() for _ in range(len(self._unwritten))]
        self._is_busy = len(rows) > 1
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("REPLACE INTO answers VALUES (?, ? || ?, ?)", rows)
            connection.executemany(
                "DELETE FROM answers WHERE key = ? AND resolved = ? "
                "AND json_type(record, '$.identity') IS NULL",
                [(key, slot) for key, slot, identity, _ in rows if identity],
            )

    def damaged(self, key: str) -> ReplayError:
        return ReplayError(
            f"An answer in {self.path} is damaged.",
            "--fresh buys this job's rows again. "
            "`import nbprovider; nbprovider.clear_answers()` empties the store.",
        )

    async def outdated(self) -> set[str]:
        """The keys that an unfinished refresh has yet to buy again."""
        return {key for (key,) in await reader.run("SELECT key FROM outdated WHERE model = ?", self._model)}

    async def mark_outdated(self, keys: Iterable[str]) -> None:
        statement = "INSERT OR IGNORE INTO outdated SELECT ?, value FROM json_each(?)"
        await writer.run(statement, self._model, json.dumps(list(keys)))

    async def mark_current(self, key: str) -> None:
        await writer.run("DELETE FROM outdated WHERE model = ? AND key = ?", self._model, key)

    async def served_name(self) -> str | None:
        """What the server last called the model. Blank if that varies, and None if it has not said."""
        rows = await reader.run("SELECT name FROM served WHERE model = ?", self._model)
        return rows[0][0] if rows else None

    async def note_served_name(self, name: str) -> None:
        await writer.run("REPLACE INTO served VALUES (?, ?)", self._model, name)
