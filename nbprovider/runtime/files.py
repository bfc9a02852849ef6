"""Writing a file so that a crash, a full disk or Stop leaves the old one whole."""

import os
from pathlib import Path

PRIVATE = 0o600


def replace_file(path: Path, data: bytes, mode: int | None = None) -> None:
    """Write a sibling and rename it over `path`. With no `mode`, an existing file keeps its own."""
    path = path.resolve()
    if mode is None and path.exists():
        mode = path.stat().st_mode & 0o777
    sibling = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(sibling, "xb", opener=lambda name, flags: os.open(name, flags, mode or 0o666)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            sibling.chmod(mode)
        sibling.replace(path)
    finally:
        sibling.unlink(missing_ok=True)
