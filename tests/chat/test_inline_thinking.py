"""Reasoning that arrives as text, in an opening `<think>` block."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbprovider
from nbprovider import ReasoningDelta, TextDelta
from nbprovider.chat.inline_thinking import ThinkingSplitter, without_thinking
from nbprovider.notebook.rendering.formats import format_named
from nbprovider.notebook.rendering.pieces import Passage, Thought
from nbprovider.notebook.rendering.transcript import Transcript
from tests.fakes import Say

pieces = st.lists(
    st.sampled_from(["<think>", "</think>", "<", "</", "think>", "<th", "ink>", " ", "\n", "a"])
)


@given(pieces)
def test_any_cutting_gives_the_same_reasoning_and_answer(pieces):
    splitter, whole = ThinkingSplitter(), "".join(pieces)
    deltas = [*(delta for piece in pieces for delta in splitter.feed(piece)), splitter.flush()]
    found = [
        "".join(delta.text for delta in deltas if type(delta) is kind) for kind in (ReasoningDelta, TextDelta)
    ]
    block = re.fullmatch(r"\s*<think>(.*?)(?:</think>\s*(.*))?", whole, re.DOTALL)
    assert found == ([block[1], block[2] or ""] if block else ["", whole])
    assert without_thinking(whole, cut_short=True) == found[1]


@pytest.mark.parametrize("text", ["<think> opens a block", "Use <think>a</think> tags", " <th"])
def test_text_that_only_mentions_the_tag_is_kept(text):
    assert without_thinking(text) == text


def test_a_draft_in_the_reasoning_is_not_the_value(connect):
    server = connect()
    server.default = Say('<think>Perhaps {"n": 1}, but no.</think>\n{"n": 2}')
    assert nbprovider.ask("hi", type={"type": "object"}).value == {"n": 2}
    assert len(server.requests) == 1


def test_a_rows_label_is_the_answer_alone(connect):
    connect().default = Say("<think>\nSounds angry.\n</think>\n\nbug")
    assert nbprovider.map("Label @row", ["a", "b"]) == ["bug", "bug"]


def test_it_is_folded_above_the_answer():
    transcript = Transcript(format_named("markdown"))
    for piece in ("<thi", "nk>Hm.</th", "ink>\n\nYes."):
        transcript.add(TextDelta(piece))
    transcript.end()
    thought, passage = transcript.pieces
    assert (type(thought), type(passage), passage.source) == (Thought, Passage, "Yes.")
    assert "Hm." in thought.html() and "think&gt;" not in thought.html()
