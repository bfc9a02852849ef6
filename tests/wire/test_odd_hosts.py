"""What gateways and local servers really send. Each case is read whole, and a byte at a time."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import errors
from nbprovider.messages import Attachment, Search
from nbprovider.wire.arguments import parse_arguments
from nbprovider.wire.wires import wire_named
from tests.wire.test_decoding import EVENTS, chat_stream, framed, target

CHAT, CLAUDE = "chat_completions", "anthropic_messages"
DONE = b"data: [DONE]\n\n"
SSE = [wire for wire in EVENTS if framed(wire, EVENTS[wire]).startswith(b"data:")]


def read(wire, raw, **quirks):
    """The parts, and the decoder that has read them."""
    readings = []
    for pieces in ([bytes([byte]) for byte in raw], [raw]):
        route = target(wire)
        decoder = wire_named(wire).Decoder(route._replace(quirks=route.quirks._replace(**quirks)), [].append)
        for piece in pieces:
            decoder.feed(piece)
        parts = decoder.finish()
        own = [part for part in parts if not isinstance(part, Search | Attachment)]
        readings.append(([getattr(part, "text", None) or part.arguments for part in own], decoder.stop))
    assert readings[0] == readings[1]
    return readings[0][0], decoder


def chunks(*choices):
    return framed(CHAT, [{"choices": [choice]} for choice in choices])


def said(text="12", **fields):
    return {"delta": {"content": text}} | fields


def ended_by(wire, reason):
    text = {
        CHAT: [{"choices": [said(finish_reason=reason)]}],
        CLAUDE: [
            {"type": "content_block_delta", "index": 0, "delta": {"text": "12"}},
            {"type": "message_delta", "delta": {"stop_reason": reason}},
            {"type": "message_stop"},
        ],
        "responses": [
            {"type": "response.output_text.delta", "output_index": 0, "delta": "12"},
            {"type": "response.completed", "response": {"status": reason}},
        ],
        "bedrock_converse": [
            {"contentBlockDelta": {"delta": {"text": "12"}}},
            {"messageStop": {"stopReason": reason}},
        ],
        "ollama_chat": [{"message": {"content": "12"}, "done": True, "done_reason": reason}],
    }
    return framed(wire, text[wire]) + DONE * (wire == CHAT)


@pytest.mark.parametrize("wire", [CHAT, CLAUDE, "responses", "bedrock_converse", "ollama_chat"])
@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        *((word, "incomplete") for word in ("abort", "cancelled", "repetition", "incomplete", "tool_calls")),
        *((word, "end") for word in ("stop", "STOP", "end_turn", "eos_token")),
        ("MAX_TOKENS", "length"),
        ("SAFETY", "refusal"),
    ],
)
def test_only_a_listed_reason_is_an_end(wire, reason, stop):
    parts, decoder = read(wire, ended_by(wire, reason))
    assert (parts, decoder.stop) == (["12"], stop)
    assert bool(decoder.notes) == (stop == "incomplete")


@pytest.mark.parametrize("wire", [CHAT, CLAUDE, "bedrock_converse"])
def test_an_end_without_its_reason_is_incomplete_unless_the_host_gives_none(wire):
    assert read(wire, ended_by(wire, None))[1].stop == "incomplete"
    assert read(wire, ended_by(wire, None), names_stop=False)[1].stop == "end"


def test_a_host_is_held_to_finish_reasons_once_it_has_sent_one():
    assert read(CHAT, chunks(said()) + DONE)[1].stop == "end"
    read(CHAT, chunks(said(finish_reason="stop")))
    assert read(CHAT, chunks(said()) + DONE)[1].stop == "incomplete"


@pytest.mark.parametrize(
    ("choices", "stop"),
    [
        ([said(finish_reason="length"), {"delta": {}, "finish_reason": "stop"}], "length"),
        ([said(finish_reason="stop", native_finish_reason="MAX_TOKENS")], "length"),
        ([said(finish_reason="stop", native_finish_reason="something_new")], "end"),
        ([said("1", finish_reason="null"), said("2", finish_reason=""), {"finish_reason": "stop"}], "end"),
        ([None, {"message": {"content": "12"}, "finish_reason": "stop"}], "end"),
    ],
)
def test_finish_reasons_through_a_gateway(choices, stop):
    parts, decoder = read(CHAT, chunks(*choices) + DONE)
    assert (parts, decoder.stop) == (["12"], stop)


@pytest.mark.parametrize("wire", SSE)
@pytest.mark.parametrize(
    "oddity", [b"null", b"", b"{}", b"[]", b'"ping"', b"keep-alive", b"0", b'{"error": null}']
)
def test_an_empty_event_is_skipped(wire, oddity):
    raw = framed(wire, EVENTS[wire])
    odd = raw.replace(b"data: {", b"data: " + oddity + b"\n\ndata: {")
    assert read(wire, odd)[0] == read(wire, raw)[0]


@pytest.mark.parametrize("wire", SSE)
def test_events_need_no_blank_line_between_them(wire):
    raw = framed(wire, EVENTS[wire])
    assert read(wire, raw.replace(b"\n\n", b"\n"))[0] == read(wire, raw)[0]


@pytest.mark.parametrize("wire", SSE)
@pytest.mark.parametrize(
    "failure",
    [
        b'error: {"code": 400, "message": "out of slots"}\n\n' + DONE,
        b'event: error\ndata: {"message": "out of slots"}\n\n',
        b"event: error\ndata: out of slots\n\n",
        b'{"error": {"message": "out of slots"}}\n',
        b'data: [{"error": {"message": "out of slots"}}]\n\n',
        b"data: out of slots\n\n",
    ],
)
def test_a_failure_in_a_stream_keeps_its_words(wire, failure):
    with pytest.raises(errors.ProviderError, match="out of slots"):
        read(wire, framed(wire, EVENTS[wire][:1]) + failure)


@pytest.mark.parametrize(
    "raw",
    [
        b'data: {"object": "error", "message": "out of slots", "code": 400}\n\n',
        b'{"code": 500, "msg": "out of slots"}',
        chunks(said(finish_reason=None, error={"message": "out of slots"})),
    ],
)
def test_a_failure_under_200_keeps_its_words(raw):
    with pytest.raises(errors.ProviderError, match="out of slots"):
        read(CHAT, raw)


def test_unreadable_or_zeroed_usage_costs_nothing():
    for last in ({"prompt_tokens": -1}, {"prompt_tokens": "many"}, {"prompt_tokens": 0}, ["x"]):
        tail = framed(CHAT, [{"usage": {"prompt_tokens": 3}}, {"usage": last}])
        parts, decoder = read(CHAT, chat_stream({"content": "12"}) + tail)
        assert (parts, decoder.usage.input_tokens) == (["12"], 3)


def call(arguments, index=0, id="c", name="f"):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


ONE, TWO = '{"n": 1}', '{"n": 2}'


@pytest.mark.parametrize(
    "deltas",
    [
        [call(ONE), call(ONE, 1)],
        [call(""), call(ONE, 1)],
        [call('{"n"'), call(": 1}", 1, name=None)],
        [call('{"n"'), call(": 1}", 1, None, None)],
        [call('{"n"'), call(": 1}", id="other")],
        [call('{"n"'), call(": 1}"), call('{"n":1}')],
        [call('{"n"'), call(": 1}"), call(json.dumps(ONE))],
        [call('{"n"'), call(": 1"), call(ONE)],
        [call('{"n'), call('{"n": '), call(ONE)],
        [call("{}"), call(ONE)],
        [call(ONE), call("{}")],
        [call(ONE), call("", 1, "", "")],
        [call(json.dumps(ONE))],
        [{"function_call": {"name": "f", "arguments": ""}}, {"function_call": {"arguments": ONE}}],
    ],
)
def test_a_call_that_is_restated_is_read_once(deltas):
    assert read(CHAT, chat_stream(*deltas))[0] == [{"n": 1}]


@pytest.mark.parametrize(
    ("deltas", "second"),
    [([call(ONE + TWO)], 2), ([call(ONE), call(TWO, 1)], 2), ([call(ONE), call(ONE, 1, "other")], 1)],
)
def test_calls_that_differ_are_all_kept(deltas, second):
    assert read(CHAT, chat_stream(*deltas))[0] == [{"n": 1}, {"n": second}]


def test_a_call_is_read_once_on_the_other_wires():
    block = {"type": "tool_use", "id": "c", "name": "f", "input": {"n": 1}}
    events = [{"type": "content_block_start", "index": n, "content_block": block} for n in (0, 1)]
    events += [
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": ONE}},
        {"type": "message_stop"},
    ]
    item = {"type": "function_call", "call_id": "c", "name": "f", "arguments": ONE}
    items = [{"type": "response.output_item.done", "output_index": n, "item": item} for n in (0, 1)]
    items.append({"type": "response.completed", "response": {"output": [item]}})
    line = {"message": {"tool_calls": [{"id": "c", "function": {"name": "f", "arguments": {"n": 1}}}]}}
    for wire, sent in (
        (CLAUDE, events),
        ("responses", items),
        ("ollama_chat", [line, line | {"done": True}]),
    ):
        assert read(wire, framed(wire, sent))[0] == [{"n": 1}]


NESTED = st.recursive(
    st.integers(0, 9), lambda inner: st.dictionaries(st.sampled_from("ab"), inner), max_leaves=4
)


@settings(derandomize=True)
@given(st.dictionaries(st.sampled_from("cd"), NESTED, min_size=1), st.integers(1, 9))
def test_arguments_are_whole_or_nothing_however_they_are_sent(value, step):
    text = json.dumps(value)
    ends = range(step, len(text) + step, step)
    pieces = [text[end - step : end] for end in ends]
    assert parse_arguments(pieces) == parse_arguments([*pieces, text]) == [value]
    assert all(parse_arguments(pieces[:cut]) == [] for cut in range(1, len(pieces)))


def test_an_item_that_comes_only_at_the_end_is_read():
    message = {"type": "message", "content": [{"type": "output_text", "text": "12"}]}
    events = [
        {"type": "response.reasoning_text.delta", "output_index": 0, "delta": "hm"},
        {"type": "response.completed", "response": {"output": [{"type": "reasoning"}, message]}},
    ]
    assert read("responses", framed("responses", events))[0] == ["hm", "12"]


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        (CHAT, lambda parts: {"choices": [{"message": {"content": parts}}]}),
        (CLAUDE, lambda parts: {"content": parts, "stop_reason": "end_turn"}),
        ("responses", lambda parts: {"output": [{"type": "message", "content": parts}]}),
    ],
)
def test_an_unknown_part_is_named(wire, body):
    strange = {"type": "hologram"}
    parts, decoder = read(wire, json.dumps(body([{"type": "text", "text": "12"}, strange])).encode())
    assert parts == ["12"] and "`hologram`" in decoder.notes[0]
    with pytest.raises(errors.UnreadableResponse, match="`hologram`"):
        read(wire, json.dumps(body([strange])).encode())
