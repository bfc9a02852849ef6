"""NumPy arrays: whole when small, else their range and corners."""

import warnings
from typing import Any

from nbprovider.context.described import SHORTENED_PAST, Described, block, check_cells, cut
from nbprovider.context.literals import one_line

_WHOLE_ELEMENTS = 2_000


def describe_array(array: Any, name: str, whole: bool) -> Described:
    heading = f"NumPy array, shape {array.shape}, {array.dtype}"
    if whole:
        check_cells(name, array.size)
    text = _elements(array, array.size) if whole or array.size <= _WHOLE_ELEMENTS else None
    if text is not None and (whole or len(text) <= SHORTENED_PAST):
        return Described(block("array", name, f"{heading}\n{text}"), (), f"{name}: {heading}, whole")
    # With many axes even the corners are too many.
    shown = array if array.ndim <= 4 else array.flat[:_WHOLE_ELEMENTS]
    lines = [f"{heading}. Only some elements are shown.", *_range(array), cut(_elements(shown, 0), 10_000)]
    return Described(block("array", name, "\n".join(lines)), (), f"{name}: {heading}, summarised", True)


def _elements(array: Any, threshold: int) -> str:
    import numpy as np

    if isinstance(array, np.ma.MaskedArray) and array.size <= max(threshold, _WHOLE_ELEMENTS):
        array = np.where(np.ma.getmaskarray(array), np.array(None), array.data)
    # Every element goes through our formatter, so the user's print options change nothing.
    with np.printoptions(legacy=False):
        return np.array2string(
            array,
            max_line_width=1_000,
            threshold=threshold,
            edgeitems=3,
            separator=", ",
            formatter={"all": one_line},
        )


def _range(array: Any) -> list[str]:
    import numpy as np

    if array.dtype.kind not in "biuf":
        return []
    with warnings.catch_warnings(action="ignore"):
        missing = np.count_nonzero(np.isnan(array)) if array.dtype.kind == "f" else 0
        mean = np.nanmean(array, dtype=float) if missing else array.mean(dtype=float)
        low, high = one_line(np.nanmin(array)), one_line(np.nanmax(array))
        return [f"min {low}, max {high}, mean {mean:.6g}, {missing:,} NaN"]
