"""Which model a name means, and where its file is kept. Cheap to import."""

import functools
import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from nbprovider.errors import ConfigError
from nbprovider.runtime.paths import cache_folder

PROVIDER = "embedded"
DEFAULT_MODEL = "Qwen/Qwen2.5-1.5B-Instruct-GGUF"
FALLBACK_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
GGUF = ".gguf"
CONTEXT_WINDOW = 8192
NAMING = f"Name a Hugging Face repository, as in {PROVIDER}/{DEFAULT_MODEL}, or the path of a {GGUF} file."

_HUB_NAME = r"(?a)(\w[\w.-]*/\w[\w.-]*)(?:/([\w./+-]+\.gguf))?"
# File names end at 255 bytes, and the lock and the unfinished download add to this one.
_LONGEST_STORED_NAME = 230


class DownloadRefused(ConfigError):
    """The hub answered, and will not give this model."""


def downloaded_models() -> list[str]:
    """The models that answer with no network."""
    return sorted(unquote(file.stem) for file in models_folder().glob(f"*{GGUF}"))


def models_folder() -> Path:
    return cache_folder() / "models"


def model_file(model: str) -> Path:
    """The user's own file, or the place of a hub model's file, which may not be there yet."""
    if len(quote(model, safe="")) <= _LONGEST_STORED_NAME and _is_on_hub(model):
        return models_folder() / (quote(model, safe="") + GGUF)
    if not model.lower().endswith(GGUF):
        raise ConfigError(f"{model[:200]!r} is not the name of an embedded model.", NAMING)
    try:
        return Path(model).expanduser().resolve(strict=True)
    except (OSError, RuntimeError, ValueError):
        raise ConfigError(f"There is no model file at {model[:200]}.", NAMING) from None


def file_identity(model: str) -> str:
    """Which file a path means now, for one `stat`. Blank for a hub model, whose name says it all."""
    if not model.lower().endswith(GGUF) or _is_on_hub(model):
        return ""
    try:
        status = os.stat(os.path.expanduser(model))  # noqa: PTH111, PTH116 - pathlib takes five times as long
    except OSError:
        return "no file"
    return _identity(model, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=16)
def _identity(model: str, device: int, inode: int, size: int, modified: int) -> str:
    return f"{model_file(model)} {size} {modified}"


def split_hub_name(model: str) -> tuple[str, str]:
    """The repository, and the file in it or an empty string."""
    owner, name, *path = model.split("/")
    return f"{owner}/{name}", "/".join(path)


def _is_on_hub(model: str) -> bool:
    if not re.fullmatch(_HUB_NAME, model):
        return False
    # `models/small/a.gguf` could be either. It is a path if a folder here is called `models`.
    is_path = model.lower().endswith(GGUF) and (model.count("/") == 1 or Path(model.split("/")[0]).is_dir())
    return not is_path
