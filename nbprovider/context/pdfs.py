"""PDFs: checked when they are attached, and read as text for whoever cannot take the file."""

import contextlib
import functools
import hashlib
import io
import threading
from collections.abc import Iterator
from typing import Any

from nbprovider.context.described import Described, block, count, hide_keys, kilobytes, remark, with_remarks
from nbprovider.errors import InputError
from nbprovider.messages import Attachment

MEDIA_TYPE = "application/pdf"
SENT_AS_TEXT = "PDF sent as text, without its pictures"
MOST_PAGES = 2_000

# PDFium crashes if two threads use it at once.
_lock = threading.Lock()


def is_pdf(data: bytes) -> bool:
    return data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")


def has_body(data: bytes) -> bool:
    """Whether there is more of a PDF here than its first bytes."""
    return is_pdf(data) and b"endobj" in data


def describe_pdf(data: bytes, name: str) -> Described:
    from pypdfium2.raw import FPDF_REMOVE_SECURITY

    from nbprovider.context.pdf_metadata import without_metadata

    name = hide_keys(name)
    with _opened(data, name) as document:
        pages = len(document)
        # PDFium repairs what a viewer would, and decrypts a file that opens with no password.
        document.save(repaired := io.BytesIO(), flags=FPDF_REMOVE_SECURITY)
    try:
        bare = without_metadata(repaired.getvalue())
    except Exception as error:
        cause = f"The metadata of {name} cannot be removed ({type(error).__name__})."
        raise InputError(cause, "Print it to a new PDF, and attach that.") from None
    # Stored answers are filed under the bytes as given.
    attachment = Attachment(bare, MEDIA_TYPE, name, (MEDIA_TYPE, hashlib.sha256(data).hexdigest(), 0))
    note = f"{name}: PDF attached, {count(pages, 'page')}, {kilobytes(len(bare))}"
    return Described(f"[attached PDF: {name}]", (attachment,), note)


def pdf_text(data: bytes, name: str) -> str:
    with _opened(data, name) as document:
        pages = [page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip() for page in document]
    if not any(pages):
        raise InputError(
            f"{name} holds no text, so it is probably a scan.",
            "Use a model that takes PDF files, or attach its pages as images.",
        )
    if blank := pages.count(""):
        remark(f"no text was found on {blank:,} of its {count(len(pages), 'page')}")
    return "\n\n".join(f"[page {number}]\n{text}" for number, text in enumerate(pages, 1))


# Every later turn of a chat sends the file again.
@functools.lru_cache(maxsize=8)
def pdf_as_text(pdf: Attachment) -> Described:
    note = f"{pdf.name}: {SENT_AS_TEXT}"
    return with_remarks(lambda: Described(block("file", pdf.name, pdf_text(pdf.data, pdf.name)), (), note))


@contextlib.contextmanager
def _opened(data: bytes, name: str) -> Iterator[Any]:
    import pypdfium2

    try:
        with _lock, contextlib.closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MOST_PAGES:
                raise InputError(
                    f"{name} has {len(document):,} pages, and the limit is {MOST_PAGES:,}.", "Split it."
                )
            yield document
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise InputError(f"{name} is encrypted.", "Save a copy that has no password.") from None
        raise InputError(f"{name} is a damaged PDF.", "Save or download it again.") from None
