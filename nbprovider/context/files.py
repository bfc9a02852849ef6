"""Files in a prompt: images and PDFs as attachments, anything else as text."""

import codecs
import logging
import os
import re
from itertools import islice
from pathlib import Path

from nbprovider.context import documents, folders, images, pdfs
from nbprovider.context.described import Described, block, check_size, count, kilobytes, remark, with_remarks
from nbprovider.context.ipynb import notebook_text
from nbprovider.context.recordings import recording_type
from nbprovider.errors import InputError
from nbprovider.messages import Attachment

MOST_FILES = 100

_NEVER_TEXT = re.compile(r"\.(png|jpe?g|gif|webp|tiff?|bmp|heic|pdf|xlsx|docx|pptx)$", re.IGNORECASE)
_SUPPORTED = "Attach text, an image, a PDF, a recording or an Office file, or reference a variable."

# It would print a warning for each binary file, beside our own error.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def attach(given: str | os.PathLike[str] | Attachment) -> Described:
    """A file, a folder or a glob. The model sees names from that folder down, and not the folder's own."""
    if isinstance(given, Attachment):
        return with_remarks(describe_attachment, given)
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - `Path.expanduser` raises for `~$lock.xlsx`
    if not str(given):
        raise InputError("The path to attach is empty.", "Name a file, a folder or a glob.")
    many = os.path.isdir(path) or folders.is_pattern(path)  # noqa: PTH112 - False for an unusable path
    return with_remarks(_describe_files if many else describe_file, path)


def describe_file(file: Path, name: str = "") -> Described:
    data, name = read_bytes(file), name or file.name
    if media := describe_media(data, name):
        return media
    if media_type := recording_type(name):
        return describe_attachment(Attachment(data, media_type, name))
    kind, text = text_of(data, name)
    if file.suffix.lower() in (".html", ".htm"):
        kind, text = "web page", documents.page_text(text, name)
    return _as_text(kind, text, name)


def describe_bytes(data: bytes, name: str) -> Described | None:
    """None unless they are a file of a kind that is known by its content."""
    if documents.is_office_file(data):
        return _as_text(*documents.office_text(data, name), name)
    return describe_media(data, name)


def describe_media(data: bytes, name: str) -> Described | None:
    if not (images.format_of(data) or pdfs.is_pdf(data)):
        return None
    check_size(name, len(data), "byte")
    return pdfs.describe_pdf(data, name) if pdfs.is_pdf(data) else images.describe_image(data, name)


def describe_attachment(attachment: Attachment) -> Described:
    """One that the user made goes as it is, unless it is an image or a PDF."""
    data, name = attachment.data, attachment.name
    if not data:
        raise InputError(f"{name} is empty (0 bytes).", _SUPPORTED)
    check_size(name, len(data), "byte")
    if attachment.source is None and images.has_header(data):
        return images.describe_image(data, name)
    if attachment.source is None and pdfs.has_body(data):
        return pdfs.describe_pdf(data, name)
    if attachment.is_recording:
        remark("sent as it is, with any metadata such as a location")
    kind = "image" if attachment.is_image else "recording" if attachment.is_recording else "PDF"
    return Described(
        f"[attached {kind}: {name}]", (attachment,), f"{name}: {kind} attached, {kilobytes(len(data))}"
    )


def text_of(data: bytes, name: str) -> tuple[str, str]:
    """What kind of file it is, and its text. Where the content can tell the kind, the suffix does not."""
    if pdfs.is_pdf(data):
        return "PDF", pdfs.pdf_text(data, name)
    if documents.is_office_file(data):
        return documents.office_text(data, name)
    if not data and _NEVER_TEXT.search(name):
        raise InputError(f"{name} is empty (0 bytes).", "Save it again.")
    text = _decoded(data, name) if data.removeprefix(codecs.BOM_UTF8) else ""
    return ("notebook", notebook_text(text, name)) if name.endswith(".ipynb") else ("text file", text)


def read_bytes(file: Path) -> bytes:
    try:
        found = file.expanduser()
        check_size(str(file), found.stat().st_size, "byte")
        # Reading a pipe or a device might never end.
        if not found.is_file():
            raise InputError(f"{file} is not a regular file.", "Name a file. --attach also takes a folder.")
        return found.read_bytes()
    except FileNotFoundError:
        raise InputError(f"There is no file {file}.", f"Relative paths start at {Path.cwd()}.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{file} cannot be read: {error}", "Check the path and its permissions.") from None


def _decoded(data: bytes, name: str) -> str:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=_likely_encodings(data))
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    # Database exports leave a few NULs in text. Binary files hold many, or are no valid Unicode.
    stray_nuls = len(text) // 20 if encoding.startswith("utf") else 0
    if text.count("\0") > stray_nuls or decoded.contains_replacement_characters:
        if _NEVER_TEXT.search(name):
            raise InputError(f"{name} is damaged.", "Save or download it again.")
        raise InputError(f"{name} is a binary file.", _SUPPORTED)
    if not encoding.startswith("utf"):
        remark(f"read as {encoding}, so save it as UTF-8 if that is wrong")
    if "\0" in text:
        remark("NUL characters were left out")
    return text.replace("\0", "")


def _likely_encodings(data: bytes) -> list[str]:
    # UTF-16 with no byte-order mark, as databases export it, passes for UTF-8 with NULs.
    if re.match(rb"(?:[\t\r\n -~\xa0-\xff]\0){8}", data):
        return ["utf-16le"]
    # A guess is good where whole words are not ASCII. With a few accents it is often wrong: £ becomes Ł.
    return ["utf-8"] if re.search(rb"[\x80-\xff]{4}", data) else ["utf-8", "windows-1252"]


def _as_text(kind: str, text: str, name: str) -> Described:
    check_size(name, len(text), "character")
    return Described(block("file", name, text), (), f"{name}: {kind}, {count(len(text), 'character')}")


def _describe_files(path: Path) -> Described:
    folder, pattern = folders.split(path)
    names = sorted(islice(folders.files_in(folder, pattern), MOST_FILES + 1))
    if not names:
        raise InputError(f"No file was found for {path}.", f"Relative paths start at {Path.cwd()}.")
    if len(names) > MOST_FILES:
        raise InputError(
            f"{path} stands for more than {MOST_FILES} files.",
            "Use a narrower glob, or ask about each in turn with --each.",
        )
    files, size = [], 0
    for name in names:
        files.append(describe_file(folder / name, name.as_posix()))
        check_size(str(path), size := size + files[-1].size, "byte")
    return Described(
        "\n".join(file.text for file in files),
        tuple(attachment for file in files for attachment in file.attachments),
        f"{path}: {count(len(files), 'file')} ({', '.join(name.as_posix() for name in names)})",
    )
