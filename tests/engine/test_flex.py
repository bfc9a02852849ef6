"""The slow, cheap tier."""

import pytest

from nbprovider import InputError, ask, map, set_budget
from tests.fakes import Fail, Say

USAGE = {"input": 1000, "output": 100}


@pytest.mark.parametrize("wire", ["responses", "chat_completions"])
def test_flex_costs_half_and_overrides_a_saved_fast_mode(connect, wire):
    server = connect("openai", transport=wire, fast_mode=True)
    server.default = Say("ok", usage=USAGE)
    set_budget(5)
    usual, flex = ask("Hi", fast=False), ask("Hi", tier="flex")
    assert (flex.tier, flex.cost) == ("flex", pytest.approx(usual.cost / 2))
    assert server.rejections == []


def test_gemini_is_asked_in_its_own_spelling(connect):
    server = connect("gemini")
    assert ask("Hi", tier="flex").tier == "flex"
    assert server.rejections == []


def test_the_tier_is_no_part_of_a_stored_answers_identity(connect):
    server = connect("openai")
    map("@row", ["a"], tier="flex")
    map("@row", ["a", "b"])
    map("@row", ["b"], tier="flex")
    assert [seen.json.get("service_tier") for seen in server.requests] == ["flex", None]


def test_flex_outwaits_the_timeout_and_never_moves_to_the_dearer_tier(connect, no_waiting):
    server = connect("openai", timeout=1)
    server.queue(Fail(429, "Resource Unavailable"), Say("late", wait=1.2))
    assert ask("Hi", tier="flex").text == "late"
    assert [seen.json["service_tier"] for seen in server.requests] == ["flex", "flex"]


@pytest.mark.parametrize(
    ("provider", "options", "said"),
    [
        ("anthropic", {"tier": "flex"}, "has no flex tier"),
        ("groq", {"tier": "flex"}, "has no flex tier"),
        ("openai", {"tier": "flex", "fast": True}, "both fast and"),
        ("openai", {"tier": "batch"}, "one of flex"),
    ],
)
def test_a_tier_that_cannot_be_had_is_refused(connect, provider, options, said):
    server = connect(provider)
    with pytest.raises(InputError, match=said):
        ask("Hi", **options)
    assert server.requests == []
