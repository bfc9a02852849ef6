"""What each key of config.toml may hold.

A check returns the cleaned value, or raises a ValueError that completes the sentence "`key` ...".
It never quotes the value, which may be a misplaced secret.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, get_args, get_origin

from nbprovider.providers.catalog import PROFILES, TRANSPORTS
from nbprovider.request import CACHE_POLICIES, EFFORTS
from nbprovider.spelling import nearest, suggest
from nbprovider.wire.quirks import Quirks

Check = Callable[[Any], Any]
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError('must be text in quotes, like "this"')
    return value.strip()


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false, without quotes")
    return value


def number(least: float, *, whole: bool = False) -> Check:
    def check(value: Any) -> Any:
        if type(value) not in ((int,) if whole else (int, float)) or not least <= value < math.inf:
            raise ValueError(f"must be a {'whole ' * whole}number, {least:g} or more, without quotes")
        return value

    return check


def matching(pattern: str, description: str) -> Check:
    def check(value: Any) -> str:
        if not re.fullmatch(pattern, cleaned := text(value)):
            raise ValueError(f"must be {description}")
        return cleaned

    return check


def one_of(choices: Collection[str], *, optional: bool = True) -> Check:
    def check(value: Any) -> str | None:
        cleaned = text(value)
        if cleaned in choices or (optional and not cleaned):
            return cleaned or None
        match = nearest(cleaned, choices)
        raise ValueError(
            f"must be one of {', '.join(choices)}" + (f" (did you mean {match}?)" if match else "")
        )

    return check


def list_of(item: Check) -> Check:
    def check(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list):
            raise ValueError('must be a list, like ["a", "b"]')
        return tuple(map(item, value))

    return check


def table_of(item: Check | Mapping[str, Check]) -> Check:
    """A table with any keys and one check, or with the keys of a mapping of checks."""

    def check(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise ValueError("must be a table, like { name = value }")
        checked = {}
        for key, entry in value.items():
            if isinstance(item, Mapping) and key not in item:
                raise ValueError(f"has an unknown key `{key}`. {suggest(key, item).rstrip('.')}")
            try:
                checked[key] = (item[key] if isinstance(item, Mapping) else item)(entry)
            except ValueError as problem:
                hint = ' (an id with a dot needs quotes: "a.b")' if isinstance(entry, dict) else ""
                raise ValueError(f"entry `{key}` {problem}{hint}") from None
        return checked

    return check


def _price(value: Any) -> Any:
    price = table_of(dict.fromkeys(("input", "output", "cached_input", "cache_write"), number(0)))(value)
    if not {"input", "output"} <= price.keys():
        raise ValueError("needs `input` and `output`, in US dollars per million tokens")
    return price


def _headers(value: Any) -> dict[str, str]:
    headers = table_of(matching(r"[ -~]+", "plain ASCII text on one line"))(value)
    if not all(re.fullmatch(r"[A-Za-z0-9_.-]+", name) for name in headers):
        raise ValueError("has a name that no HTTP header can have")
    return {name.lower(): entry for name, entry in headers.items()}


def _quirk(annotation: Any) -> Check:
    kind = annotation if get_origin(annotation) in (None, Literal) else get_args(annotation)[0]
    if get_origin(kind) is Literal:
        return one_of(get_args(kind), optional=kind is not annotation)
    return {bool: switch, int: number(1, whole=True), str: text}.get(kind, list_of(text))


def _quirks(value: Any) -> Any:
    return table_of({name: _quirk(kind) for name, kind in Quirks.__annotations__.items()})(value)


PROVIDER_KEYS: Mapping[str, Check] = {
    "name": matching(NAME, "letters, digits, `_`, `-` and `.`, with no slash or space"),
    "type": one_of(PROFILES, optional=False),
    "base_url": text,
    "api_key": matching(
        r"(?s)(?!\$\{?[A-Za-z_]\w*\}?$|%\w+%$|env:|\{env:|os\.environ).*",
        'a key or `secret:NAME`; for a variable, write api_key_env = "NAME"',
    ),
    "api_key_env": matching(r"|[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,30}", "a variable's name, not the key itself"),
    "model": text,
    "transport": one_of(TRANSPORTS),
    "model_transports": table_of(one_of(TRANSPORTS, optional=False)),
    "stream": switch,
    "fast_mode": switch,
    "effort": one_of(EFFORTS),
    "cache": one_of(CACHE_POLICIES),
    "max_tokens": number(1, whole=True),
    "context_window": number(1, whole=True),
    "supports_vision": switch,
    "discover_models": switch,
    "headers": _headers,
    "timeout": number(0.01),
    "aws_profile": text,
    "aws_region": matching(r"|[a-z]+(-[a-z]+)+-\d+", "a region such as us-east-1"),
    "login_url": text,
    "prices": table_of(_price),
    "quirks": _quirks,
}

ROOT_KEYS: Mapping[str, Check] = {
    "default_provider": text,
    "max_retries": number(0, whole=True),
    "keep_turns": switch,
    "output_repair_model": text,
    "outputRepairModel": text,
    "fallback": table_of({"chain": list_of(text)}),
    "aliases": table_of(text),
}
