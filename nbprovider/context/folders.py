"""The files that a folder or a glob stands for."""

import glob
from collections.abc import Iterator
from pathlib import Path

# What systems and editors leave beside people's files. `~$` marks the lock of an open Office file.
_CLUTTER = (".", "~$", "Thumbs.db", "desktop.ini", "__pycache__", "__MACOSX")


def is_pattern(path: Path) -> bool:
    """A file that exists is itself, even if it is called `report [final].pdf`."""
    return any(character in str(path) for character in "*?[") and not path.exists()


def is_clutter(relative: Path) -> bool:
    return any(part.startswith(_CLUTTER) and part != ".." for part in relative.parts)


def split(path: Path) -> tuple[Path, str]:
    """The folder to look in, and the pattern to look for."""
    if path.is_dir():
        return path, "**/*"
    folder = next(parent for parent in path.parents if not is_pattern(parent))
    return folder, str(path.relative_to(folder))


def files_in(folder: Path, pattern: str) -> Iterator[Path]:
    """Relative to `folder`, in no fixed order."""
    for found in map(Path, glob.iglob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        if not is_clutter(found) and (folder / found).is_file():
            yield found
