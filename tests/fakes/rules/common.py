"""Rules that several wires share."""

import re

from tests.fakes import models
from tests.fakes.seen import require
from tests.fakes.wires.ollama_chat import context_length

NAME = r"[A-Za-z0-9_-]{1,64}"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
OLLAMA_DEFAULT_CONTEXT = 4096
GPT_WINDOW = 1_050_000
OVERFLOW = {
    "responses": "Your input exceeds the context window of this model.",
    "chat_completions": "This model's maximum context length is {window} tokens, but you sent {size}.",
    "anthropic_messages": "prompt is too long: {size} tokens > {window} maximum",
    "bedrock_converse": "Input is too long for requested model.",
    "gemini_content": "The input token count ({size}) exceeds the maximum allowed ({window}).",
}


def check_name(name, what):
    require(re.fullmatch(NAME, name), f"Invalid {what} name '{name}': it must match {NAME}.")


def check_tool_names(seen):
    for name in filter(None, seen.tool_names):
        check_name(name, "tool")
        require(seen.tool_names.count(name) == 1, f"Tool names must be unique: '{name}'.")


def check_pairing(seen, id_pattern, merges_turns=False):
    """Every call is answered before the conversation goes on, and every result answers a call."""
    waiting, used, previous = [], set(), None
    for block in seen.blocks:
        if block.kind == "result":
            call_id = block.content["id"]
            require(call_id in waiting, f"The tool result '{call_id}' has no tool call before it.")
            waiting.remove(call_id)
        elif waiting and block.role != "tool":
            same_turn = previous.role == block.role == "assistant"
            same_turn &= merges_turns or previous.message == block.message
            require(same_turn, f"The tool call '{waiting[0]}' is not followed at once by its result.")
        if block.kind == "call":
            call_id = block.content["id"]
            require(re.fullmatch(id_pattern, call_id), f"Tool call id '{call_id}' must match {id_pattern}.")
            require(call_id not in used, f"Tool call ids must be unique: '{call_id}'.")
            waiting.append(call_id)
            used.add(call_id)
        previous = block
    require(not waiting, f"These tool calls have no result: {waiting}.")


def check_media(seen):
    for media_type, _ in seen.attachments:
        require(media_type in (*IMAGE_TYPES, "application/pdf"), f"Unsupported media type '{media_type}'.")


def check_window(server, seen):
    if server.host.name == "ollama":
        _check_ollama_window(server, seen)
        return
    window = server.context_length
    if not window and server.host.model_rules:
        claude = models.claude(seen.model)
        window = claude.window if claude else GPT_WINDOW
    if window:
        message = OVERFLOW[seen.wire].format(size=seen.input_tokens, window=window)
        code = "context_length_exceeded" if seen.wire in ("responses", "chat_completions") else None
        require(seen.input_tokens <= window, message, code=code)


def ollama_window(server, seen):
    asked = seen.json.get("options", {}).get("num_ctx", OLLAMA_DEFAULT_CONTEXT)
    return min(asked, context_length(server))


def _check_ollama_window(server, seen):
    if seen.input_tokens > ollama_window(server, seen):
        require(seen.json.get("truncate", True), "the input length exceeds the context length")
        seen.truncated = True
