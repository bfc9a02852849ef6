"""The replay folder: one small JSON file per request, safe to commit."""

import json
from collections.abc import Sequence
from pathlib import Path

from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.runtime.files import replace_file
from nbprovider.store.disk import DiskThread, Unusable

# A record of version 1 is one of version 2 without the optional fields.
FORMAT_VERSION = 2
MAX_FILE_BYTES = 64 * 2**20

disk = DiskThread("nbprovider-replay")


class ReplayFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    async def load(self, keys: Sequence[str]) -> dict[str, list[Json]]:
        """The records of each key, oldest first."""
        return await disk.do(lambda: {key: self._read(key) for key in keys})

    async def save(self, key: str, record: Json) -> None:
        """In place of any record for the same model and settings, asked for by the same name."""
        await disk.do(lambda: self._write(key, record))

    def damaged(self, key: str, how: str = "is damaged") -> ReplayError:
        return ReplayError(
            f"{self._file(key)} {how}.",
            "Restore one version of it, or run the cell with --fresh to replace it. Nothing was sent.",
        )

    def _read(self, key: str) -> list[Json]:
        try:
            with self._file(key).open("rb") as file:
                data = file.read(MAX_FILE_BYTES)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise self.damaged(key, f"cannot be read: {error.strerror}") from None
        try:
            document = json.loads(data)
            if document["version"] > FORMAT_VERSION:
                raise ReplayError(f"{self._file(key)} was written in a newer format.", "Upgrade nbprovider.")
            return [record for record in document["answers"] if slot(record)]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self.damaged(key, "has a merge conflict" if b"<<<<<<<" in data else "is damaged") from None

    def _write(self, key: str, record: Json) -> None:
        try:
            kept = [old for old in self._read(key) if slot(old) != slot(record)]
        except ReplayError:
            # Only --fresh gets this far with a damaged file, and it asks for a new answer.
            kept = []
        document = {"version": FORMAT_VERSION, "answers": [*kept, record]}
        text = json.dumps(document, indent=1, ensure_ascii=False) + "\n"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            replace_file(self._file(key), text.encode(errors="replace"))
        except OSError as error:
            raise Unusable(error.strerror) from None

    def _file(self, key: str) -> Path:
        return self.path / f"{key}.json"


def slot(record: Json) -> tuple[object, ...]:
    return record["resolved"], record["asked"], record.get("identity", "")
