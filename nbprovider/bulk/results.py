"""A job's answers, in the kind of container that its rows came in."""

import dataclasses
import datetime
import importlib.util
import itertools
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from nbprovider.context.described import is_a
from nbprovider.errors import InputError

ANSWER = "answer"

_SCHEMA_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}
_PANDAS_TYPES = {str: "string[python]", int: "Int64", float: "Float64", bool: "boolean"}
_TABLE_TYPES: dict[type | None, Any] = _PANDAS_TYPES | {
    float: "float64",
    bool: "bool",
    datetime.datetime: "datetime64[us, UTC]",
    None: "object",
}


def assemble(data: Any, values: list[Any], wanted: Any) -> Any:
    """`values` answer the first rows of `data`. Column types follow `wanted`, whichever rows failed."""
    if is_a(data, "pandas", "DataFrame", "Series", "Index"):
        import pandas as pd

        index = (data if isinstance(data, pd.Index) else data.index)[: len(values)]
        columns = _columns(values, wanted)
        arrays = {name: _pandas_series(*column) for name, column in columns.items()}
        result = pd.DataFrame(arrays) if fields_of(wanted) else arrays[ANSWER].rename(ANSWER)
        return result.set_axis(index)
    if is_a(data, "polars", "DataFrame", "Series"):
        import polars as pl

        series = [_polars_series(name, *column) for name, column in _columns(values, wanted).items()]
        return pl.DataFrame(series) if fields_of(wanted) else series[0]
    return values


def side_by_side(results: Mapping[str, Any]) -> Any:
    """A column for each result, or a dict of lists. Records go under two levels of names, or in structs."""
    first = next(iter(results.values()))
    if is_a(first, "pandas", "DataFrame", "Series"):
        import pandas as pd

        # An index with repeats cannot be aligned, and need not be.
        columns = {name: result.reset_index(drop=True) for name, result in results.items()}
        return pd.concat(columns, axis=1).set_axis(first.index)
    if is_a(first, "polars", "DataFrame", "Series"):
        import polars as pl

        return pl.DataFrame({name: _polars_column(result) for name, result in results.items()})
    return dict(results)


def table_like(data: Any, kinds: Mapping[str, type | None], rows: Sequence[Sequence[Any]]) -> Any:
    """A polars frame for polars data, and else a pandas one, with plain numpy numbers."""
    columns = {name: [row[at] for row in rows] for at, name in enumerate(kinds)}
    has_pandas = importlib.util.find_spec("pandas")
    if is_a(data, "polars", "DataFrame", "Series") or (not has_pandas and importlib.util.find_spec("polars")):
        import polars as pl

        exact = {name: pl.Datetime(time_zone="UTC") for name in kinds if kinds[name] is datetime.datetime}
        return pl.DataFrame([_polars_series(n, columns[n], exact.get(n, kinds[n])) for n in kinds])
    if not has_pandas:
        raise InputError("A frame needs pandas or polars.", "Run `%pip install pandas`.")
    import pandas as pd

    return pd.DataFrame({name: pd.Series(columns[name], dtype=_TABLE_TYPES[kinds[name]]) for name in kinds})


def _polars_column(result: Any) -> Any:
    import polars as pl

    if isinstance(result, pl.Series):
        return result
    # A struct cannot hold Python objects.
    return pl.Series(result.to_dicts(), dtype=pl.Object) if pl.Object in result.dtypes else result.to_struct()


def _columns(values: list[Any], wanted: Any) -> dict[str, tuple[list[Any], type | None]]:
    if fields := fields_of(wanted):
        return {name: ([field_of(v, name) for v in values], _scalar(kind)) for name, kind in fields.items()}
    return {ANSWER: (values, str if wanted is None else _scalar(wanted))}


def field_of(record: Any, name: str) -> Any:
    if record is None:
        return None
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name)


def fields_of(wanted: Any) -> dict[str, Any]:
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
        present = [value for value in values if value is not None]
        if kind or len(present) in (0, len(values)):
            return pl.Series(name, values, dtype=kind)
        # polars reads enums and records only where there is no gap between them.
        numbers = itertools.count()
        places = pl.Series([None if value is None else next(numbers) for value in values])
        return pl.Series(name, present).gather(places)
    except (AttributeError, TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        return pl.Series(name, values, dtype=pl.Object)
