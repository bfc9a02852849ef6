"""A bulk run in a replay folder."""

import json
from typing import Literal

import pytest

from nbprovider import ReplayError, failed_rows, map, replay
from nbprovider.store.answers import clear_answers
from tests.bulk.echo import PRICES, echo, echoing, prompts
from tests.fakes import Call, Fail, Say

ROWS = ["a", "b", "c"]
ANSWERS = ["<a>", "<b>", "<c>"]


@pytest.fixture
def server(connect):
    return echoing(connect, prices=PRICES)


@pytest.fixture
def folder(tmp_path):
    replay(tmp_path / "answers")
    return tmp_path / "answers"


@pytest.fixture
def file(server, folder):
    map("@row", ROWS)
    clear_answers()
    server.requests.clear()
    (file,) = folder.iterdir()
    return file


def test_a_job_is_one_sorted_file_and_a_change_is_one_line(server, folder):
    map("secret @row", range(300))
    (file,) = folder.iterdir()
    lines = file.read_text().splitlines()
    assert (len(lines), lines) == (300, sorted(lines))
    reply = json.loads(lines[0])["reply"]
    assert reply["cost"] > 0 and reply["bought_at"].startswith("20") and reply["served_model"] == "small"

    written = file.stat().st_mtime_ns
    map("secret @n", [{"n": n} for n in range(300)])
    assert (file.stat().st_mtime_ns, len(server.requests)) == (written, 300)

    server.default = Say("new")
    map("secret @row", [7], fresh=True)
    changed = set(file.read_text().splitlines()) ^ set(lines)
    assert sorted(json.loads(line)["reply"]["parts"][0]["text"] for line in changed) == ["<secret 7>", "new"]
    assert list(folder.iterdir()) == [file]


@pytest.mark.filterwarnings("ignore:.*rows? failed")
@pytest.mark.parametrize("offline", [False, True])
def test_a_reader_gets_the_same_column_and_the_same_failures(server, folder, monkeypatch, offline):
    bad = {"1": Say("No.", stop="refusal"), "2": Fail(400, "Filtered."), "3": Say('{"val', stop="length")}
    bad["4"] = Fail(400, f"Nothing at {server.url}.")
    server.default = lambda seen: bad.get(seen.prompt[0]) or Say('{"value": "bug"}')
    column = map("@row", [0, 1, 2, 3, 4, 1], type=Literal["bug"])
    reasons = failed_rows()
    assert "127.0.0.1" not in next(folder.iterdir()).read_text()
    clear_answers()
    server.requests.clear()
    monkeypatch.delenv("FAKE_KEY")
    replay(folder, offline=offline)
    assert map("@row", [0, 1, 2, 3, 4, 1], type=Literal["bug"]) == column == ["bug", *[None] * 5]
    assert failed_rows()[:3] == reasons[:3]
    assert not server.requests


def test_the_author_asks_a_failed_row_again_and_the_answer_replaces_it(server, folder):
    server.default = lambda seen: Fail(400, "Filtered.") if seen.prompt == "b" else echo(seen)
    for _ in range(2):
        with pytest.warns(match="1 row failed"):
            map("@row", ROWS)
        (file,) = folder.iterdir()
        assert file.read_text().count("Filtered.") == 1
    server.default = echo
    assert map("@row", ROWS) == ANSWERS
    assert "Filtered." not in file.read_text()


def test_a_row_that_failed_after_a_tool_and_was_then_answered_is_answered_for_a_reader(server, folder):
    def stock() -> int:
        return 7

    server.queue(Say(calls=[Call("stock")]), Fail(400, "Filtered."), Say("Seven"))
    with pytest.warns(match="1 row failed"):
        map("@row", ["a"], tools=[stock])
    assert map("@row", ["a"], tools=[stock]) == ["Seven"]
    replay(folder, offline=True)
    assert map("@row", ["a"], tools=[stock]) == ["Seven"]
    assert "failure" not in next(folder.iterdir()).read_text()


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: data + b"\n\n" + data,
        lambda data: data + data[:70],
    ],
    ids=["windows", "no last newline", "both sides kept", "torn by a crash"],
)
def test_a_file_as_it_is_really_saved_still_replays_and_grows(server, file, save):
    file.write_bytes(save(file.read_bytes()))
    for _ in range(2):
        assert map("@row", [*ROWS, "d"]) == [*ANSWERS, "<d>"]
        clear_answers()
    assert (prompts(server), len(file.read_bytes().splitlines())) == (["d"], 4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n>>>>>>> theirs\n", "merge conflict"),
        (lambda text: text.replace('"stop": "end"', '"stop": 7'), "is damaged"),
        (lambda text: text.replace('"stop":', '"stop'), "is damaged"),
        (lambda text: "[]\n" + text, "is damaged"),
    ],
)
def test_a_damaged_file_is_named_and_fresh_mends_it(server, file, damage, message):
    file.write_text(damage(file.read_text()))
    with pytest.raises(ReplayError, match=f"{file.name}.*{message}"):
        map("@row", ROWS)
    assert not server.requests
    assert map("@row", ROWS, fresh=True) == map("@row", ROWS) == ANSWERS
    assert (prompts(server), len(file.read_text().splitlines())) == (ROWS, 3)


def test_a_newer_file_is_left_alone(server, file):
    file.write_text(newer := file.read_text().replace('"version": 2', '"version": 9'))
    with pytest.raises(ReplayError, match="newer format"):
        map("@row", ROWS)
    with pytest.warns(match="newer format"):
        map("@row", ROWS, fresh=True)
    assert file.read_text() == newer


def test_a_row_that_was_refused_after_a_tool_is_asked_again(server, folder):
    server.queue(Say(calls=[Call("list_files")]), Say("No.", stop="refusal"), Say("Seven"))
    with pytest.warns(match="1 row failed"):
        map("@row", ["a"], tools="files")
    assert map("@row", ["a"], tools="files") == ["Seven"]
