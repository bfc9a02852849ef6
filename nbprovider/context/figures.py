"""The bytes of a value that is a picture, the same in every run."""

import base64
import io
from typing import Any

from nbprovider.context.described import is_a
from nbprovider.context.images import LONGEST_SIDE, encode, upright
from nbprovider.errors import InputError

_FIGURE_DPI = 100


def image_of(value: Any, name: str) -> bytes | None:
    if figure := _figure_of(value):
        if _is_blank(figure):
            raise InputError(
                f"{name} is a blank figure.",
                "pyplot starts a new figure once one is shown. Keep yours first, as in `fig = plt.gcf()`.",
            )
        return _render(figure)
    if is_a(value, "PIL.Image", "Image"):
        # A photograph would be many times larger as a PNG.
        return encode(upright(value), lossy=value.format in ("JPEG", "MPO"))
    for method in ("_repr_png_", "_repr_jpeg_"):
        # Asking the type keeps out objects that answer to any attribute.
        if hasattr(type(value), method) and (data := bytes_of(getattr(value, method)())):
            return data
    return None


def bytes_of(shown: Any) -> bytes | None:
    """IPython's display protocol allows bytes or base64, with or without metadata."""
    data = shown[0] if isinstance(shown, tuple) else shown
    if isinstance(data, str):
        return base64.b64decode(data)
    return data if isinstance(data, bytes) else None


def _figure_of(value: Any) -> Any:
    if is_a(value, "numpy", "ndarray") and value.dtype == object and value.size:
        # The grid of axes from `plt.subplots`.
        value = value.flat[0]
    elif is_a(value, "seaborn.axisgrid", "Grid", "JointGrid"):
        value = value.figure
    elif drawn_on := _figure_under(value):
        value = drawn_on
    if not (is_a(value, "matplotlib.axes", "Axes") or is_a(value, "matplotlib.figure", "FigureBase")):
        return None
    while value.figure is not value:
        value = value.figure
    return value


def _figure_under(value: Any) -> Any:
    """The one figure that holds what `plt.plot`, `plt.bar` or `plt.imshow` returned."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(is_a(item, "matplotlib.artist", "Artist") for item in items):
        return None
    figures = {item.figure for item in items}
    return figures.pop() if len(figures) == 1 else None


def _is_blank(figure: Any) -> bool:
    """Whether it holds nothing but its background and axes with nothing on them."""
    drawn = [
        child for child in figure.get_children() if child is not figure.patch and child not in figure.axes
    ]
    return not drawn and not any(
        axes.has_data() or axes.texts or axes.tables or axes.artists or axes.get_legend() or axes.get_title()
        for axes in figure.axes
    )


def _render(figure: Any) -> bytes:
    output = io.BytesIO()
    dpi = min(_FIGURE_DPI, LONGEST_SIDE / max(figure.get_size_inches()))
    figure.savefig(
        output, format="png", dpi=dpi, bbox_inches="tight", transparent=False, metadata={"Software": None}
    )
    return output.getvalue()
