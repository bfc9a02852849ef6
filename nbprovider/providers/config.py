"""The text of config.toml, checked and made into a `Config`."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nbprovider import redaction
from nbprovider.errors import ConfigError
from nbprovider.providers.address import parse_address
from nbprovider.providers.catalog import CUSTOM, LEGACY_TABLE, PROFILES
from nbprovider.providers.checks import PROVIDER_KEYS, ROOT_KEYS, Check
from nbprovider.providers.provider import Provider
from nbprovider.spelling import suggest

MAX_CONFIG_BYTES = 2**20
MAX_CHAIN = 5
_REGION = re.compile(r"(?:https://bedrock(?:-runtime)?\.)?([a-z]+(?:-[a-z]+)+-\d+)(?:\.amazonaws\.com/?)?")


class Config(NamedTuple):
    path: Path
    blocks: Mapping[str, Provider] = {}
    default_provider: str = ""
    max_retries: int = 3
    output_repair_model: str = ""
    chain: tuple[str, ...] = ()
    aliases: Mapping[str, str] = {}
    keep_turns: bool = True

    def provider(self, name: str) -> Provider | None:
        """A block, else a built-in, which needs none."""
        if block := self.blocks.get(name):
            return block
        for profile in PROFILES.values():
            if name in profile.reserved:
                of_type = (block for block in self.blocks.values() if block.type == profile.id)
                return next(of_type, Provider(profile.id, profile.id))
        return Provider(name, name) if name in PROFILES else None

    def providers(self) -> list[Provider]:
        """The blocks, then the built-ins."""
        names = (*self.blocks, *(name for name in PROFILES if name != CUSTOM))
        return list({found.name: found for name in names if (found := self.provider(name))}.values())


def read_text(path: Path) -> str:
    """The file's text with its own line endings, or blank if there is none."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.", "Check its permissions.") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MiB.", "Check that it is the right file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text.", "Save it again with the encoding UTF-8.") from None


def parse_config(text: str, path: Path) -> Config:
    document = _parse_toml(text, path)
    tables = document.pop("provider", [])
    legacy = document.pop(LEGACY_TABLE, {})
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in (*tables, legacy)):
        raise ConfigError(
            f"{path}: a provider's header is wrong.", "Write `[[provider]]`, with double brackets."
        )
    if legacy and all(table.get("name") != LEGACY_TABLE for table in tables):
        tables.append({"name": LEGACY_TABLE, "type": LEGACY_TABLE} | legacy)

    blocks: dict[str, Provider] = {}
    for position, table in enumerate(tables, 1):
        block = _provider(table, f"{path}, provider `{table.get('name', position)}`")
        if block.name in blocks:
            raise ConfigError(f"{path}: two providers are named `{block.name}`.", "Rename or remove one.")
        blocks[block.name] = block

    for name, table in document.items():
        if isinstance(table, dict):
            _refuse_root_keys(table, f"{path}, [{name}]")
    root = _checked(document, ROOT_KEYS, str(path), also=("provider",))
    aliases = root.get("aliases", {})
    if clash := next((name for name in aliases if name in blocks or name in PROFILES or "/" in name), None):
        raise ConfigError(f"{path}: the alias `{clash}` would hide a provider.", "Give it another name.")
    return Config(
        path,
        blocks,
        root.get("default_provider", ""),
        root.get("max_retries", 3),
        root.get("output_repair_model", root.get("outputRepairModel", "")),
        root.get("fallback", {}).get("chain", ()),
        aliases,
        root.get("keep_turns", True),
    )


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        problem = str(error)
    place = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    remedy = 'Correct that line. Text goes in straight quotes: key = "value".'
    if re.search("[“”‘’„«»]", line):
        remedy = 'That line has curly quotes. Retype them as straight ones: ".'
    elif "\xa0" in line:
        remedy = "That line has a no-break space. Retype its spaces."
    elif re.search(r"=\s*(True|False)\b", line):
        remedy = "Write true and false in lower case."
    elif "\\" in line:
        remedy = "Put text that has backslashes in single quotes."
    raise ConfigError(f"{path} is not valid TOML: {problem}.", remedy)


def _provider(table: dict[str, Any], where: str) -> Provider:
    _refuse_root_keys(table, where)
    values = _checked(table, PROVIDER_KEYS, where)
    if "name" not in values:
        raise ConfigError(f"{where}: `name` is missing.", 'Add a line such as name = "gateway".')
    if values.setdefault("type", values["name"]) not in PROFILES:
        raise ConfigError(f"{where}: `type` is missing.", f'Add type = "{CUSTOM}", or a built-in id.')
    profile = PROFILES[values["type"]]
    if owner := next(
        (p for p in PROFILES.values() if values["name"] in p.reserved and p is not profile), None
    ):
        raise ConfigError(
            f"{where}: that name is reserved for {owner.label}.", "Give the block another name."
        )
    if profile.backend.regional and (region := _REGION.fullmatch(values.get("base_url", ""))):
        values |= {"base_url": "", "aws_region": values.get("aws_region") or region[1]}
    for key in ("base_url", "login_url"):
        try:
            values[key] = values.get(key, "") and parse_address(values[key]).text
        except ValueError as problem:
            raise ConfigError(f"{where}: `{key}` {problem}.", "Correct that line.") from None
    if values["login_url"] and parse_address(values["login_url"]).url != values["login_url"]:
        raise ConfigError(f"{where}: `login_url` must hold no user name or `?`.", "Correct that line.")
    if not profile.backend.any_wire and values.keys() & {"transport", "model_transports"}:
        raise ConfigError(f"{where}: {profile.label} has one wire only.", "Remove the transport settings.")

    provider = Provider(**values)
    for secret in (provider.plaintext_key, *provider.plaintext_headers.values()):
        redaction.remember(secret)
    provider.written_address.remember_secrets()
    return provider


def _refuse_root_keys(table: Mapping[str, Any], where: str) -> None:
    if misplaced := next((key for key in table if key in ROOT_KEYS), None):
        raise ConfigError(
            f"{where}: `{misplaced}` stands below a table header, so TOML makes it part of that table.",
            "Move it to the top of the file.",
        )


def _checked(
    table: Mapping[str, Any], checks: Mapping[str, Check], where: str, also: tuple[str, ...] = ()
) -> dict[str, Any]:
    values = {}
    for key, value in table.items():
        if key not in checks:
            raise ConfigError(f"{where}: unknown key `{key}`.", suggest(key, (*checks, *also)))
        try:
            values[key] = checks[key](value)
        except ValueError as problem:
            raise ConfigError(f"{where}: `{key}` {problem}.", "Correct that line.") from None
    return values
