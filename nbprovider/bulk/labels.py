"""Answers as labels: hashable values that are equal when two answers mean the same."""

import contextlib
import datetime
import enum
import re
import unicodedata
from collections.abc import Hashable, Mapping
from dataclasses import is_dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from nbprovider.bulk.results import ANSWER, field_of, fields_of
from nbprovider.bulk.rows import is_missing
from nbprovider.context.described import is_a
from nbprovider.messages import Json

_JSON_KINDS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "array": (tuple,),
    "object": (frozenset,),
    "null": (type(None),),
}
# By a schema's `format`, how its labels look.
_DATES = {"date": r"\d{4}-\d\d-\d\d", "date-time": r"\d{4}-\d\d-\d\d(?:t.+)?"}


class Field:
    """One field of a record, or the whole of any other answer, as its JSON Schema describes it."""

    def __init__(self, name: str, schema: Json, root: Json, *, of_record: bool = False) -> None:
        self.name, self.of_record, self._root = name, of_record, root
        self._branches = _branches(schema, root)
        # The values that the type lists one by one.
        self.choices = [choice for branch in self._branches for choice in _listed(branch)]
        self._open = [branch for branch in self._branches if not _listed(branch)]
        self._by_loose_form = {_loose(choice): choice for choice in self.choices if isinstance(choice, str)}
        self.is_optional = None in self.choices or any("null" in _kinds(b) for b in self._open)
        self._array = next((branch for branch in self._open if "array" in _kinds(branch)), {})
        self._item: Field | None = None

    @property
    def is_free_text(self) -> bool:
        return any("string" in _kinds(branch) for branch in self._open)

    def read(self, answer: Any) -> Any:
        return field_of(answer, self.name) if self.of_record else answer

    def label(self, value: Any) -> Hashable:
        value = _plain(value)
        if isinstance(value, str) and value in self.choices:
            return value
        value = self._parsed(value) if isinstance(value, str) else value
        if isinstance(value, str):
            return self._by_loose_form.get(loose := _loose(value), loose)
        if isinstance(value, Mapping):
            return frozenset((key, _ANY.label(item)) for key, item in value.items())
        if isinstance(value, list | tuple | set | frozenset):
            labels = [self._items().label(item) for item in value]
            # Several labels from a list of them are a set, in whatever order they were written.
            is_set = self._array.get("uniqueItems") or self._items().choices
            return tuple(sorted(set(labels), key=repr) if is_set else labels)
        return value if isinstance(value, Hashable) else repr(value)

    def can_be(self, label: Hashable) -> bool:
        """Whether an answer of this type could have this label."""
        if label in self.choices:
            return True
        if isinstance(label, tuple) and not all(map(self._items().can_be, label)):
            return False
        return any(_fits(label, branch) for branch in self._open)

    def _parsed(self, text: str) -> Any:
        """A date or a decimal travels as text, and can be written in several ways."""
        for branch in self._open:
            with contextlib.suppress(ValueError):
                if branch.get("format") in _DATES:
                    return _plain(datetime.datetime.fromisoformat(text.strip()))
                if "number" in _kinds(branch) and self.is_free_text:
                    return _plain(float(text))
        return text

    def _items(self) -> "Field":
        self._item = self._item or Field(self.name, self._array.get("items") or {}, self._root)
        return self._item


def answer_fields(wanted: Any, schema: Json | None) -> list[Field]:
    """`schema` is what the model is asked for, where any type but a record is an object's one property."""
    if schema is None:
        return [Field(ANSWER, {"type": "string"}, {})]
    properties = schema.get("properties", {})
    if names := list(fields_of(wanted)):
        # The schema names a field by its alias.
        in_order = list(properties.values()) if len(properties) == len(names) else [{}] * len(names)
        return [
            Field(name, properties.get(name, aliased), schema, of_record=True)
            for name, aliased in zip(names, in_order, strict=True)
        ]
    return [Field(ANSWER, properties.get("value", schema), schema)]


def _branches(schema: Any, root: Json) -> list[Json]:
    """The alternatives of a union, with references followed."""
    if not isinstance(schema, dict):
        return [{}]
    if reference := schema.get("$ref"):
        target: Any = root
        for step in reference.split("/")[1:]:
            target = target.get(step, {}) if isinstance(target, dict) else {}
        return _branches(target, root)
    members = schema.get("anyOf") or schema.get("oneOf")
    return [branch for member in members for branch in _branches(member, root)] if members else [schema]


def _kinds(schema: Json) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else kind


def _listed(schema: Json) -> list[Any]:
    if "const" in schema:
        return [schema["const"]]
    listed: list[Any] = schema.get("enum", [False, True] * ("boolean" in _kinds(schema)))
    return listed


def _fits(label: Any, schema: Json) -> bool:
    if not _kinds(schema):
        return True
    if not any(isinstance(label, _JSON_KINDS.get(kind, ())) for kind in _kinds(schema)):
        return False
    if isinstance(label, int | float):
        return bool(schema.get("minimum", label) <= label <= schema.get("maximum", label))
    return schema.get("format") not in _DATES or bool(re.fullmatch(_DATES[schema["format"]], str(label)))


def _loose(text: str) -> str:
    """Without what a person would overlook: case, spacing, and a full stop at the end."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).removesuffix(".")


def _plain(value: Any) -> Any:
    """As JSON would hold it, whichever library it came from."""
    if type(value) in (str, bool, int):
        return value
    if is_missing(value):
        return None
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, Real | Decimal) and not isinstance(value, Integral):
        # Through its text, since a float32 0.1 widens to 0.10000000149011612.
        number = float(str(value) if is_a(value, "numpy", "floating") else value)
        return int(number) if number.is_integer() else float(f"{number:.14g}")
    if is_a(value, "numpy", "generic", "ndarray"):
        return _plain(value.tolist())
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if is_dataclass(value) or hasattr(type(value), "model_fields"):
        record = {name: field_of(value, name) for name in fields_of(type(value))}
        return record or _plain(getattr(value, "root", {}))
    return str(value) if is_a(value, "uuid", "UUID") else value


_ANY = Field(ANSWER, {}, {})
