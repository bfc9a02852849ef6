"""Reads JSON that a model wrote. A repair changes punctuation and quoting, never a value."""

import contextlib
import json
import math
import re
from typing import Any, NamedTuple

from nbprovider.wire.arguments import is_cut_off

MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 100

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


class Parsed(NamedTuple):
    value: Any
    repaired: bool


def parse(text: str) -> Parsed:
    """Raises ValueError, with a message that quotes none of the text. A code fence is no repair."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the JSON is longer than {MAX_CHARACTERS:,} characters")
    text = _unfenced(text.strip())
    try:
        return Parsed(_strict(text), repaired=False)
    except json.JSONDecodeError as error:
        fault = f"not valid JSON (line {error.lineno}, column {error.colno})"
    if text.startswith(("{", "[")):
        if is_cut_off(text):
            raise ValueError("the JSON ends inside an open string or bracket")
        with contextlib.suppress(ValueError):
            return Parsed(_strict(_repunctuated(text)), repaired=True)
    # Raised out here, so that it has no link to an error that holds the text.
    raise ValueError(fault)


def parse_among_prose(text: str) -> Parsed:
    """As `parse`, but also takes the only fenced block, or an object that follows a few words."""
    try:
        return parse(text)
    except ValueError:
        if inner := _without_prose(text):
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
    with contextlib.suppress(RecursionError):
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
        if _is_shallow(value, MAX_DEPTH):
            return value
    raise ValueError(f"the JSON is nested more than {MAX_DEPTH} levels deep")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("not valid JSON (a number is not finite)")
    return number


def _is_shallow(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_is_shallow(item, levels - 1) for item in items)


def _repunctuated(text: str) -> str:
    """The same brackets and values in JSON's quoting, with a comma wherever one belongs and nowhere else."""
    pieces: list[str] = []
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "blank" or token[0] == ",":
            continue
        if pieces and pieces[-1] not in ("{", "[", ":") and token[0] not in ("}", "]", ":"):
            pieces.append(",")
        pieces.append(_as_json(token))
    return "".join(pieces)


def _as_json(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "string":
            body = _ESCAPE.sub(lambda escape: _MENDED_ESCAPES.get(escape[0], escape[0]), token[0][1:-1])
            return json.dumps(json.loads(f'"{body}"', strict=False))
        case "key":
            return json.dumps(token[0])
        case "mark" | "word":
            return _PYTHON_WORDS.get(token[0], token[0])
    raise ValueError("a character that belongs to no token")
