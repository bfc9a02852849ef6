import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nbprovider.context.values import describe

libraries = pytest.mark.parametrize("library", [pd, pl])


def text(value):
    return describe(value, "df").text


@libraries
def test_a_small_frame_goes_whole(library):
    described = describe(library.DataFrame({"city": ["Oslo, NO", None], "sales": [0.123456789, 2.0]}), "df")
    assert 'city,sales\n"Oslo, NO",0.123456789\n,2.0\n' in described.text
    assert described.note.endswith("2 rows × 2 columns, whole")


@libraries
def test_a_large_frame_has_every_column_summarised(library):
    rows = 50_000
    columns = {f"c{number}": np.arange(rows) + number for number in range(30)}
    frame = library.DataFrame(columns | {"kind": ["a", "a", "b", None] * (rows // 4)})
    described = describe(frame, "df")
    for number in range(30):
        assert f"0 null; min {number}, max {rows - 1 + number}," in described.text
    assert "in a sample of 5,000: " in described.text
    assert "2 distinct, top: 'a'" in described.text
    assert len(described.text) < 6_000
    assert "summarised: 10 of 50,000 rows sent" in described.note
    assert described == describe(frame, "df")


def test_a_large_frame_is_not_copied():
    frame = pd.DataFrame(np.ones((200_000, 30)))
    tracemalloc.start()
    text(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.memory_usage().sum() / 5


@libraries
def test_series_and_empty_frames(library):
    assert "Series, 2 rows" in text(library.Series([1, 2]))
    assert "0 rows × 1 column" in text(library.DataFrame({"a": []}))
    assert "0 rows × 0 columns" in text(library.DataFrame())


@libraries
def test_long_cells_lead_to_a_bounded_summary(library):
    assert len(text(library.DataFrame({"page": ["x" * 100_000] * 20}))) < 3_000


def test_a_very_wide_frame_is_bounded_and_says_what_is_missing():
    described = describe(pd.DataFrame(np.ones((3, 2_500))), "df")
    assert "1999: float64" in described.text
    assert "not listed" in described.text
    assert "first 500" in described.note


def test_an_index_that_holds_data_is_shown():
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 1)], names=["shop", None])
    frame = pd.DataFrame([[1, 2], [3, 4]], index, columns=["x", "x"])
    assert "shop (index),(index),x,x\na,1,1,2\na,1,3,4" in text(frame)
    assert "0 rows" not in text(frame.columns)
    assert "a,1" in text(index)


@pytest.mark.parametrize("repeats", [1, 3_000])
def test_every_kind_of_pandas_column(repeats):
    frame = pd.DataFrame(
        {
            "nullable": pd.array([1, None], "Int64"),
            "single": np.array([0.1, np.inf], "float32"),
            "flag": [True, False],
            "complex": [1j, 2],
            "category": pd.Categorical(["a", None]),
            "zoned": pd.to_datetime(["2020-01-02", None], utc=True),
            "span": pd.to_timedelta([1, 2], unit="D"),
            "period": pd.period_range("2020", periods=2, freq="M"),
            "interval": pd.interval_range(0, 2),
            "sparse": pd.arrays.SparseArray([0, 1]),
            "arrow": pd.array([1.5, None], "float64[pyarrow]"),
            "objects": [[1], {"a": np.arange(2)}],
            "empty": [np.nan, np.nan],
        }
    )
    first_row = '1,0.1,True,1j,a,2020-01-02 00:00:00+00:00,1 days 00:00:00,2020-01,"(0, 1]",0,1.5,[1],\n'
    assert first_row in text(pd.concat([frame] * repeats, ignore_index=True))


@pytest.mark.parametrize("repeats", [1, 3_000])
def test_every_kind_of_polars_column(repeats):
    frame = pl.DataFrame(
        {
            "single": pl.Series([0.1, None], dtype=pl.Float32),
            "money": [decimal.Decimal("1.50"), None],
            "day": [datetime.date(2020, 1, 2), None],
            "enum": pl.Series(["a", None], dtype=pl.Enum(["a"])),
            "list": [[1], None],
            "struct": [{"a": 1}, None],
            "bytes": [b"x", None],
            "empty": [None, None],
        }
    )
    assert "0.1,1.50,2020-01-02,a,[1],{'a': 1},b'x',\n" in text(pl.concat([frame] * repeats))


def test_a_lazy_frame_gives_its_columns_without_running():
    lazy = pl.LazyFrame({"a": ["x"]}).select(pl.col("a").cast(pl.Int64))
    assert "a: Int64" in text(lazy)


@libraries
def test_a_column_of_embeddings_is_named_not_counted(library):
    described = text(library.DataFrame({"vector": [[0.5] * 100] * 6_000}))
    assert "in a sample of 50: list" in described
    assert len(described) < 2_000
