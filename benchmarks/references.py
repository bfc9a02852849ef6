"""Times `@name` references. Run `python benchmarks/references.py`; it fails if `@df` misses its target."""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl

from nbprovider.context.template import Template

ROWS = 1_000_000
TARGET_SECONDS = 0.5


def mixed_frame():
    """Thirty columns: five each of six kinds."""
    random = np.random.default_rng(0)
    words = np.array([f"word {number}" for number in range(1000)], dtype=object)
    columns = {}
    for group in range(5):
        picks = random.integers(0, len(words), ROWS)
        columns |= {
            f"int{group}": picks,
            f"float{group}": np.where(picks < 50, np.nan, random.random(ROWS)),
            f"text{group}": pd.Series(words[picks], dtype="string"),
            f"object{group}": pd.Series(words[picks], dtype=object),
            f"category{group}": pd.Categorical.from_codes(picks, words),
            f"time{group}": picks.astype("datetime64[D]").astype("datetime64[us]"),
        }
    return pd.DataFrame(columns)


def seconds_each(work, times=1):
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def peak_megabytes(work):
    """Python's and NumPy's allocations. Those of Arrow and polars are not traced."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    plain = "Explain the difference between a list and a tuple. " * 10
    print(f"body with no reference: {seconds_each(lambda: Template(plain).fill({}), 10_000) * 1e6:.1f} µs")
    row, template = {"text": "The printer is on fire.", "id": 7}, Template("Classify ticket @id: @text")
    print(f"one row of a bulk run: {seconds_each(lambda: template.fill(row), 100_000) * 1e6:.1f} µs")
    for copies in (10_000, 100_000):
        body = "See @a and `@b`, mail x@y.org.\n" * copies
        print(f"scan of {len(body):,} characters: {seconds_each(lambda body=body: Template(body)):.3f} s")

    frame = mixed_frame()
    slowest = 0
    for library, value in (("pandas", frame), ("polars", pl.from_pandas(frame))):

        def fill(value=value):
            return Template("@df").fill({"df": value})

        first, best = seconds_each(fill), min(seconds_each(fill) for _ in range(3))
        slowest = max(slowest, first)
        print(
            f"@df, {library}, {ROWS:,} × 30: first {first:.3f} s, best {best:.3f} s, "
            f"peak {peak_megabytes(fill):.0f} MB, {len(fill().text.text):,} characters"
        )
    return slowest > TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
