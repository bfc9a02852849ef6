"""Ollama's native chat API: JSON lines."""

import base64

from tests.fakes.answer import Delta
from tests.fakes.errors import STREAM_ERROR
from tests.fakes.wires.sse import data

CONTENT_TYPE = "application/x-ndjson"
MODEL_CONTEXT = 131_072
IMAGE_TYPES = {
    b"\x89PN": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF": "image/gif",
    b"RIF": "image/webp",
}


def context_length(server):
    return server.context_length or MODEL_CONTEXT


def read(seen, host):
    body = seen.json
    seen.model, seen.stream = body["model"], body.get("stream", True)
    limit = body.get("options", {}).get("num_predict", -1)
    seen.limit = limit if limit > 0 else None
    for tool in body.get("tools") or []:
        seen.add_tool(tool["function"]["name"], tool["function"])
    for index, message in enumerate(body["messages"]):
        role, text = message["role"], message.get("content") or ""
        if role == "tool":
            seen.add_result(message.get("tool_call_id"), text, index)
        elif text:
            seen.add_text(role, text, index)
        for image in message.get("images") or []:
            media_type = IMAGE_TYPES.get(base64.b64decode(image[:4]), "application/octet-stream")
            seen.add_attachment(role, media_type, image, index)
        for call in message.get("tool_calls") or []:
            seen.add_call(call.get("id"), call["function"]["name"], call["function"]["arguments"], index)


def _line(seen, **message):
    message = {"role": "assistant", "content": ""} | message
    return {"model": seen.model, "created_at": "2027-01-01T00:00:00Z", "message": message, "done": False}


def _ending(answer):
    return {
        "done": True,
        "done_reason": {"length": "length", "incomplete": "unload"}.get(answer.stop, "stop"),
        "prompt_eval_count": answer.usage["input"],
        "eval_count": answer.usage["output"],
    }


def _calls(answer):
    return [
        {
            "id": f"call_{call.serial}",
            "function": {"index": index, "name": call.name, "arguments": call.parsed},
        }
        for index, call in enumerate(answer.calls)
    ]


def reply_id(answer):
    return answer.serial


def whole(server, seen, answer):
    fields = {"content": answer.text, "thinking": answer.reasoning, "tool_calls": _calls(answer)}
    return _line(seen, **{key: value for key, value in fields.items() if value}) | _ending(answer)


def frames(server, seen, answer):
    lines = [_line(seen, thinking=thought) for thought in answer.thoughts]
    lines += [_line(seen, content=piece) for piece in answer.pieces]
    lines += [_line(seen, tool_calls=[call]) for call in _calls(answer)]
    return [*(Delta(data(line) + b"\n") for line in lines), data(_line(seen) | _ending(answer)) + b"\n"]


def error_frame(host, code):
    return data({"error": f"{STREAM_ERROR} ({code})"}) + b"\n"
