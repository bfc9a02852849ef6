"""Telling tool arguments that were cut off from ones that are only malformed."""

import json
import re
from typing import Any

from nbprovider.messages import Json

# A string in either kind of quotes, a bracket, or a quote that is never closed.
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"|(?<!\w)'(?:[^'\\]++|\\.)*+'|[\[\]{}"]|(?<!\w)'""", re.DOTALL)


def is_cut_off(text: str) -> bool:
    """Whether the text ends inside an open string or bracket."""
    depth = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in ('"', "'"):
            return True
        depth += (token in ("{", "[")) - (token in ("}", "]"))
    return depth > 0


def parse_arguments(text: str) -> Json | None:
    """The arguments as an object, or None if they are anything else. No arguments mean `{}`."""
    try:
        value = json.loads(text.strip() or "null", parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None
    if value is None:
        return {}
    return value if isinstance(value, dict) else None


def _refuse(constant: str) -> Any:
    raise ValueError(f"{constant} is not JSON")
