"""A damaged file gives what can be read of it, or an error that names it."""

import functools
import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import nbprovider
from nbprovider import InputError, ReplayError
from nbprovider.context.files import attach
from nbprovider.context.pdfs import pdf_as_text
from nbprovider.notebook.page.above import cells_above
from nbprovider.notebook.page.history import notes_on, turns_on
from nbprovider.notebook.page.kept import KeptTurns
from nbprovider.notebook.page.marks import mark
from nbprovider.notebook.page.model import Page, PageUnknown
from nbprovider.notebook.page.runs import RunLog
from nbprovider.notebook.page.saved import saved_page
from nbprovider.notebook.page.sent import sent_page
from tests.fakes import Call, Say
from tests.released.session import PICTURE
from tests.support import documents
from tests.support.damage import damaged_bytes, damaged_json, fuzzing
from tests.support.shell import loaded_shell

TEXT = "Prix;Lieu\n£7;Zürich, 東京\n"
SHOWN = {"output_type": "display_data", "data": {"text/plain": ["Rain."], "text/html": "<p>Rain.</p>"}}
OUTPUTS = [
    {"output_type": "stream", "name": "stdout", "text": ["1\n"]},
    {"output_type": "display_data", "data": {"image/png": "cG5n", "text/plain": "<Figure>"}},
    {"output_type": "execute_result", "data": {"text/plain": {"start": "a", "omitted": 9, "end": "z"}}},
    {"output_type": "error", "ename": "KeyError", "evalue": "'x'"},
]
CELLS = [
    {"cell_type": "markdown", "id": "a", "source": ["# Weather"]},
    {"cell_type": "code", "id": "b", "source": "print(1)", "outputs": OUTPUTS},
    {
        "cell_type": "code",
        "id": "c",
        "source": ["%%llm -s Brief\n", "Weather in @city?"],
        "outputs": [SHOWN | {"metadata": mark("0" * 32, role)} for role in ("answer", "footer")],
    },
    {"cell_type": "code", "id": "d", "source": "%%llm\nAnd tomorrow?", "outputs": []},
]
SAMPLES = {
    "a.csv": lambda: TEXT.encode(),
    "utf-16.txt": lambda: TEXT.encode("utf-16"),
    "japanese.txt": lambda: "東京の天気は雨です。".encode("shift_jis") * 9,
    "a.html": lambda: b'<meta charset="latin-1"><table><tr><td colspan="2">a<ol start="3"><li><img alt="b">',
    "a.ipynb": lambda: json.dumps({"cells": CELLS}).encode(),
    "a.pdf": lambda: documents.pdf("Rain"),
    "a.jpg": documents.photo,
    **{
        f"a.{kind}": lambda kind=kind: documents.saved(Image.new("RGB", (9, 9), "red"), kind)
        for kind in ("png", "gif", "webp", "tiff", "bmp")
    },
    "a.docx": lambda: documents.word(documents.paragraph("Rain"), "Head"),
    "a.xlsx": lambda: documents.workbook([["a", 1.5], ["=B1", None]]),
    "a.pptx": lambda: documents.slides("Rain", "Notes"),
}


@functools.cache
def sample(name):
    return SAMPLES[name]()


def with_a_damaged_member(package, data):
    with zipfile.ZipFile(io.BytesIO(package)) as old, zipfile.ZipFile(output := io.BytesIO(), "w") as new:
        chosen = data.draw(st.sampled_from(old.namelist()))
        for name in old.namelist():
            new.writestr(name, data.draw(damaged_bytes(old.read(name))) if name == chosen else old.read(name))
    return output.getvalue()


def check_attaching(file):
    try:
        described = attach(file)
        texts = [pdf_as_text(found).text for found in described.attachments if not found.is_image]
    except InputError as error:
        assert file.name in error.cause and error.remedy
    else:
        assert described.text and described.note and all(texts)


@fuzzing(0.1)
@given(data=st.data())
@pytest.mark.parametrize("name", SAMPLES)
def test_an_attachment(tmp_path, name, data):
    is_member = name.endswith("x") and data.draw(st.booleans())
    damaged = (
        with_a_damaged_member(sample(name), data) if is_member else data.draw(damaged_bytes(sample(name)))
    )
    (file := tmp_path / name).write_bytes(damaged)
    check_attaching(file)


@fuzzing(0.5)
@given(notebook=damaged_json({"cells": CELLS}))
def test_a_notebook_as_a_page_and_as_an_attachment(tmp_path, notebook):
    (file := tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    check_attaching(file)
    request, runs = {"header": {"session": "s"}}, RunLog()
    runs.begin(request, CELLS[-1]["source"], "d")
    sent = {"nbprovider": {"client": "s", "version": 1, "above": notebook.get("cells")}}
    for read in (lambda: saved_page(file, runs), lambda: sent_page(request | {"metadata": sent}, runs)):
        try:
            page = read() or Page([], [], "front end")
            entries = turns_on(page.above, KeptTurns(), file)
            assert bool(notes_on(entries)) == bool(entries)
            assert cells_above(page, (), Unrun).text
        except (PageUnknown, InputError) as refusal:
            assert str(refusal)


class Unrun:
    cells = ()


def look_up() -> int:
    return 7


@pytest.fixture(params=[("", "*.json"), ("--each ['a']", "*.jsonl")], ids=["cell", "job"])
def replayed(request, connect, tmp_path):
    """Runs a cell whose answers are stored, and gives the files that hold them."""
    flags, pattern = request.param
    found = {"reasoning": "Hm.", "searches": ["rain"], "sources": [("https://a.test/", "Rain")]}
    connect("gemini", validate=False).queue(
        Say(calls=[Call("look_up")], **found), Say("Rain.", images=[PICTURE], **found)
    )
    nbprovider.replay(tmp_path)
    with loaded_shell(as_kernel=True) as shell:
        shell.user_ns.update(look_up=look_up, row="a")

        def run():
            shell.run_cell_magic("llm", f"{flags or '--once'} --tool web --tool look_up -o out", "@row")

        run()
        nbprovider.replay(tmp_path, offline=True)
        yield run, {file: file.read_text() for file in sorted(tmp_path.glob(pattern))}


@fuzzing(0.3)
@given(data=st.data())
def test_a_replay_folder(replayed, data):
    run, files = replayed
    file = data.draw(st.sampled_from(list(files)))
    records = files[file].splitlines() if file.suffix == ".jsonl" else [files[file]]
    damaged = data.draw(damaged_json([json.loads(record) for record in records]))
    file.write_text("".join(f"{json.dumps(record)}\n" for record in damaged))
    try:
        run()
    except ReplayError as error:
        assert error.remedy
    finally:
        file.write_text(files[file])
