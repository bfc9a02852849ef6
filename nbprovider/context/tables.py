"""One view of pandas and polars objects, column by column, with no copy of the frame."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from nbprovider.context.described import count, is_a


class Statistics(NamedTuple):
    # None if counting would mean visiting every Python object.
    nulls: int | None
    # The minimum and maximum, for numbers and times.
    extremes: tuple[Any, Any] | None = None
    mean: float | None = None


class Column(Protocol):
    name: str
    dtype: str

    def take(self, positions: Sequence[int]) -> list[Any]:
        """The values there, with None for a missing one."""

    def statistics(self) -> Statistics: ...


class Table(NamedTuple):
    kind: str
    rows: int
    width: int
    # Index levels come first, and are not counted in `width`.
    columns: Iterator[Column]

    @property
    def heading(self) -> str:
        return f"{self.kind}, {count(self.rows, 'row')} × {count(self.width, 'column')}"


def table_of(value: Any) -> Table | None:
    kind = type(value).__name__
    if is_a(value, "pandas", "DataFrame", "Series", "Index"):
        frame = value if value.ndim == 2 else value.to_frame()
        if is_a(value, "pandas", "Index"):
            frame = frame.reset_index(drop=True)
        return Table(f"pandas {kind}", len(frame), frame.shape[1], _pandas_columns(frame))
    if is_a(value, "polars", "DataFrame", "Series"):
        frame = value if hasattr(value, "columns") else value.to_frame()
        return Table(f"polars {kind}", frame.height, frame.width, map(_PolarsColumn, frame.iter_columns()))
    return None


def _pandas_columns(frame: Any) -> Iterator[Column]:
    index = frame.index
    only_counts_rows = is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)
    if not only_counts_rows or index.name is not None:
        for level, name in enumerate(index.names):
            label = "(index)" if name is None else f"{name} (index)"
            yield _PandasColumn(label, index.get_level_values(level))
    for name, series in frame.items():
        yield _PandasColumn(str(name), series)


class _PandasColumn:
    def __init__(self, name: str, values: Any) -> None:
        self.name = name
        self.dtype = str(values.dtype)
        self._values = values

    def take(self, positions: Sequence[int]) -> list[Any]:
        taken = self._values.array.take(positions) if positions else self._values.array[:0]
        # `tolist` would widen a float32 0.1 to 0.10000000149011612.
        values = list(taken) if self._values.dtype.kind == "f" else taken.tolist()
        return [None if gap else value for value, gap in zip(values, taken.isna().tolist(), strict=True)]

    def statistics(self) -> Statistics:
        import numpy as np

        values, kind = self._values, self._values.dtype.kind
        if self.dtype == "object" or getattr(values.dtype, "storage", "") == "python":
            return Statistics(None)
        if isinstance(values.dtype, np.dtype) and not values.to_numpy().flags.contiguous:
            # In a frame stored row by row, gathering the column once makes each pass far quicker.
            values = values.copy()
        nulls = int(np.count_nonzero(values.isna()))
        if kind not in "iufmM":
            return Statistics(nulls)
        with warnings.catch_warnings(action="ignore"):
            mean = values.mean() if kind in "iuf" and hasattr(values, "mean") else None
            return Statistics(nulls, (values.min(), values.max()), mean)


class _PolarsColumn:
    def __init__(self, series: Any) -> None:
        self.name = series.name
        # An Enum's text lists its values, which are data.
        self.dtype = str(series.dtype)
        if "Enum(" in self.dtype:
            self.dtype = str(series.dtype.base_type())
        self._series = series

    def take(self, positions: Sequence[int]) -> list[Any]:
        taken = self._series.gather(positions) if positions else self._series.clear()
        # Through its shortest exact text, since widening would turn 0.1 into 0.10000000149011612.
        values: list[Any] = (taken.cast(str).cast(float) if self.dtype == "Float32" else taken).to_list()
        return values

    def statistics(self) -> Statistics:
        series, is_numeric = self._series, self._series.dtype.is_numeric()
        extremes = (series.min(), series.max()) if is_numeric or series.dtype.is_temporal() else None
        return Statistics(series.null_count(), extremes, series.mean() if is_numeric else None)
