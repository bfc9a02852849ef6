"""Hosts as they really behave, met through the public names."""

import asyncio
import json
from enum import Enum
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import nbprovider
from nbprovider import Chat, Client, ask, errors
from nbprovider.messages import Attachment, Message
from tests.fakes import Call, Fail, Raw, Say
from tests.notebooks.sound_model import provider
from tests.support.providers import EVERY_WIRE

pytestmark = pytest.mark.usefixtures("no_waiting")
TWELVE = '{"value": 12}'


def stock(item: str) -> int:
    """How many are in stock."""
    return 12


# Unfinished answers


def test_an_incomplete_answer_is_said_and_never_stored_or_typed(any_wire, tmp_path):
    nbprovider.replay(tmp_path)
    any_wire.default = Say("12", stop="incomplete")
    first, again = ask("Total?"), ask("Total?")
    assert (first.text, first.stop, again.replayed) == ("12", "incomplete", False)
    assert "the provider ended it with" in first.notes[0]
    assert not any(asyncio.run(Client().complete("Total?")).replayed for _ in range(2))
    with pytest.raises(errors.MalformedOutput, match="incomplete: the provider ended it with"):
        ask("Total?", type=int)


def test_the_calls_of_an_incomplete_answer_never_run(any_wire):
    any_wire.queue(Say("Checking.", calls=[Call("stock", {"item": "a"})], stop="incomplete"))
    reply = ask("Stock?", tools=[stock])
    assert (reply.stop, reply.tool_calls, len(any_wire.requests)) == ("incomplete", [], 1)


def test_an_incomplete_row_fails_and_is_asked_again_next_time(connect):
    server = connect()
    server.default = lambda seen: Say("12", stop="incomplete" if "pear" in seen.prompt else None)
    assert nbprovider.map("Count @row", ["fig", "pear"]) == ["12", None]
    server.default = Say("13")
    assert nbprovider.map("Count @row", ["fig", "pear"]) == ["12", "13"]


def test_a_local_server_that_calls_a_cut_answer_completed(connect):
    response = {"output": [{"type": "message", "content": [{"text": "12"}]}], "usage": {"output_tokens": 16}}
    connect(transport="responses").default = Raw(json.dumps(response | {"status": "completed"}).encode())
    assert [ask("Total?", max_tokens=limit).stop for limit in (16, 17)] == ["length", "end"]


def test_a_paused_turn_is_resumed_and_joined(connect):
    server = connect("anthropic")
    usage = {"input": 10, "output": 5}
    server.queue(
        Say("I'll look. ", reasoning="Hm.", stop="paused", usage=usage), Say("It is 12.", usage=usage)
    )
    chat = Chat()
    reply = chat.ask("Total?")
    assert (reply.text, reply.stop, reply.notes, reply.usage.output_tokens) == (
        "I'll look. It is 12.",
        "end",
        (),
        10,
    )
    assert server.requests[1].turns == [("user", "Total?"), ("assistant", "I'll look. ")]
    chat.ask("Sure?")
    assert len(chat.history) == 4 and server.rejections == []


def test_a_turn_that_pauses_for_ever_is_incomplete(connect):
    server = connect("anthropic")
    server.default = Say("Looking.", stop="paused")
    assert (ask("Total?").stop, len(server.requests)) == ("incomplete", 6)


@pytest.mark.parametrize(
    ("wire", "beat"),
    [
        ("chat_completions", b": keep-alive\n\n"),
        ("chat_completions", b'data: {"choices": [{"delta": {"content": ""}}]}\n\n'),
        ("chat_completions", b" \n"),
        ("anthropic_messages", b'event: ping\ndata: {"type": "ping"}\n\n'),
        ("responses", b'data: {"type": "keepalive"}\n\n'),
    ],
)
def test_keep_alives_do_not_hold_off_the_timeout(connect, wire, beat):
    connect(transport=wire, timeout=0.3).default = Raw([beat] * 600, gap=0.05)
    with pytest.raises(errors.TimedOut):
        ask("hi")


def test_a_slow_answer_outlasts_the_timeout(connect):
    connect(timeout=1).default = Say("a " * 12, gap=0.15)
    assert ask("hi").text == "a " * 12


# Schemas


@pytest.mark.parametrize("type", ["ollama", "openai_compatible", "groq", "lmstudio", "openai", "anthropic"])
def test_a_tool_runs_before_a_typed_answer(connect, type):
    server = connect(type)
    server.queue(Say(calls=[Call("stock", {"item": "a"})]), Say(TWELVE))
    assert ask("Stock?", tools=[stock], type=int).value == 12
    assert (server.requests[1].tool_results, server.rejections) == (["12"], [])


@pytest.mark.parametrize("type", ["ollama", "openai_compatible"])
@pytest.mark.parametrize("pattern", ["[0-9]{4}", r"^\d{4}$", r"^\w\d+$"])
def test_a_pattern_is_checked_here(connect, type, pattern):
    server = connect(type)
    server.queue(Say('{"value": "long ago"}'))
    server.default = Say('{"value": "1969"}')
    assert ask("Year?", type=Annotated[str, Field(pattern=pattern)]).value == "1969"
    assert server.requests[0].has_schema and server.rejections == []


def test_an_answer_that_the_server_filed_as_reasoning(connect):
    server = connect("lmstudio")
    server.queue(Say(reasoning=f"Perhaps {TWELVE}?"), Say(reasoning='{"value": 13}'))
    assert (ask("Total?", type=int).value, len(server.requests)) == (13, 2)


def test_ollama_is_shown_the_choices_of_an_enum(connect):
    class Size(Enum):
        SMALL = "small"
        LARGE = "large"

    class Order(BaseModel):
        size: Size

    def place(order: Order) -> None:
        """Place it."""

    server = connect("ollama")
    ask("Order.", tools=[place])
    order = server.requests[0].json["tools"][0]["function"]["parameters"]["properties"]["order"]
    assert order["properties"]["size"]["enum"] == ["small", "large"]


# What we add unasked


def refusing(server, is_refused, words="Nope.", status=400):
    server.default = lambda seen: Fail(status, words) if is_refused(seen) else Say(TWELVE)


SCHEMA_FIELDS = (b'"json_schema"', b'"format"', b"responseJsonSchema")


def has_schema(seen):
    return any(field in seen.body for field in SCHEMA_FIELDS)


@pytest.mark.parametrize("wire", EVERY_WIRE)
@pytest.mark.parametrize(("status", "words"), [(400, "Nope."), (500, "json_schema is unknown")])
def test_a_refused_schema_gives_way_for_that_schema_only(connect, wire, status, words):
    server = connect(**EVERY_WIRE[wire])
    refusing(server, lambda seen: has_schema(seen) and b"integer" in seen.body, words, status)
    first = ask("Total?", type=int)
    assert first.value == 12 and "refused this schema" in first.notes[0]
    ask("Total?", type=int)
    ask("Total?", type=float)
    assert [has_schema(seen) for seen in server.requests] == [True, False, False, True]


@pytest.mark.parametrize("words", ["Nope.", "Unknown field: {}"])
@pytest.mark.parametrize(
    ("wire", "field"),
    [
        ("chat_completions", "prompt_cache_key"),
        ("chat_completions", "stream_options"),
        ("responses", "prompt_cache_key"),
        ("responses", "strict"),
        ("anthropic_messages", "cache_control"),
    ],
)
def test_an_optional_field_gives_way(connect, wire, field, words):
    server = connect(transport=wire, validate=False)
    refusing(server, lambda seen: field.encode() in seen.body, words.format(field))
    assert [ask("hi", tools=[stock]).text for _ in range(2)] == [TWELVE] * 2
    assert [seen.stream for seen in server.requests] == [True] * 3


@pytest.mark.parametrize("words", ["Nope.", "Streaming is not supported."])
def test_a_host_that_does_not_stream_is_asked_whole(any_wire, words):
    refusing(any_wire, lambda seen: seen.stream, words)
    assert "the host refused to stream" in ask("hi").notes
    sent = len(any_wire.requests)
    assert ask("hi").text == TWELVE and len(any_wire.requests) == sent + 1


def test_a_refusal_that_nothing_cures_teaches_nothing(connect):
    server = connect()
    refusing(server, lambda seen: seen.prompt == "bad")
    with pytest.raises(errors.RequestRejected, match="Nope"):
        ask("bad")
    ask("good")
    assert len(server.requests) == 4 and server.requests[-1].json.keys() == server.requests[0].json.keys()
    with pytest.raises(errors.RequestRejected):
        ask("bad")
    assert len(server.requests) == 5


@pytest.mark.parametrize("words", ["top_k is out of range", "It was flagged by our content policy."])
def test_what_the_user_chose_never_gives_way(connect, words):
    server = connect()
    refusing(server, lambda seen: True, words)
    with pytest.raises(errors.RequestRejected):
        ask("hi", params={"top_k": -1})
    assert len(server.requests) == 1


def test_a_model_without_a_system_role_reads_it_in_the_first_message(connect):
    server = connect()
    refusing(server, lambda seen: seen.system, "Only user and assistant roles are supported!", 500)
    assert "no system role" in ask("hi", system="Be brief.").notes[0]
    assert server.requests[-1].turns == [("user", "Be brief.\n\nhi")]


def test_several_choices_are_refused_unsent(any_wire):
    with pytest.raises(errors.InputError, match="several answers"):
        ask("hi", params={"n": 2})
    assert any_wire.requests == []


# Tool calls


def test_the_same_invalid_call_is_bought_three_times_at_most(any_wire):
    any_wire.default = lambda seen: (
        Say(calls=[Call("stock", {"thing": 1})]) if seen.tool_names else Say("No.")
    )
    reply = ask("Stock?", tools=[stock])
    assert (reply.text, len(any_wire.requests)) == ("No.", 4) and "same failing call" in reply.notes[-1]
    with pytest.raises(errors.MalformedOutput, match="same failing call"):
        ask("Stock?", tools=[stock], type=int)


@pytest.mark.parametrize(
    "slip",
    [
        Fail(400, "Failed to call a function.", "tool_use_failed"),
        Say(reasoning="Let me see.", error_after=(2, "tool_use_failed")),
    ],
)
def test_a_call_that_the_host_threw_away_is_asked_for_again(connect, slip):
    server = connect("groq")
    server.queue(slip, Say(calls=[Call("stock", {"item": "a"})]), Say("12"))
    assert ask("Stock?", tools=[stock]).text == "12"
    assert "could not be read" in server.requests[1].prompt
    server.default = slip
    with pytest.raises(errors.GenerationFailed):
        ask("Stock?", tools=[stock])
    assert len(server.requests) == 7


# Vendors' own rules


@pytest.mark.parametrize("block", [{"type": "mistral"}, {"type": "gemini", "transport": "chat_completions"}])
def test_a_pdf_goes_in_the_part_that_the_host_reads(connect, block):
    server = connect(**block)
    ask([Message.user("Sum it up.", Attachment(b"%PDF-1.4", "application/pdf", "a.pdf"))])
    assert (server.requests[0].attachments, server.rejections) == ([("application/pdf", b"%PDF-1.4")], [])


def test_deepseek_gets_every_earlier_reasoning_back_while_tools_are_offered(connect):
    server = connect("deepseek")
    server.queue(Say("Hello.", reasoning="A greeting."))
    chat = Chat(tools=[stock], temperature=0)
    assert "temperature" in chat.ask("hi").notes[0]
    chat.ask("Stock?")
    assert server.requests[1].json["messages"][1]["reasoning_content"] == "A greeting."


@pytest.mark.parametrize("model", ["claude-opus-4-7", "claude-opus-4-8", "claude-sonnet-5"])
def test_bedrock_gets_no_schema_that_it_would_refuse(connect, model):
    server = connect("bedrock", model=f"global.anthropic.{model}")
    server.queue(Say(TWELVE))
    assert (ask("Total?", type=int).value, server.rejections) == (12, [])


def test_chatgpt_gets_one_session_for_each_conversation(home):
    with provider(home, "chatgpt") as server:
        first, second = Chat(name="a", model="chatgpt"), Chat(name="b", model="chatgpt")
        for chat in (first, first, second):
            chat.ask("hi")
    sessions = [seen.headers["session_id"] for seen in server.requests]
    assert sessions == [seen.json["prompt_cache_key"] for seen in server.requests]
    assert sessions[0] == sessions[1] != sessions[2]


def test_fast_mode_is_refused_unsent_where_it_has_ended(connect):
    connect("anthropic", model="claude-opus-4-7")
    with pytest.raises(errors.InputError, match="no fast mode"):
        ask("hi", fast=True)


def test_a_host_that_has_not_implemented_streaming_is_asked_whole(connect):
    server = connect()
    server.default = lambda seen: Fail(501, "Streaming is not implemented") if seen.stream else Say("ok")
    assert ask("hi").text == "ok" and len(server.requests) == 2


def test_sources_that_come_only_as_search_results_are_kept(connect):
    choice = {"index": 0, "delta": {"content": "Yes [1]"}, "finish_reason": "stop"}
    chunk = {"choices": [choice], "search_results": [{"url": "https://example.com/a", "title": "A"}]}
    connect().queue(Raw(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()))
    assert [(source.url, source.title) for source in ask("hi").citations] == [("https://example.com/a", "A")]


@pytest.mark.parametrize(
    ("wire", "params"),
    [
        ("anthropic_messages", {"system": "In French."}),
        ("anthropic_messages", {"system": [{"type": "text", "text": "In French."}]}),
        ("bedrock_converse", {"system": [{"text": "In French."}]}),
        ("gemini_content", {"systemInstruction": {"parts": [{"text": "In French."}]}}),
        ("responses", {"instructions": "In French."}),
    ],
)
def test_a_system_prompt_in_params_adds_to_the_option(connect, wire, params):
    server = connect(**EVERY_WIRE[wire])
    ask("hi", system="Be brief.", params=params)
    sent = json.dumps(server.requests[0].json)
    assert "Be brief." in sent and "In French." in sent


def test_params_cannot_replace_the_prompt_on_gemini(connect):
    server = connect("gemini")
    with pytest.raises(errors.InputError, match="contents"):
        ask("hi", params={"contents": []})
    assert not server.requests


def test_a_garbled_event_after_the_finish_and_the_usage_costs_no_answer(connect):
    choice = {"index": 0, "delta": {"content": "Yes"}, "finish_reason": "stop"}
    chunk = {"choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 1}}
    connect().queue(Raw(f"data: {json.dumps(chunk)}\n\ndata: {{broken\n\ndata: [DONE]\n\n".encode()))
    assert ask("hi").text == "Yes"
