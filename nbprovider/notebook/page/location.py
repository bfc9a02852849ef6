"""Where the notebook's file is."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path


class NotebookFile:
    def __init__(self, namespace: Mapping[str, object], first_folder: str) -> None:
        self._namespace = namespace
        self._first_folder = Path(first_folder)
        # Jupyter tells a kernel the name once, at its start. A rename keeps the inode.
        self._inode = 0
        self.path()

    def path(self) -> Path | None:
        """None if the host names no file, or one that is not on this machine."""
        name = self._namespace.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        if not isinstance(name, str) or not name.endswith(".ipynb"):
            return None
        # Some servers give the name from their own root. A kernel starts in the notebook's folder.
        named = Path(name) if Path(name).is_absolute() else self._first_folder / Path(name).name
        found = named if _inode_of(named) == self._inode else self._renamed(named) or named
        self._inode = _inode_of(found) or self._inode
        return found if os.path.isfile(found) else None  # noqa: PTH113 - `is_file` may raise

    def _renamed(self, named: Path) -> Path | None:
        siblings = named.parent.glob("*.ipynb") if self._inode else ()
        return next((path for path in siblings if _inode_of(path) == self._inode), None)


def _inode_of(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_ino
    return 0
