"""Adding a custom endpoint, and changing the keys of a provider's block."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from nbprovider.commands import choices
from nbprovider.commands.login import named_provider
from nbprovider.commands.models import discovered, provider_names, saved_config
from nbprovider.commands.table import Cursor, command
from nbprovider.commands.typed_keys import check_no_key, holds_key, refuse_key
from nbprovider.errors import ConfigError, InputError
from nbprovider.providers import secrets
from nbprovider.providers.address import parse_address
from nbprovider.providers.catalog import CUSTOM, TRANSPORTS
from nbprovider.providers.checks import PROVIDER_KEYS
from nbprovider.providers.config import Config
from nbprovider.providers.editing import editing
from nbprovider.providers.loading import load_config
from nbprovider.providers.provider import Provider
from nbprovider.providers.readiness import active_provider, destination
from nbprovider.providers.routes import default_provider_name, keep_active, kept_active
from nbprovider.providers.stored_keys import own_keys
from nbprovider.redaction import is_credential_header
from nbprovider.report import Confirmation, NextStep, Report
from nbprovider.request import CACHE_POLICIES, EFFORTS
from nbprovider.spelling import suggest

# Their entries are set one by one, as `KEY.ENTRY=VALUE`.
TABLES = ("model_transports", "headers")
_ONLY_IN_THE_FILE = ("name", "type", "login_url", "prices", "quirks")
SIMPLE_KEYS = tuple(key for key in PROVIDER_KEYS if key not in (*TABLES, *_ONLY_IN_THE_FILE, "api_key"))
_AUTH_SCHEME = re.compile(r"(bearer|basic) ", re.IGNORECASE)
_OFFERED_VALUES = {
    "transport": TRANSPORTS,
    "model_transports": TRANSPORTS,
    "effort": EFFORTS,
    "cache": CACHE_POLICIES,
    **dict.fromkeys(("stream", "fast_mode", "supports_vision", "discover_models"), ("true", "false")),
}


def _endpoint_names(cursor: Cursor) -> list[str]:
    return [name for name, block in saved_config().blocks.items() if block.is_custom]


def _assignments(cursor: Cursor) -> list[str]:
    key, equals, _ = cursor.word.partition("=")
    if equals:
        return [f"{key}={value}" for value in _OFFERED_VALUES.get(key.partition(".")[0], ())]
    return [*(f"{key}=" for key in SIMPLE_KEYS), *(f"{key}." for key in TABLES)]


@command("endpoint NAME URL|off [WIRE]", complete=(_endpoint_names, None, lambda _: TRANSPORTS))
def endpoint(name: str, url: str, wire: str | None = None) -> Report:
    """Add, change or remove a custom endpoint."""
    check_no_key(name, url, wire)
    config = load_config()
    known = config.provider(name := _checked("name", name))
    if known and not known.is_custom:
        raise InputError(
            f"`{name}` is {known.profile.label}, not a custom endpoint.",
            f"Give the endpoint another name, or run `%llm set {name} base_url=URL`.",
        )
    if url == choices.OFF:
        if wire:
            raise InputError("`off` removes the endpoint, and takes no wire.", "Leave out one of them.")
        return _remove(config, named_provider(config, name))
    values = {"base_url": _address(url)} | ({"transport": _checked("transport", wire)} if wire else {})
    if name in config.blocks:
        return _change(config, config.blocks[name], values)
    with editing(config.path) as draft:
        draft.set_provider(Provider(name, CUSTOM), **values)
    return [
        Confirmation(f"Added `{name}`, at {values['base_url']}."),
        *_became_active(config, name),
        NextStep(f"`%llm login {name}` stores its key, and `%llm use {name}/MODEL` makes a model Active."),
    ]


@command("set PROVIDER KEY=VALUE ...", complete=(provider_names, _assignments))
def set_keys(name: str, first: str, *others: str) -> Report:
    """Change a provider's settings. A blank value removes one."""
    return set_values(name, [_split(assignment) for assignment in (first, *others)])


def set_values(name: str, pairs: Sequence[tuple[str, str]]) -> Report:
    config = load_config()
    provider = named_provider(config, name)
    values: dict[str, Any] = {}
    for path, text in pairs:
        key, _, entry = path.partition(".")
        check_no_key(key, entry)
        if key == "api_key" or _is_secret(entry if key == "headers" else "", text):
            refuse_key(text)
        if key in TABLES and entry:
            table = {
                **values.get(key, getattr(provider, key)),
                entry.lower() if key == "headers" else entry: text,
            }
            values[key] = _checked(key, {name: value for name, value in table.items() if value})
        elif path in SIMPLE_KEYS:
            values[key] = _checked(key, text) if text else None
        elif key in _ONLY_IN_THE_FILE:
            raise InputError(f"`{key}` is set in config.toml only.", "`%llm status` says where that is.")
        else:
            keys = (*SIMPLE_KEYS, "model_transports.MODEL", "headers.NAME")
            raise InputError("A provider has no such setting.", suggest(path, keys))
    if values.get("base_url") and ("://" in values["base_url"] or not provider.backend.regional):
        values["base_url"] = _address(values["base_url"])
    return _change(config, provider, values)


def _split(assignment: str) -> tuple[str, str]:
    path, equals, text = assignment.partition("=")
    if not equals:
        raise InputError("A setting is written KEY=VALUE.", "For example: `%llm set gateway timeout=60`.")
    quoted = re.fullmatch(r"""(["'])(.*)\1""", text)
    return path.replace('"', ""), (quoted[2] if quoted else text).strip()


def _is_secret(header: str, text: str) -> bool:
    if not text or secrets.PREFIX in text:
        return False
    return bool(is_credential_header(header) or _AUTH_SCHEME.match(text) or holds_key(text))


def _checked(key: str, value: Any) -> Any:
    """Text that the key does not take as it stands is read as a number, `true` or `false`."""
    try:
        return PROVIDER_KEYS[key](value)
    except ValueError as problem:
        fault = str(problem).replace(", without quotes", "")
    try:
        return PROVIDER_KEYS[key](json.loads(str(value).lower()))
    except ValueError:
        raise InputError(f"`{key}` {fault}.") from None


def _address(url: str) -> str:
    try:
        address = parse_address(url)
    except ValueError as problem:
        raise InputError(f"The base URL {problem}.") from None
    if address.plaintext_secrets:
        address.remember_secrets()
        raise InputError(
            "That address holds a password or key, which a notebook would keep. Nothing was stored.",
            "Write it as `base_url` in config.toml, from where the secret moves to the secret store.",
        )
    return address.text


def _change(config: Config, provider: Provider, values: Mapping[str, Any]) -> Report:
    report: Report = [
        Confirmation(f"Saved for `{provider.name}`: {', '.join(f'`{key}`' for key in values)}.")
    ]
    dropped = _left_behind(config, provider, values)
    with editing(config.path) as draft:
        draft.set_provider(provider, **{**values, **dropped})
    if dropped:
        for secret in own_keys(config, provider, in_headers=True):
            secrets.delete(secret)
        report.append(f"Its key was for the old host, so it is removed. Run `%llm login {provider.name}`.")
    if _moves(provider, values):
        discovered.pop(provider.name, None)
        changed = named_provider(load_config(), provider.name)
        if not changed.is_custom:
            report.append(f"Its prompts, with any key that it has, now go to {destination(changed)}.")
    return [*report, *_became_active(config, provider.name)]


def _became_active(before: Config, name: str) -> Report:
    """With no other choice made, the first block is the Active provider."""
    became = active_provider(before) is None and active_provider(load_config()) == name
    return [f"Nothing was Active, so `{name}` is now."] if became else []


def move_removes_key(name: str, url: str) -> bool:
    """Whether the provider would lose a credential, were it given this address."""
    config = load_config()
    return bool(_left_behind(config, named_provider(config, name), {"base_url": url and _address(url)}))


def _moves(provider: Provider, values: Mapping[str, Any]) -> bool:
    return "base_url" in values and _origin(values["base_url"] or "") != _origin(provider.base_url)


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc.rpartition("@")[2]


def _left_behind(config: Config, provider: Provider, values: Mapping[str, Any]) -> dict[str, Any]:
    """The changes that keep the old host's credentials from the new one."""
    if not (provider.is_custom and _moves(provider, values)):
        return {}
    dropped: dict[str, Any] = {
        key: None for key in ("api_key", "api_key_env") if getattr(provider, key) and key not in values
    }
    headers = values.get("headers", provider.headers)
    harmless = {n: v for n, v in headers.items() if not is_credential_header(n) and secrets.PREFIX not in v}
    if harmless != headers:
        dropped["headers"] = harmless
    if dropped and not values["base_url"]:
        raise InputError(
            f"The key of `{provider.name}` belongs to its address, so both are kept.",
            f"Give it another address, or remove it with `%llm endpoint {provider.name} off`.",
        )
    if not values.get("api_key_env") and (
        key := provider.backend.key(config, Provider(provider.name, CUSTOM))
    ):
        raise InputError(
            f"The key in {key.source} would go to the new host, so nothing was changed.",
            "Unset that variable, or add the endpoint under another name.",
        )
    return dropped


def _remove(config: Config, provider: Provider) -> Report:
    name, kept = provider.name, kept_active(config)
    named = (*config.chain, *config.aliases.values())
    if any(model_id.partition("/")[0] == name for model_id in named):
        raise InputError(f"The fallback chain or an alias names `{name}`.", "Change that first.")
    is_default = name == (config.default_provider or next(iter(config.blocks)))
    is_kept = kept is not None and kept.model_id.partition("/")[0] == name
    if (is_default or is_kept) and _has_successor(config, name):
        raise InputError(f"`{name}` is Active, and another would take over.", "First run `%llm use MODEL`.")
    with editing(config.path) as draft:
        draft.remove_provider(name)
        if is_default:
            draft.document.pop("default_provider", None)
    for secret in own_keys(config, provider, in_headers=True):
        secrets.delete(secret)
    if is_kept:
        keep_active(config, None)
    discovered.pop(name, None)
    return [f"Removed `{name}` and its key."]


def _has_successor(config: Config, name: str) -> bool:
    others = {other: block for other, block in config.blocks.items() if other != name}
    default = "" if config.default_provider == name else config.default_provider
    try:
        default_provider_name(config._replace(blocks=others, default_provider=default))
    except ConfigError:
        return False
    return True
