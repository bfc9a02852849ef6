"""The type and shape of a value, with none of its contents."""

from contextlib import suppress
from itertools import islice
from typing import Any

from nbprovider.context.described import count, cut, is_a
from nbprovider.context.frames import names_and_types
from nbprovider.context.tables import table_of

_COLUMNS = 200
_INSPECTED_ITEMS = 100


def outline(value: Any) -> str:
    # The value may be the very thing that is broken; its type is still worth having.
    with suppress(Exception):
        return cut(_outline(value), 8_000)
    return type(value).__name__


def _outline(value: Any) -> str:
    kind = type(value).__name__
    if table := table_of(value):
        columns = names_and_types(islice(table.columns, _COLUMNS))
        return f"{table.heading} ({columns}{', …' if table.width > _COLUMNS else ''})"
    if is_a(value, "numpy", "ndarray") or is_a(value, "torch", "Tensor"):
        return f"{kind}, shape {tuple(value.shape)}, {value.dtype}"
    if isinstance(value, str | bytes):
        return f"{kind} of length {len(value):,}"
    if isinstance(value, dict) and value:
        return f"{kind} of {count(len(value), 'item')} ({_types(value)} to {_types(value.values())})"
    if isinstance(value, list | tuple | set | frozenset | dict):
        return f"{kind} of {count(len(value), 'item')}" + (f" ({_types(value)})" if value else "")
    return "class" if isinstance(value, type) else kind


def _types(items: Any) -> str:
    inspected = items if isinstance(items, set | frozenset) else islice(items, _INSPECTED_ITEMS)
    return " | ".join(sorted({type(item).__name__ for item in inspected}))
