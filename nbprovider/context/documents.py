"""Word and PowerPoint files, workbooks and web pages, as text. They need the `documents` extra."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from nbprovider.context.described import count, needs_extra, remark
from nbprovider.context.hidden import remove_hidden_elements, say_left_out, without_hidden_text
from nbprovider.context.workbooks import workbook_text
from nbprovider.errors import InputError

# Unpacked. A small file can hold far more than this, and more than any model reads.
MOST_XML_BYTES = 40_000_000

_ZIP = b"PK\x03\x04"
# Holds the formats from before 2007, and any newer file that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_SAVE_AS = "Save it as xlsx, docx, pptx or PDF."


def is_office_file(data: bytes) -> bool:
    return data.startswith(_COMPOUND_FILE) or (data.startswith(_ZIP) and b"[Content_Types].xml" in data)


def office_text(data: bytes, name: str) -> tuple[str, str]:
    """What kind of file it is, and its text."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError(f"{name} is encrypted.", "Save a copy that has no password.")
        raise InputError(f"{name} is in an old Office format.", _SAVE_AS)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as package, warnings.catch_warnings(action="ignore"):
            kind, read = _reader(package, name)
            with needs_extra(name):
                return kind, read(io.BytesIO(data))
    except InputError:
        raise
    except Exception as error:
        cause = f"{name} is damaged ({type(error).__name__})."
        raise InputError(cause, "Save or download it again.") from None


def page_text(html: str, name: str) -> str:
    with needs_extra(name):
        return _markdown(html)


def _reader(package: zipfile.ZipFile, name: str) -> tuple[str, Callable[[io.BytesIO], str]]:
    members = package.namelist()
    size = sum(member.file_size for member in package.infolist() if "/media/" not in member.filename)
    if size > MOST_XML_BYTES:
        raise InputError(
            f"{name} unpacks to {size:,} bytes, and the limit is {MOST_XML_BYTES:,}.",
            "Send a part of it, or load it and reference the variable.",
        )
    if pictures := sum(bool(re.search(r"/(media/.|charts/chart)", member)) for member in members):
        remark(f"{count(pictures, 'picture')} left out")
    for main_part, kind, read in (
        (r"xl/workbook\d*\.xml", "workbook", workbook_text),
        (r"word/document\d*\.xml", "Word document", _word_text),
        (r"ppt/presentation\.xml", "presentation", _slides_text),
    ):
        if any(re.fullmatch(main_part, member) for member in members):
            return kind, read
    raise InputError(f"{name} is a kind of Office file that cannot be read.", _SAVE_AS)


def _markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    remove_hidden_elements(page)
    for picture in page.find_all("img"):
        picture.replace_with(f"[picture: {picture['alt']}]" if picture.get("alt") else "[picture]")
    converter = MarkdownConverter(
        heading_style="ATX", escape_asterisks=False, escape_underscores=False, table_infer_header=True
    )
    return str(converter.convert_soup(page)).strip()


def _word_text(file: io.BytesIO) -> str:
    from xml.etree import ElementTree

    import mammoth

    file = without_hidden_text(file)
    # A picture is neither read nor, if it is a link, fetched.
    body = mammoth.convert_to_html(file, convert_image=mammoth.images.img_element(lambda image: {}))
    # mammoth leaves out the page's margins, where a letter has its sender.
    with zipfile.ZipFile(file) as package:
        margins = [
            f"[{part[1]}] {text}"
            for member in sorted(package.namelist())
            if (part := re.fullmatch(r"word/(header|footer)\d*\.xml", member))
            for paragraph in ElementTree.fromstring(package.read(member)).iterfind(".//{*}p")
            if (text := "".join(run.text or "" for run in paragraph.iterfind(".//{*}t")))
        ]
    return "\n".join([_markdown(body.value), *dict.fromkeys(margins)])


def _slides_text(file: io.BytesIO) -> str:
    from pptx import Presentation

    lines, hidden = [], 0
    for number, slide in enumerate(Presentation(file).slides, 1):
        if slide.element.get("show") in ("0", "false"):
            hidden += 1
            continue
        lines += [f"[slide {number}]", *_shape_texts(slide.shapes)]
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text:
            lines.append(f"[speaker notes] {notes.text}")
    say_left_out(hidden, "slide")
    return "\n".join(filter(None, lines)).replace("\v", "\n")


def _shape_texts(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if shape.element.xpath("*/p:cNvPr[@hidden='1' or @hidden='true']"):
            remark("hidden shapes left out")
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
        else:
            yield from _shape_texts(getattr(shape, "shapes", ()))
