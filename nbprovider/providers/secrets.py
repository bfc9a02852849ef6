"""Stored keys and sign-ins: in the keyring, or in a private file where the keyring cannot hold them.

The file lists every name, with its value or the keyring entry that holds it. A new value goes to
a spare entry and replacing the file is what commits it, so a write that stops halfway changes nothing.
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nbprovider import redaction
from nbprovider.errors import ConfigError, ProviderNotConfigured
from nbprovider.providers.locking import locked
from nbprovider.runtime import paths
from nbprovider.runtime.files import PRIVATE, replace_file

# In config.toml, what follows this is the name of a stored secret.
PREFIX = "secret:"
KEYRING = "the keyring"
MAX_KEY_CHARACTERS = 16_384
_VERSION = 1
_LOCK_SECONDS = 30.0
_TOO_LARGE_FOR_WINDOWS = 1783
_NAME = r"(?!\.)[A-Za-z0-9_.-]{1,128}(?<!\.)"
_STRAY_IN_KEY = r"[^!-~]|[\"'`<>]"
# In a key, `=` is padding and comes last.
_ASSIGNMENT = r"\ufeff?\s*+(?:export |set )?[A-Za-z_]\w*+ *+= *+[^=\s]"

# Either {"value": ...}, or {"keyring": entry, "stamp": ...} with a new stamp for each value.
Listing = dict[str, dict[str, str]]

_listings: dict[Path, tuple[tuple[int, int, int], Listing]] = {}
_keyring_values: dict[tuple[Path, str], tuple[str, str]] = {}


@dataclass(frozen=True, slots=True)
class Secret:
    value: str = field(repr=False)
    place: str


def read(name: str) -> Secret | None:
    """Costs one `stat`, except the first time after a change."""
    path = _path()
    while row := _listing(path).get(name):
        value = row["value"] if "value" in row else _from_keyring(path, name, row)
        if value is not None:
            redaction.remember(value)
            return Secret(value, _place(path, row))
        # A changed row means that another process replaced the entry just now.
        if _listing(path).get(name) == row:
            raise ConfigError(
                f"The secret `{name}` was saved in the keyring, but is no longer there.",
                "Enter it again with `%llm login PROVIDER`.",
            )
    return None


def referenced(provider: str, reference: str) -> Secret:
    """The secret that a provider's block names."""
    check_name(name := reference.removeprefix(PREFIX).strip())
    if secret := read(name):
        return secret
    raise ProviderNotConfigured(
        provider,
        f"`{provider}` refers to the secret `{name}`, which is not stored.",
        f"Run `%llm login {provider}`, or correct the reference in config.toml.",
    )


def write(name: str, value: str) -> str:
    """Store the value, check that it reads back, and say where it went."""
    check_name(name)
    redaction.remember(value)
    path = _path()
    with _writing(path):
        listing = _listing(path)
        old_entry = listing.get(name, {}).get("keyring")
        entry = next(entry for entry in _entries(name) if entry != old_entry)
        in_keyring = _to_keyring(path, name, entry, value)
        row = {"keyring": entry, "stamp": os.urandom(8).hex()} if in_keyring else {"value": value}
        try:
            _save(path, listing | {name: row})
        except OSError:
            if in_keyring:
                _discard(path, name, entry)
            raise
        if in_keyring:
            _keyring_values[path, name] = row["stamp"], value
        if old_entry:
            _discard(path, name, old_entry)
    return _place(path, row)


def delete(name: str) -> bool:
    """Whether there was such a secret."""
    path = _path()
    if name not in _listing(path):
        return False
    with _writing(path):
        listing = dict(_listing(path))
        row = listing.pop(name, None)
        if row and "keyring" in row:
            for entry in _entries(name):
                _remove(path, name, entry)
        _save(path, listing)
        _keyring_values.pop((path, name), None)
    return row is not None


def names() -> list[str]:
    return sorted(_listing(_path()))


def version() -> int:
    """Differs once a secret has been stored, replaced or removed."""
    return hash(repr(_listing(_path())))


def place_of(name: str) -> str | None:
    path = _path()
    row = _listing(path).get(name)
    return _place(path, row) if row else None


def check_name(name: str) -> None:
    # The name is not shown: a key pasted after `secret:` is the likeliest wrong one.
    if not re.fullmatch(_NAME, name):
        raise ConfigError(
            "That is not a valid name for a secret.",
            "Use 1 to 128 letters, digits, `_`, `-` and `.`, with no dot first or last.",
        )


def clean_key(text: str, source: str) -> str:
    """A pasted key without the spaces and newlines around it. `source` says where it came from."""
    key = text.removeprefix("\ufeff").strip()
    if not key:
        fault = "is empty"
    elif len(key) > MAX_KEY_CHARACTERS:
        fault = f"is longer than {MAX_KEY_CHARACTERS:,} characters"
    elif stray := re.search(_STRAY_IN_KEY, key):
        fault = f"has a stray character (U+{ord(stray[0]):04X}) at position {stray.start() + 1}"
    else:
        redaction.remember(key)
        return key
    raise ConfigError(f"The key from {source} {fault}.", "Copy the key again, with nothing around it.")


def entered_key(text: str) -> str:
    """As `clean_key`, for what a person pastes, which may be more of a file than the key."""
    if len(text.strip().splitlines()) > 1:
        fault = "has more than one line"
    elif re.match(_ASSIGNMENT, text):
        # Not unwrapped, since the variable may be another provider's.
        fault = "is a `NAME=value` line"
    else:
        return clean_key(text, "what was entered")
    raise ConfigError(f"What was entered {fault}, so no key was stored.", "Give the key alone.")


def _path() -> Path:
    return _file_in(paths.config_folder())


@functools.cache
def _file_in(folder: Path) -> Path:
    return folder / "secrets.json"


def _place(path: Path, row: dict[str, str]) -> str:
    return KEYRING if "keyring" in row else str(path)


def _listing(path: Path) -> Listing:
    try:
        status = path.stat()
        signature = status.st_mtime_ns, status.st_ino, status.st_size
        known = _listings.get(path)
        if known is None or known[0] != signature:
            known = _listings[path] = signature, _parse(path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.", "Check its permissions.") from None
    return known[1]


def _parse(path: Path) -> Listing:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        document = None
    match document:
        case {"version": int(version)} if version > _VERSION:
            raise ConfigError(f"{path} was written by a newer nbprovider.", "Upgrade nbprovider.")
        case {"version": int(), "secrets": dict(listing)} if all(map(_is_row, listing.values())):
            return listing
    raise ConfigError(
        f"{path} is damaged, and was left as it is.", "Repair it, or move it away and sign in again."
    )


def _is_row(row: object) -> bool:
    return (
        isinstance(row, dict)
        and row.keys() in ({"value"}, {"keyring", "stamp"})
        and all(isinstance(text, str) for text in row.values())
    )


def _save(path: Path, listing: Listing) -> None:
    before = path.stat().st_mtime_ns if path.exists() else 0
    replace_file(path, json.dumps({"version": _VERSION, "secrets": listing}, indent=2).encode(), PRIVATE)
    # Writes within one clock tick can share an inode and a size too, and readers would miss one.
    if path.stat().st_mtime_ns <= before:
        os.utime(path, ns=(before + 1000, before + 1000))
    if _listing(path) != listing:
        raise ConfigError(f"{path} did not read back as it was written.", "Check the disk, and try again.")


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    with locked(path, _LOCK_SECONDS):
        # A killed writer leaves its copy of the secrets behind.
        for leftover in path.parent.glob(f".{path.name}.*.tmp"):
            leftover.unlink()
        yield


def _entries(name: str) -> tuple[str, str]:
    return f"{name} (1)", f"{name} (2)"


def _service(path: Path) -> str:
    return f"nbprovider {path.parent.resolve()}"


def _from_keyring(path: Path, name: str, row: dict[str, str]) -> str | None:
    known = _keyring_values.get((path, name))
    if known and known[0] == row["stamp"]:
        return known[1]

    import keyring

    with _explained(f"read `{name}`"):
        value = keyring.get_password(_service(path), row["keyring"])
    if value is not None:
        _keyring_values[path, name] = row["stamp"], value
    return value


def _to_keyring(path: Path, name: str, entry: str, value: str) -> bool:
    """False where there is no keyring, or it cannot hold this value."""
    import keyring.errors

    with _explained(f"save `{name}`"):
        try:
            keyring.set_password(_service(path), entry, value)
        except (keyring.errors.NoKeyringError, keyring.errors.InitError):
            return False
        except Exception as error:
            if getattr(error, "winerror", None) == _TOO_LARGE_FOR_WINDOWS:
                return False
            raise
        if keyring.get_password(_service(path), entry) == value:
            return True
    _discard(path, name, entry)
    return False


def _remove(path: Path, name: str, entry: str) -> None:
    import keyring

    with _explained(f"remove `{name}`"):
        if keyring.get_password(_service(path), entry) is not None:
            keyring.delete_password(_service(path), entry)


def _discard(path: Path, name: str, entry: str) -> None:
    """Remove an entry that the file does not point to. If it stays, the next write reuses it."""
    with contextlib.suppress(ConfigError):
        _remove(path, name, entry)


@contextlib.contextmanager
def _explained(action: str) -> Iterator[None]:
    import keyring.errors

    try:
        yield
    except keyring.errors.KeyringLocked:
        raise ConfigError(f"Cannot {action}: the keyring is locked.", "Unlock it, and try again.") from None
    except keyring.errors.NoKeyringError:
        raise ConfigError(
            f"Cannot {action}: it is in a keyring that this process cannot reach.",
            "Start Jupyter from your desktop, or enter it again here with `%llm login PROVIDER`.",
        ) from None
    except Exception as error:  # Each backend lets its own platform's errors through.
        raise ConfigError(
            f"Cannot {action}: the keyring failed ({type(error).__name__}: {error}).",
            "Unlock it. To use a private file instead, set "
            "PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring and sign in again.",
        ) from None
