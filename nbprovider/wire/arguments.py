"""Reading tool arguments: whole, restated, cut off, or only malformed."""

import json
import re
from collections.abc import Sequence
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


def parse_arguments(pieces: Sequence[str]) -> list[Json]:
    """The arguments of each call that the pieces hold, or none if they are malformed.

    That is one call, unless a gateway ran several together. Hosts also restate what they have sent, send
    `{}` first, send all of it so far in each piece, or encode it twice. No arguments mean `{}`.
    """
    calls = _objects("".join(pieces))
    if calls is None:
        *earlier, last = [squeezed for piece in pieces if (squeezed := "".join(piece.split()))]
        restates = earlier and last.startswith(("".join(earlier), earlier[-1])) and earlier[-1] != "{"
        calls = _objects(next(piece for piece in reversed(pieces) if piece.strip())) if restates else None
        return calls or []
    kept: list[Json] = []
    for call in calls:
        if kept and kept[-1].items() <= call.items():
            kept[-1] = call
        elif call not in kept and (call or not kept):
            kept.append(call)
    return kept or [{}]


def _objects(text: str, *, quoted: bool = False) -> list[Json] | None:
    """The JSON objects that follow one another in the text, or None if it holds anything else."""
    objects: list[Json] = []
    position = 0
    while start := _NOT_BLANK.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return None
        if isinstance(value, dict):
            objects.append(value)
        elif isinstance(value, str) and not quoted and (inner := _objects(value, quoted=True)) is not None:
            objects += inner
        elif value is not None:
            return None
    return objects


def _refuse(constant: str) -> Any:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)
_NOT_BLANK = re.compile(r"\S")
