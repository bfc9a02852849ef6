"""Whether this process replays answers, and from where."""

import os
from pathlib import Path

from nbprovider.errors import ReplayError


class Replay:
    folder: Path | None = None
    offline = False


def replay(folder: str | os.PathLike[str] | None, *, offline: bool = False) -> None:
    """Keep answers in `folder` and reuse them; None turns that off. Offline, a missing answer is an error."""
    path = None if folder is None else Path(folder).expanduser().absolute()
    if path and not path.is_dir() and (offline or path.exists()):
        raise ReplayError(
            f"{path} is not a folder.", "Check the path. Without --offline, a new folder is made."
        )
    Replay.folder, Replay.offline = path, offline and path is not None
