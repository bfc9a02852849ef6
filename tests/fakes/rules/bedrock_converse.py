"""Bedrock's Converse."""

import json
import re

from tests.fakes import models
from tests.fakes.rules import claude, common, schemas
from tests.fakes.seen import require
from tests.fakes.shapes import refuse_field

DOCUMENT_NAME = r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*"
ATTACHMENT_LIMITS = {"image": (20, 3_750_000), "document": (5, 4_500_000)}
MODEL_FIELDS = {
    "anthropic.": ("thinking", "output_config", "anthropic_beta", "top_k"),
    "openai.gpt-oss": ("reasoning_effort",),
    "openai.": ("reasoning",),
    "amazon.nova": ("inferenceConfig", "reasoningConfig"),
}
CACHING = r"anthropic\.claude-(3-7|3-5-haiku|[a-z]+-[4-9])|amazon\.(nova|ergo)|application-inference-profile/"


def for_sdk(seen, host):
    return seen.json


def check(server, seen):
    body, model = seen.json, seen.model
    needs_profile = f"Invocation of model ID {model} with on-demand throughput isn't supported."
    require(not re.match(r"anthropic\.claude-[a-z]+-[4-9]", model), needs_profile)
    require(
        body["messages"] and body["messages"][0]["role"] == "user",
        "A conversation must start with a user message.",
    )
    for message in body["messages"]:
        _check_message(message, model)
    require(
        all(b.content.strip() for b in seen.blocks if b.kind == "text"), "The text field in a block is blank."
    )
    uses_tools = any(block.kind in ("call", "result") for block in seen.blocks)
    require(
        "toolConfig" in body or not uses_tools,
        "The toolConfig field must be defined when using toolUse blocks.",
    )
    common.check_tool_names(seen)
    common.check_pairing(seen, r"[a-zA-Z0-9_-]+" if "claude" in model else r".+", merges_turns=True)
    _check_attachments(seen)
    _check_cache_points(seen)
    _check_schemas(seen)
    extra = body.get("additionalModelRequestFields", {})
    known = next((fields for family, fields in MODEL_FIELDS.items() if family in model), ())
    for field in extra:
        if field not in known and "application-inference-profile/" not in model:
            refuse_field(server.host, field)
    if "claude" in model:
        names = {"temperature": "temperature", "topP": "top_p"}
        fields = {names[key]: value for key, value in body.get("inferenceConfig", {}).items() if key in names}
        if effort := body.get("outputConfig", {}).get("effort"):
            fields["output_config"] = {"effort": effort}
        forced = "auto" not in body.get("toolConfig", {}).get("toolChoice", {"auto": {}})
        require(
            not (model.startswith("us-gov.") and "display" in extra.get("thinking", {})),
            "`display` is refused.",
        )
        claude.check(server, seen, fields | extra, forced, extra.get("anthropic_beta", []))


def _check_message(message, model):
    content = message["content"]
    kinds = [next(iter(block)) for block in content]
    require(set(kinds) - {"cachePoint"}, "The content field in a message is empty.")
    misplaced = (
        {"toolUse", "reasoningContent"} if message["role"] == "user" else {"toolResult", "image", "document"}
    )
    require(not misplaced & set(kinds), f"A {message['role']} message cannot hold {misplaced & set(kinds)}.")
    require("document" not in kinds or "text" in kinds, "A text block must be included when using documents.")
    if "toolResult" in kinds:
        require(
            "llama" not in model or set(kinds) == {"toolResult"}, "A tool result must be alone in its turn."
        )
        require(
            "claude" not in model or "document" not in kinds, "A document cannot be beside a tool result."
        )
    for block, following in zip(content, [*kinds[1:], None], strict=True):
        match block:
            case {"toolUse": call}:
                require(isinstance(call["input"], dict), "toolUse.input must be a JSON object.")
            case {"toolResult": result}:
                require(result["content"], "The content field in a toolResult is empty.")
                require(
                    all(p.get("text", "-").strip() for p in result["content"]),
                    "A toolResult's text is blank.",
                )
                require(
                    "writer." not in model or "status" not in result, "This model doesn't support status."
                )
            case {"document": document}:
                require(
                    re.fullmatch(DOCUMENT_NAME, document["name"]),
                    f"The document name must match {DOCUMENT_NAME}",
                )
                cacheable = document["format"] == "pdf" or following != "cachePoint"
                require(cacheable, "A cachePoint cannot directly follow a document that is not a PDF.")


def _check_attachments(seen):
    for kind, (count, size) in ATTACHMENT_LIMITS.items():
        found = [data for name, data in seen.attachments if name.startswith("image/") == (kind == "image")]
        require(len(found) <= count, f"At most {count} {kind}s may be sent.")
        require(all(len(data) <= size for data in found), f"The {kind} exceeds {size} bytes.")
    blocks = [block for message in seen.json["messages"] for block in message["content"]]
    names = [block["document"]["name"] for block in blocks if "document" in block]
    require(len(set(names)) == len(names), "Messages can't contain duplicate document names.")


def _check_cache_points(seen):
    body, model = seen.json, seen.model
    tools = body.get("toolConfig", {}).get("tools", [])
    blocks = [
        *tools,
        *body.get("system", []),
        *(b for message in body["messages"] for b in message["content"]),
    ]
    points = [block["cachePoint"] for block in blocks if "cachePoint" in block]
    if not points:
        return
    require(
        re.search(CACHING, model),
        "You invoked an unsupported model or your request did not allow prompt caching.",
    )
    require(len(points) <= 4, f"A maximum of 4 cache points may be provided. Found {len(points)}.")
    if "amazon." in model:
        require(
            not any("cachePoint" in tool for tool in tools), "This model takes no cachePoint among its tools."
        )
        require(not any("ttl" in point for point in points), "This model takes no ttl on a cachePoint.")
    elif "claude" in model and not models.claude(model):
        require(all(point.get("ttl") != "1h" for point in points), "This model takes no ttl of 1h.")
    claude.check_markers(seen)


def _check_schemas(seen):
    for block in seen.blocks:
        if block.kind == "definition":
            schema = block.content["inputSchema"]["json"]
            require(schema.get("type") == "object", "inputSchema.json.type must be 'object'.")
            if block.content.get("strict"):
                schemas.check_claude(schema, f"tool '{block.content['name']}'")
    if output := seen.json.get("outputConfig", {}).get("textFormat"):
        require("fable" not in seen.model, "This model doesn't support outputConfig.textFormat.")
        refuses = re.search(r"claude-(opus-4-[78]|sonnet-5(?!-\d\b))", seen.model)
        require(not refuses, "output_config.format: Extra inputs are not permitted")
        schemas.check_claude(
            json.loads(output["structure"]["jsonSchema"]["schema"]), "outputConfig.textFormat"
        )
