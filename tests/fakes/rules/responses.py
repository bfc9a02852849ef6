"""OpenAI Responses, and the Codex backend's extra rules."""

from tests.fakes.rules import common, gpt, perplexity, schemas
from tests.fakes.seen import require
from tests.fakes.shapes import refuse_field, without
from tests.fakes.signatures import seal
from tests.fakes.wires.responses import items

ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
CODEX_REFUSES = (
    *("max_output_tokens", "temperature", "top_p", "metadata", "user", "background"),
    *("previous_response_id", "prompt_cache_options", "prompt_cache_retention"),
)
CODEX_RETIRED = ("gpt-5.4", "gpt-5.3", "gpt-4")


def for_sdk(seen, host):
    body = without(seen.json, *host.extra_fields)
    if "tools" in body and host.name == "openrouter":
        body["tools"] = [tool for tool in body["tools"] if tool["type"] != "openrouter:web_search"]
    if host.name == "perplexity":
        return body | {"input": []}
    return body | {"input": [_completed(item) for item in items(body)]}


def _completed(item):
    """The service takes assistant `output_text` without the bookkeeping that the SDK's type demands."""
    if item.get("role") != "assistant" or not isinstance(item.get("content"), list):
        return item
    if any(part.get("type") == "input_text" for part in item["content"]):
        return item
    content = [{"annotations": []} | p if p.get("type") == "output_text" else p for p in item["content"]]
    return {"type": "message", "id": "msg", "status": "completed"} | item | {"content": content}


def check(server, seen):
    host, body = server.host, seen.json
    if host.name == "chatgpt":
        _check_codex(host, seen)
    if host.name == "perplexity":
        perplexity.check(host, seen)
    require(items(body), "Missing required parameter: 'input'.")
    require(seen.limit is None or seen.limit >= 16, "Invalid 'max_output_tokens': it must be at least 16.")
    gpt.check(host, seen, (body.get("reasoning") or {}).get("effort"))
    common.check_tool_names(seen)
    common.check_pairing(seen, r".{1,64}", merges_turns=True)
    common.check_media(seen)
    for tool in body.get("tools", []):
        if tool["type"] == "function":
            schemas.check_parameters(tool["parameters"], f"function '{tool['name']}'")
        if tool.get("strict"):
            schemas.check_openai(tool["parameters"], f"function '{tool['name']}'")
    output = body.get("text", {}).get("format", {})
    if output.get("type") == "json_schema":
        common.check_name(output["name"], "format")
        if output.get("strict"):
            schemas.check_openai(output["schema"], f"response_format '{output['name']}'")
    for item in items(body):
        _check_item(item)
    _check_replay(server, items(body))


def _check_item(item):
    prefix = ID_PREFIXES.get(item.get("type", "message"), "")
    require(
        item.get("id", prefix).startswith(prefix), f"Invalid 'id': expected one that begins with '{prefix}'."
    )
    if "role" in item and isinstance(item["content"], list):
        for part in item["content"]:
            is_output = part["type"] in ("output_text", "refusal")
            require(
                is_output == (item["role"] == "assistant"), f"Invalid value: '{part['type']}' for this role."
            )
            require(
                "file_data" not in part or part.get("filename"), "Missing required parameter: 'filename'."
            )


def _check_replay(server, history):
    present = set()
    for item, following in zip(history, [*history[1:], {}], strict=True):
        name = item.get("id")
        if item.get("type") == "reasoning":
            sealed = item.get("encrypted_content")
            require(
                sealed, f"Item with id '{name}' not found. Items are not persisted when store is false.", 404
            )
            unverified = f"The encrypted content for item {name} could not be verified."
            require(sealed == seal(server.host, name), unverified, code="invalid_encrypted_content")
            followed = following.get("role") == "assistant" or following.get("type", "").endswith("_call")
            require(
                followed,
                f"Item '{name}' of type 'reasoning' was provided without its required following item.",
            )
        elif issued := server.issued.get(name):
            require(
                issued["reasoning"] in present,
                f"Item '{name}' was provided without its required 'reasoning' item.",
            )
            require(
                item.get("phase") == issued.get("phase"), f"Item '{name}' was provided without its 'phase'."
            )
        require(name is None or name not in present, f"Duplicate item found with id {name}.")
        present.add(name)


def _check_codex(host, seen):
    body = seen.json
    require(body.get("stream") is True, "Stream must be set to true")
    require(body.get("store") is False, "Store must be set to false")
    require(body.get("instructions"), "Instructions are required")
    require(isinstance(body.get("input"), list), "Input must be a list")
    require(all(item.get("role") != "system" for item in body["input"]), "System messages are not allowed")
    for field in CODEX_REFUSES:
        if field in body:
            refuse_field(host, field)
    require(not any(block.marker for block in seen.blocks), "Unsupported parameter: prompt_cache_breakpoint")
    require(
        body.get("service_tier", "priority") == "priority",
        f"Unsupported service_tier: {body.get('service_tier')}",
    )
    require(seen.headers.get("openai-beta") == "responses=experimental", "The OpenAI-Beta header is required")
    require("text/event-stream" in seen.headers.get("accept", ""), "Accept must be text/event-stream")
    retired = f"The '{seen.model}' model is not supported when using Codex with a ChatGPT account."
    require(not seen.model.startswith(CODEX_RETIRED), retired)
