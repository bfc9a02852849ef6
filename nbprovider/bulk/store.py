"""The answers of bulk runs, in one SQLite file. It holds answers and request hashes, and no prompt."""

import contextlib
import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.redaction import mask
from nbprovider.runtime.files import PRIVATE
from nbprovider.runtime.paths import data_folder, make_private

FORMAT_VERSION = 1
_BUSY_SECONDS = 30.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_CREATE = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS answers (key TEXT, resolved TEXT, record TEXT, PRIMARY KEY (key, resolved));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# The rows that a refresh has yet to buy again. Their old answers stay until then.
_CREATE_OUTDATED = "CREATE TABLE IF NOT EXISTS outdated (model TEXT, key TEXT, PRIMARY KEY (model, key))"


def store_path() -> Path:
    return data_folder() / "answers.sqlite"


class RowStore:
    """Use it on the thread that opened it. Without `fallback`, a fallback model's answers are not found."""

    def __init__(self, address: str = "", model: str = "", *, fallback: bool = False) -> None:
        self.path = store_path()
        # Every notebook shares this file, and one provider's name may mean several servers over time.
        self._server = hashlib.sha256(address.encode()).hexdigest()[:8]
        self._model, self._fallback = model + self._server, fallback
        try:
            make_private(self.path.parent)
            with contextlib.suppress(FileExistsError):
                self.path.touch(PRIVATE, exist_ok=False)
            self._database = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise self._explained(error) from None
        try:
            self._prepare()
            self._run(_CREATE_OUTDATED)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def load(self, key: str) -> list[Json]:
        found = self._run("SELECT record FROM answers WHERE key = ? ORDER BY rowid", key + self._server)
        records = [json.loads(text) for (text,) in found]
        return [record for record in records if self._fallback or not _fell_back(record)]

    def save(self, key: str, record: Json) -> None:
        """Committed on return. A refusal is a failed row, which the next run asks again."""
        if record["reply"]["stop"] != "refusal":
            resolved = json.dumps(record["resolved"], sort_keys=True)
            row = key + self._server, resolved, mask(json.dumps(record))
            self._run("REPLACE INTO answers VALUES (?, ?, ?)", *row)

    def outdated(self) -> set[str]:
        return {key for (key,) in self._run("SELECT key FROM outdated WHERE model = ?", self._model)}

    def mark_outdated(self, keys: Iterable[str], *, only_stored: bool) -> None:
        statement = "INSERT OR IGNORE INTO outdated SELECT ?, value FROM json_each(?)"
        values = [self._model, json.dumps(list(keys))]
        if only_stored:
            statement += " WHERE EXISTS (SELECT 1 FROM answers WHERE answers.key = value || ?)"
            values.append(self._server)
        self._run(statement, *values)

    def mark_current(self, key: str) -> None:
        self._run("DELETE FROM outdated WHERE model = ? AND key = ?", self._model, key)

    def unreadable(self, key: str) -> ReplayError:
        return ReplayError(
            f"An answer in {self.path} is damaged.",
            "--fresh buys this job's rows again. "
            "`import nbprovider; nbprovider.clear_answers()` empties the store.",
        )

    def clear(self) -> None:
        self._run("DELETE FROM outdated")
        for statement in ("DELETE FROM answers", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            self._run(statement)

    def _prepare(self) -> None:
        ((version,),) = self._run("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise ReplayError(f"{self.path} was written in a newer format.", "Upgrade nbprovider.")
        # With a write-ahead log, a commit then survives the process without waiting for the disk.
        self._run("PRAGMA synchronous = NORMAL")
        # Folding the log into the file does wait for the disk, and holds up every row. This is 40 MB.
        self._run("PRAGMA wal_autocheckpoint = 10000")
        deadline = time.monotonic() + _BUSY_SECONDS
        while not version:
            try:
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.executescript(_CREATE)
                return
            except sqlite3.Error as error:
                # SQLite does not wait its turn when two processes change the journal mode at once.
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explained(error) from None
                time.sleep(0.01)

    def _run(self, statement: str, *values: str) -> list[sqlite3.Row]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> ReplayError:
        if _code(error) in _DAMAGE:
            return ReplayError(
                f"The store of answers, {self.path}, is damaged: {error}.",
                "Restore it or move it aside. "
                "`import nbprovider; nbprovider.clear_answers()` starts an empty one.",
            )
        return ReplayError(
            f"The store of answers, {self.path}, cannot be used: {error}.",
            "Check the folder's permissions and free space. Answers stored so far are kept.",
        )


def clear_answers() -> None:
    """Delete the stored answers of every bulk run. Replay folders are left as they are."""
    try:
        with contextlib.closing(RowStore()) as store:
            store.clear()
    except ReplayError as error:
        if _code(error.__context__) not in _DAMAGE:
            raise
        for suffix in ("", "-wal", "-shm"):
            Path(f"{store_path()}{suffix}").unlink(missing_ok=True)


def _code(error: BaseException | None) -> int:
    """Without the extended part."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _fell_back(record: Json) -> bool:
    # A provider that picks its own model is resolved to its name alone.
    answered = record["reply"]["model"]
    return record["resolved"]["model"] not in (answered, answered.partition("/")[0])
