"""A PDF without what it says about its author, and without what its photos say about theirs."""

import io
import logging
from typing import Any

from pypdf import PdfReader
from pypdf.generic import IndirectObject, NameObject, NullObject, StreamObject

# XMP, and what the program that made the file keeps for itself. Any object may have them.
_METADATA_KEYS = ("/Metadata", "/PieceInfo", "/LastModified")
# Who wrote a comment, and when.
_COMMENT_KEYS = ("/T", "/M", "/CreationDate")
# A JPEG's comments and application segments, except the three that decide colours: JFIF, ICC and Adobe.
_METADATA_SEGMENTS = {*range(0xE0, 0xF0), 0xFE} - {0xE0, 0xE2, 0xEE}
_START_OF_IMAGE, _START_OF_SCAN, _END_OF_IMAGE = b"\xff\xd8", 0xDA, b"\xff\xd9"

# It would print a warning for each oddity that it reads past.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def without_metadata(data: bytes) -> bytes:
    """The same bytes on every run, as a prompt cache needs. Only what the document refers to is copied."""
    reader = PdfReader(io.BytesIO(data))
    root = reader.trailer.raw_get("/Root")
    reached: dict[int, IndirectObject] = {}
    waiting: list[Any] = [root]
    while waiting:
        entry = waiting.pop()
        if isinstance(entry, IndirectObject) and entry.idnum not in reached:
            reached[entry.idnum] = entry
            waiting.append(entry.get_object())
        elif isinstance(entry, dict):
            _clean(entry)
            waiting += entry.values()
        elif isinstance(entry, list):
            waiting += entry
    return _written(reader.pdf_header, root, reached)


def _clean(entry: Any) -> None:
    # In a form's field, /T is the field's name.
    is_comment = "/Rect" in entry and entry.get("/Subtype") not in (None, "/Widget")
    for key in _METADATA_KEYS + _COMMENT_KEYS * is_comment:
        entry.pop(key, None)
    if isinstance(entry, StreamObject) and _last(entry, "/Filter") == "/DCTDecode":
        _clean_photo(entry)


def _written(header: str, root: Any, objects: dict[int, IndirectObject]) -> bytes:
    """pypdf's writer copies by recursion, which fails where a few hundred pages link to each other."""
    output, size = io.BytesIO(), max(objects) + 1
    output.write(header.encode() + b"\n%\xe2\xe3\xcf\xd3\n")
    index = [b"0000000000 65535 f \n"] * size
    for number, reference in sorted(objects.items()):
        index[number] = b"%010d %05d n \n" % (output.tell(), reference.generation)
        output.write(b"%d %d obj\n" % (number, reference.generation))
        found = reference.get_object()
        (NullObject() if found is None else found).write_to_stream(output)
        output.write(b"\nendobj\n")
    trailer = b"trailer\n<< /Size %d /Root %d %d R >>\n" % (size, root.idnum, root.generation)
    end = b"startxref\n%d\n%%%%EOF\n" % output.tell()
    output.writelines([b"xref\n0 %d\n" % size, *index, trailer, end])
    return output.getvalue()


def _last(stream: Any, key: str) -> Any:
    """Filters and their parameters come alone or in a list."""
    value = key in stream and stream[key]
    return value[-1].get_object() if isinstance(value, list) and value else value


def _clean_photo(stream: Any) -> None:
    """The JPEG is taken out of any other encoding that was laid over it."""
    jpeg, parameters = stream.get_data(), _last(stream, "/DecodeParms")
    StreamObject.set_data(stream, _bare_jpeg(jpeg))
    stream[NameObject("/Filter")] = NameObject("/DCTDecode")
    if "/DecodeParms" in stream:
        stream[NameObject("/DecodeParms")] = parameters


def _bare_jpeg(jpeg: bytes) -> bytes:
    """Its pixels are not encoded again, so a scan loses nothing."""
    kept, at = [_START_OF_IMAGE], jpeg.find(_START_OF_IMAGE) + 2
    while 0 <= (at := jpeg.find(b"\xff", at)) < len(jpeg) - 1:
        marker = jpeg[at + 1]
        if marker == _START_OF_SCAN:
            # Phones put further images and a video after the end.
            return b"".join([*kept, *jpeg[at:].partition(_END_OF_IMAGE)[:2]])
        is_padding = marker in (0x00, 0xFF)
        end = at + 1 if is_padding else at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if not is_padding and marker not in _METADATA_SEGMENTS:
            kept.append(jpeg[at:end])
        at = end
    return jpeg
