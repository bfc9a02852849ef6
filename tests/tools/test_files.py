import os
import re
from pathlib import Path

import pytest

import nbprovider
from nbprovider import redaction
from nbprovider.tools.files import MAX_FILE_BYTES
from tests.fakes import Call, Say
from tests.support.documents import pdf, photo, workbook
from tests.tools.calling import call, notices, run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    return work


def use(tool, **arguments):
    return run("files", call(tool, **arguments))[0]


def test_write_edit_read_and_every_earlier_version_is_kept(home):
    events = []
    use("write_file", path="src/a.py", content="x = 1\n")
    run("files", call("edit_file", path="src/a.py", old_text="1", new_text=r"'\1'"), events=events)
    assert use("read_file", path="src/a.py").text == "x = '\\1'\n"
    run("files", call("write_file", path="src/a.py", content=""), events=events)
    copies = [Path(notice.partition("kept in ")[2]) for notice in notices(events)]
    assert [copy.read_text() for copy in copies] == ["x = 1\n", "x = '\\1'\n"]
    assert all(copy.is_relative_to(home) for copy in copies)


def test_line_endings_are_kept(folder):
    (file := folder / "a.txt").write_bytes(b"a\r\nb\r\nc\r\nd\n")
    use("edit_file", path="a.txt", old_text="\nb\nc", new_text="\nx\ny")
    assert file.read_bytes() == b"a\r\nx\r\ny\r\nd\n"
    use("write_file", path="a.txt", content="1\n2\n")
    assert file.read_bytes() == b"1\r\n2\r\n"


@pytest.mark.parametrize(
    ("old", "expected"), [("z", "does not occur"), ("aa", "more than once"), ("", "invalid")]
)
def test_an_unclear_edit_changes_nothing(folder, old, expected):
    (folder / "a.txt").write_text("aaa")
    assert expected in use("edit_file", path="a.txt", old_text=old, new_text="b").text
    assert (folder / "a.txt").read_text() == "aaa"


@pytest.mark.parametrize(
    "path",
    [
        "../outside.txt",
        "{parent}/outside.txt",
        "out.txt",
        "up/outside.txt",
        ".env",
        ".git/config",
        "env",
        "own/config.toml",
    ],
)
def test_protected_files_are_neither_read_nor_changed(folder, monkeypatch, path):
    monkeypatch.setenv("NBPROVIDER_HOME", str(folder / "own"))
    protected = [folder / name for name in ("../outside.txt", ".env", ".git/config", "own/config.toml")]
    for file in protected:
        file.parent.mkdir(exist_ok=True)
        file.write_text("hush")
    for link, target in {"out.txt": "../outside.txt", "up": "..", "env": ".env"}.items():
        (folder / link).symlink_to(target)

    path = path.format(parent=folder.parent)
    results = [
        use("read_file", path=path),
        use("write_file", path=path, content="new"),
        use("edit_file", path=path, old_text="hush", new_text="new"),
    ]
    assert all(result.is_error and "hush" not in result.text for result in results)
    assert {file.read_text() for file in protected} == {"hush"}
    for pattern in (path, "**/*", "*/../../*"):
        assert "bytes" not in use("list_files", pattern=pattern).text
        assert "hush" not in use("search_files", text="hush", pattern=pattern).text


def test_a_working_folder_inside_a_dot_folder_works(folder, monkeypatch):
    (inner := folder / ".cache" / "project").mkdir(parents=True)
    monkeypatch.chdir(inner)
    assert not use("write_file", path=str(inner / "a.txt"), content="a").is_error


def test_unfit_files_give_clear_errors(folder):
    (folder / "binary").write_bytes(b"\xff\0")
    (folder / "huge").write_bytes(bytes(MAX_FILE_BYTES + 1))
    (folder / "locked").touch(0o444)
    for path, expected in {
        "binary": "binary file",
        "huge": "10 MiB",
        "gone": "not exist",
        ".": "regular",
    }.items():
        assert expected in use("read_file", path=path).text
    assert "read-only" in use("write_file", path="locked", content="a").text


def test_a_long_file_is_read_in_parts(folder):
    (folder / "long.txt").write_text(text := "0123456789" * 7000)
    first, _, hint = use("read_file", path="long.txt").text.partition("\n")
    rest = use("read_file", path="long.txt", offset=int(re.search(r"offset=(\d+)", hint)[1])).text
    assert first + rest == text


def test_stop_in_mid_write_leaves_the_old_file_whole(folder, monkeypatch):
    def stop_at_the_new_text(descriptor):
        if os.fstat(descriptor).st_size == len("newer"):
            raise KeyboardInterrupt

    (folder / "a.txt").write_text("old")
    monkeypatch.setattr(os, "fsync", stop_at_the_new_text)
    with pytest.raises(KeyboardInterrupt):
        use("write_file", path="a.txt", content="newer")
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"a.txt": "old"}


def test_a_mask_is_never_written_over_a_key(folder):
    redaction.remember("a-key-in-a-file")
    (file := folder / "a.py").write_text("key = 'a-key-in-a-file'\nn = 1\n")
    shown = use("read_file", path="a.py").text
    assert "destroy" in use("write_file", path="a.py", content=shown).text
    assert "destroy" in use("edit_file", path="a.py", old_text="n = 1", new_text=shown).text
    use("edit_file", path="a.py", old_text="n = 1", new_text="n = 2")
    assert file.read_text() == "key = 'a-key-in-a-file'\nn = 2\n"


@pytest.mark.parametrize("path", ["~/t.txt", "~ann/t.txt", "~"])
def test_a_home_path_is_refused(folder, path):
    assert use("write_file", path=path, content="x").is_error
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("before", [None, "another text", "the report"])
def test_a_replayed_write_finds_its_answers_whatever_the_file_holds(connect, folder, tmp_path, before):
    server, file = connect(), folder / "report.md"
    server.queue(Say(calls=[Call("write_file", {"path": "report.md", "content": "the report"})]), Say("Done"))
    nbprovider.replay(tmp_path / "replay")
    file.write_text("a draft")
    nbprovider.ask("Write the report", tools=["files"])
    file.unlink()
    if before:
        file.write_text(before)
    assert nbprovider.ask("Write the report", tools=["files"]).text == "Done"
    assert (len(server.requests), file.read_text()) == (2, "the report")


def test_reading_a_file_that_holds_a_key_is_said(folder):
    redaction.remember(key := "sk-canary-0123456789abcdefghij")
    (folder / "a.py").write_text(f"key = {key!r}")
    run("files", call("read_file", path="a.py"), events=(events := []))
    assert notices(events) == ["a.py: a key in it was sent as [masked]."]


@pytest.fixture
def inbox(folder):
    (folder / "in").mkdir()
    files = {"a.pdf": pdf("Cover", "Acme owes 12"), "b.xlsx": workbook([["ACME", 7]]), "c.jpg": photo()}
    files["d.csv"] = "Café,Acme".encode("cp1252")
    for name, data in files.items():
        (folder / "in" / name).write_bytes(data)
    return files


def test_documents_are_listed_searched_and_read(inbox):
    assert use("list_files", pattern="in/*.csv").text == "in/d.csv (9 bytes)"
    assert len(use("list_files").text.splitlines()) == 4
    assert use("search_files", text="acme", pattern="in").text.splitlines() == [
        "in/a.pdf:5: Acme owes 12",
        "in/b.xlsx:2: ACME,7",
        "in/d.csv:1: Café,Acme",
        "[1 file could not be read as text: in/c.jpg]",
    ]
    assert "[page 2]\nAcme owes 12" in use("read_file", path="in/a.pdf").text
    (image,) = use("read_file", path="in/c.jpg").attachments
    assert b"Photographer" not in image.data


def test_a_document_is_never_overwritten_with_its_text(inbox, folder):
    (folder / "in/e.ipynb").write_bytes(notebook := b'{"cells": []}')
    for name, data in (inbox | {"e.ipynb": notebook}).items():
        assert use("write_file", path=f"in/{name}", content="text").is_error
        assert (folder / "in" / name).read_bytes() == data


def test_a_search_is_bounded_and_cannot_find_a_key(folder):
    redaction.remember(key := "sk-canary-0123456789abcdefghij")
    (folder / "a.txt").write_text(f"{key}\n" + ("x" * 5_000 + "\n") * 300)
    assert use("search_files", text="sk-can").text == "No line matches."
    found = use("search_files", text="x").text
    assert len(found) < 20_000 and "may be more" in found
