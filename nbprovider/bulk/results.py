"""A job's answers, in the kind of container that its rows came in."""

import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Any

from nbprovider.context.described import is_a

ANSWER = "answer"

_SCHEMA_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}
_PANDAS_TYPES = {str: "string[python]", int: "Int64", float: "Float64", bool: "boolean"}


def assemble(data: Any, values: list[Any], wanted: Any) -> Any:
    """`values` answer the first rows of `data`. Column types follow `wanted`, whichever rows failed."""
    if is_a(data, "pandas", "DataFrame", "Series", "Index"):
        import pandas as pd

        index = (data if isinstance(data, pd.Index) else data.index)[: len(values)]
        columns = _columns(values, wanted)
        arrays = {name: _pandas_series(*column) for name, column in columns.items()}
        result = pd.DataFrame(arrays) if _fields(wanted) else arrays[ANSWER].rename(ANSWER)
        return result.set_axis(index)
    if is_a(data, "polars", "DataFrame", "Series"):
        import polars as pl

        series = [_polars_series(name, *column) for name, column in _columns(values, wanted).items()]
        return pl.DataFrame(series) if _fields(wanted) else series[0]
    return values


def _columns(values: list[Any], wanted: Any) -> dict[str, tuple[list[Any], type | None]]:
    if fields := _fields(wanted):
        return {name: ([_field(v, name) for v in values], _scalar(kind)) for name, kind in fields.items()}
    return {ANSWER: (values, str if wanted is None else _scalar(wanted))}


def _field(record: Any, name: str) -> Any:
    if record is None:
        return None
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name)


def _fields(wanted: Any) -> dict[str, Any]:
    """The type of each field of a record type. Empty for any other type."""
    if isinstance(wanted, dict):
        return dict(wanted.get("properties", {})) if wanted.get("type") == "object" else {}
    if not isinstance(wanted, type):
        return {}
    if hasattr(wanted, "model_fields"):
        fields = {} if wanted.__pydantic_root_model__ else wanted.model_fields  # type: ignore[attr-defined]
        return {name: field.annotation for name, field in fields.items()}
    if dataclasses.is_dataclass(wanted):
        return {field.name: field.type for field in dataclasses.fields(wanted)}
    return dict(wanted.__annotations__) if hasattr(wanted, "__required_keys__") else {}


def _scalar(kind: Any) -> type | None:
    """str, int, float or bool, if every value of this type or schema is one, or else null."""
    if isinstance(kind, dict):
        return _SCHEMA_TYPES.get(str(kind.get("type")))
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return _scalar(arguments[0])
    if origin in (typing.Literal, typing.Union, types.UnionType):
        members = map(type, arguments) if origin is typing.Literal else arguments
        kinds = {_scalar(member) for member in members if member is not type(None)}
        return kinds.pop() if len(kinds) == 1 else None
    return kind if kind in (str, int, float, bool) else None


def _pandas_series(values: list[Any], kind: type | None) -> Any:
    import pandas as pd

    try:
        return pd.Series(values, dtype=_PANDAS_TYPES[kind] if kind else "object")
    except (TypeError, ValueError, OverflowError):
        # A number past 64 bits, or a validator that returns another type, must not cost the whole result.
        return pd.Series(values, dtype="object")


def _polars_series(name: str, values: list[Any], kind: Any) -> Any:
    import polars as pl

    try:
        return pl.Series(name, values, dtype=kind)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        return pl.Series(name, values, dtype=pl.Object)
