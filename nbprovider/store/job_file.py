"""A bulk run's answers in a replay folder: one file for each prompt, with a line for each answer or failure.

A line is added as it arrives, so a crash loses none. The job's end sorts them, so that a diff shows only
what changed.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from nbprovider.errors import ReplayError
from nbprovider.messages import Json
from nbprovider.runtime.files import replace_file
from nbprovider.store.disk import Unusable
from nbprovider.store.folder import FORMAT_VERSION, ReplayFolder, disk, slot

# Lines that we wrote are parsed only when they are needed.
_OUR_LINE = re.compile(rb'\{"version": %d, "key": "([0-9a-f]{32})", .*\}\Z' % FORMAT_VERSION)
_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError)


class JobFile(ReplayFolder):
    """The files of single requests are read too, since 0.1.0 kept rows in them."""

    def __init__(self, path: Path, job: str) -> None:
        super().__init__(path)
        self._job_file = path / f"rows-{job}.jsonl"
        # By key, oldest first. None until the file has been read.
        self._lines: dict[str, list[bytes]] | None = None
        self._damage = ""
        self._ends_cleanly, self._has_changed = True, False

    async def failures(self, keys: Sequence[str], asked: str | None) -> dict[str, str]:
        """Why each failed, of those that did when the model was asked for by this name."""

        def read() -> dict[str, str]:
            entries = ((key, entry) for key in keys for entry in self._entries(key))
            return {key: str(e["failure"]) for key, e in entries if "failure" in e and e["asked"] == asked}

        return await disk.do(read)

    async def finish(self, failures: Mapping[str, str], asked: str | None) -> None:
        """Adds the reasons of the rows that failed, by key, and sorts the file. Blank takes one back."""

        def work() -> None:
            for key, reason in failures.items():
                if reason or any("failure" in entry for entry in self._entries(key)):
                    self._write(key, {"asked": asked, "failure": reason})
            if self._has_changed:
                self._sort()

        await disk.do(work)

    def damaged(self, key: str, how: str = "is damaged") -> ReplayError:
        if not (self._damage or key in (self._lines or ())):
            return super().damaged(key, how)
        return ReplayError(
            f"{self._job_file} {how}.",
            "Restore it, or keep the lines of both sides of a conflict. --fresh buys this job's rows again.",
        )

    def _read(self, key: str) -> list[Json]:
        records = [entry for entry in self._entries(key) if "failure" not in entry]
        try:
            return [*super()._read(key), *records]
        except ReplayError:
            # --fresh has replaced it.
            if records:
                return records
            raise

    def _entries(self, key: str) -> list[Json]:
        lines = self._index().get(key, ())
        if self._damage:
            raise self.damaged(key, self._damage)
        try:
            entries = {_slot(entry): entry for entry in map(json.loads, lines)}
        except _UNREADABLE:
            raise self.damaged(key) from None
        return list(entries.values())

    def _write(self, key: str, record: Json) -> None:
        entry = {"version": FORMAT_VERSION, "key": key, **record}
        line = json.dumps(entry, ensure_ascii=False).encode(errors="replace")
        self._index()
        # Only --fresh gets this far with a damaged file, and it asks for new answers.
        if self._damage or not self._ends_cleanly:
            self._sort()
        if self._index().get(key, [])[-1:] == [line]:
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._job_file.open("ab", buffering=0) as file:
                self._ends_cleanly = file.write(line + b"\n") > len(line)
        except OSError as error:
            raise Unusable(error.strerror) from None
        if not self._ends_cleanly:
            raise Unusable("its disk is full")
        self._index().setdefault(key, []).append(line)
        self._has_changed = True

    def _index(self) -> dict[str, list[bytes]]:
        if self._lines is not None:
            return self._lines
        try:
            data = self._job_file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            data = b""
        except OSError as error:
            remedy = "Check its permissions."
            raise ReplayError(f"{self._job_file} cannot be read: {error.strerror}.", remedy) from None
        index: dict[str, list[bytes]] = {}
        lines, self._damage = [line for line in data.splitlines() if line.strip()], ""
        self._ends_cleanly = data[-1:] in b"\n"
        for number, line in enumerate(lines, 1):
            may_be_torn = number == len(lines) and not self._ends_cleanly
            ours = None if may_be_torn else _OUR_LINE.match(line)
            if key := ours[1].decode() if ours else self._key_of(line):
                index.setdefault(key, []).append(line)
            elif not (may_be_torn or self._damage):
                self._damage = "has a merge conflict" if line.startswith(b"<<<<<<<") else "is damaged"
        self._lines = index
        return index

    def _key_of(self, line: bytes) -> str | None:
        try:
            entry = json.loads(line)
            if entry["version"] > FORMAT_VERSION:
                raise ReplayError(f"{self._job_file} was written in a newer format.", "Upgrade nbprovider.")
            return str(entry["key"])
        except _UNREADABLE:
            return None

    def _sort(self) -> None:
        """Read again, for what other kernels added. Lines that are replaced or unreadable are left out."""
        self._lines = None
        index = {key: _current(lines) for key, lines in sorted(self._index().items())}
        try:
            replace_file(self._job_file, b"".join(line + b"\n" for lines in index.values() for line in lines))
        except OSError as error:
            raise Unusable(error.strerror) from None
        self._lines, self._damage, self._ends_cleanly, self._has_changed = index, "", True, False


def _current(lines: list[bytes]) -> list[bytes]:
    if len(lines) == 1:
        return lines
    kept: dict[str, bytes] = {}
    for line in lines:
        try:
            entry = json.loads(line)
            kept.pop(_slot({"asked": entry["asked"], "failure": ""}), None)
            if entry.get("failure") != "":
                kept[_slot(entry)] = line
        except _UNREADABLE:
            continue
    return list(kept.values())


def _slot(entry: Json) -> str:
    """A later line of the same key and slot replaces an earlier one."""
    return json.dumps(entry["asked"] if "failure" in entry else slot(entry), sort_keys=True)
