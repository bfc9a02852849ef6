"""Chat Completions, on OpenAI and on the hosts that imitate it."""

import itertools

from tests.fakes.rules import claude, common, gpt, schemas
from tests.fakes.seen import require
from tests.fakes.shapes import refuse_field, without
from tests.fakes.signatures import seal
from tests.fakes.wires.chat_completions import parts

# The contracts say only that xAI's effort depends on the model; these are its models known to refuse one.
XAI_WITHOUT_EFFORT = ("grok-2", "grok-4-", "grok-code")


def for_sdk(seen, host):
    passed_through = ["cache_control"] if "cache_control" in host.extra_fields else []
    reasoning = {host.reasoning_field, host.reasoning_replay} - {"content", "extra_content"}
    if host.name in ("openrouter", "compatible"):
        reasoning |= {"reasoning", "reasoning_content"}

    def plain(message):
        message = without(message, *reasoning) if message.get("role") == "assistant" else dict(message)
        if isinstance(message.get("content"), list):
            kept = [
                p
                for p in message["content"]
                if p.get("type") != "thinking" or host.reasoning_field != "content"
            ]
            if host.pdf_part == "document_url":
                kept = [{"type": "text", "text": ""} if p.get("type") == host.pdf_part else p for p in kept]
            message["content"] = [without(part, *passed_through) for part in kept]
        if host.reasoning_replay == "extra_content" and message.get("tool_calls"):
            message["tool_calls"] = [without(call, "extra_content") for call in message["tool_calls"]]
        return message

    body = without(seen.json, *host.extra_fields) | {"messages": list(map(plain, seen.json["messages"]))}
    if body.get("tools"):
        body["tools"] = [without(tool, *passed_through) for tool in _functions(body)]
    return body


def check(server, seen):
    host, body = server.host, seen.json
    for field in host.refused_fields:
        if field in body:
            refuse_field(host, field)
    require(body["messages"], "Invalid 'messages': empty array.")
    require(body.get("tools") != [], "Invalid 'tools': empty array.")
    require(body.get("tools") or "tool_choice" not in body, "'tool_choice' is only allowed with 'tools'.")
    require(seen.stream or not body.get("stream_options"), "'stream_options' is only allowed with 'stream'.")
    require(seen.limit is None or seen.limit >= 1, "Invalid 'max_tokens': it must be at least 1.")
    require(
        body.get("prompt_cache_options", {}).get("ttl", "30m") == "30m", "Invalid 'ttl': only '30m' here."
    )
    common.check_tool_names(seen)
    common.check_pairing(seen, host.call_id_pattern)
    order = itertools.pairwise(message["role"] for message in body["messages"])
    require(
        host.user_may_follow_tool or ("tool", "user") not in order, "Unexpected role 'user' after role 'tool'"
    )
    common.check_media(seen)
    mixed = seen.has_schema and body.get("tools")
    require(host.schema_with_tools or not mixed, "json mode cannot be combined with tool/function calling")
    _check_schemas(host, body)
    _check_model(host, seen)
    for message in body["messages"]:
        _check_message(host, message)
        if message["role"] == "assistant" and host.reasoning_replay:
            REPLAY[host.reasoning_replay](server, seen, message)


def _functions(body):
    return [tool for tool in body.get("tools", []) if tool["type"] != "openrouter:web_search"]


def _check_schemas(host, body):
    for tool in _functions(body):
        schemas.check_parameters(tool["function"]["parameters"], f"function '{tool['function']['name']}'")
        if tool["function"].get("strict"):
            schemas.check_openai(tool["function"]["parameters"], f"function '{tool['function']['name']}'")
    if output := body.get("response_format", {}).get("json_schema"):
        common.check_name(output["name"], "format")
        if host.answers_under_grammar:
            schemas.check_grammar(output["schema"])
        if output.get("strict"):
            schemas.check_openai(output["schema"], f"response_format '{output['name']}'")


def _check_model(host, seen):
    body = seen.json
    effort = body.get("reasoning_effort")
    if rules := gpt.check(host, seen, effort):
        require(effort != "max", "Unsupported value: reasoning effort 'max' needs /v1/responses.")
        if rules.efforts:
            gpt.refuse(body, "max_tokens")
        if body.get("tools") and rules.version >= (5, 4):
            message = f"Function tools with reasoning_effort are not supported for {seen.model} here."
            require(not gpt.reasons(rules, effort), message)
    if host.name == "xai" and seen.model.startswith(XAI_WITHOUT_EFFORT):
        require(effort is None, f"Model {seen.model} does not support parameter reasoningEffort.")
    if _is_thinking_deepseek(host, seen):
        require(
            body.get("tool_choice", "auto") in ("auto", "none"),
            "Thinking mode does not support this tool_choice.",
        )
    if host.name == "mistral":
        require(
            effort in (None, "none", "high"),
            f"reasoning_effort '{effort}' is not supported with {seen.model}.",
        )
    if host.name == "openrouter":
        require(len(body.get("session_id", "")) <= 256, "session_id is too long.")
        claude.check_markers(seen)


def _is_thinking_deepseek(host, seen):
    is_deepseek = host.name == "deepseek" or (host.reasoning_replay and "deepseek" in seen.model)
    return is_deepseek and seen.json.get("thinking", {}).get("type") != "disabled"


def _check_message(host, message):
    role = message["role"]
    require(role != "developer" or host.developer_role, "Unknown role 'developer'.")
    require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array.")
    require(message.get("content") != [], "Invalid 'content': empty array.")
    if role == "assistant":
        said = message.get("content") is not None or message.get("tool_calls") or message.get("refusal")
        require(said, "An assistant message needs 'content' or 'tool_calls'.")
    for part in parts(message):
        if part["type"] == "file":
            require(host.pdf_part == "file", "Invalid content part type: file", host.unknown_field[0])
            is_pdf = part["file"]["file_data"].startswith("data:application/pdf;")
            require(is_pdf and part["file"].get("filename"), "A file must be a PDF, with a 'filename'.")
        elif part["type"] == "image_url":
            kinds = ("data:image/", *["data:application/pdf;"] * (host.pdf_part == "image_url"))
            require(part["image_url"]["url"].startswith(kinds), "An image_url must hold an image.")


def _issued_reasoning(server, message):
    """The reasoning sent with this message's calls; None if it has none, or another server made them."""
    return server.issued.get(message["tool_calls"][0]["id"]) if message.get("tool_calls") else None


def _check_reasoning_content(server, seen, message):
    issued, sent = _issued_reasoning(server, message), message.get("reasoning_content")
    problem = "The reasoning_content in the thinking mode must be passed back to the API."
    require(not issued or sent == issued, problem)
    if (message.get("tool_calls") or seen.tool_names) and _is_thinking_deepseek(server.host, seen):
        require(sent is not None, problem)


def _check_reasoning_details(server, seen, message):
    details = message.get("reasoning_details") or []
    require(details or not _issued_reasoning(server, message), "reasoning_details must be passed back.")
    if details:
        text = "".join(detail.get("text") or "" for detail in details)
        signed = details[-1].get("signature") == seal(server.host, text)
        require(signed, "Invalid signature in reasoning_details.")


def _check_extra_content(server, seen, message):
    for position, call in enumerate(message.get("tool_calls") or []):
        signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
        # Google documents this value for calls that another model made.
        accepted = (None, seal(server.host, call["id"]), "skip_thought_signature_validator")
        require(signature in accepted, "Corrupted thought signature.")
        if position == 0 and _issued_reasoning(server, message):
            require(signature == accepted[1], "Function call is missing a thought_signature.")


REPLAY = {
    "reasoning_content": _check_reasoning_content,
    "reasoning_details": _check_reasoning_details,
    "extra_content": _check_extra_content,
}
