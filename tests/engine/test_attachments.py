"""Files and large values, through every way in."""

import hashlib
import io
import json
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image
from pydantic import BaseModel, field_validator

import nbprovider
from nbprovider import Attachment, Chat, Client, InputError, Message, ask
from nbprovider.context.values import describe
from nbprovider.errors import MalformedOutput, RequestRejected
from nbprovider.notebook.cell_options import parse_cell_options
from nbprovider.request import Request
from nbprovider.store.records import message_from_json, message_to_json, request_key
from tests.fakes import Call, Fail, Say
from tests.support.documents import pdf, photo, saved

AS_TEXT = "a.pdf: PDF sent as text, without its pictures"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "a.pdf").write_bytes(pdf("Acme owes 12"))
    (inbox / "b.jpg").write_bytes(photo())
    monkeypatch.chdir(inbox)
    return inbox


def test_no_way_in_sends_a_photos_metadata(any_wire, folder):
    def camera():
        return folder / "b.jpg"

    given = Attachment(photo(), "image/jpeg", "b")
    any_wire.queue(Say(calls=[Call("camera")]))
    ask("Look", tools=[camera])
    ask("Look", attach="*.jpg")
    ask("Look", attach=given)
    ask("Look at @x", let={"x": [folder / "b.jpg"]})
    ask([Message.user("Look", given), Message.assistant("Yes"), Message.user("And?")])
    nbprovider.map("Look at @row", [{"image": {"bytes": photo()}}])
    sent = [data for seen in any_wire.requests for _, data in seen.attachments]
    assert [Image.open(io.BytesIO(data)).size for data in sent] == [(20, 40)] * 6
    assert not any(b"Exif" in data for data in sent)


@pytest.mark.parametrize(
    ("data", "media_type"),
    [(photo(), "image/jpeg"), (saved(Image.new("L", (9, 5000)), "PNG"), "image/png")],
    ids=["photo", "long"],
)
def test_an_image_is_filed_under_the_bytes_that_the_first_release_sent(data, media_type):
    message = Message.user(*describe(data, "x").attachments, "Look")
    as_given = Request((Message.user(Attachment(data, media_type, "x"), "Look"),))
    assert hashlib.sha256(message.attachments[0].data).digest() != hashlib.sha256(data).digest()
    for kept in (message, message_from_json(json.loads(json.dumps(message_to_json(message))))):
        assert request_key(replace(as_given, messages=(kept,))) == request_key(as_given)


async def test_a_model_that_takes_no_pdf_gets_its_text_and_another_gets_the_file(connect):
    local, hosted = connect("ollama"), connect("anthropic")
    chat = Chat()
    assert AS_TEXT in (await chat.send("Total?", attach="a.pdf")).notes
    assert "Acme owes 12" in local.requests[0].prompt and not local.requests[0].attachments
    assert not (await chat.send("And you?", model="anthropic")).notes
    assert [kind for kind, _ in hosted.requests[0].attachments] == ["application/pdf"]
    assert AS_TEXT in (await Client().dry_run("Total?", attach="a.pdf")).notes


def test_a_pdf_from_a_tool_goes_as_text_too(connect, folder):
    server = connect("ollama")
    server.queue(Say(calls=[Call("lambda")]))
    assert AS_TEXT in ask("Total?", tools=[lambda: folder / "a.pdf"]).notes
    assert "Acme owes 12" in server.requests[1].tool_results[0]


def test_pages_with_no_text_are_said_and_a_scan_is_refused(connect, folder):
    server = connect("ollama")
    (folder / "a.pdf").write_bytes(pdf("Cover", ""))
    assert "no text was found on 1 of its 2 pages" in ask("Total?", attach="a.pdf").notes[0]
    (folder / "a.pdf").write_bytes(pdf(""))
    with pytest.raises(InputError, match=r"a\.pdf holds no text"):
        ask("Total?", attach="a.pdf")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "refusal", [Fail(400, "invalid message format"), Fail(501, "Unknown part type: file")]
)
def test_a_host_that_refuses_a_pdf_gets_its_text(connect, refusal):
    server = connect()
    server.default = lambda seen: refusal if seen.attachments else Say("12")
    assert ask("Total?", attach="a.pdf").notes == (AS_TEXT,)
    assert "Acme owes 12" in server.requests[1].prompt


def test_a_refusal_that_is_not_about_the_pdf_stands(connect):
    server = connect()
    server.default = Fail(400, "top_p is too high")
    with pytest.raises(RequestRejected, match="top_p"):
        ask("Total?", attach="a.pdf")
    assert len(server.requests) == 4


@pytest.mark.parametrize("given", [lambda folder: folder, lambda folder: sorted(folder.iterdir())])
def test_each_file_is_a_row_under_its_path(connect, folder, given):
    server = connect()
    server.default = lambda seen: Say(seen.attachments[0][0] if seen.attachments else seen.prompt)
    (folder / "c.csv").write_bytes("Café".encode("cp1252"))
    (folder / "d.xlsx").write_bytes(b"PK\3\4\0\0")
    with pytest.warns() as warned:
        answers = nbprovider.map("@row", given(folder))
    assert list(answers.index) == sorted(folder.iterdir())
    assert list(answers[:3]) == ["application/pdf", "image/jpeg", '<file name="c.csv">\nCafé\n</file>']
    assert pd.isna(answers[folder / "d.xlsx"]) and "d.xlsx is damaged" in str(nbprovider.failed_rows())
    assert any("In 1 row: read as windows-1252" in str(warning.message) for warning in warned)


def test_the_names_of_files_are_not_taken_for_the_files(connect):
    server = connect()
    with pytest.raises(InputError, match=r"Path\(name\)"):
        nbprovider.map("Total of @row?", ["a.pdf", "b.jpg"])
    assert not server.requests


def test_whole_reaches_prompts_system_prompts_and_rows(connect):
    server, long = connect(), list(range(20_000))
    ask("@x", let={"x": long}, whole=True)
    ask("Sum", system="@x", let={"x": long}, whole=True)
    nbprovider.map("@row", [long], whole=True)
    nbprovider.map("@row @x", [1], let={"x": long}, whole=True)
    ask("@x", let={"x": long})
    assert [b"19999" in seen.body for seen in server.requests] == [True] * 4 + [False]
    assert parse_cell_options("--whole").keywords == {"whole": True}


def test_a_validators_words_reach_the_model_and_the_user(connect):
    class City(BaseModel):
        name: str

        @field_validator("name")
        @classmethod
        def loud(cls, name):
            raise ValueError("write it in capitals")

    def visit(city: City): ...

    server = connect()
    server.queue(Say(calls=[Call("visit", {"city": {"name": "Oslo"}})]))
    server.default = Say('{"name": "Oslo"}')
    with pytest.raises(MalformedOutput, match="write it in capitals"):
        ask("Go", tools=[visit], type=City)
    assert "write it in capitals" in server.requests[1].tool_results[0]
    assert "write it in capitals" in server.requests[-1].prompt


def test_a_bare_word_is_a_string_and_only_near_options_are_offered():
    assert parse_cell_options("--param service_tier=flex").keywords["params"] == [("service_tier", "flex")]
    for slip in ("store=True", "stop=[END]", "top_p=.9"):
        with pytest.raises(InputError, match="KEY=JSON"):
            parse_cell_options(f"--param {slip}")
    for typed, remedy in {
        "--web": "%llm help",
        "--match": "--batch|%llm help",
        "--temp": "--temperature",
    }.items():
        with pytest.raises(InputError, match=remedy):
            parse_cell_options(typed)
