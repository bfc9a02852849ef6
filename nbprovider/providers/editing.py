"""Changing config.toml: comments stay, and two kernels that save at once lose nothing."""

import contextlib
import functools
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from nbprovider.errors import ConfigError
from nbprovider.providers import secrets
from nbprovider.providers.catalog import LEGACY_TABLE
from nbprovider.providers.config import Config, parse_config, read_text
from nbprovider.providers.locking import NotSaved, locked
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import default_provider_name
from nbprovider.providers.stored_keys import address_key_name, header_key_name, referenced_by
from nbprovider.redaction import could_be_secret
from nbprovider.runtime.files import PRIVATE, replace_file

Table = MutableMapping[str, Any]
_LOCK_SECONDS = 10


class Draft:
    """The file as it is being changed. `before` is what it meant when the lock was taken."""

    def __init__(self, text: str, path: Path) -> None:
        self.before: Config = parse_config(text, path)
        self.document: Any = tomlkit.parse(text.replace("\r\n", "\n"))

    def set_provider(self, provider: Provider, **values: Any) -> None:
        """Set keys of the provider's block, adding one if needed. None and blank remove a key."""
        values = {key: None if value in ("", {}) else value for key, value in values.items()}
        block = self.block(provider.name)
        if block is None:
            if all(value is None for value in values.values()) and provider.name == provider.type:
                return
            block = self._add_block(provider)
        for key, value in values.items():
            assign(block, key, _inline(value) if isinstance(value, dict) else value)

    def remove_provider(self, name: str) -> None:
        blocks = self.document.get("provider", [])
        for position in reversed(range(len(blocks))):
            if blocks[position]["name"].strip() == name:
                del blocks[position]

    def block(self, name: str) -> Table | None:
        named = (block for block in self.document.get("provider", []) if block["name"].strip() == name)
        legacy = (self.document.get(LEGACY_TABLE) or None) if name == LEGACY_TABLE else None
        return next(named, legacy)

    def table(self, name: str) -> Table:
        table: Table = self.document.setdefault(name, tomlkit.table())
        return table

    def _add_block(self, provider: Provider) -> Table:
        # The first block is the default provider, so adding one must not take that role by accident.
        if "default_provider" not in self.document and not self.document.get("provider"):
            with contextlib.suppress(ConfigError):
                self.document["default_provider"] = default_provider_name(self.before)
        blocks = self.document.setdefault("provider", tomlkit.aot())
        blocks.append({"name": provider.name, "type": provider.type})
        block: Table = blocks[-1]
        return block


def assign(table: Table, key: str, value: Any) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Draft]:
    """Yield a draft, and save it if the result is a valid config."""
    with _locked(path):
        old = read_text(path)
        draft = Draft(old, path)
        yield draft
        _save(path, old, tomlkit.dumps(draft.document))


def seal_keys(path: Path) -> None:
    """Move each key in `api_key`, `headers` or `base_url` to the secret store, leaving a reference."""
    with _locked(path):
        old = read_text(path)
        draft = Draft(old, path)
        tables = [(draft.block(name) or {}, block) for name, block in draft.before.blocks.items()]
        # A legacy table that a block overrides is not in use, but its key is still a secret.
        legacy = draft.document.get(LEGACY_TABLE, {})
        if legacy is not draft.block(LEGACY_TABLE):
            key = str(legacy.get("api_key", ""))
            tables.append((legacy, Provider(f"{LEGACY_TABLE}-legacy", LEGACY_TABLE, api_key=key)))

        taken = referenced_by(draft.before.blocks.values())
        sealed: dict[str, str] = {}

        def seal(key: str, name: str) -> str:
            while name in taken:
                name += "_"
            taken.add(name)
            secrets.write(name, key)
            sealed[key] = secrets.PREFIX + name
            return sealed[key]

        def seal_part(block: Provider, part: str, value: str) -> str:
            return value if value.startswith(secrets.PREFIX) else seal(value, address_key_name(block, part))

        for table, block in tables:
            if block.plaintext_key:
                key = secrets.clean_key(block.plaintext_key, f"`api_key` of `{block.name}`")
                table["api_key"] = seal(key, block.key_name)
            for written in list(table.get("headers", ())):
                if key := block.plaintext_headers.get(header := written.lower(), ""):
                    scheme = block.headers[header].removesuffix(key)
                    table["headers"][written] = scheme + seal(key, header_key_name(block, header))
            if (address := block.written_address).plaintext_secrets:
                table["base_url"] = address.with_secrets(functools.partial(seal_part, block)).text
        new = tomlkit.dumps(draft.document)
        lines = [_without_keys(line, sealed) for line in new.split("\n")]
        _save(path, old, "\n".join(lines))


def _without_keys(line: str, references: dict[str, str]) -> str:
    """The line, with any copy of a sealed key taken out of its comment."""
    setting, mark, comment = line.partition("#")
    for key, reference in references.items():
        if could_be_secret(key):
            comment = comment.replace(key, reference)
    return setting + mark + comment


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with locked(path, _LOCK_SECONDS):
        # Renaming over a file succeeds even if the file is read-only, which its owner did not intend.
        if path.exists() and not path.stat().st_mode & 0o200:
            raise NotSaved(f"{path} is read-only.", "Make it writable to save changes.")
        yield


def _save(path: Path, old: str, new: str) -> None:
    new = new.replace("\n", "\r\n") if "\r\n" in old else new
    if new != old:
        parse_config(new, path)
        replace_file(path, new.encode(), None if path.exists() else PRIVATE)


def _inline(values: dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table
