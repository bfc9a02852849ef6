"""The keywords that `ask`, `Client` and `Chat` share, which match the magic's options."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from nbprovider.errors import InputError
from nbprovider.messages import Attachment, Text, ToolCall
from nbprovider.request import CACHE_POLICIES, EFFORTS, CachePolicy
from nbprovider.spelling import suggest

# Setting these would change who answers, or how the answer is read, behind the user's back.
_RESERVED_PARAMS = ("model", "models", "stream", "messages", "input")


class Options(TypedDict, total=False):
    model: str | None
    system: str | Text | None
    type: Any
    tools: Any
    approve: Callable[[ToolCall], Any] | None
    let: Mapping[str, object] | None
    attach: Sequence[str | os.PathLike[str] | Attachment] | str | os.PathLike[str] | None
    effort: str | None
    fast: bool | None
    max_tokens: int | None
    temperature: float | None
    params: Mapping[str, Any] | None
    cache: CachePolicy | None
    fallback: bool | None
    fresh: bool


def check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise InputError(f"Unknown option `{name}`.", suggest(name, Options.__annotations__))
        if value is not None and (expected := _expected(name, value)):
            raise InputError(f"`{name}` must be {expected}.")


def _expected(name: str, value: Any) -> str | None:
    """What the option must be, if `value` is not that."""
    match name:
        case "max_tokens" if type(value) is not int or value < 1:
            return "a whole number, 1 or more"
        case "temperature" if not isinstance(value, int | float) or not 0 <= value < math.inf:
            return "a number, 0 or more"
        case "effort" if value not in EFFORTS:
            return f"one of {', '.join(EFFORTS)}"
        case "cache" if value not in CACHE_POLICIES:
            return f"one of {', '.join(CACHE_POLICIES)}"
        case "system" if not isinstance(value, str | Text):
            return "a string"
        case "fast" | "fallback" | "fresh" if not isinstance(value, bool):
            return "True or False"
        case "approve" if not callable(value):
            return "a function that takes a tool call and returns True or False"
        case "let" | "params" if not isinstance(value, Mapping):
            return "a dict"
        case "params" if reserved := [key for key in _RESERVED_PARAMS if key in value]:
            return f"without `{reserved[0]}`, which nbprovider sets itself"
        case "params" if not _is_json(value):
            return "plain JSON values"
    return None


def _is_json(value: Any) -> bool:
    try:
        json.dumps(dict(value), allow_nan=False, sort_keys=True)
    except (TypeError, ValueError, RecursionError):
        return False
    return True
