"""Files in a prompt: images and PDFs as attachments, anything else as text."""

import os
from pathlib import Path

from nbprovider.context.described import Described, block, count, without_keys
from nbprovider.errors import InputError
from nbprovider.messages import Attachment
from nbprovider.redaction import mask

# Bytes of a file or an image, and characters of a string.
SIZE_LIMIT = 32_000_000

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": "application/pdf",
}
_MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".tif", ".tiff", ".bmp", ".heic")
_SUPPORTED = "Attach UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image."


def attach(path: str | os.PathLike[str]) -> Described:
    """The content decides the kind, not the suffix. The model sees the file's name but not its folder."""
    return without_keys(describe_file, Path(path))


def describe_file(file: Path) -> Described:
    data = _read(file)
    if media_type_of(data):
        return describe_media(data, file.name)
    if file.suffix.lower() in _MEDIA_SUFFIXES and not data:
        raise InputError(f"{file} is empty (0 bytes).", "Save it again.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text, an image or a PDF.", _SUPPORTED) from None
    if "\0" in text:
        raise InputError(f"{file} is a binary file.", _SUPPORTED)
    note = f"{file.name}: text file, {count(len(text), 'character')}"
    return Described(block("file", file.name, text), (), note)


def media_type_of(data: bytes) -> str | None:
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)


def describe_media(data: bytes, name: str) -> Described:
    media_type = media_type_of(data)
    if not media_type:
        raise InputError(f"{name} did not give an image that can be sent.", _SUPPORTED)
    return describe_attachment(Attachment(data, media_type, mask(name)))


def describe_attachment(attachment: Attachment) -> Described:
    size = len(attachment.data)
    if not size:
        raise InputError(f"{attachment.name} is empty (0 bytes).", _SUPPORTED)
    _check_size(attachment.name, size)
    kind = "image" if attachment.is_image else "PDF"
    note = f"{attachment.name}: {kind} attached, {max(1, round(size / 1000)):,} kB"
    return Described(f"[attached {kind}: {attachment.name}]", (attachment,), note)


def _read(file: Path) -> bytes:
    try:
        found = file.expanduser()
        _check_size(str(file), found.stat().st_size)
        # Reading a pipe or a device might never end.
        if not found.is_file():
            raise InputError(f"{file} is not a regular file.", "Name one file, not a folder or a device.")
        return found.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {file}.", f"Relative paths start at {Path.cwd()}.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{file} cannot be read: {error}", "Check the path and its permissions.") from None


def _check_size(name: str, size: int) -> None:
    if size > SIZE_LIMIT:
        raise InputError(
            f"{name} has {size:,} bytes, and the limit is {SIZE_LIMIT:,}.",
            "Send a part of it, or load it and reference the variable.",
        )
