"""The bytes of a value that is a picture, free of metadata that changes between runs."""

import base64
import io
from typing import Any

from nbprovider.context.described import is_a

_FIGURE_DPI = 100
_LONGEST_FIGURE_SIDE = 2000


def image_of(value: Any) -> bytes | None:
    if figure := _figure_of(value):
        return _render(figure)
    if is_a(value, "PIL.Image", "Image"):
        return _encode(value)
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


def _render(figure: Any) -> bytes:
    output = io.BytesIO()
    dpi = min(_FIGURE_DPI, _LONGEST_FIGURE_SIDE / max(figure.get_size_inches()))
    figure.savefig(
        output, format="png", dpi=dpi, bbox_inches="tight", transparent=False, metadata={"Software": None}
    )
    return output.getvalue()


def _encode(image: Any) -> bytes:
    output = io.BytesIO()
    # A photograph would be many times larger as a PNG.
    is_photograph = image.format in ("JPEG", "MPO")
    # The orientation tag is dropped with the rest of the metadata, so it is applied first.
    from PIL.ImageOps import exif_transpose

    upright = exif_transpose(image)
    if upright.mode not in ("1", "L", "I;16", "RGB") or upright.has_transparency_data:
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    upright.info = {}
    upright.save(output, format="JPEG" if is_photograph and upright.mode != "RGBA" else "PNG", quality=90)
    return output.getvalue()
