"""Chat Completions, with each compatible host's way of sending reasoning and usage."""

from tests.fakes import errors
from tests.fakes.answer import Delta
from tests.fakes.signatures import seal
from tests.fakes.wires import sse
from tests.fakes.wires.responses import served_tier

CONTENT_TYPE = "text/event-stream"
FINISH = {
    "end": "stop",
    "tool_calls": "tool_calls",
    "length": "length",
    "refusal": "content_filter",
    "incomplete": "abort",
}
OPENROUTER_STATUS = {"rate_limit_exceeded": 429, "payment_required": 402, "context_length_exceeded": 400}


def parts(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read(seen, host):
    body = seen.json
    seen.model, seen.stream = body["model"], bool(body.get("stream"))
    seen.limit = next((body[name] for name in host.limit_fields if body.get(name) is not None), None)
    seen.has_schema = body.get("response_format", {}).get("type", "text") != "text"
    for tool in body.get("tools") or []:
        if tool["type"] == "openrouter:web_search" and host.name == "openrouter":
            seen.may_search, seen.max_searches = True, tool.get("parameters", {}).get("max_uses")
            continue
        seen.add_tool(tool["function"]["name"], tool["function"])
        _read_marker(seen, tool)
    for index, message in enumerate(body["messages"]):
        role = "system" if message["role"] == "developer" else message["role"]
        if role == "tool":
            seen.add_result(message["tool_call_id"], "".join(p["text"] for p in parts(message)), index)
        for part in parts(message):
            if part["type"] == "image_url":
                seen.add_data_url(role, part["image_url"]["url"], index)
            elif part["type"] == "file":
                seen.add_data_url(role, part["file"]["file_data"], index)
            elif part["type"] == "document_url":
                seen.add_data_url(role, part["document_url"], index)
            elif part["type"] == "text" and role != "tool":
                seen.add_text(role, part["text"], index)
            _read_marker(seen, part)
        for call in message.get("tool_calls") or []:
            seen.add_call(call["id"], call["function"]["name"], call["function"]["arguments"], index)


def _read_marker(seen, holder):
    if marker := holder.get("cache_control"):
        seen.mark(marker.get("ttl", "5m"))
    elif holder.get("prompt_cache_breakpoint"):
        seen.mark("explicit")


def _reasoning(host, text):
    if host.reasoning_field == "content":
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}
    fields = {host.reasoning_field: text}
    if host.reasoning_replay == "reasoning_details":
        fields["reasoning_details"] = [_detail(text=text)]
    return fields


def _detail(**fields):
    return {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0} | fields


def _calls(server, answer):
    host, calls = server.host, []
    for call in answer.calls:
        function = {"name": call.name, "arguments": call.arguments}
        calls.append({"id": host.call_id_prefix + call.serial, "type": "function", "function": function})
    if calls:
        server.issued[calls[0]["id"]] = answer.reasoning
        if answer.thoughts and host.reasoning_replay == "extra_content":
            calls[0]["extra_content"] = {"google": {"thought_signature": seal(host, calls[0]["id"])}}
    return calls


def _usage(host, answer):
    usage = answer.usage
    fields = {
        "prompt_tokens": usage["input"],
        "completion_tokens": usage["output"],
        "total_tokens": usage["input"] + usage["output"],
    }
    if host.name == "gemini":
        fields["completion_tokens"] -= answer.reasoning_tokens
    else:
        fields["completion_tokens_details"] = {"reasoning_tokens": answer.reasoning_tokens}
    if host.name == "deepseek":
        fields["prompt_cache_hit_tokens"] = usage["cached"]
        fields["prompt_cache_miss_tokens"] = usage["input"] - usage["cached"]
    elif host.caches or usage["cached"] or usage["written"]:
        fields["prompt_tokens_details"] = {
            "cached_tokens": usage["cached"],
            "cache_write_tokens": usage["written"],
        }
    if answer.searches:
        fields["server_tool_use_details"] = {"web_search_requests": len(answer.searches)}
    return fields | ({} if answer.cost is None else {"cost": answer.cost})


def _beside_text(answer):
    span = {"start_index": 0, "end_index": 0}
    fields = {
        "annotations": [
            {"type": "url_citation", "url_citation": span | {"url": url, "title": title}}
            for url, title in answer.sources
        ],
        "images": [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
            for image in answer.images
        ],
    }
    return {name: value for name, value in fields.items() if value}


def reply_id(answer):
    return f"chatcmpl-{answer.serial}"


def _envelope(server, seen, answer, kind):
    fields = {"id": reply_id(answer), "object": kind, "created": int(server.now), "model": seen.model}
    if server.host.model_rules or answer.tier or seen.json.get("service_tier"):
        fields["service_tier"] = served_tier(seen, answer)
    return fields


def _text_field_and_finish(host, answer):
    if answer.stop == "refusal" and answer.pieces and host.model_rules:
        return "refusal", "stop"
    return "content", FINISH[answer.stop]


def whole(server, seen, answer):
    host = server.host
    field, finish = _text_field_and_finish(host, answer)
    message = {"role": "assistant", "content": None, field: answer.text or (None if answer.calls else "")}
    if answer.thoughts and host.reasoning_field:
        message |= _reasoning(host, answer.reasoning)
        if host.reasoning_field == "content" and answer.text:
            message["content"].append({"type": "text", "text": answer.text})
        for detail in message.get("reasoning_details", []):
            detail["signature"] = seal(host, answer.reasoning)
    if answer.calls:
        message["tool_calls"] = _calls(server, answer)
    choices = [{"index": 0, "message": message | _beside_text(answer), "finish_reason": finish}]
    return _envelope(server, seen, answer, "chat.completion") | {
        "choices": choices,
        "usage": _usage(host, answer),
    }


def frames(server, seen, answer):
    host = server.host
    envelope = _envelope(server, seen, answer, "chat.completion.chunk")
    field, finish = _text_field_and_finish(host, answer)

    def chunk(delta, finish=None):
        return sse.unnamed(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    result = [b": OPENROUTER PROCESSING\n\n"] if host.name == "openrouter" else []
    result.append(chunk({"role": "assistant", "content": ""}))
    if answer.thoughts and host.reasoning_field:
        result += [Delta(chunk(_reasoning(host, thought))) for thought in answer.thoughts]
        if host.reasoning_replay == "reasoning_details":
            result.append(chunk({"reasoning_details": [_detail(signature=seal(host, answer.reasoning))]}))
    result += [Delta(chunk({field: piece})) for piece in answer.pieces]
    for index, (call, planned) in enumerate(zip(_calls(server, answer), answer.calls, strict=True)):
        if host.name == "gemini":
            result.append(Delta(chunk({"tool_calls": [call]})))
            continue
        opening = call | {"index": index, "function": {"name": planned.name, "arguments": ""}}
        result.append(chunk({"tool_calls": [opening]}))
        for fragment in planned.fragments:
            result.append(
                Delta(chunk({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}))
            )
    result.append(chunk(_beside_text(answer), finish))
    if host.always_reports_usage or (seen.json.get("stream_options") or {}).get("include_usage"):
        result.append(sse.unnamed(envelope | {"choices": [], "usage": _usage(host, answer)}))
    return [*result, b"data: [DONE]\n\n"]


def error_frame(host, code):
    if host.name != "openrouter":
        return sse.unnamed(errors.openai(500, errors.STREAM_ERROR, code))
    status, kind = (code, None) if isinstance(code, int) else (OPENROUTER_STATUS.get(code, 502), code)
    choices = [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]
    return sse.unnamed(errors.openrouter(status, errors.STREAM_ERROR, kind) | {"choices": choices})
