"""Whose answer a stored one is, and that none is lost."""

import asyncio
import contextlib
import errno
import json
import sqlite3
import threading
from pathlib import Path

import pytest

import nbprovider
from nbprovider import Chat, Client, MalformedOutput, ask, replay
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import keep_active
from nbprovider.store import database
from tests.bulk.echo import echo, echoing, prompts
from tests.fakes import Call, Fail, Raw, Say
from tests.support.providers import KEY, eventually


def rows(items, **options):
    return nbprovider.map("@row", items, **options)


def naming(name):
    """A server whose responses name their model."""

    def respond(seen):
        message = {"role": "assistant", "content": f"{name(seen)}:{seen.prompt}"}
        body = {"model": name(seen), "choices": [{"message": message, "finish_reason": "stop"}]}
        return Raw(json.dumps(body).encode(), content_type="application/json")

    return respond


@pytest.mark.parametrize(
    ("raw", "text", "requests"),
    [
        (Say(calls=[Call("wipe")], stop="length"), "ok", 2),
        (Say("No.", calls=[Call("wipe")], stop="refusal"), "No.", 1),
        (Say("<think>Hm.</think>Yes"), "Yes", 1),
        (Say(" "), "ok", 2),
    ],
)
def test_a_stored_reply_meets_the_live_checks(connect, tmp_path, raw, text, requests):
    def wipe() -> None:
        raise AssertionError("an unfinished call ran")

    server = connect()
    replay(tmp_path)
    server.queue(raw)
    asyncio.run(Client().complete("hi", tools=[wipe]))
    assert (ask("hi", tools=[wipe]).text, len(server.requests)) == (text, requests)
    assert not any(seen.tool_results for seen in server.requests)


@pytest.mark.parametrize("options", [{"model": "a/small"}, {"fallback": False}])
def test_a_fallbacks_answer_serves_only_a_call_that_may_fall_back(connect, tmp_path, options):
    first, _ = connect(name="a"), connect(name="b")
    connect.configure(fallback={"chain": ["b/small"]})
    replay(tmp_path)
    first.queue(Fail(402))
    ask("hi")
    again = ask("hi")
    assert (again.model, again.replayed, "fallback" in again.notes[0]) == ("b/small", True, True)
    assert ask("hi", **options).model == "a/small"


def test_rows_of_a_servers_old_model_are_bought_again(connect):
    server = connect(validate=False)
    server.default = naming(lambda seen: "old")
    rows(["a", "a", "z"])
    server.default = naming(lambda seen: "new")
    with pytest.warns(match="new model.*2 rows"):
        assert rows(["a", "b", "a"]) == ["new:a", "new:b", "new:a"]
    assert rows(["z", "a"]) == ["new:z", "new:a"]
    assert prompts(server) == ["a", "a", "b", "z", "z"]


def test_a_router_is_not_taken_for_a_changed_model(connect):
    server = connect(validate=False)
    server.default = naming(lambda seen: f"model-{int(seen.prompt) % 3}")
    for size in (9, 10, 11):
        with pytest.warns(match="answered with 3 models"):
            rows(range(size))
    assert len(server.requests) == 11


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_routing_header_counts(connect, tmp_path, in_folder):
    server = connect()
    replay(tmp_path if in_folder else None)
    answers = []
    for target in ("red", "blue", "red"):
        connect.document["provider"][0]["headers"] = {"x-portkey-provider": target}
        connect.configure()
        server.default = Say(f"{target} {len(answers)}")
        answers.append(ask("hi").text if in_folder else rows(["hi"])[0])
    assert answers == ["red 0", "blue 1", "red 0"]


def test_a_colleagues_folder_is_not_copied_into_the_private_store(connect, tmp_path, become_a_reader):
    connect().queue(Say("theirs"), Say("mine"))
    replay(tmp_path)
    rows(["a"])
    become_a_reader()
    assert rows(["a"]) == ["theirs"]
    replay(None)
    assert rows(["a"]) == ["mine"]


def test_the_author_gets_a_new_model_and_a_reader_is_told(connect, tmp_path, become_a_reader):
    connect()
    replay(tmp_path)
    ask("one"), rows(["two"])
    connect.document["provider"][0]["model"] = "large"
    connect.configure()
    keep_active(load_config(), None)
    assert ask("one").model == "gateway/large"
    become_a_reader()
    with pytest.warns(match="stored answer of gateway/small, not of your gateway/large"):
        rows(["two"])


def test_reuse_is_said(connect, capsys):
    echoing(connect)
    rows(["a"])
    assert capsys.readouterr().err.count("reused from") == 0
    rows(["a", "b"])
    assert "1 of 2 rows reused" in capsys.readouterr().err


def test_masking_spares_the_identity_and_is_said(connect, tmp_path):
    server = connect(model=f"{KEY}-chat")
    server.default = Say(f"It is {KEY}")
    replay(tmp_path)
    ask("hi")
    again = ask("hi")
    assert (again.text, len(server.requests)) == ("It is [masked]", 1)
    assert "masked" in again.notes[0]


def test_the_turns_after_a_masked_answer_are_not_bought_again(connect, tmp_path):
    server = connect()
    server.queue(Say(f"It is {KEY}"))
    replay(tmp_path)
    for chat in (Chat(), Chat()):
        chat.ask("hi")
        chat.ask("And then?")
    assert len(server.requests) == 2


def test_stored_calls_that_failed_do_not_fail_a_typed_answer_for_ever(connect, tmp_path):
    server = connect()
    server.queue(*[Say(calls=[Call("absent")])] * 3, Say('{"value": 7}'))
    replay(tmp_path)
    with pytest.raises(MalformedOutput, match="same failing call"):
        ask("hi", type=int, tools="files")
    assert [ask("hi", type=int, tools="files").value for _ in range(2)] == [7, 7]
    assert len(server.requests) == 4


def test_a_folder_that_cannot_be_written_costs_no_answer(connect, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    server = echoing(connect)
    replay(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("nbprovider.store.folder.replace_file", full)
        opening = Path.open
        patch.setattr(
            Path, "open", lambda path, *how, **more: (full if "ab" in how else opening)(path, *how, **more)
        )
        first, second = ask("one"), ask("two")
        assert (first.text, "No space left" in first.notes[0], second.notes) == ("<one>", True, ())
        with pytest.warns(match="No space left") as said:
            assert rows(range(48)) == [f"<{n}>" for n in range(48)]
        assert len(said) == 1
    assert ask("one").replayed and len(server.requests) == 50
    assert len(list(tmp_path.iterdir())) == 1


def test_a_store_that_cannot_be_opened_costs_no_answer(connect, home):
    server = echoing(connect)
    (home / "answers.sqlite").mkdir()
    for _ in range(2):
        with pytest.warns(match="answers.sqlite cannot be used"):
            assert rows(["a", "b"]) == ["<a>", "<b>"]
    assert len(server.requests) == 2


def test_another_process_lock_holds_up_nothing(connect, monkeypatch):
    monkeypatch.setattr("nbprovider.store.disk.PATIENCE_SECONDS", 0.2)
    server = echoing(connect)
    rows(["a"])
    with contextlib.closing(sqlite3.connect(database.store_path(), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        meanwhile = []
        asker = threading.Thread(target=lambda: meanwhile.append(ask("unrelated").text))
        server.queue(lambda seen: asker.start() or echo(seen))
        with pytest.warns(match="locked"):
            assert rows(["a", "b", "c"]) == ["<a>", "<b>", "<c>"]
        asker.join()
        assert meanwhile == ["<unrelated>"]
        other.execute("COMMIT")
        assert eventually(lambda: other.execute("SELECT count(*) FROM answers").fetchall() == [(3,)])
    assert prompts(server) == ["a", "b", "c", "unrelated"]


def test_a_deleted_store_is_made_again(connect, home):
    server = echoing(connect)
    rows(["a"])
    database.writer.thread.finish()
    for file in home.glob("answers.sqlite*"):
        file.unlink()
    assert rows(["a"]) == rows(["a"]) == ["<a>"]
    assert len(server.requests) == 2


def test_an_answer_is_kept_when_the_socket_drops_after_its_end(any_wire, monkeypatch):
    from tests.fakes import server

    def without_the_goodbye(connection, say, frames, *_):
        for frame in frames:
            if b"[DONE]" not in frame and b"message_stop" not in frame:
                connection.send_chunk(frame)
        raise ConnectionAbortedError

    monkeypatch.setattr(server, "play", without_the_goodbye)
    reply = ask("hi")
    assert (reply.text, reply.usage.output_tokens > 0, len(any_wire.requests)) == ("ok", True, 1)
    assert rows(range(4)) == ["ok"] * 4
    assert len(any_wire.requests) == 5
