"""The config in force. An edit takes effect on the next request."""

import contextlib
import functools
from pathlib import Path

from nbprovider.errors import ConfigError
from nbprovider.providers.catalog import LEGACY_TABLE
from nbprovider.providers.config import Config, parse_config, read_text
from nbprovider.runtime.paths import config_folder


def config_path() -> Path:
    return _path_in(config_folder())


def load_config() -> Config:
    path = config_path()
    try:
        status = path.stat()
    except FileNotFoundError:
        return Config(path)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.", "Check its folder.") from None
    return _load(path, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size))


@functools.lru_cache(maxsize=1)
def _path_in(folder: Path) -> Path:
    return folder / "config.toml"


@functools.lru_cache(maxsize=1)
def _load(path: Path, version: tuple[int, ...]) -> Config:
    text = read_text(path)
    config = parse_config(text, path)
    written = any(
        block.plaintext_key or block.plaintext_headers or block.written_address.plaintext_secrets
        for block in config.blocks.values()
    )
    if written or f"[{LEGACY_TABLE}]" in text:
        from nbprovider.providers.editing import seal_keys

        # Where the file or the store cannot be written, the key works as it stands, and `status` says so.
        with contextlib.suppress(ConfigError):
            seal_keys(path)
            config = parse_config(read_text(path), path)
    return config
