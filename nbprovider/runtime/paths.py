"""Where things are stored. `NBPROVIDER_HOME` puts all of it in one folder."""

import functools
import os
from pathlib import Path


def config_folder() -> Path:
    """Holds config.toml and the secrets file."""
    return _folder("config", os.environ.get("NBPROVIDER_HOME"))


def data_folder() -> Path:
    """Holds what was paid for or cannot be made again: bulk answers, copies of overwritten files."""
    return _folder("data", os.environ.get("NBPROVIDER_HOME"))


def overwritten_folder() -> Path:
    """Holds a copy of each file that the `files` tool replaced."""
    return data_folder() / "overwritten"


def cache_folder() -> Path:
    """Holds what can be made again, such as converted models."""
    return _folder("cache", os.environ.get("NBPROVIDER_HOME"))


def make_private(folder: Path) -> Path:
    """Create the folder, if need be, for this user alone."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@functools.cache
def _folder(kind: str, home: str | None) -> Path:
    if home:
        return Path(home).expanduser().absolute()

    import platformdirs

    folder: Path = getattr(platformdirs.PlatformDirs("nbprovider", appauthor=False), f"user_{kind}_path")
    return folder
