"""The replay folder."""

import json

import pytest

import nbprovider
from nbprovider import Chat, Client, ConfigError, ReplayError, ask, errors, replay
from nbprovider.commands.choices import use
from nbprovider.costs.budget import budget
from nbprovider.providers.loading import load_config
from nbprovider.providers.routes import keep_active
from tests.fakes import Call, Say
from tests.support.providers import KEY


@pytest.fixture
def folder(tmp_path):
    replay(tmp_path / "answers")
    return tmp_path / "answers"


def restart():
    keep_active(load_config(), None)


def test_a_chat_with_reasoning_and_tools_replays_whole(any_wire, folder):
    def count() -> int:
        runs.append(1)
        return 7

    def notebook():
        chat = Chat(system="Confidential system", tools=[count])
        replies = [chat.ask(f"Confidential {n}") for n in range(2)] + [
            chat.ask("Confidential", type=list[int])
        ]
        return chat, replies

    runs = []
    any_wire.queue(
        Say(reasoning="Hm.", calls=[Call("count")]), Say("7", "So."), Say("Two", "Hm."), Say("[1,]")
    )
    live_chat, live = notebook()
    chat, replayed = notebook()
    assert (len(any_wire.requests), runs) == (4, [1, 1])
    assert [(r.text, r.reasoning, r.value) for r in replayed] == [
        (r.text, r.reasoning, r.value) for r in live
    ]
    assert all(reply.replayed and reply.cost == 0 for reply in replayed)
    assert chat.history == live_chat.history
    assert not chat.ask("A new question").replayed
    stored = "".join(file.read_text() for file in folder.iterdir())
    assert "Confidential" not in stored and KEY not in stored and "127.0.0.1" not in stored


@pytest.mark.parametrize("model", [None, "gateway/small", "small"])
def test_a_reader_needs_no_settings_and_no_key(connect, folder, model):
    connect(effort="low").queue(Say("stored"))
    ask("hi", model=model)
    connect.path.unlink()
    restart()
    assert (ask("hi", model=model).text, ask("hi", model=model).model) == ("stored", "gateway/small")
    with pytest.raises(ConfigError):
        ask("something new", model=model)


def test_the_folder_never_decides_where_a_prompt_goes(connect, folder, become_a_reader):
    author, reader = connect(name="a"), connect(name="b")
    ask("hi")
    become_a_reader()
    connect.configure(default_provider="b")
    assert "stored answer of a/small, not of your b/small" in ask("hi").notes[0]
    assert (ask("hi").model, ask("new").model, ask("hi").model) == ("a/small", "b/small", "a/small")
    use("b")
    assert ask("hi").model == "b/small"
    assert (len(author.requests), len(reader.requests)) == (1, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"system": "x"},
        {"temperature": 0},
        {"max_tokens": 9},
        {"effort": "low"},
        {"model": "large"},
        {"fresh": True},
    ],
)
def test_any_change_goes_live(connect, folder, change):
    connect()
    ask("hi")
    assert not ask("hi", **change).replayed


def test_a_changed_saved_setting_goes_live(connect, folder):
    connect()
    ask("hi")
    connect.document["provider"][0]["effort"] = "high"
    connect.configure()
    assert not ask("hi").replayed


def test_a_budget_changes_no_lookup_and_its_cut_answers_are_not_kept(connect, folder):
    server = connect(prices={"*": {"input": 1, "output": 1000}})
    budget.set(1)
    server.queue(Say("whole"), Say("cut", stop="length"))
    ask("one"), ask("two")
    assert server.requests[0].limit is not None
    budget.set(None)
    assert (ask("one").replayed, ask("two").replayed) == (True, False)


async def test_a_failed_reply_is_never_kept(connect, folder):
    server = connect()
    server.queue(Say("one two three", drop_after=1))
    server.default = Say("no JSON")
    with pytest.raises(errors.BrokenStream):
        await Client().complete("hi")
    with pytest.raises(errors.MalformedOutput):
        ask("hi", type=int)
    assert not folder.exists()


def test_offline_a_miss_is_an_error(connect, folder):
    server = connect()
    ask("hi")
    replay(folder, offline=True)
    assert ask("hi").replayed
    with pytest.raises(ReplayError, match="No answer is stored"):
        ask("new")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:50], "is damaged"),
        (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> main\n", "merge conflict"),
        (lambda text: text.replace('"text": "stored"', '"text": 5'), "is damaged"),
        (lambda text: json.dumps({"version": 1, "answers": [7]}), "is damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer format"),
    ],
)
def test_a_damaged_file_is_named_and_costs_nothing(connect, folder, damage, message):
    server = connect()
    server.default = Say("stored")
    ask("hi")
    (file,) = folder.iterdir()
    file.write_text(damage(file.read_text()))
    with pytest.raises(ReplayError, match=f"{file.name}.*{message}"):
        ask("hi")
    assert len(server.requests) == 1
    ask("hi", fresh=True)
    assert ask("hi").replayed


def test_a_file_that_windows_saved_again_still_replays(connect, folder):
    connect()
    ask("hi")
    (file,) = folder.iterdir()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert ask("hi").replayed


def test_the_private_store_never_overwrites_or_completes_a_folder(connect, folder, tmp_path):
    connect().queue(Say("shared"), Say("private"))
    assert nbprovider.map("@row", ["a"]) == ["shared"]
    replay(None)
    assert nbprovider.map("@row", ["a"], fresh=True) == ["private"]
    replay(folder)
    assert nbprovider.map("@row", ["a"]) == ["shared"]
    assert "shared" in next(folder.iterdir()).read_text()
    (empty := tmp_path / "empty").mkdir()
    replay(empty, offline=True)
    with pytest.raises(ReplayError):
        nbprovider.map("@row", ["a"])
    assert list(empty.iterdir()) == []
