"""Small files of each kind that people attach, written by the libraries that such files come from."""

import io
import zipfile

from PIL import Image

_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def saved(image, kind, **options):
    image.save(output := io.BytesIO(), kind, **options)
    return output.getvalue()


def photo(size=(40, 20)):
    """On its side, with a position. Its first corner is red, and belongs at the top right."""
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "A. Photographer"})
    exif.get_ifd(0x8825).update({1: "N", 2: (59.0, 54.0, 0.0)})
    image = Image.new("RGB", size, "blue")
    image.paste("red", (0, 0, size[0] // 2, size[1] // 2))
    return saved(image, "JPEG", exif=exif, comment="A. Photographer")


def pdf(*pages):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages(output := io.BytesIO()) as document:
        for text in pages:
            (figure := Figure()).text(0.1, 0.5, text)
            document.savefig(figure)
    return output.getvalue()


def workbook(rows, change=lambda book: None):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(output := io.BytesIO())
    return output.getvalue()


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def word(body, header=""):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("[Content_Types].xml", "<Types/>")
        package.writestr("word/document.xml", f"<w:document {_WORD}><w:body>{body}</w:body></w:document>")
        package.writestr("word/header1.xml", f"<w:hdr {_WORD}>{paragraph(header)}</w:hdr>")
    return output.getvalue()


def slides(title, notes):
    from pptx import Presentation

    deck = Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = title
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "In a group"
    table = slide.shapes.add_table(1, 2, 0, 0, 90, 90).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Oslo", "7"
    slide.shapes.add_picture(io.BytesIO(photo()), 0, 0)
    slide.notes_slide.notes_text_frame.text = notes
    deck.save(output := io.BytesIO())
    return output.getvalue()
