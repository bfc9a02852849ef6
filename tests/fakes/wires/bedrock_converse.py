"""Bedrock's Converse and ConverseStream."""

import json
import struct
import zlib
from urllib.parse import unquote

from tests.fakes.answer import Delta
from tests.fakes.errors import STREAM_ERROR
from tests.fakes.signatures import sign_thinking
from tests.fakes.wires.anthropic_messages import shown_thoughts

CONTENT_TYPE = "application/vnd.amazon.eventstream"
STOP = {
    "end": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "refusal": "content_filtered",
    "incomplete": "interrupted",
}
DOCUMENT_TYPES = {"txt": "text/plain", "md": "text/markdown", "csv": "text/csv", "html": "text/html"}
STRING_HEADER = 7


def read(seen, host):
    body = seen.json
    *_, model, operation = seen.path.split("/")
    seen.model, seen.stream = unquote(model), operation == "converse-stream"
    seen.limit = body.get("inferenceConfig", {}).get("maxTokens")
    for block in body.get("toolConfig", {}).get("tools", []):
        _read_block(seen, "tools", block, -1)
    for block in body.get("system", []):
        _read_block(seen, "system", block, -1)
    for index, message in enumerate(body["messages"]):
        for block in message["content"]:
            _read_block(seen, message["role"], block, index)


def _read_block(seen, role, block, index):
    match block:
        case {"toolSpec": spec}:
            seen.add_tool(spec["name"], spec)
        case {"text": text} if role != "tool":
            seen.add_text(role, text, index)
        case {"image": image}:
            seen.add_attachment(role, f"image/{image['format']}", image["source"]["bytes"], index)
        case {"document": document}:
            media_type = DOCUMENT_TYPES.get(document["format"], f"application/{document['format']}")
            seen.add_attachment(role, media_type, document["source"]["bytes"], index)
        case {"reasoningContent": {"reasoningText": thinking}}:
            seen.add_thinking(thinking["text"], thinking.get("signature", ""), index)
        case {"reasoningContent": {"redactedContent": redacted}}:
            seen.add_thinking("", redacted, index)
        case {"toolUse": call}:
            seen.add_call(call["toolUseId"], call["name"], call["input"], index)
        case {"toolResult": result}:
            texts = [json.dumps(p["json"]) if "json" in p else p.get("text", "") for p in result["content"]]
            seen.add_result(result["toolUseId"], "".join(texts), index)
            for part in result["content"]:
                _read_block(seen, "tool", part, index)
        case {"cachePoint": point}:
            seen.mark(point.get("ttl", "30m" if "amazon.ergo" in seen.model else "5m"))


def _content(server, seen, answer):
    """Each finished block, with the deltas that build it."""
    content = []
    if answer.thoughts:
        thinking = seen.json.get("additionalModelRequestFields", {}).get("thinking")
        thoughts = shown_thoughts(server.host, seen.model, thinking, answer)
        text = "".join(thoughts)
        block = {"reasoningText": {"text": text, "signature": sign_thinking(server.host, seen, text)}}
        content.append(({"reasoningContent": block}, [{"reasoningContent": {"text": t}} for t in thoughts]))
    if answer.pieces:
        content.append(({"text": answer.text}, [{"text": piece} for piece in answer.pieces]))
    for call in answer.calls:
        use = {"toolUseId": f"tooluse_{call.serial}", "name": call.name, "input": call.parsed}
        server.issued[use["toolUseId"]] = answer.reasoning
        content.append(({"toolUse": use}, [{"toolUse": {"input": fragment}} for fragment in call.fragments]))
    return content


def _metadata(seen, answer):
    usage, long = answer.usage, answer.written_long
    counts = {
        "inputTokens": answer.uncached,
        "outputTokens": usage["output"],
        "totalTokens": usage["input"] + usage["output"],
        "cacheReadInputTokens": usage["cached"],
        "cacheWriteInputTokens": usage["written"],
    }
    if usage["written"]:
        writes = {"1h": long, "5m": usage["written"] - long}
        counts["cacheDetails"] = [{"ttl": ttl, "inputTokens": size} for ttl, size in writes.items() if size]
    tier = answer.tier or seen.json.get("serviceTier", {}).get("type")
    return {"usage": counts, "metrics": {"latencyMs": 1}} | ({"serviceTier": {"type": tier}} if tier else {})


def reply_id(answer):
    return f"req_{answer.serial}"


def whole(server, seen, answer):
    message = {"role": "assistant", "content": [block for block, _ in _content(server, seen, answer)]}
    return {"output": {"message": message}, "stopReason": STOP[answer.stop]} | _metadata(seen, answer)


def frame(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", STRING_HEADER, len(value)) + value.encode()
        for key, value in fields.items()
    )
    # The service pads each event with a field that its model does not list.
    body = json.dumps(payload | {"p": "abcd"}).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def frames(server, seen, answer):
    result = [frame("messageStart", {"role": "assistant"})]
    for index, (block, deltas) in enumerate(_content(server, seen, answer)):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            result.append(frame("contentBlockStart", at | {"start": start}))
        result += [Delta(frame("contentBlockDelta", at | {"delta": delta})) for delta in deltas]
        if reasoning := block.get("reasoningContent"):
            delta = {"reasoningContent": {"signature": reasoning["reasoningText"]["signature"]}}
            result.append(frame("contentBlockDelta", at | {"delta": delta}))
        result.append(frame("contentBlockStop", at))
    result.append(frame("messageStop", {"stopReason": STOP[answer.stop]}))
    return [*result, frame("metadata", _metadata(seen, answer))]


def error_frame(host, code):
    return frame(code[0].lower() + code[1:], {"message": STREAM_ERROR}, "exception")
