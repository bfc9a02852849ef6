"""The replay folder: one small JSON file per request, safe to commit."""

import json
import os
from pathlib import Path

from nbprovider.engine.stored import Replay
from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.redaction import mask
from nbprovider.runtime.files import replace_file

FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 * 2**20


class ReplayFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self, key: str) -> list[Json]:
        file = self._file(key)
        try:
            if file.stat().st_size > MAX_FILE_BYTES:
                raise self.unreadable(key)
            document = json.loads(file.read_bytes())
            version, records = document["version"], list(document["answers"])
        except FileNotFoundError:
            return []
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            raise self.unreadable(key) from None
        if version != FORMAT_VERSION:
            raise ReplayError(f"{file} was written in a newer format.", "Upgrade nbprovider.")
        return records

    def save(self, key: str, record: Json) -> None:
        try:
            earlier = self.load(key)
        except ReplayError:
            # Only --fresh gets this far with a damaged file, and it asks for a new answer.
            earlier = []
        same = (record["resolved"], record["asked"])
        kept = [
            old
            for old in earlier
            if isinstance(old, dict) and (old.get("resolved"), old.get("asked")) != same
        ]
        text = json.dumps(
            {"version": FORMAT_VERSION, "answers": [*kept, record]}, indent=1, ensure_ascii=False
        )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            replace_file(self._file(key), (mask(text) + "\n").encode(errors="replace"))
        except OSError as error:
            remedy = "Make room or choose another folder, or run `%llm replay off`."
            raise ReplayError(
                f"The answer cannot be stored in {self.path}: {error.strerror}.", remedy
            ) from None

    def unreadable(self, key: str) -> ReplayError:
        file = self._file(key)
        conflicted = (
            os.access(file, os.R_OK) and file.is_file() and b"<<<<<<<" in file.read_bytes()[:MAX_FILE_BYTES]
        )
        return ReplayError(
            f"{file} {'has a merge conflict' if conflicted else 'is damaged'}.",
            "Restore one version of it, or run the cell with --fresh to replace it. Nothing was sent.",
        )

    def _file(self, key: str) -> Path:
        return self.path / f"{key}.json"


def replay(folder: str | os.PathLike[str] | None, *, offline: bool = False) -> None:
    """Keep answers in `folder` and reuse them; None turns that off. Offline, a missing answer is an error."""
    path = None if folder is None else Path(folder).expanduser().absolute()
    if path and not path.is_dir() and (offline or path.exists()):
        raise ReplayError(
            f"{path} is not a folder.", "Check the path. Without --offline, a new folder is made."
        )
    Replay.folder = ReplayFolder(path) if path else None
    Replay.offline = offline and path is not None
