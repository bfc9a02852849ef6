"""Gemini's generateContent."""

from tests.fakes.rules import common
from tests.fakes.seen import require
from tests.fakes.wires.gemini_content import sign, version

DATA = {"text", "inlineData", "fileData", "functionCall", "functionResponse", "toolCall", "toolResponse"}
DATA |= {"executableCode", "codeExecutionResult"}
STAND_IN = "skip_thought_signature_validator"
LEVELS = {
    "gemini-flash-latest": ("LOW", "MEDIUM", "HIGH"),
    "gemini-3.8-flash": ("LOW", "MEDIUM", "HIGH"),
    "gemini-3.5-flash-lite": ("MINIMAL", "LOW", "MEDIUM", "HIGH"),
    "gemini-4-argon": ("LOW", "MEDIUM", "HIGH"),
    "gemini-4-neon": ("LOW", "MEDIUM", "HIGH", "XHIGH"),
    "gemini-helium": ("MINIMAL", "LOW", "MEDIUM", "HIGH", "XHIGH"),
}
TURN_ORDER = "Please ensure that function call turn comes immediately after a user turn."
PAIRING = (
    "Please ensure that the number of function response parts is equal to the number of function call parts."
)


def for_sdk(seen, host):
    return seen.json


def check(server, seen):
    contents = seen.json["contents"]
    require(not seen.stream or seen.query.get("alt") == "sse", "This fake streams only with alt=sse.")
    require(contents, "* GenerateContentRequest.contents: contents is not specified")
    require(contents[-1].get("role") != "model", "Requests ending with a model turn are not supported.")
    for index, content in enumerate(contents):
        require(content.get("role", "user") in ("user", "model"), "Please use a valid role: user, model.")
        require(content["parts"], f"contents[{index}].parts: contents.parts must not be empty.")
        for part in content["parts"]:
            _check_part(server.host, seen, part)
    _check_calls(seen, contents)
    common.check_tool_names(seen)
    _check_tools(seen)
    _check_config(seen.model, seen.json.get("generationConfig", {}))


def _check_part(host, seen, part):
    kinds = DATA & part.keys()
    require(len(kinds) == 1, "required oneof field 'data' must have one initialized field")
    [kind] = kinds
    allowed = (None, sign(host, seen, kind), *[STAND_IN] * (kind == "functionCall"))
    require(part.get("thoughtSignature") in allowed, "Corrupted thought signature.")
    if kind in ("toolCall", "toolResponse"):
        require("thoughtSignature" in part, "Tool call part is missing thought_signature.")
        require(_reports_searches(seen), "Please enable tool_config.include_server_side_tool_invocations.")
    elif kind == "inlineData":
        media_type = part[kind]["mimeType"]
        known = media_type == "application/pdf" or media_type.startswith(("image/", "audio/", "video/"))
        require(known, f"Unsupported MIME type: {media_type}")
    elif kind == "functionResponse":
        require("$ref" not in part[kind]["response"], "The referenced name does not match a display_name.")


def _check_calls(seen, contents):
    def named(content, kind):
        return [(part[kind]["name"], part[kind].get("id")) for part in content["parts"] if kind in part]

    nothing = {"role": "model", "parts": []}
    for before, content in zip([nothing, *contents], contents, strict=False):
        require(named(before, "functionCall") == named(content, "functionResponse"), PAIRING)
        if content.get("role") == "model" and version(seen.model) >= (3, 0):
            images = [part for part in content["parts"] if "inlineData" in part]
            require(
                all("thoughtSignature" in p for p in images), "Image part is missing a thought_signature."
            )
        if calls := [part for part in content["parts"] if "functionCall" in part]:
            require(content["role"] == "model" and before.get("role") != "model", TURN_ORDER)
            signed = "thoughtSignature" in calls[0] or version(seen.model) < (3, 0)
            require(signed, "Function call is missing a thought_signature in functionCall parts.")


def _reports_searches(seen):
    return seen.json.get("toolConfig", {}).get("includeServerSideToolInvocations")


def _check_tools(seen):
    as_json = "responseMimeType" in seen.json.get("generationConfig", {})
    if version(seen.model) < (3, 0):
        require(not _reports_searches(seen), "Tool call context circulation is not enabled for this model.")
        unsupported = "Function calling with a response mime type: 'application/json' is unsupported"
        require(not (as_json and (seen.tool_names or seen.may_search)), unsupported)
    if seen.may_search and seen.tool_names:
        both = "Please enable tool_config.include_server_side_tool_invocations to use Built-in tools with Function calling."  # noqa: E501
        require(_reports_searches(seen), both)


def _check_config(model, config):
    require(0 <= config.get("temperature", 0) <= 2, "temperature must be in the range [0.0, 2.0].")
    require(
        not {"presencePenalty", "frequencyPenalty"} & config.keys(), "Penalty is not enabled for this model"
    )
    if "responseJsonSchema" in config:
        require(config.get("responseMimeType") == "application/json", "A schema needs response_mime_type.")
    thinking = config.get("thinkingConfig", {})
    require(not thinking or version(model) >= (2, 5), "Thinking is not enabled for this model.")
    if level := thinking.get("thinkingLevel"):
        require(
            "thinkingBudget" not in thinking, "You can only set one of thinking budget and thinking level."
        )
        supported = version(model) >= (3, 0) and level in LEVELS.get(model, [level])
        require(supported, f"Thinking level {level} is not supported for this model.")
    if thinking.get("thinkingBudget") == 0:
        require(model not in LEVELS, "Budget 0 is invalid. This model only works in thinking mode.")
