"""Whether this process replays answers, and from where."""

import os
from pathlib import Path

from nbprovider.errors import ReplayError
from nbprovider.runtime.workers import settings


class _ReplayMode:
    """A worker's is its kernel's."""

    @property
    def folder(self) -> Path | None:
        return Path(mode["folder"]) if (mode := settings.get("replay")) else None

    @property
    def offline(self) -> bool:
        return bool((mode := settings.get("replay")) and mode["offline"])


Replay = _ReplayMode()


def set_replay(folder: str | os.PathLike[str] | None, *, offline: bool = False) -> None:
    path = None if folder is None else Path(folder).expanduser().absolute()
    if path and not path.is_dir() and (offline or path.exists()):
        raise ReplayError(
            f"{path} is not a folder.", "Check the path. Without --offline, a new folder is made."
        )
    settings.set("replay", path and {"folder": str(path), "offline": bool(offline)})
