"""`Chat(history=)`, messages as JSON, and the blocking stream."""

import io
import json
import threading

import pytest
from PIL import Image

import nbprovider
from nbprovider import Attachment, Chat, Client, Done, InputError, Message, TextDelta
from tests.fakes import Call, Say
from tests.released.session import PICTURE, stock
from tests.support.providers import eventually


def test_a_chat_goes_on_from_json_as_the_first_would(any_wire):
    any_wire.queue(Say(reasoning="Hmm.", calls=[Call("stock", {"item": "pears"})]), Say("Seven."))
    options = {"tools": [stock], "let": {"doc": "Dry. " * 400}}
    old = Chat(**options)
    old.ask("Any pears? @doc", attach=[Attachment(PICTURE, "image/png", "red.png")])
    new = Chat(history=nbprovider.messages_from_json(nbprovider.messages_to_json(old.history)), **options)
    assert new.history == old.history and "turns=1" in repr(new)
    for chat in (old, new):
        chat.ask("And @doc?")
    assert any_wire.requests[-1].blocks == any_wire.requests[-2].blocks


def test_a_photo_in_a_given_history_leaves_without_its_metadata(connect):
    server, photo, exif = connect(), io.BytesIO(), Image.Exif()
    exif[0x010E] = "HOME ADDRESS"
    Image.new("RGB", (8, 8)).save(photo, "JPEG", exif=exif)
    asked = Message.user(Attachment(photo.getvalue(), "image/jpeg", "a.jpg"), "What is it?")
    Chat(history=[asked, Message.assistant("Black.")]).ask("Sure?")
    ((_, sent),) = server.requests[0].attachments
    assert b"HOME ADDRESS" in photo.getvalue() and b"HOME ADDRESS" not in sent


@pytest.mark.parametrize("history", ["Hi", [{"role": "user", "content": "Hi"}], Message.user("Hi")])
def test_a_history_of_other_things_is_refused(history):
    with pytest.raises(InputError, match="list of Messages"):
        Chat(history=history)
    with pytest.raises(InputError, match="list of Messages"):
        nbprovider.messages_to_json(history)


@pytest.mark.parametrize(
    "document", [None, [], {"version": 2}, {"version": 1, "messages": [{"parts": []}]}, {"version": 1}]
)
def test_other_json_is_refused(document):
    with pytest.raises(InputError, match=r"newer format|damaged"):
        nbprovider.messages_from_json(json.dumps(document))


def test_the_blocking_stream_runs_tools_on_its_callers_thread(connect):
    def where() -> str:
        """Names the thread."""
        return threading.current_thread().name

    server, chat = connect(), Chat(tools=[where])
    server.queue(Say(calls=[Call("where")]), Say(pieces=["a", "b"]))
    *events, done = chat.stream_sync("Where?")
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == done.reply.text == "ab"
    assert server.requests[1].tool_results == ["MainThread"] and len(chat.history) == 4
    assert isinstance(list(Client().stream_sync("Hi"))[-1], Done)


def test_leaving_the_blocking_stream_stops_the_model_and_keeps_the_history(connect):
    server, chat = connect(), Chat()
    server.queue(Say(pieces=["a", "b"], stall_after=1))
    for _ in chat.stream_sync("Hi"):
        break
    assert eventually(lambda: not server.open_connections) and chat.history == []
    assert list(nbprovider.usage()["outcome"]) == ["stopped"]


@pytest.mark.parametrize("provider", ["anthropic", "gemini", "openai"])
def test_a_refusal_with_no_words_leaves_no_turn(connect, provider):
    server = connect(provider)
    server.queue(Say("", stop="refusal"), Say("Fine."), Say("Fine."))
    chat = Chat(system="Be brief.")
    refusal = chat.ask("Forbidden")
    assert (refusal.stop, chat.history) == ("refusal", [])
    for later in (chat, Chat(history=[Message.user("Forbidden"), refusal.message])):
        later.ask("Hello")
        assert server.requests[-1].turns == [("user", "Hello")]
