"""One writer at a time, across threads and processes, for the settings and the secrets."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from nbprovider.errors import ConfigError
from nbprovider.runtime.files import PRIVATE
from nbprovider.runtime.paths import make_private


class NotSaved(ConfigError):
    """The change was valid, but the file could not be written."""


@contextlib.contextmanager
def locked(path: Path, seconds: float) -> Iterator[None]:
    import filelock

    try:
        make_private(path.parent)
        with filelock.FileLock(f"{path}.lock", timeout=seconds, mode=PRIVATE):
            yield
    except filelock.Timeout:
        raise NotSaved(
            f"Another process has kept {path} locked for {seconds:g} s.",
            "Answer any keyring prompt that is open, and try again.",
        ) from None
    except OSError as error:
        raise NotSaved(
            f"Cannot write {path}: {error.strerror}.",
            "The file is as it was. Free some space or check the folder's permissions, and try again.",
        ) from None
