"""Real conversations that wrote a prompt cache and then read it, against costs worked out on paper."""

import json

import pytest

from nbprovider import ask
from tests.fakes import Raw
from tests.support.needs import SHARED, need

RECORDED = SHARED / "recorded"
# Millionths of a dollar for each turn: uncached + read + written + output, each as tokens × rate.
# OpenRouter states its own cost.
EXPECTED = {
    # This one writes for an hour.
    "anthropic_messages/anthropic-368cb793": (3 * 3 + 4565 * 6 + 7 * 15, 3 * 3 + 4565 * 0.3 + 7 * 15),
    "anthropic_messages/anthropic-6df970a7": (4 * 3 + 1165 * 3.75 + 201 * 15, 4 * 3 + 1165 * 0.3 + 221 * 15),
    # With four web searches, and then two.
    "anthropic_messages/anthropic-8f1c8d9d": (
        2088 * 3 + 46134 * 0.3 + 14789 * 3.75 + 760 * 15 + 4 * 10_000,
        17 * 3 + 16392 * 0.3 + 24164 * 3.75 + 594 * 15 + 2 * 10_000,
    ),
    "bedrock_converse/bedrock-779d2dcf": (
        2 * 3.3 + 1322 * 4.125 + 5 * 16.5,
        2 * 3.3 + 1322 * 0.33 + 5 * 16.5,
    ),
    "bedrock_converse/bedrock-ba8f718f": (
        10 * 1.1 + 7351 * 1.375 + 4 * 5.5,
        10 * 1.1 + 7351 * 0.11 + 4 * 5.5,
    ),
    "bedrock_converse/bedrock-fa5dad46": (
        3 * 3.3 + 2074 * 4.125 + 288 * 16.5,
        3 * 3.3 + 2074 * 0.33 + 297 * 4.125 + 61 * 16.5,
    ),
    "chat_completions/openai-eadda2c1": (8 * 5 + 4012 * 6.25 + 4 * 30, 8 * 5 + 4012 * 0.5 + 4 * 30),
    "chat_completions/openrouter-455cdef6": (497.0133333, 314.13),
    "chat_completions/openrouter-dac7d4c7": (13550.25, 2198.55),
    "responses/openrouter-23fd36a4": (25265, 2196),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recorded_conversation_costs_what_the_price_list_says(connect, name):
    need(RECORDED.is_dir(), "the recorded provider responses are not beside the checkout")
    cases = [json.loads((RECORDED / f"{name}-{turn}.json").read_bytes()) for turn in (0, 1)]
    first = cases[0]
    transport = {} if first["provider"] == "bedrock" else {"transport": first["wire"]}
    server = connect(
        first["provider"], validate=False, model=first["model"], stream=first["stream"], **transport
    )
    for turn, case in enumerate(cases):
        server.queue(Raw((RECORDED / f"{name}-{turn}.body").read_bytes(), content_type=case["content_type"]))
        assert ask("Hi").cost * 1e6 == pytest.approx(EXPECTED[name][turn])
