"""The saved caps, which every process of this user keeps to.

They are apart from the ledger, so that a ledger that is damaged or deleted never lifts one.
"""

import functools
import json
import os
import threading
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Literal, cast, get_args

from nbprovider.errors import ConfigError
from nbprovider.providers.locking import locked
from nbprovider.runtime.files import PRIVATE, replace_file
from nbprovider.runtime.paths import config_folder

Period = Literal["day", "month"]
PERIODS: tuple[Period, ...] = get_args(Period)
_MOST_USD = 10**30
_FORMAT_VERSION = 1
_LOCK_SECONDS = 10.0


class SavedCaps:
    """`refresh` reads the disk, so it is called from any thread but the loop's."""

    def __init__(self) -> None:
        # In US dollars.
        self.limits: dict[Period, float] = {}
        # Why they are not known. Paid calls are then refused.
        self.problem: ConfigError | None = None
        self._version: object = None
        self._new_lock()

    def refresh(self) -> None:
        with self._lock:
            self._read()

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    def _read(self) -> None:
        path = _path_in(config_folder())
        try:
            status = path.stat()
            if (version := (path, status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
                self.limits, self.problem, self._version = _parse(path.read_bytes()), None, version
        except (FileNotFoundError, NotADirectoryError):
            self.limits, self.problem, self._version = {}, None, None
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is damaged, or of a newer format"
            remedy = "Set them again, as in `%llm budget 50/month`, or delete the file."
            self.problem = ConfigError(f"The saved caps in {path} cannot be read: {reason}.", remedy)
            self.limits, self._version = {}, None

    def save(self, period: Period, usd: float | None) -> None:
        path = _path_in(config_folder())
        with locked(path, _LOCK_SECONDS):
            self.refresh()
            limits = {
                name: limit for name, limit in (self.limits | {period: usd}).items() if limit is not None
            }
            replace_file(path, json.dumps({"version": _FORMAT_VERSION, **limits}).encode(), PRIVATE)
        self.refresh()


def first_day(period: Period) -> str:
    """Of the period that we are in, by local time."""
    today = date.today()
    return str(today if period == "day" else today.replace(day=1))


def is_amount(usd: object) -> bool:
    return isinstance(usd, Real) and not isinstance(usd, bool) and 0 <= cast(float, usd) < _MOST_USD


def _parse(text: bytes) -> dict[Period, float]:
    saved = json.loads(text)
    if not isinstance(saved, dict) or saved.pop("version", None) != _FORMAT_VERSION:
        raise ValueError
    if not all(name in PERIODS and is_amount(usd) for name, usd in saved.items()):
        raise ValueError
    return {period: float(saved[period]) for period in PERIODS if period in saved}


@functools.lru_cache(maxsize=1)
def _path_in(folder: Path) -> Path:
    return folder / "caps.json"


saved_caps = SavedCaps()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=saved_caps._new_lock)
