"""Reads JSON that a model wrote. A repair changes punctuation and quoting, never a value."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from nbprovider.wire.arguments import is_cut_off

MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 100
MAX_REPAIR_TOKENS = 50_000

_FENCE = re.compile(r"(`{3,}+)(?:json[5c]?|[\w+-]*+(?=[ \t\r]*\n))?+(.*)", re.DOTALL | re.IGNORECASE)
_FENCE_LINE = re.compile(r"^[ \t]*+`{3,}+[\w+-]*+[ \t\r]*+$", re.MULTILINE)
_LEAD_IN = re.compile(r"[^{}\[\]]{1,300}+(?=\{)")
_TOKEN = re.compile(
    r"""
    (?P<blank>\s++|//[^\n]*+|/\*.*?\*/)
    # A quote directly before a letter opens a quotation that the model forgot to escape.
    |(?P<string>"(?:[^"\\]++|\\.|"[^\W\d][^"\\]*+")*+"|'(?:[^'\\]++|\\.)*+')
    |(?P<mark>[{}\[\]:,])
    |(?P<key>[\w$-]++(?=\s*+:))
    |(?P<word>[\w.+-]++)
    |.
    """,
    re.DOTALL | re.VERBOSE,
)
_ESCAPE = re.compile(r"""\\(?:u[0-9a-fA-F]{4}|["'\\/bfnrt])?|\"""")
_MENDED_ESCAPES = {"\\'": "'", "\\": "\\\\", '"': '\\"'}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep"


class Parsed(NamedTuple):
    value: Any
    repaired: bool


def parse(text: str) -> Parsed:
    """Raises ValueError, with a message that quotes none of the text. A code fence is no repair."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the JSON is longer than {MAX_CHARACTERS:,} characters")
    text = _unfenced(text.strip())
    try:
        value = _strict(text)
    except json.JSONDecodeError as error:
        fault = f"not valid JSON (line {error.lineno}, column {error.colno})"
    else:
        _check_depth(value)
        return Parsed(value, repaired=False)

    if not text.startswith(("{", "[")):
        raise ValueError(fault)
    if is_cut_off(text):
        raise ValueError("the JSON ends inside an open string or bracket")
    try:
        return Parsed(_repair(text), repaired=True)
    except (ValueError, LookupError, RecursionError):
        pass
    # Raised out here, so that it has no link to an error that holds the text.
    raise ValueError(fault)


def parse_among_prose(text: str) -> Parsed:
    """As `parse`, but also takes the only fenced block, or an object that follows a few words."""
    try:
        return parse(text)
    except ValueError:
        if len(text) <= MAX_CHARACTERS and (inner := _without_prose(text)):
            with contextlib.suppress(ValueError):
                return Parsed(parse(inner).value, repaired=True)
        raise


def _without_prose(text: str) -> str:
    parts = _FENCE_LINE.split(text, maxsplit=3)
    if len(parts) == 3:
        return parts[1]
    lead_in = _LEAD_IN.match(text)
    return text[lead_in.end() :] if lead_in and len(parts) == 1 else ""


def _unfenced(text: str) -> str:
    fenced = _FENCE.fullmatch(text)
    if fenced and fenced[2].endswith(fenced[1]):
        return fenced[2].removesuffix(fenced[1]).strip()
    return text


def _strict(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("not valid JSON (a number is not finite)")
    return number


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if type(item) is dict else item)]
    raise ValueError(_TOO_DEEP)


def _repair(text: str) -> Any:
    """json-repair trims strings and invents values, so it sees only numbered stand-ins for them."""
    import json_repair

    scalars: dict[str, Any] = {}
    outline: list[str] = []
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "mark":
            outline.append(token[0])
        elif token.lastgroup != "blank":
            outline.append(stand_in := f'"s{len(scalars)}"')
            scalars[stand_in] = _scalar(token)
        if len(outline) > MAX_REPAIR_TOKENS:
            raise ValueError("too long to repair")

    shape = json_repair.loads(" ".join(outline), skip_json_loads=True)
    _check_depth(shape)
    mended = list(_tokens(shape))
    if [token for token in mended if token != ","] != [token for token in outline if token != ","]:
        raise ValueError("the repair is a guess")
    return json.loads("".join(json.dumps(scalars[token]) if token in scalars else token for token in mended))


def _scalar(token: re.Match[str]) -> Any:
    match token.lastgroup:
        case "string":
            body = _ESCAPE.sub(lambda escape: _MENDED_ESCAPES.get(escape[0], escape[0]), token[0][1:-1])
            return json.loads(f'"{body}"', strict=False)
        case "key":
            return token[0]
        case _:
            return _strict(_PYTHON_WORDS.get(token[0], token[0]))


def _tokens(shape: Any) -> Iterator[str]:
    return (token[0] for token in _TOKEN.finditer(json.dumps(shape, separators=(",", ":"))))
