"""The rows of a frame, or the items of a Series or list, read a few at a time."""

import contextlib
import functools
import importlib.util
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from nbprovider.context.described import is_a
from nbprovider.context.folders import files_in
from nbprovider.context.tables import Table, table_of
from nbprovider.errors import InputError

WHOLE_ROW = "row"
MAX_ROWS = 10_000_000
_COUNTED_AT_ONCE = 50_000
_ROWS_LOOKED_AT = 100

Reader = Callable[[Sequence[int]], list[Any]]


class Rows:
    """`names` are what a prompt can reference: columns, named index levels, a dict's keys, and `row`."""

    def __init__(self, data: Any) -> None:
        self.data = data = _snapshot(_by_path(data))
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
        # What `row` is made of.
        self._fields = [WHOLE_ROW]
        if table:
            self._add_table(table)
        else:
            self._add_items([dict(item) if type(item) is dict else item for item in data])

    @property
    def names(self) -> list[str]:
        return list(self._readers)

    @property
    def are_placeholders(self) -> bool:
        """Whether the rows only say how many answers are wanted, as `range(100)` and `[None] * 100` do."""
        if not (first := range(min(self.count, _ROWS_LOOKED_AT))):
            return True
        cells = (cell for field in self._fields for cell in self.read(field, first))
        return all(cell is None or isinstance(cell, Integral) for cell in cells)

    def are_file_names(self, names: Sequence[str]) -> bool:
        """Whether these columns give the model nothing but the names of files that exist."""
        if not (first := range(min(self.count, _ROWS_LOOKED_AT))):
            return False
        cells = [c for field in self.fields_of(names) for c in self.read(field, first) if c is not None]
        # Unlike `Path.is_file`, this never raises.
        return bool(cells) and all(isinstance(c, str) and os.path.isfile(c) for c in cells)  # noqa: PTH113

    def fields_of(self, names: Sequence[str]) -> list[str]:
        """With `row` spelled out."""
        fields = (field for name in names for field in (self._fields if name == WHOLE_ROW else [name]))
        return list(dict.fromkeys(fields))

    def check(self, name: str) -> None:
        if name in self._repeated:
            raise InputError(f"`@{name}` is ambiguous: several columns have one name.", "Rename them.")

    def read(self, name: str, positions: Sequence[int]) -> list[Any]:
        """None stands for every kind of missing value."""
        return [None if is_missing(value) else value for value in self._readers[name](positions)]

    def labels(self, positions: Sequence[int]) -> list[Any]:
        """The index labels, or the positions where there is no index."""
        if is_a(self.data, "pandas", "DataFrame", "Series"):
            return list(self.data.index.take(positions)) if positions else []
        return list(positions)

    def copies(self, names: Sequence[str], sample: Sequence[int], positions: range) -> dict[int, int]:
        """For each row of the sample, how many at `positions` have its values in these columns."""
        fields = self.fields_of(names)

        def cells(positions: Sequence[int]) -> Iterator[tuple[Any, ...]]:
            return zip(*(self._readers[field](positions) for field in fields), strict=True)

        sampled, counts = list(cells(sample)), Counter[tuple[Any, ...]]()
        # Values that cannot be hashed, such as lists and images, count as all different.
        with contextlib.suppress(TypeError):
            is_sampled = set(sampled).__contains__
            for start in range(0, len(positions), _COUNTED_AT_ONCE):
                counts.update(filter(is_sampled, cells(positions[start : start + _COUNTED_AT_ONCE])))
            return {position: counts[row] or 1 for position, row in zip(sample, sampled, strict=True)}
        return dict.fromkeys(sample, 1)

    def _add_table(self, table: Table) -> None:
        every = list(table.columns)
        levels, columns = every[: len(every) - table.width], every[len(every) - table.width :]
        for column in columns:
            if column.name in self._readers:
                self._repeated |= {column.name, WHOLE_ROW}
            self._readers[column.name] = column.take
        names, named_levels = list(self._readers), []
        # A text or a file stands alone, but a count or a sum means nothing without its label.
        is_figures = bool(levels) and len(self.data.shape) == 1 and self.data.dtype.kind in "biufmM"
        for level in levels:
            name = level.name.removesuffix("(index)").rstrip()
            if not name and is_figures and isinstance(next(iter(self.data.index), None), str):
                name = "index"
            if name and name != WHOLE_ROW and name not in self._readers:
                self._readers[name] = level.take
                named_levels.append(name)

        def whole(positions: Sequence[int]) -> list[Any]:
            values = {name: self.read(name, positions) for name in self._fields}
            rows = ({name: column[n] for name, column in values.items()} for n in range(len(positions)))
            return [None if all(is_blank(row[name]) for name in names) else row for row in rows]

        if WHOLE_ROW in self._readers:
            return
        if len(self.data.shape) == 2 or (named_levels and is_figures):
            self._fields, self._readers[WHOLE_ROW] = [*named_levels, *names], whole
        else:
            self._readers[WHOLE_ROW] = columns[0].take

    def _add_items(self, items: list[Any]) -> None:
        def field(key: str, positions: Sequence[int]) -> list[Any]:
            return [None if items[at] is None else items[at].get(key) for at in positions]

        if all(item is None or isinstance(item, Mapping) for item in items):
            for key in dict.fromkeys(key for item in items for key in item or () if isinstance(key, str)):
                self._readers[key] = functools.partial(field, key)
        self._readers.setdefault(WHOLE_ROW, lambda positions: [items[at] for at in positions])


def _snapshot(data: Any) -> Any:
    """Rows are read as they are needed, and meanwhile the user may sort or edit their own."""
    if is_a(data, "pandas", "DataFrame", "Series"):
        import pandas as pd

        # From pandas 3 on, whoever writes makes the copy.
        return data.copy(deep=int(pd.__version__.partition(".")[0]) < 3)
    if is_a(data, "polars", "DataFrame", "Series"):
        return data.clone()
    return data.copy() if is_a(data, "numpy", "ndarray") and data.ndim > 1 else data


def _by_path(data: Any) -> Any:
    """Files become a Series indexed by their paths, where there is pandas. Other data is unchanged."""
    if isinstance(data, Path) and data.is_dir():
        data = sorted(data / name for name in files_in(data, "**/*"))
    if not (isinstance(data, list | tuple) and data):
        return data
    if not (all(isinstance(item, Path) for item in data) and importlib.util.find_spec("pandas")):
        return data
    import pandas as pd

    return pd.Series(data, index=pd.Index(data, dtype=object), dtype=object)


def is_blank(cell: Any) -> bool:
    """For a cell that has been read. Files and libraries differ on whether an empty one is a null."""
    return cell is None or (isinstance(cell, str) and (not cell or cell.isspace()))


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False
    if isinstance(value, float) or is_a(value, "numpy", "floating", "datetime64"):
        return bool(value != value)
    return value is None or is_a(value, "pandas.api.typing", "NAType", "NaTType")
