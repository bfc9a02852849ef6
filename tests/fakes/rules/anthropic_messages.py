"""Anthropic Messages."""

from tests.fakes import models
from tests.fakes.rules import claude, common, schemas
from tests.fakes.seen import require
from tests.fakes.shapes import without
from tests.fakes.wires.anthropic_messages import blocks, unanswered_searches

FAST_BETA = "fast-mode-2026-02-01"
OWNERS = {"thinking": "assistant", "redacted_thinking": "assistant", "tool_use": "assistant"}
OWNERS |= {"tool_result": "user", "image": "user", "document": "user"}


def for_sdk(seen, host):
    body = without(seen.json, *claude.SAMPLING)
    return body | ({"thinking": without(body["thinking"], "block_binding")} if "thinking" in body else {})


def check(server, seen):
    host, body = server.host, seen.json
    betas = [beta.strip() for beta in seen.headers.get("anthropic-beta", "").split(",")]
    rules = host.model_rules and models.claude(seen.model)
    if seen.headers["anthropic-version"] == "2026-10-21":
        for name in claude.SAMPLING:
            require(name not in body, f"`{name}` is not accepted in API version 2026-10-21.")
    require(0 <= body.get("temperature", 0) <= 1, "temperature: must be from 0 to 1.")
    require(seen.limit >= 0, "max_tokens: must not be negative.")
    require(body["messages"], "messages: at least one message is required.")
    require(body["messages"][0]["role"] != "system", "messages.0: use the top-level `system` parameter.")
    for index, message in enumerate(body["messages"]):
        require(message["content"], f"messages.{index}: all messages must have non-empty content.")
        _check_blocks(blocks(message["content"]), message["role"])
    _check_blocks(blocks(body.get("system") or []), "system")
    require(body.get("tools") or "tool_choice" not in body, "tool_choice may only be given with tools.")
    common.check_tool_names(seen)
    common.check_pairing(seen, r"[a-zA-Z0-9_-]+", merges_turns=True)
    common.check_media(seen)
    _check_schemas(body, rules)
    _check_searches(body)
    if body.get("speed") == "fast" and host.model_rules:
        require(not rules or rules.fast, f"speed 'fast' is not supported for {seen.model}.")
        require(FAST_BETA in betas, f"speed 'fast' needs the beta {FAST_BETA}.")
    claude.check_markers(seen)
    claude.check(server, seen, body, body.get("tool_choice", {}).get("type") in ("any", "tool"), betas)


def _check_blocks(content, role):
    for block in content:
        kind = block["type"]
        require(OWNERS.get(kind, role) == role, f"A `{kind}` block cannot be in a {role} turn.")
        require(
            kind != "text" or block["text"].strip(), "Text content blocks must contain non-whitespace text."
        )
        if kind == "tool_result":
            require(block.get("content") or not block.get("is_error"), "An error result cannot be empty.")
            _check_blocks(blocks(block.get("content") or []), role)


def _check_searches(body):
    content = [block for message in body["messages"] for block in blocks(message["content"])]
    calls = [block["id"] for block in content if block["type"] == "server_tool_use"]
    results = [block for block in content if block["type"] == "web_search_tool_result"]
    for result in results:
        require(result["tool_use_id"] in calls, "web_search_tool_result has no server_tool_use before it.")
    found = {
        page["encrypted_content"] for r in results if isinstance(r["content"], list) for page in r["content"]
    }
    for citation in (citation for block in content for citation in block.get("citations") or ()):
        require(citation["encrypted_index"] in found, "Could not find search result for citation index.")
    last = body["messages"][-1]
    goes_on = last["role"] == "assistant" or all(b["type"] == "tool_result" for b in blocks(last["content"]))
    require(goes_on or not unanswered_searches(body), "web_search tool use was found without a result block.")


def _check_schemas(body, rules):
    tools = [tool for tool in body.get("tools", []) if "input_schema" in tool]
    for tool in tools:
        require(tool["input_schema"].get("type") == "object", "input_schema.type: must be 'object'.")
        if tool.get("strict"):
            schemas.check_claude(tool["input_schema"], f"tool '{tool['name']}'")
    outputs = [output["schema"]] if (output := body.get("output_config", {}).get("format")) else []
    for schema in outputs:
        schemas.check_claude(schema, "output_config.format")
    if rules:
        schemas.check_claude_totals([t["input_schema"] for t in tools if t.get("strict")], outputs, rules)
