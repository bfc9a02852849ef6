"""Reasoning that arrives as text, in an opening `<think>` block."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbprovider
from nbprovider import Chat, Client, ReasoningDelta, TextDelta, errors
from nbprovider.engine.inline_thinking import ThinkingSplitter
from tests.fakes import Say

pieces = st.lists(
    st.sampled_from(["<think>", "</think>", "<", "</", "think>", "<th", "ink>", " ", "\n", "a"])
)


@given(pieces)
def test_any_cutting_gives_the_same_reasoning_and_answer(pieces):
    splitter, whole = ThinkingSplitter(lambda tag: False), "".join(pieces)
    deltas = [*(delta for piece in pieces for delta in splitter.feed(piece)), splitter.flush()]
    found = [
        "".join(delta.text for delta in deltas if type(delta) is kind) for kind in (ReasoningDelta, TextDelta)
    ]
    block = re.fullmatch(r"\s*<think>(.*?)(?:</think>\s*(.*))?", whole, re.DOTALL)
    assert found == ([block[1], block[2] or ""] if block else ["", whole])


@pytest.mark.parametrize("text", ["Use <think>a</think> tags", " <th"])
def test_text_that_only_mentions_the_tag_is_kept(connect, text):
    connect().default = Say(text)
    assert nbprovider.ask("hi").text == text


@pytest.mark.parametrize(
    "text",
    [
        "Sounds angry.\n</think>\n\nbug",
        "Sounds angry.</think>bug",
        "<thinking> Sounds angry.</thinking>\nbug",
        "[THINK]Sounds angry.[/THINK]bug",
        "Sounds angry.</seed:think>bug",
    ],
)
def test_other_tags_and_lone_closing_ones(connect, text):
    connect().default = Say(pieces=list(text))
    reply = nbprovider.ask("hi")
    assert (reply.reasoning, reply.text, nbprovider.map("@row", ["a"])) == ("Sounds angry.", "bug", ["bug"])


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("hi", "It ends at </think>, as a rule."),
        ("hi", "Split at `</think>` first."),
        ("hi", "```\n</think>\n```"),
        ("hi", '{"tag": "a</think>b"}'),
        ("Copy this: a</think>b", "a</think>b"),
        ("Give your <reasoning> first.", "<reasoning>a</reasoning>b"),
    ],
)
def test_a_tag_that_is_quoted_or_asked_for_stays_in_the_answer(connect, prompt, text):
    connect().default = Say(text)
    assert nbprovider.ask(prompt).text == text


def test_a_draft_in_the_reasoning_is_not_the_value(connect):
    server = connect()
    server.default = Say('<think>Perhaps {"n": 1}, but no.</think>\n{"n": 2}')
    assert nbprovider.ask("hi", type={"type": "object"}).value == {"n": 2}
    assert len(server.requests) == 1


def test_a_rows_label_is_the_answer_alone(connect):
    connect().default = Say("<think>\nSounds angry.\n</think>\n\nbug")
    assert nbprovider.map("Label @row", ["a", "b"]) == ["bug", "bug"]


@pytest.mark.parametrize("text", ['<think>Perhaps {"value": 1}', "<think>1</think>"])
def test_reasoning_alone_is_an_empty_answer(connect, text):
    connect().default = Say(text)
    with pytest.raises(errors.MalformedOutput, match="empty answer"):
        nbprovider.ask("hi", type=int)


async def test_it_streams_as_reasoning_and_reaches_no_other_model(any_wire, connect):
    other, chat = connect(name="other"), Chat()
    any_wire.default = Say("<think>Let me ponder.</think>\n\nYes.")
    *events, done = [event async for event in chat.stream("hi")]
    streamed = ["".join(e.text for e in events if type(e) is kind) for kind in (ReasoningDelta, TextDelta)]
    assert streamed == [done.reply.reasoning, done.reply.text] == ["Let me ponder.", "Yes."]
    await chat.send("Sure?")
    await chat.send("And you?", model="other")
    assert "Yes." in str(other.requests[0].json) and "ponder" not in str(other.requests[0].json)
    assert (await Client().complete("hi")).text.startswith("<think>")
