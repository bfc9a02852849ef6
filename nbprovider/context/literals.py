"""Containers, records and other objects, written like Python literals but stable and bounded."""

import dataclasses
import datetime
import re
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Collection, ItemsView, Iterable, KeysView, ValuesView
from itertools import islice
from pathlib import Path, PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

from nbprovider.context.described import (
    SHORTENED_PAST,
    SIZE_LIMIT,
    Described,
    check_size,
    count,
    cut,
    hide_keys,
    is_a,
    remark,
)
from nbprovider.context.files import MOST_FILES
from nbprovider.context.images import format_of
from nbprovider.context.pdfs import is_pdf
from nbprovider.errors import InputError
from nbprovider.messages import Attachment

# Describes a value that has a form of its own, such as a frame or a figure.
Special = Callable[[object, str], Described | None]

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_ONLY_A_TYPE = re.compile(r"<(?:[\w.]+ object|generator object \S+)>")
_NUMBERS = frozenset({int, float, bool, type(None)})
_SCALARS = (
    ("numpy", "number", "bool_", "datetime64"),
    ("pandas", "Period", "Interval"),
    ("decimal", "Decimal"),
    ("uuid", "UUID"),
)
_MAPPINGS = (dict, UserDict, ChainMap, MappingProxyType)
_LISTS = (list, deque, UserList, KeysView, ValuesView, ItemsView)


class _Limits(NamedTuple):
    items: int
    characters: int
    depth: int


# Tried in turn until the text fits.
_ATTEMPTS = (
    _Limits(SHORTENED_PAST, SHORTENED_PAST, 50),
    _Limits(1_000, 20_000, 25),
    _Limits(100, 2_000, 12),
    _Limits(20, 500, 6),
    _Limits(5, 200, 3),
)
_WHOLE = _Limits(SIZE_LIMIT, SIZE_LIMIT, 100)
_LAST_RESORT = _Limits(5, 200, 1)


class _TooLong(Exception):
    pass


def describe_literal(value: object, name: str, special: Special, whole: bool) -> Described:
    text, writer = _write_whole(value, name, special) if whole else _fit(value, name, special)
    note = f"{name}: {type(value).__name__}"
    if isinstance(value, (*_MAPPINGS, *_LISTS, set, frozenset)) or type(value) is tuple:
        note += f" of {count(len(value), 'item')}"
        if len(value) > writer.limits.items:
            note += f", {writer.limits.items:,} of {len(value):,} sent"
    if writer.shortened:
        note += ", shortened"
    if writer.files:
        note += f"; the contents of {count(len(writer.files), 'file')}"
    if writer.attachments:
        note += f"; {count(len(writer.attachments), 'attachment')}"
    return Described(text, tuple(writer.attachments), note, writer.shortened)


def one_line(value: object) -> str:
    """For one element of a frame or an array."""
    return described.text if (described := _stand_in(value, "")) else _fit(value, "", _stand_in)[0]


def _stand_in(value: Any, name: str) -> Described | None:
    if not (isinstance(value, Path) or is_a(value, "PIL.Image", "Image") or _is_file_content(value)):
        return None
    remark("files and images in its cells were only named: send a list of them, or use --each")
    return Described(f"<file {value.name}>" if isinstance(value, Path) else "<image or document>")


def _is_file_content(value: object) -> bool:
    return isinstance(value, bytes) and bool(format_of(value) or is_pdf(value))


def scalar_text(value: Any) -> str | None:
    """A number, time or identifier as it prints. None for any other value."""
    if type(value) in _NUMBERS or isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if is_a(value, "numpy", "floating"):
        import numpy as np

        # `str` would follow the user's print options.
        return str(float(np.format_float_scientific(value)))
    return str(value) if any(is_a(value, *kinds) for kinds in _SCALARS) else None


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def _write_whole(value: object, name: str, special: Special) -> tuple[str, "_Writer"]:
    writer = _Writer(name, special, _WHOLE, SIZE_LIMIT)
    try:
        return writer.write(value), writer
    except _TooLong:
        cause = f"{name} has over {SIZE_LIMIT:,} characters, the limit of --whole."
        raise InputError(cause, "Leave out --whole, or ask about each item in turn with --each.") from None


def _fit(value: object, name: str, special: Special) -> tuple[str, "_Writer"]:
    for limits in _ATTEMPTS:
        writer = _Writer(name, special, limits, SHORTENED_PAST)
        try:
            return writer.write(value), writer
        except _TooLong:
            continue
    writer = _Writer(name, special, _LAST_RESORT, float("inf"))
    return writer.write(value), writer


class _Writer:
    def __init__(self, name: str, special: Special, limits: _Limits, room: float) -> None:
        self._name = name
        self._special = special
        self.limits = limits
        self._room = room
        self._parents: list[int] = []
        self.attachments: dict[Attachment, None] = {}
        self.shortened = False
        # The size of each file that was read.
        self.files: dict[Path, int] = {}

    def write(self, value: Any) -> str:
        if type(value) in _NUMBERS:
            return self._spend(repr(value))
        if type(value) is str:
            return self._spend(repr(self._cut(value)))
        if id(value) in self._parents:
            return self._spend(f"<the enclosing {type(value).__name__}>")
        self._parents.append(id(value))
        text = self._compound(value)
        self._parents.pop()
        return text

    def _compound(self, value: Any) -> str:
        kind = type(value).__name__
        if len(self._parents) > 1 and (described := self._special(value, self._next_name())):
            self.attachments |= dict.fromkeys(described.attachments)
            self.shortened |= described.shortened
            if isinstance(value, Path) and described.note:
                self.files[value] = described.size
                check_size(self._name, sum(self.files.values()), "byte")
            if max(len(self.attachments), len(self.files)) > MOST_FILES:
                raise InputError(
                    f"{self._name} holds more than {MOST_FILES} images or files.",
                    "Pass a few with --let, or ask about each in turn with --each.",
                )
            # A file goes whole, wherever it is named.
            return described.text if isinstance(value, Path) else self._spend(self._cut(described.text))
        if (fields := _fields(value)) is not None:
            return self._join(f"{kind}(", fields, lambda field: f"{field[0]}={self.write(field[1])}", ")")
        if isinstance(value, _MAPPINGS):
            return self._join("{", value.items(), lambda item: ": ".join(map(self.write, item)), "}")
        if isinstance(value, _LISTS):
            return self._join("[", value, self.write, "]")
        if isinstance(value, tuple):
            return self._join("(", value, self.write, ",)" if len(value) == 1 else ")")
        if isinstance(value, set | frozenset) and value:
            return self._join("{", _in_stable_order(value), self.write, "}")
        return self._spend(self._cut(self._repr(value)))

    def _join(self, opening: str, items: Collection[Any], write: Callable[[Any], str], closing: str) -> str:
        self._spend(opening + closing)
        shown = self.limits.items if len(self._parents) <= self.limits.depth else 0
        parts = [write(item) for item in islice(items, shown)]
        if len(items) > shown:
            self.shortened = True
            parts.append(self._spend(f"… {len(items) - shown:,} more"))
        return f"{opening}{', '.join(parts)}{closing}"

    def _repr(self, value: Any) -> str:
        if text := scalar_text(value):
            return text
        if is_a(value, "numpy", "str_", "bytes_", "ndarray", "void"):
            return one_line(value.tolist()) if value.size <= SHORTENED_PAST else f"<array {value.shape}>"
        if isinstance(value, PurePath):
            return str(value)
        if is_a(value, "polars", "LazyFrame"):
            columns = ", ".join(
                f"{name}: {kind.base_type()}" for name, kind in value.collect_schema().items()
            )
            return f"<polars LazyFrame, not collected ({columns})>"
        if isinstance(value, bytes | bytearray) and len(value) > max(SHORTENED_PAST, self.limits.characters):
            self.shortened = True
            return f"<{count(len(value), 'byte')}>"
        cls: Any = type(value)
        if cls.__repr__ is object.__repr__:
            if cls.__str__ is not object.__str__:
                return without_addresses(str(value))
            # Its author chose to show nothing, and attributes are where clients keep their passwords.
            remark("an object with no repr gave only its attribute names (see nbprovider.register)")
            names = ", ".join(name for name in getattr(value, "__dict__", ()) if not name.startswith("_"))
            return f"<{type(value).__name__} object{f' with attributes {names}' if names else ''}>"
        text = without_addresses(repr(value))
        if _ONLY_A_TYPE.fullmatch(text):
            remark("an object gave only its type, and no data (compute a result from it with --let)")
        return text

    def _next_name(self) -> str:
        return f"{self._name} item {len(self.attachments) + 1}" if self.attachments else f"{self._name} item"

    def _cut(self, text: str) -> str:
        text = hide_keys(text)
        self.shortened |= len(text) > self.limits.characters
        return cut(text, self.limits.characters)

    def _spend(self, text: str) -> str:
        self._room -= len(text) + 2
        if self._room < 0:
            raise _TooLong
        return text


def _fields(value: Any) -> list[tuple[str, object]] | None:
    """Those that a generated repr shows. A repr written by hand may hide more, so it is used as it is."""
    own_repr: Any = type(value).__repr__
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True))
    if type(value) is SimpleNamespace:
        return list(vars(value).items())
    if dataclasses.is_dataclass(type(value)) and hasattr(own_repr, "__wrapped__"):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr]
    if is_a(value, "pydantic.main", "BaseModel") and own_repr.__module__.startswith("pydantic."):
        return list(value.__repr_args__())
    return None


def _in_stable_order(items: Iterable[Any]) -> list[Any]:
    if set(map(type, items)) in ({str}, {int}, {type(Path())}):
        return sorted(items)
    return sorted(items, key=one_line)
