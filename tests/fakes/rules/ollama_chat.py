"""Ollama's native chat API. The real server silently ignores an unknown field; this one refuses it."""

from tests.fakes.rules import schemas
from tests.fakes.seen import require

FIELDS = {
    "model",
    "messages",
    "tools",
    "format",
    "options",
    "stream",
    "keep_alive",
    "think",
    "truncate",
    "shift",
}
FIELDS |= {"logprobs", "top_logprobs"}
MESSAGE_FIELDS = {"role", "content", "thinking", "images", "tool_calls", "tool_name", "tool_call_id"}


def check(server, seen):
    body = seen.json
    require(body.keys() <= FIELDS, f"unknown fields {sorted(body.keys() - FIELDS)}")
    require(body.get("think", False) in (True, False, "low", "medium", "high", "max"), "invalid think value")
    require(isinstance(body.get("format", {}), dict) or body["format"] == "json", "invalid format")
    schemas.check_grammar(body.get("format"))
    seen.has_schema = "format" in body
    for tool in body.get("tools") or []:
        for schema, _ in schemas.walk(tool["function"]["parameters"]):
            require(not schema.keys() & {"$ref", "const"}, "the model would see an empty schema")
    for message in body["messages"]:
        require(message.keys() <= MESSAGE_FIELDS, f"unknown fields {sorted(message.keys() - MESSAGE_FIELDS)}")
        require(message["role"] in ("system", "user", "assistant", "tool"), f"invalid role {message['role']}")
        require(isinstance(message.get("content") or "", str), "cannot unmarshal content of type string")
        for call in message.get("tool_calls") or []:
            require(
                isinstance(call["function"]["arguments"], dict), "cannot unmarshal arguments of type object"
            )
    require(all(name.startswith("image/") for name, _ in seen.attachments), "image: unknown format")
    used = {"tools": body.get("tools"), "thinking": body.get("think"), "vision": seen.attachments}
    for capability, is_used in used.items():
        require(
            not is_used or capability in server.capabilities, f"{seen.model} does not support {capability}"
        )
