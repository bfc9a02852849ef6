"""The rows of a frame, or the items of a Series or list, read a few at a time."""

import functools
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nbprovider.context.described import is_a
from nbprovider.context.folders import files_in
from nbprovider.context.tables import table_of
from nbprovider.errors import InputError

WHOLE_ROW = "row"
MAX_ROWS = 10_000_000

Reader = Callable[[Sequence[int]], list[Any]]


class Rows:
    """`names` are what a prompt can reference: columns, named index levels, a dict's keys, and `row`."""

    def __init__(self, data: Any) -> None:
        self.data = data = _by_path(data)
        self._readers: dict[str, Reader] = {}
        self._repeated: set[str] = set()
        table = table_of(data)
        is_array = is_a(data, "numpy", "ndarray") and data.ndim
        is_array = is_array or is_a(data, "pandas.api.extensions", "ExtensionArray")
        if not (table or is_array or (isinstance(data, Sequence) and not isinstance(data, str | bytes))):
            raise InputError(
                f"A value of type {type(data).__name__} has no rows to run over.",
                "Call .collect() on it."
                if is_a(data, "polars", "LazyFrame")
                else "Give a pandas or polars frame or Series, a list, or a folder's Path. Sort a glob.",
            )
        if len(data[: MAX_ROWS + 1] if isinstance(data, range) else data) > MAX_ROWS:
            raise InputError(f"A job takes up to {MAX_ROWS:,} rows.", "Split the data, or use Dask.")
        self.count = len(data)
        if table:
            columns = list(table.columns)
            first = len(columns) - table.width
            self._add_columns([(column.name, column.take) for column in columns[first:]])
            for level in columns[:first]:
                if (name := level.name.removesuffix("(index)").rstrip()) and name != WHOLE_ROW:
                    self._readers.setdefault(name, level.take)
        else:
            self._add_items(list(data))

    @property
    def names(self) -> list[str]:
        return list(self._readers)

    def check(self, name: str) -> None:
        if name in self._repeated:
            raise InputError(f"`@{name}` is ambiguous: several columns have one name.", "Rename them.")

    def read(self, name: str, positions: Sequence[int]) -> list[Any]:
        """None stands for every kind of missing value."""
        return [None if _is_missing(value) else value for value in self._readers[name](positions)]

    def labels(self, positions: Sequence[int]) -> list[Any]:
        """The index labels, or the positions where there is no index."""
        if is_a(self.data, "pandas", "DataFrame", "Series"):
            return list(self.data.index.take(positions))
        return list(positions)

    def _add_columns(self, columns: list[tuple[str, Reader]]) -> None:
        for name, reader in columns:
            if name in self._readers:
                self._repeated |= {name, WHOLE_ROW}
            self._readers[name] = reader

        def whole(positions: Sequence[int]) -> list[Any]:
            values = {name: self.read(name, positions) for name, _ in columns}
            rows = ({name: column[n] for name, column in values.items()} for n in range(len(positions)))
            return [row if any(value is not None for value in row.values()) else None for row in rows]

        is_frame = len(self.data.shape) == 2
        self._readers.setdefault(WHOLE_ROW, whole if is_frame else columns[0][1])

    def _add_items(self, items: list[Any]) -> None:
        def field(key: str, positions: Sequence[int]) -> list[Any]:
            return [None if items[at] is None else items[at].get(key) for at in positions]

        if all(item is None or isinstance(item, Mapping) for item in items):
            for key in dict.fromkeys(key for item in items for key in item or () if isinstance(key, str)):
                self._readers[key] = functools.partial(field, key)
        self._readers.setdefault(WHOLE_ROW, lambda positions: [items[at] for at in positions])


def _by_path(data: Any) -> Any:
    """Files become a Series indexed by their paths, where there is pandas. Other data is unchanged."""
    if isinstance(data, Path) and data.is_dir():
        data = sorted(data / name for name in files_in(data, "**/*"))
    if not (isinstance(data, list | tuple) and data):
        return data
    if all(isinstance(item, str) and os.path.isfile(item) for item in data):  # noqa: PTH113 - it never raises
        raise InputError(
            "These strings name files, and a string is never read as a path. Nothing was sent.",
            "For the contents, give `[Path(name) for name in ...]`. For the names, give a Series of them.",
        )
    if not (all(isinstance(item, Path) for item in data) and importlib.util.find_spec("pandas")):
        return data
    import pandas as pd

    return pd.Series(data, index=pd.Index(data, dtype=object), dtype=object)


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False
    if isinstance(value, float) or is_a(value, "numpy", "floating", "datetime64"):
        return bool(value != value)
    return value is None or is_a(value, "pandas.api.typing", "NAType", "NaTType")
