"""An image as every provider takes it: upright, opaque, of a legible size and with no metadata."""

import hashlib
import io
import math
import re
import warnings
from array import array
from typing import TYPE_CHECKING

from nbprovider.context.described import Described, count, hide_keys, kilobytes, needs_extra, remark
from nbprovider.errors import InputError
from nbprovider.messages import Attachment

if TYPE_CHECKING:
    from PIL.Image import Image

# The strictest providers' limits: Anthropic's with many images, and Bedrock's.
LONGEST_SIDE = 2_000
MOST_BYTES = 3_750_000
MOST_PIECES = 20
# Scaled to fit, an image that is this many times longer than wide could not be read, so it is cut up.
_LONG_SHAPE = 3
_OVERLAP = 60

_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\0\0\0\0",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "avif": rb"....ftypavi[fs]",
    "heic": rb"....ftyp(?:hei[cx]|m[is]f1)",
}


def format_of(data: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def has_header(data: bytes) -> bool:
    """Whether there is more of an image here than its first bytes."""
    from PIL import Image, UnidentifiedImageError

    try:
        return format_of(data) == "heic" or bool(format_of(data) and Image.open(io.BytesIO(data)))
    except Exception as error:
        return not isinstance(error, UnidentifiedImageError)


def describe_image(data: bytes, name: str) -> Described:
    name, kind = hide_keys(name), format_of(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            pieces = [piece for page in _pages(data, name) for piece in _fitted(_opaque(upright(page)))]
    except InputError:
        raise
    except Exception as error:
        reason = re.sub(r" <.*>", "", str(error)).rstrip(".")
        raise InputError(f"{name} cannot be read as an image: {reason}.", "Save it again.") from None
    # Stored answers are filed under the bytes as given, so they outlive a change of encoder.
    source = f"image/{kind}", hashlib.sha256(data).hexdigest()
    attachments = []
    for number, piece in enumerate(pieces):
        encoded = _compressed(piece, lossy=kind in ("jpeg", "heic", "avif"))
        label = f"{name} part {number + 1}" if number else name
        attachments.append(Attachment(encoded, f"image/{format_of(encoded)}", label, (*source, number)))
    if len(pieces) > 1:
        remark(f"sent as {len(pieces)} images")
    note = f"{name}: image attached, {kilobytes(sum(len(piece.data) for piece in attachments))}"
    return Described(f"[attached image: {name}]", tuple(attachments), note)


def upright(image: "Image") -> "Image":
    """A copy with 8 bits a channel and no metadata. The orientation tag is applied before it goes."""
    from PIL.ImageOps import exif_transpose

    image = exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _stretched(image.convert("F"))
    if image.mode not in ("1", "L", "RGB") or image.has_transparency_data:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.info = {}
    return image


def encode(image: "Image", *, lossy: bool, quality: int = 90) -> bytes:
    output = io.BytesIO()
    image.save(output, format="JPEG" if lossy and image.mode != "RGBA" else "PNG", quality=quality)
    return output.getvalue()


def _pages(data: bytes, name: str) -> "list[Image]":
    """A TIFF's frames are the pages of a scan. Those of other formats are an animation, or depth maps."""
    from PIL import Image, ImageSequence

    kind = format_of(data)
    if kind == "heic":
        with needs_extra(name):
            import pi_heif
        return [pi_heif.open_heif(data).to_pillow()]
    image = Image.open(io.BytesIO(data))
    frames = getattr(image, "n_frames", 1)
    if kind == "tiff" and frames > 1:
        if frames > MOST_PIECES:
            raise InputError(f"{name} has {frames} pages, and the limit is {MOST_PIECES}.", "Split it.")
        return [page.copy() for page in ImageSequence.Iterator(image)]
    if frames > 1 and kind != "jpeg":
        remark(f"only the first of {count(frames, 'frame')} was sent")
    return [image]


def _stretched(image: "Image") -> "Image":
    """Measurements have no fixed range, so the lowest is black and the highest white, as in a plot."""
    values = array("f", image.tobytes())
    low, high = (extreme(filter(math.isfinite, values), default=0.0) for extreme in (min, max))
    remark(f"values from {low:.6g} to {high:.6g} are shown from black to white")
    scale = 255 / (high - low) if high > low else 0
    return image.point(lambda value: (value - low) * scale + 0.5).convert("L")


def _opaque(image: "Image") -> "Image":
    """Servers drop the alpha channel, which shows whatever colour lay under it."""
    from PIL import Image

    if image.mode != "RGBA":
        return image
    alpha = image.getchannel("A")
    shades = image.convert("L").histogram(alpha)
    drawn_for_dark = any(shades[224:]) and not any(shades[:64])
    page = Image.new("RGB", image.size, "black" if drawn_for_dark else "white")
    page.paste(image, mask=alpha)
    return page


def _fitted(image: "Image") -> "list[Image]":
    short, long = sorted(image.size)
    step = LONGEST_SIDE - _OVERLAP
    room = MOST_PIECES * step if long > _LONG_SHAPE * short else LONGEST_SIDE
    if (scale := min(LONGEST_SIDE / short, room / long)) < 1:
        from PIL.Image import Resampling

        width, height = (max(1, round(side * scale)) for side in image.size)
        remark(f"scaled down to {width} × {height}")
        # One bit a pixel cannot be smoothed, and thin strokes would vanish.
        image = (image.convert("L") if image.mode == "1" else image).resize(
            (width, height), Resampling.LANCZOS
        )
    return [
        image.crop((left, top, min(left + LONGEST_SIDE, image.width), min(top + LONGEST_SIDE, image.height)))
        for top in range(0, max(1, image.height - _OVERLAP), step)
        for left in range(0, max(1, image.width - _OVERLAP), step)
    ]


def _compressed(image: "Image", *, lossy: bool) -> bytes:
    data = encode(image, lossy=lossy)
    for quality in (85, 60):
        if len(data) > MOST_BYTES:
            data = encode(image, lossy=True, quality=quality)
    return data
