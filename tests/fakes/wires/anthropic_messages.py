"""Anthropic Messages."""

import json

from tests.fakes import models
from tests.fakes.errors import STREAM_ERROR
from tests.fakes.signatures import seal, sign_thinking
from tests.fakes.wires import sse

CONTENT_TYPE = "text/event-stream"
STOP = {
    "end": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "refusal": "refusal",
    "paused": "pause_turn",
    "incomplete": "compaction",
}
DELTAS = {
    "thinking": ("thinking_delta", "thinking", {"thinking": "", "signature": ""}),
    "text": ("text_delta", "text", {"text": ""}),
    "tool_use": ("input_json_delta", "partial_json", {"input": {}}),
    "server_tool_use": ("input_json_delta", "partial_json", {"input": {}}),
    "web_search_tool_result": (None, None, {}),
}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read(seen, host):
    body = seen.json
    seen.model, seen.stream, seen.limit = body["model"], bool(body.get("stream")), body["max_tokens"]
    for tool in body.get("tools", []):
        seen.add_tool(tool["name"], {key: value for key, value in tool.items() if key != "cache_control"})
        _read_marker(seen, tool)
        if tool.get("type", "").startswith("web_search_"):
            seen.may_search, seen.max_searches = True, tool.get("max_uses")
    for block in blocks(body.get("system") or []):
        _read_block(seen, "system", block, -1)
    for index, message in enumerate(body["messages"]):
        for block in blocks(message["content"]):
            _read_block(seen, message["role"], block, index)


def _read_block(seen, role, block, index):
    match block["type"]:
        case "text" if role != "tool":
            seen.add_text(role, block["text"], index)
        case "image" | "document" if block["source"]["type"] == "base64":
            seen.add_attachment(role, block["source"]["media_type"], block["source"]["data"], index)
        case "thinking":
            seen.add_thinking(block["thinking"], block["signature"], index)
        case "redacted_thinking":
            seen.add_thinking("", block["data"], index)
        case "tool_use":
            seen.add_call(block["id"], block["name"], block["input"], index)
        case "tool_result":
            inner = blocks(block.get("content", []))
            seen.add_result(block["tool_use_id"], "".join(part.get("text", "") for part in inner), index)
            for part in inner:
                _read_block(seen, "tool", part, index)
    _read_marker(seen, block)


def _read_marker(seen, holder):
    if marker := holder.get("cache_control"):
        seen.mark(marker.get("ttl", "5m"))


def shown_thoughts(host, model, thinking, answer):
    """Newer models send only a signature unless the text is asked for."""
    rules = host.model_rules and models.claude(model)
    display = (thinking or {}).get("display") or (
        "omitted" if rules and rules.hides_thinking else "summarized"
    )
    return [] if display == "omitted" else answer.thoughts


def unanswered_searches(body):
    content = [block for message in body["messages"] for block in blocks(message["content"])]
    answered = {block.get("tool_use_id") for block in content}
    return [b["id"] for b in content if b["type"] == "server_tool_use" and b["id"] not in answered]


def _search_call(call_id, query):
    block = {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {"query": query}}
    text = json.dumps(block["input"])
    return block, ["", text[:5], text[5:]]


def _searches(server, seen, answer):
    """A reply to a paused turn begins with the result of the search that it ended on."""
    pages = [
        {"type": "web_search_result", "url": url, "title": title, "encrypted_content": seal(server.host, url)}
        for url, title in answer.sources
    ]

    def result(call_id):
        return {"type": "web_search_tool_result", "tool_use_id": call_id, "content": pages}, ()

    content = [result(call_id) for call_id in unanswered_searches(seen.json)]
    for n, query in enumerate(answer.searches):
        call_id = f"srvtoolu_{answer.serial}{n}"
        content += [_search_call(call_id, query), result(call_id)]
    return content


def _content(server, seen, answer):
    """Each finished block, with the deltas that build it."""
    content = []
    if answer.thoughts:
        thoughts = shown_thoughts(server.host, seen.model, seen.json.get("thinking"), answer)
        text = "".join(thoughts)
        signature = sign_thinking(server.host, seen, text)
        content.append(({"type": "thinking", "thinking": text, "signature": signature}, thoughts))
    content += _searches(server, seen, answer)
    if answer.pieces:
        cited = [
            {"type": "web_search_result_location", "url": url, "title": title, "cited_text": "…"}
            | {"encrypted_index": seal(server.host, url)}
            for url, title in answer.sources
        ]
        text = {"type": "text", "text": answer.text} | ({"citations": cited} if cited else {})
        content.append((text, answer.pieces))
    if answer.searches and answer.stop == "paused":
        content.append(_search_call(f"srvtoolu_{answer.serial}", "what is left"))
    for call in answer.calls:
        block = {"type": "tool_use", "id": f"toolu_{call.serial}", "name": call.name, "input": call.parsed}
        server.issued[block["id"]] = answer.reasoning
        content.append((block, call.fragments))
    return content


def _usage(seen, answer):
    usage, long = answer.usage, answer.written_long
    fast = (answer.tier or seen.json.get("speed")) in ("fast", "priority")
    return {
        "input_tokens": answer.uncached,
        "cache_read_input_tokens": usage["cached"],
        "cache_creation_input_tokens": usage["written"],
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage["written"] - long,
            "ephemeral_1h_input_tokens": long,
        },
        "output_tokens": usage["output"],
        "output_tokens_details": {"thinking_tokens": answer.reasoning_tokens},
        "service_tier": "standard",
        "server_tool_use": {"web_search_requests": len(answer.searches), "web_fetch_requests": 0},
    } | ({"speed": "fast" if fast else "standard"} if answer.tier or seen.json.get("speed") else {})


def reply_id(answer):
    return f"msg_{answer.serial}"


def whole(server, seen, answer):
    refusal = {"type": "refusal", "category": None, "explanation": None}
    return {
        "id": reply_id(answer),
        "type": "message",
        "role": "assistant",
        "model": seen.model,
        "content": [block for block, _ in _content(server, seen, answer)],
        "stop_reason": STOP[answer.stop],
        "stop_sequence": None,
        "stop_details": refusal if answer.stop == "refusal" else None,
        "usage": _usage(seen, answer) | ({} if answer.cost is None else {"cost": answer.cost}),
    } | ({"diagnostics": answer.cache.diagnostics} if "diagnostics" in seen.json else {})


def frames(server, seen, answer):
    final = whole(server, seen, answer)
    ending = {key: final[key] for key in ("stop_reason", "stop_sequence", "stop_details")}
    late = {
        k: v
        for k, v in final["usage"].items()
        if k in ("output_tokens", "output_tokens_details", "cost", "server_tool_use")
    }
    early = {key: value for key, value in final["usage"].items() if key not in late} | {"output_tokens": 1}
    opening = final | dict.fromkeys(ending) | {"content": [], "usage": early}
    result = [sse.named({"type": "message_start", "message": opening}), sse.named({"type": "ping"})]
    for index, (block, deltas) in enumerate(_content(server, seen, answer)):
        kind, key, empty = DELTAS[block["type"]]
        change = {"type": "content_block_delta", "index": index}
        start = block | empty | ({"citations": []} if "citations" in block else {})
        result.append(sse.named({"type": "content_block_start", "index": index, "content_block": start}))
        result += [
            sse.named(change | {"delta": {"type": "citations_delta", "citation": citation}})
            for citation in block.get("citations", ())
        ]
        result += [
            sse.named(change | {"delta": {"type": kind, key: delta}}, is_delta=True) for delta in deltas
        ]
        if "signature" in block:
            result.append(
                sse.named(change | {"delta": {"type": "signature_delta", "signature": block["signature"]}})
            )
        result.append(sse.named({"type": "content_block_stop", "index": index}))
    result.append(sse.named({"type": "message_delta", "delta": ending, "usage": late}))
    return [*result, sse.named({"type": "message_stop"})]


def error_frame(host, code):
    return sse.named({"type": "error", "error": {"type": code, "message": STREAM_ERROR}})
