"""Files as people really save them."""

import datetime
import hashlib
import io
import itertools
import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from nbprovider import Attachment, Message, ask
from nbprovider.context import documents, pdfs
from nbprovider.context.files import attach
from nbprovider.context.values import describe
from nbprovider.errors import InputError
from nbprovider.messages import content_of_part
from tests.support.documents import paragraph, pdf, photo, slides, word, workbook
from tests.support.needs import ROOT


@pytest.fixture
def put(tmp_path):
    def put(name, data):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        return file

    return put


def body(file):
    return attach(file).text.partition("\n")[2].removesuffix("\n</file>")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Zoë;£3;4 €", encoding) for encoding in ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32")),
        ("tea,£3", "cp1252"),
        ("name;city\nJosé;Łódź", "utf-16-le"),
        ("BMI,age", "ascii"),
        ("a,b\n" * 50_000 + "Größe,Müller", "cp1252"),
        ("\x1b[31mred\x1b[0m ~{ab~} 😀 Москва", "utf-8"),
        ('<meta charset="shift_jis"> é', "utf-8"),
        ("имя,город\nИван,Москва\nОльга,Казань", "cp1251"),
        ("Klasse-hiërarchie", "cp1252"),
        ("temp\n21°C\n22°C", "cp1252"),
        ("name,city\nJosé,São Paulo\nSøren,Århus", "cp1252"),
        ("名前,都市\n田中,東京\n鈴木,大阪", "cp932"),
        ("姓名,城市\n张三,北京\n李四,上海", "gbk"),
        ("", "utf-8"),
    ],
    ids=lambda value: ascii(value[-12:]),
)
def test_text_in_common_encodings(put, text, encoding):
    file = put("a.csv", text.encode(encoding))
    assert body(file) == text
    assert ("read as" in attach(file).note) == encoding.startswith(("cp", "gb"))


def test_a_workbooks_cells_mean_what_they_show(put):
    def change(book):
        formats = ["00000", "0.0%", "[$€-407]#,##0.00", '0" %"', "[$-409]0.00"]
        for cell, number_format in zip(book.active[2], formats, strict=False):
            cell.number_format = number_format
        book.active["A900"] = "Total"
        book.create_sheet("Later").append(["a,b"])
        book.create_sheet("Salaries").sheet_state = "hidden"

    rows = [["zip"], [501, 0.07, 3.5, 4, 0.1 + 0.2, datetime.date(2026, 1, 2), None, "#N/A", "=A2*2"]]
    file = put("a.xlsx", workbook(rows, change))
    assert body(file) == (
        '[sheet: Sheet]\nzip\n00501,7%,€3.5,4,0.3,2026-01-02,,#N/A,=A2*2\n\nTotal\n[sheet: Later]\n"a,b"'
    )
    assert "hidden sheet Salaries" in attach(file).note and "no saved result" in attach(file).note


def test_a_formula_goes_as_its_saved_result(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("S").write_formula("A1", "=6*7", value=42)
    assert body(tmp_path / "a.xlsx") == "[sheet: S]\n42"


def test_a_word_file_with_a_table_a_header_and_tracked_changes(put):
    table = f"<w:tbl><w:tr><w:tc>{paragraph('unit_price')}</w:tc><w:tc>{paragraph('7')}</w:tc></w:tr></w:tbl>"
    changed = "<w:p><w:del><w:r><w:delText>old</w:delText></w:r></w:del>"
    changed += "<w:ins><w:r><w:t>new</w:t></w:r></w:ins></w:p>"
    text = body(put("misnamed.doc", word(changed + table, "Acme Ltd")))
    assert text == "new\n\n| unit_price | 7 |\n| --- | --- |\n[header] Acme Ltd"


def test_slides(put):
    file = put("a.pptx", slides("Results", "Smile"))
    assert body(file) == "[slide 1]\nResults\nIn a group\nOslo | 7\n[speaker notes] Smile"
    assert "1 picture left out" in attach(file).note


def test_a_web_page_goes_as_what_it_shows(put):
    page = (
        '<style>p {}</style><script>x()</script><h1>Tea</h1><img alt="cup" src="data:image/png;base64,AAAA">'
    )
    assert body(put("a.html", page)) == "# Tea\n\n[picture: cup]"


def test_hidden_rows_columns_and_cells_are_left_out(put):
    def change(book):
        sheet = book.active
        sheet.column_dimensions.group("B", "C", hidden=True)
        sheet.column_dimensions["H"].hidden = True
        sheet.row_dimensions[4].hidden = True
        sheet["D5"].number_format = ";;;"
        book.create_sheet("Other").append([1, 2, 3])

    rows = [["name", "pay", "bonus", "town"], [], ["Ann", 7, 8, "Oslo"], ["Fired"], ["Bo", 5, None, "secret"]]
    file = put("a.xlsx", workbook(rows, change))
    assert body(file) == "[sheet: Sheet]\nname,town\n\nAnn,Oslo\nBo\n[sheet: Other]\n1,2,3"
    assert attach(file).remarks == (
        "cells that are formatted to show nothing were left out",
        "1 hidden row of Sheet left out",
        "2 hidden columns of Sheet left out",
    )


def test_hidden_text_of_a_word_file_is_left_out(put):
    import zipfile

    formats = {"a": "", "b": "<w:vanish/>", "ç": '<w:vanish w:val="0"/>', "d": '<w:rStyle w:val="Key"/>'}
    runs = "".join(f"<w:r><w:rPr>{how}</w:rPr><w:t>{text}</w:t></w:r>" for text, how in formats.items())
    file = put("a.docx", word(f"<w:p>{runs}</w:p>", "Acme"))
    with zipfile.ZipFile(file, "a") as package:
        package.writestr(
            "word/styles.xml",
            '<w:styles xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
            '<w:style w:type="character" w:styleId="Key"><w:rPr><w:vanish/></w:rPr></w:style></w:styles>',
        )
    assert body(file) == "aç\n[header] Acme" and attach(file).remarks == ("hidden text left out",)


def test_hidden_slides_and_shapes_are_left_out(tmp_path):
    from pptx import Presentation

    deck = Presentation()
    first, second = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    first.shapes.title.text, second.shapes.title.text, second.placeholders[1].text = "Old", "New", "Draft"
    first.element.set("show", "0")
    second.placeholders[1].element.xpath("*/p:cNvPr")[0].set("hidden", "1")
    deck.save(file := tmp_path / "a.pptx")
    assert body(file) == "[slide 2]\nNew"
    assert attach(file).remarks == ("hidden shapes left out", "1 hidden slide left out")


def test_hidden_elements_of_a_web_page_are_left_out(put):
    file = put(
        "a.html",
        '<body style="display:none"><p>Tea</p><div hidden>a<p hidden>b</p></div><!-- c -->'
        '<p style="color: red; DISPLAY: none">d</p><p style="backface-visibility: hidden">Cake</p>',
    )
    assert body(file) == "Tea\n\nCake" and attach(file).remarks == ("2 hidden elements left out",)


def signed_pdf(encrypted=False):
    """A page of text, and a photo that is compressed once more. Ada's name is wherever it can be."""
    from PIL import Image
    from pypdf import PdfWriter
    from pypdf.annotations import Text
    from pypdf.generic import StreamObject

    writer = PdfWriter(clone_from=io.BytesIO(pdf("Hello")))
    Image.new("RGB", (40, 20)).save(scan := io.BytesIO(), "PDF")
    writer.append(scan)
    picture = writer.pages[1]["/Resources"]["/XObject"]["/image"]
    StreamObject.set_data(picture, photo() + b"A. Photographer's video")
    writer.add_metadata({"/Author": "Ada Lovelace"})
    writer.xmp_metadata = b"<x>Ada Lovelace</x>"
    writer.add_annotation(0, Text(rect=(0, 0, 9, 9), text="Check", title_bar="Ada Lovelace"))
    if encrypted:
        writer.encrypt("", "owner", algorithm="RC4-128")
    writer.write(output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_pdf_leaves_without_its_metadata_and_looks_the_same(put, encrypted):
    import pypdfium2

    def pixels(data):
        return [page.render().to_pil().tobytes() for page in pypdfium2.PdfDocument(data)]

    data = signed_pdf(encrypted)
    [sent], [again] = (attach(put("a.pdf", data)).attachments for _ in range(2))
    for trace in (b"Lovelace", b"Photographer", b"Exif", b"Matplotlib", b"/Encrypt"):
        assert trace not in sent.data
    assert b"Check" in sent.data and sent.data == again.data and pixels(sent.data) == pixels(data)
    # As 0.1.0 filed its answers.
    assert content_of_part(sent) == ["application/pdf", hashlib.sha256(data).hexdigest()]


def test_a_pdf_whose_pages_link_to_each_other_stays_whole(put):
    from pypdf import PdfReader, PdfWriter
    from pypdf.generic import ArrayObject, DictionaryObject, NameObject

    writer = PdfWriter()
    pages = [writer.add_blank_page(99, 99) for _ in range(400)]
    for page, following in itertools.pairwise(pages):
        link = DictionaryObject({NameObject("/Dest"): ArrayObject([following.indirect_reference])})
        page[NameObject("/Annots")] = ArrayObject([link])
    writer.write(output := io.BytesIO())
    [sent] = attach(put("a.pdf", output.getvalue())).attachments
    read = PdfReader(io.BytesIO(sent.data), strict=True).pages
    assert len(read) == 400 and read[398]["/Annots"][0]["/Dest"][0] == read[399].indirect_reference


def test_a_pdf_in_the_users_own_message_loses_its_metadata_too(put, connect):
    import base64

    server, data = connect("anthropic"), signed_pdf()
    ask(Message.user(Attachment(data, "application/pdf", "a.pdf"), "Read"))
    [bare] = attach(put("a.pdf", data)).attachments
    assert base64.b64encode(bare.data).decode() in str(server.requests[-1].body) and bare.data != data


def test_a_recording_is_said_to_keep_its_metadata(put):
    assert "with any metadata" in attach(put("a.mp3", b"ID3 sound")).note


def test_a_notebook_goes_as_its_cells(put):
    outputs = [
        {"output_type": "stream", "text": ["4\n"]},
        {"output_type": "display_data", "data": {"image/png": "A" * 90_000, "text/plain": "<Figure>"}},
    ]
    file = put(
        "a.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": ["f()"], "outputs": outputs}]})
    )
    assert body(file) == '<cell type="code">\nf()\n</cell>\n<output>\n4\n[picture]\n</output>'
    assert "pictures were left out" in attach(file).note


COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.xlsx", lambda: workbook([[1]])[:-300], "is damaged"),
        ("a.docx", lambda: word("<w:p>"), "is damaged"),
        ("a.docx", lambda: b"", "is empty"),
        ("a.xlsx", lambda: COMPOUND + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
        ("a.xls", lambda: COMPOUND, "is in an old Office format"),
        ("a.docx", lambda: word(" " * documents.MOST_XML_BYTES), "unpacks to"),
        ("a.pdf", lambda: pdf("Hello")[:600], "is a damaged PDF"),
        ("a.pdf", (ROOT / "tests/context/encrypted.pdf").read_bytes, "is encrypted"),
        ("a.ipynb", lambda: '{"cells": [', "is a damaged notebook"),
        ("a.parquet", lambda: b"PAR1\0\0", "is a binary file"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(put, name, make, cause):
    with pytest.raises(InputError, match=f"{name} {cause}"):
        attach(put(name, make()))


def test_a_pdf_with_too_many_pages_is_refused(put, monkeypatch):
    monkeypatch.setattr(pdfs, "MOST_PAGES", 1)
    with pytest.raises(InputError, match=r"a\.pdf has 2 pages"):
        attach(put("a.pdf", pdf("One", "Two")))


@pytest.mark.parametrize(
    ("module", "name", "data"),
    [("openpyxl", "a.xlsx", workbook([])), ("markdownify", "a.html", "<p>")],
    ids=["xlsx", "html"],
)
def test_a_missing_extra_is_named(put, monkeypatch, module, name, data):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"{name} needs the `documents` extra"):
        attach(put(name, data))


def test_a_folder_or_a_glob_gives_its_files_in_order(put, tmp_path):
    for name in ("b.txt", "a/b.txt", "c [1].md", ".env", ".git/config", "~$lock.xlsx", "Thumbs.db"):
        put(f"in [2]/{name}", "text")
    put("in [2]/z.jpg", photo())
    folder = attach(tmp_path / "in [2]")
    assert folder.note.startswith(f"{tmp_path / 'in [2]'}: 4 files (a/b.txt, b.txt, c [1].md, z.jpg)")
    assert len(folder.attachments) == 1 and "in [2]" not in folder.text
    assert "2 files (a/b.txt, b.txt)" in attach(f"{tmp_path}/in [2]/**/*.txt").note
    assert body(tmp_path / "in [2]/c [1].md") == "text"
    with pytest.raises(InputError, match="No file was found"):
        attach(tmp_path / "*.csv")


def test_too_many_files_are_refused(put, tmp_path):
    files = [put(f"in/{number}.txt", "") for number in range(101)]
    with pytest.raises(InputError, match="more than 100 files"):
        attach(tmp_path / "in")
    with pytest.raises(InputError, match="more than 100 images or files"):
        describe(files, "files")


@pytest.mark.parametrize(
    "hold",
    [lambda f: [f], lambda f: {"a": ({f},)}, lambda f: {1: f}.values(), lambda f: SimpleNamespace(a=f)],
)
def test_a_path_goes_as_its_whole_contents_at_any_depth(put, hold):
    file = put("private folder/a.txt", "word " * 20_000)
    described = describe(hold(file), "x")
    assert file.read_text() in described.text and "private folder" not in described.text
    assert described.note.endswith("the contents of 1 file")


def test_a_path_in_a_container_that_is_no_plain_file_is_refused(put, tmp_path):
    for path in (tmp_path, tmp_path / "gone", put(".env", "hush")):
        with pytest.raises(InputError, match="make it a `str`"):
            describe({"setting": path}, "x")


def test_files_in_a_frame_are_named_and_that_is_said(put):
    frame = pd.DataFrame({"file": [put("private folder/a.txt", "text")], "image": [{"bytes": photo()}]})
    described = describe(frame, "df")
    assert "<file a.txt>,{'bytes': <image or document>}" in described.text
    assert "only named" in described.note


def test_a_stray_nul_does_not_make_text_binary(put):
    file = put("a.csv", "name,city\nAnn\0,Oslo\nBo,Lima")
    assert body(file) == "name,city\nAnn,Oslo\nBo,Lima" and "NUL" in attach(file).note
