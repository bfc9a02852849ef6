"""Decoders, with no socket: any bytes give the reply or a typed error, however they are cut."""

import json
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprovider import errors
from nbprovider.providers.provider import Provider
from nbprovider.providers.routes import route_for
from nbprovider.wire.arguments import is_cut_off
from nbprovider.wire.failures import classify
from nbprovider.wire.sse import MAX_EVENT_BYTES, ServerSentEvents
from nbprovider.wire.wires import wire_named
from tests.support.damage import places

PROVIDER = Provider("p", "openai_compatible", "http://127.0.0.1/v1")
CALL = {"id": "c", "name": "f"}
EVENTS = {
    "chat_completions": [
        {"choices": [{"delta": {"reasoning": "hm", "reasoning_details": [{"type": "t", "text": "hm"}]}}]},
        {"choices": [{"delta": {"content": "a\u2028é"}}]},
        {
            "choices": [
                {
                    "delta": {
                        "tool_calls": [{"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}]
                    }
                }
            ]
        },
        {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 3, "cost": 1}},
    ],
    "responses": [
        {
            "type": "response.output_item.done",
            "output_index": 2,
            "item": {"type": "web_search_call", "action": {"query": "q", "sources": [{"url": "u"}]}},
        },
        {"type": "response.output_text.delta", "output_index": 0, "delta": "a\u2028é"},
        {
            "type": "response.output_item.done",
            "output_index": 1,
            "item": {"type": "function_call", "arguments": "{}", "call_id": "c", "name": "f"},
        },
        {"type": "response.completed", "response": {"output": [], "usage": {"input_tokens": 3}}},
    ],
    "anthropic_messages": [
        {"type": "message_start", "message": {"content": None, "usage": {"input_tokens": 3}}},
        {
            "type": "content_block_start",
            "index": 2,
            "content_block": {"type": "server_tool_use", "name": "web_search", "input": {"query": "q"}},
        },
        {"type": "content_block_stop", "index": 2},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "a\u2028é"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", **CALL}},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ],
    "bedrock_converse": [
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "a\u2028é"}}},
        {
            "contentBlockStart": {
                "contentBlockIndex": 1,
                "start": {"toolUse": {"toolUseId": "c", "name": "f"}},
            }
        },
        {"metadata": {"usage": {"inputTokens": 3}}},
        {"messageStop": {"stopReason": "tool_use"}},
    ],
    "gemini_content": [
        {
            "candidates": [
                {
                    "content": {"parts": [{"toolCall": {"args": {"queries": ["q"]}}}]},
                    "groundingMetadata": {"groundingChunks": [{"web": {"uri": "u", "title": "t"}}]},
                }
            ]
        },
        {"candidates": [{"content": {"parts": [{"inlineData": {"mimeType": "image/png", "data": "cG5n"}}]}}]},
        {"candidates": [{"content": {"parts": [{"text": "a\u2028é", "thoughtSignature": "s"}]}}]},
        {
            "candidates": [{"content": {"parts": [{"functionCall": CALL}]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 3},
        },
    ],
    "ollama_chat": [
        {"message": {"content": "a\u2028é"}},
        {"message": {"tool_calls": [{"id": "c", "function": {"name": "f", "arguments": {}}}]}},
        {"done": True, "prompt_eval_count": 3},
    ],
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def aws_frame(name, payload, kind="event"):
    pairs = {":message-type": kind, f":{kind}-type": name}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in pairs.items()
    )
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def framed(wire, events):
    def dump(value):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")

    if wire == "bedrock_converse":
        return b"".join(aws_frame(name, dump(body)) for event in events for name, body in event.items())
    return b"".join((b"%b\n" if wire == "ollama_chat" else b"data: %b\n\n") % dump(event) for event in events)


def target(wire):
    return route_for(PROVIDER, "m")._replace(wire=wire)


def decode(wire, *pieces):
    events = []
    decoder = wire_named(wire).Decoder(target(wire), events.append)
    for piece in pieces:
        decoder.feed(piece)
    return decoder.finish(), decoder.stop, decoder.usage, events


def chat_stream(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return framed("chat_completions", [*chunks, {"choices": [{"finish_reason": finish}]}])


@pytest.mark.parametrize("wire", EVENTS)
def test_a_cut_at_any_byte_changes_nothing(wire):
    raw = framed(wire, EVENTS[wire])
    whole = parts, stop, usage, _ = decode(wire, raw)
    assert (parts[-2].text, parts[-1].arguments, stop, usage.input_tokens) == (
        "a\u2028é",
        {},
        "tool_calls",
        3,
    )
    assert all(decode(wire, raw[:cut], raw[cut:]) == whole for cut in range(len(raw)))


@pytest.mark.parametrize("wire", EVENTS)
def test_a_stream_that_ends_early_is_an_error(wire):
    raw = framed(wire, EVENTS[wire])
    # What follows the stop reason and the usage says nothing more of the answer.
    finished = [event for event in EVENTS[wire] if "message_stop" not in str(event)]
    for end in range(len(framed(wire, finished)) - 2):
        with pytest.raises((errors.BrokenStream, errors.EmptyResponse)):
            decode(wire, raw[:end])


@pytest.mark.parametrize(
    "dressed",
    [
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: raw.replace(b"\n", b"\r"),
        lambda raw: raw.replace(b"data: ", b": keep-alive\n\nevent: x\ndata:"),
        lambda raw: raw.replace(b', "', b',\ndata: "'),
        lambda raw: raw.rstrip(),
    ],
)
def test_every_legal_framing_reads_the_same(dressed):
    raw = framed("responses", EVENTS["responses"])
    single_bytes = [bytes([byte]) for byte in dressed(raw)]
    assert decode("responses", dressed(raw)) == decode("responses", *single_bytes) == decode("responses", raw)


@settings(derandomize=True)
@given(data=st.data())
@pytest.mark.parametrize("wire", EVENTS)
def test_any_wrong_value_gives_a_reply_or_a_typed_error(wire, data):
    events = json.loads(json.dumps(EVENTS[wire]))
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from([place for event in events for place in places(event)]))
        holder[key] = data.draw(JSON)
    try:
        parts, *_ = decode(wire, framed(wire, events))
    except errors.NbProviderError as error:
        assert len(str(error).encode()) < 3000
    else:
        words = [getattr(part, name, "") for part in parts for name in ("text", "name", "query", "url")]
        assert all(word.encode() is not None for word in words)


@settings(derandomize=True)
@given(garbage=st.binary(min_size=1, max_size=40), position=st.integers(0, 400))
@pytest.mark.parametrize("wire", EVENTS)
def test_garbage_gives_a_reply_or_a_typed_error(wire, garbage, position):
    raw = framed(wire, EVENTS[wire])
    try:
        assert decode(wire, raw[:position], garbage, raw[position:])[1] in ("end", "tool_calls", "incomplete")
    except errors.NbProviderError as error:
        assert error.remedy


def test_an_endless_event_is_refused():
    with pytest.raises(errors.UnreadableResponse, match="over 32 MiB"):
        decode("responses", b"data: ", *[b"x" * 2**20] * (MAX_EVENT_BYTES // 2**20 + 1))


def test_deep_nesting_is_a_typed_error():
    with pytest.raises(errors.UnreadableResponse):
        decode("responses", b"data: " + b"[" * 100_000 + b"\n\n")


def test_a_character_split_between_two_deltas_is_whole():
    parts, *_, events = decode(
        "chat_completions", chat_stream({"content": "a\ud83d"}, {"content": "\ude00b\udc00"})
    )
    assert parts[0].text == "".join(event.text for event in events) == "a😀b\ufffd"


@pytest.mark.parametrize(
    "fragments",
    [
        [
            {"function": {"name": "f", "arguments": '{"n"'}},
            {"function": {"arguments": ":1}"}},
            {"function": {"name": "f", "arguments": '{"n":2}'}},
        ],
        [
            {"index": 0, "id": c, "function": {"name": "f", "arguments": {"n": n}}}
            for c, n in (("a", 1), ("b", 2))
        ],
        [
            {"index": n, "id": f"c{n}", "function": {"name": "f", "arguments": text}}
            for n, text in ((0, '{"n"'), (1, '{"n":2}'), (0, ":1}"))
        ],
    ],
)
def test_calls_are_told_apart_however_a_host_numbers_them(fragments):
    parts, *_ = decode(
        "chat_completions", chat_stream(*({"tool_calls": [fragment]} for fragment in fragments))
    )
    assert [part.arguments for part in parts] == [{"n": 1}, {"n": 2}]
    assert parts[0].id != parts[1].id


@pytest.mark.parametrize("finish", ["stop", "tool_calls", "length"])
def test_open_arguments_are_cut_off_whatever_the_finish_reason(finish):
    call = {"index": 0, "id": "c1", "function": {"name": "write", "arguments": '{"text": "private wor'}}
    with pytest.raises(errors.OutputTruncated) as raised:
        decode("chat_completions", chat_stream({"tool_calls": [call]}, finish=finish))
    assert raised.value.calls == (("c1", "write"),)
    assert "private" not in f"{raised.value} {raised.value!r} {vars(raised.value)}"


@settings(derandomize=True)
@given(st.dictionaries(st.text("a\"'\\{}[] ", max_size=4), JSON, min_size=1, max_size=3))
def test_every_proper_prefix_of_an_object_is_cut_off(value):
    text = json.dumps(value)
    assert not is_cut_off(text)
    assert all(is_cut_off(text[:end]) for end in range(1, len(text)))


@pytest.mark.parametrize("text", ["{'a': 'b}'}", '{"a": 1,}', "{a: it's}", "sorry", '{"a": "it\'s"}'])
def test_malformed_is_not_cut_off(text):
    assert not is_cut_off(text)


@settings(derandomize=True)
@given(st.lists(st.sampled_from([b"data:", b"a", b" ", b":", b"\r", b"\n", b"\xc2\x85"])), st.integers(0, 50))
def test_event_splitting_does_not_depend_on_the_cut(pieces, cut):
    raw, split = b"".join(pieces), ServerSentEvents()
    assert split.feed(raw[:cut]) + split.feed(raw[cut:]) == ServerSentEvents().feed(raw)


def test_an_exception_inside_a_bedrock_stream():
    with pytest.raises(errors.RateLimited, match="Slow down"):
        decode("bedrock_converse", aws_frame("throttlingException", b'{"message": "Slow down"}', "exception"))


def test_an_error_page_becomes_short_text():
    page = (
        "<!DOCTYPE html><style>p {}</style><h1>502 Bad&nbsp;Gateway</h1><script>x()</script>"
        + "<p>more</p>" * 9000
    )
    error = classify(PROVIDER, 502, {}, page)
    assert error.message.startswith("502 Bad Gateway more") and len(error.message) < 310


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
    ],
)
def test_retry_after(headers, seconds):
    assert classify(PROVIDER, 429, headers, "{}").retry_after == seconds
