"""The tool loop, and recovery from turns that are cut off or empty."""

import asyncio
import contextlib
import threading

import pytest

from nbprovider import Chat, Client, Done, InputError, ToolFinished, ToolRunning, ask, errors
from nbprovider.engine.formats import content_of
from tests.fakes import Call, Fail, Say

CUT = Say(calls=[Call("note", {"text": "whole"}), Call("note", '{"text": "private wor')], stop="length")


@pytest.fixture
def note():
    def note(text: str) -> str:
        """Keep a note."""
        note.kept.append(text)
        note.thread = threading.current_thread()
        return "kept"

    note.kept = []
    return note


def test_tools_run_on_the_callers_thread_and_every_call_is_counted(any_wire, note):
    any_wire.queue(
        Say("On it.", calls=[Call("note", {"text": "a"}), Call("note", {"text": "b"})]), Say("Done it")
    )
    reply = ask("Note a and b", tools=[note])
    assert (reply.text, note.kept, note.thread) == ("Done it", ["a", "b"], threading.current_thread())
    assert reply.usage.output_tokens == sum(seen.usage["output"] for seen in any_wire.requests)


async def test_a_client_returns_calls_without_running_them(any_wire, note):
    any_wire.queue(Say(calls=[Call("note", {"text": "a"})]))
    reply = await Client().complete("Note a", tools=[note])
    assert (reply.stop, reply.tool_calls[0].arguments, note.kept) == ("tool_calls", {"text": "a"}, [])


async def test_the_events_of_a_tool_loop(connect):
    async def fail() -> None:
        raise OSError("disk is gone")

    server = connect()
    server.queue(Say(calls=[Call("fail")]), Say("Sorry"))
    chat = Chat(tools=[fail])
    events = [event async for event in chat.stream("Go")]
    assert [type(e) for e in events if isinstance(e, ToolRunning | ToolFinished | Done)] == [
        ToolRunning,
        ToolFinished,
        Done,
    ]
    assert "disk is gone" in server.requests[1].tool_results[0]
    assert [message.role for message in chat.history] == ["user", "assistant"] * 2


def test_malformed_arguments_are_repaired_in_the_history_too(connect, note):
    server = connect()
    server.queue(Say(calls=[Call("note", "{'text': 'a',}")]), Say("Done it"))
    ask("Note a", tools=[note])
    assert note.kept == ["a"]
    assert server.requests[1].json["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"text":"a"}'


@pytest.mark.parametrize("type", ["openai", "openrouter", "anthropic", "bedrock"])
def test_no_call_of_a_cut_response_runs(connect, note, type):
    server = connect(type)
    server.queue(CUT, CUT, Say(calls=[Call("note", {"text": "small"})]), CUT, CUT, CUT, Say("Done it"))
    reply = ask("Write it", tools=[note], max_tokens=4000)
    assert (reply.text, note.kept, server.rejections) == ("Done it", ["small"], [])
    assert "skeleton" in server.requests[1].prompt and "note" in server.requests[1].prompt
    assert all(b"private" not in seen.body and seen.limit == 4000 for seen in server.requests)
    assert reply.usage.input_tokens == sum(seen.usage["input"] for seen in server.requests)


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (CUT, errors.OutputTruncated),
        (Say(calls=[Call("note", {"text": "whole"})], stop="length"), errors.OutputTruncated),
        (Say(" "), errors.MalformedOutput),
    ],
)
def test_recovery_gives_up_after_three_retries(connect, note, step, error):
    server = connect()
    server.default = step
    chat = Chat(tools=[note])
    with pytest.raises(error):
        chat.ask("Write it")
    assert (len(server.requests), note.kept, chat.history) == (4, [], [])


def test_empty_and_cut_turns_have_separate_budgets(connect, note):
    connect().queue(*[Say(""), CUT] * 3, Say("At last"))
    assert ask("Write it", tools=[note]).text == "At last"


@pytest.mark.parametrize("stop", ["length", "refusal"])
def test_text_that_is_cut_short_or_refused_is_kept(connect, stop):
    server = connect()
    server.queue(Say("Part of it", stop=stop))
    reply = ask("hi")
    assert (reply.text, reply.stop, len(server.requests)) == ("Part of it", stop, 1)


@pytest.mark.parametrize(("options", "rounds"), [({}, 25), ({"max_rounds": 2}, 2)])
def test_after_the_last_round_the_model_answers_without_tools(any_wire, note, options, rounds):
    def keen(seen):
        if "tools" in seen.json or "toolConfig" in seen.json:
            return Say(reasoning="Hm.", calls=[Call("note", {"text": f"{len(note.kept)}"})])
        return Say("So far")

    any_wire.default = keen
    chat = Chat()
    reply = chat.ask("Loop", tools=[note], **options)
    assert (reply.text, len(note.kept), len(any_wire.requests)) == ("So far", rounds, rounds + 1)
    assert f"--max-rounds {rounds}" in reply.notes[-1]
    chat.ask("Continue")
    assert sum(len(message.tool_calls) for message in chat.history) == rounds


def test_a_model_that_calls_past_the_limit_runs_nothing_more_and_keeps_its_turn(connect, note):
    connect("openrouter", validate=False).default = lambda seen: Say(
        calls=[Call("note", {"text": f"{len(note.kept)}"})]
    )
    chat = Chat(tools=[note], max_rounds=2)
    assert (chat.ask("Loop").stop, len(note.kept)) == ("tool_calls", 2)
    assert sum(len(message.tool_calls) for message in chat.history) == 2
    with pytest.raises(errors.TooManyToolRounds):
        ask("Loop", tools=[note], max_rounds=2, type=int)


def test_a_tool_loop_is_finished_by_the_model_that_began_it(connect, note):
    first, spare = connect(name="a"), connect(name="b")
    connect.configure(fallback={"chain": ["b/small"]})
    first.queue(Say(calls=[Call("note", {"text": "a"})]), Fail(402))
    with pytest.raises(errors.QuotaExhausted):
        ask("Note a", tools=[note])
    assert spare.requests == []


def test_stop_inside_a_tool_leaves_a_valid_history(any_wire):
    def slow() -> None:
        raise KeyboardInterrupt

    chat = Chat(tools=[slow])
    any_wire.queue(Say("First"), Say(calls=[Call("slow")]))
    chat.ask("One")
    with pytest.raises(KeyboardInterrupt):
        chat.ask("Two")
    chat.ask("Three")
    assert [text for _, text in any_wire.requests[-1].turns] == ["One", "First", "Three"]


async def test_leaving_a_stream_early_changes_no_history(connect):
    connect().default = Say("one two three")
    chat = Chat()
    async with contextlib.aclosing(chat.stream("hi")) as events:
        await anext(events)
        await asyncio.sleep(0.1)
    assert chat.history == []


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (" \n", {}, "prompt is empty"),
        ([{"role": "user", "content": "hi"}], {}, "a string, a Message"),
        ("hi", {"max_token": 5}, "Did you mean `max_tokens`"),
        ("hi", {"max_tokens": 0}, "1 or more"),
        ("hi", {"temperature": float("nan")}, "a number"),
        ("hi", {"effort": "huge"}, "one of none"),
        ("hi", {"params": {"model": "other"}}, "without `model`"),
        ("hi", {"params": {"a": {1, 2}}}, "plain JSON"),
        ("hi", {"tools": [3]}, "not a tool"),
        ("hi", {"attach": "no-such-file.png"}, "no-such-file.png"),
    ],
)
def test_bad_input_is_refused_unsent(connect, prompt, options, message):
    server = connect()
    with pytest.raises(InputError, match=message):
        ask(prompt, **options)
    assert server.requests == []


def test_indented_code_with_no_fence_keeps_its_shape():
    assert content_of("    if a:\n        b()\n    c()\n", "code") == "if a:\n    b()\nc()"
