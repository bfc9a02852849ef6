"""OpenAI Responses, and the Codex backend's form of it."""

from tests.fakes import models
from tests.fakes.errors import STREAM_ERROR
from tests.fakes.signatures import seal
from tests.fakes.wires import sse

CONTENT_TYPE = "text/event-stream"
INCOMPLETE = {
    "incomplete": "reasoning_deadline_exceeded",
    "length": "max_output_tokens",
    "refusal": "content_filter",
}


def items(body):
    value = body.get("input", [])
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def read(seen, host):
    body = seen.json
    seen.model, seen.stream, seen.limit = (
        body.get("preset") or body["model"],
        bool(body.get("stream")),
        body.get("max_output_tokens"),
    )
    for tool in body.get("tools", []):
        seen.add_tool(tool.get("name"), tool)
        seen.may_search |= tool["type"].endswith("web_search")
    seen.max_searches = body.get("max_tool_calls") or body.get("max_turns") or body.get("max_steps")
    if body.get("instructions"):
        seen.add_text("system", body["instructions"])
    for index, item in enumerate(items(body)):
        match item.get("type", "message"):
            case "message":
                role = "system" if item["role"] == "developer" else item["role"]
                _read_parts(seen, role, item["content"], index)
            case "reasoning":
                summary = "".join(part["text"] for part in item["summary"])
                seen.add_thinking(summary, item.get("encrypted_content"), index)
            case "function_call":
                seen.add_call(item["call_id"], item["name"], item["arguments"], index)
            case "function_call_output":
                output = item["output"]
                text = output if isinstance(output, str) else "".join(p.get("text", "") for p in output)
                seen.add_result(item["call_id"], text, index)
                _read_parts(seen, "tool", output, index)


def _read_parts(seen, role, content, index):
    for part in [{"text": content}] if isinstance(content, str) else content:
        if url := part.get("image_url") or part.get("file_data"):
            seen.add_data_url(role, url, index)
        elif role != "tool":
            seen.add_text(role, part.get("text", part.get("refusal", "")), index)
        if marker := part.get("prompt_cache_breakpoint"):
            seen.mark(marker.get("ttl", "explicit"))


def _thoughts(server, seen, answer):
    hidden = server.host.model_rules and models.gpt(seen.model)
    return [] if hidden and not (seen.json.get("reasoning") or {}).get("summary") else answer.thoughts


def _hosted_items(host, answer):
    if host.name == "perplexity" and answer.searches:
        results = [
            {"id": n, "url": url, "title": title, "snippet": ""}
            for n, (url, title) in enumerate(answer.sources, 1)
        ]
        yield {"type": "search_results", "queries": list(answer.searches), "results": results}
        return
    for n, query in enumerate(answer.searches):
        action = {"type": "search", "query": query, "queries": [query]}
        yield {
            "type": "web_search_call",
            "id": f"ws_{answer.serial}{n}",
            "status": "completed",
            "action": action,
        }
    for n, image in enumerate(answer.images):
        yield {
            "type": "image_generation_call",
            "id": f"ig_{answer.serial}{n}",
            "status": "completed",
            "result": image,
        }


def _annotations(host, answer):
    span = {"type": "url_citation", "start_index": 0, "end_index": len(answer.text)}
    return [
        span | {"url": url, "title": str(number) if host.name == "xai" else title}
        for number, (url, title) in enumerate(answer.sources, 1)
        if host.name != "perplexity"
    ]


def _search_counts(host, answer):
    searches = len(answer.searches)
    by_host = {
        "xai": {"server_side_tool_usage_details": {"web_search_calls": searches}},
        "perplexity": {"tool_calls_details": {"search_web": {"invocation": searches}}},
    }
    return by_host.get(host.name, {}) if searches else {}


def _output(server, seen, answer):
    """Each finished item, with the deltas that build it."""
    output = []
    if answer.thoughts:
        item_id, thoughts = f"rs_{answer.serial}", _thoughts(server, seen, answer)
        summary = [{"type": "summary_text", "text": "".join(thoughts)}] if thoughts else []
        sealed = seal(server.host, item_id)
        output.append(
            ({"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": sealed}, thoughts)
        )
    output += [(item, ()) for item in _hosted_items(server.host, answer)]
    if answer.pieces:
        part = {"type": "output_text", "text": answer.text, "annotations": _annotations(server.host, answer)}
        if answer.stop == "refusal":
            part = {"type": "refusal", "refusal": answer.text}
        item = {"type": "message", "id": f"msg_{answer.serial}", "role": "assistant", "content": [part]}
        if answer.thoughts:
            item["phase"] = "commentary" if answer.calls else "final_answer"
            server.issued[item["id"]] = {"reasoning": f"rs_{answer.serial}", "phase": item["phase"]}
        output.append((item | {"status": "completed"}, answer.pieces))
    for call in answer.calls:
        item = {"type": "function_call", "id": f"fc_{call.serial}", "call_id": f"call_{call.serial}"}
        item |= {"name": call.name, "arguments": call.arguments, "status": "completed"}
        if answer.thoughts:
            server.issued[item["id"]] = {"reasoning": f"rs_{answer.serial}"}
        output.append((item, call.fragments))
    if answer.stop == "length" and output and "status" in output[-1][0]:
        output[-1][0]["status"] = "incomplete"
    return output


def served_tier(seen, answer):
    asked = seen.json.get("service_tier") or "auto"
    return answer.tier or {"auto": "default", "fast": "priority"}.get(asked, asked)


def _usage(answer):
    usage = answer.usage
    details = {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]}
    if usage["written"]:
        long = answer.written_long
        details["cache_write_tokens_details"] = {
            "ttl_30m_tokens": usage["written"] - long,
            "ttl_12h_tokens": long,
        }
    return {
        "input_tokens": usage["input"],
        "input_tokens_details": details,
        "output_tokens": usage["output"],
        "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        "total_tokens": usage["input"] + usage["output"],
    } | ({} if answer.cost is None else {"cost": answer.cost})


def reply_id(answer):
    return f"resp_{answer.serial}"


def whole(server, seen, answer):
    # A refusal with words is a content part of a completed response.
    reason = None if answer.stop == "refusal" and answer.pieces else INCOMPLETE.get(answer.stop)
    return {
        "id": reply_id(answer),
        "object": "response",
        "created_at": int(server.now),
        "model": seen.model,
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": [item for item, _ in _output(server, seen, answer)],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "service_tier": served_tier(seen, answer),
        "usage": _usage(answer) | _search_counts(server.host, answer),
    } | ({"prompt_cache_diagnostics": answer.cache.diagnostics} if answer.cache.diagnostics else {})


def _item_events(item, deltas):
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield from (("function_call_arguments.delta", {"delta": delta}) for delta in deltas)
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
    elif item["type"] == "reasoning":
        yield "output_item.added", {"item": item | {"summary": [], "encrypted_content": "partial"}}
        for part in item["summary"]:
            at = {"summary_index": 0}
            yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
            yield from (("reasoning_summary_text.delta", at | {"delta": delta}) for delta in deltas)
            yield "reasoning_summary_text.done", at | {"text": part["text"]}
            yield "reasoning_summary_part.done", at | {"part": part}
    elif item["type"] == "search_results":
        yield "reasoning.search_queries", {"queries": item["queries"]}
    elif item["type"] != "message":
        yield "output_item.added", {"item": {"type": item["type"], "id": item["id"], "status": "in_progress"}}
    else:
        [part], at = item["content"], {"content_index": 0}
        key, extra = ("refusal", at) if part["type"] == "refusal" else ("text", at | {"logprobs": []})
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield (
            "content_part.added",
            at | {"part": part | {key: ""} | ({"annotations": []} if key == "text" else {})},
        )
        yield from ((f"{part['type']}.delta", extra | {"delta": delta}) for delta in deltas)
        for index, note in enumerate(part.get("annotations", ())):
            yield "output_text.annotation.added", at | {"annotation_index": index, "annotation": note}
        yield f"{part['type']}.done", extra | {key: part[key]}
        yield "content_part.done", at | {"part": part}
    yield "output_item.done", {"item": item}


def frames(server, seen, answer):
    final = whole(server, seen, answer)
    opening = final | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    opening.pop("prompt_cache_diagnostics", None)
    events = [(name, {"response": opening | {"service_tier": "auto"}}) for name in ("created", "in_progress")]
    for index, (item, deltas) in enumerate(_output(server, seen, answer)):
        for name, fields in _item_events(item, deltas):
            owner = {} if "item" in fields else {"item_id": item.get("id")}
            events.append((name, {"output_index": index} | owner | fields))
    if server.host.name == "chatgpt":
        final["output"] = []
    events.append((final["status"], {"response": final}))
    return [
        sse.named({"type": f"response.{name}", "sequence_number": number} | fields, name.endswith(".delta"))
        for number, (name, fields) in enumerate(events)
    ]


def error_frame(host, code):
    error = {"code": str(code), "message": STREAM_ERROR, "param": None}
    return sse.named({"type": "error", "sequence_number": 0} | error)
