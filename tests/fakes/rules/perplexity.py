"""Perplexity's Agent API: the shape of Responses, with fewer fields. It refuses any other, at any depth."""

from tests.fakes.seen import require
from tests.fakes.shapes import refuse_field

FIELDS = {"model", "preset", "input", "instructions", "stream", "store", "max_output_tokens", "max_steps"}
FIELDS |= {"temperature", "tools", "tool_choice", "reasoning", "response_format"}
BY_TYPE = {
    "message": {"role", "content"},
    "function_call": {"call_id", "name", "arguments", "thought_signature"},
    "function_call_output": {"call_id", "output", "name", "thought_signature"},
    "input_text": {"text"},
    "input_image": {"image_url"},
    "function": {"name", "description", "parameters", "strict"},
    "web_search": {"filters", "search_context_size"},
}
PRESETS = ("fast", "low", "medium", "high", "xhigh")
RESERVED = ("web_search", "fetch_url", "sandbox")


def check(host, seen):
    body = seen.json
    contents = [item["content"] for item in body["input"] if isinstance(item.get("content"), list)]
    typed = [*body["input"], *body.get("tools", []), *(part for content in contents for part in content)]
    unknown = (body.keys() - FIELDS) | (body.get("reasoning", {}).keys() - {"effort"})
    for entry in typed:
        require(entry.get("type") in BY_TYPE, f"invalid request body: unknown type {entry.get('type')!r}")
        require(isinstance(entry.get("output", ""), str), "invalid request body: output must be a string")
        unknown |= entry.keys() - {"type"} - BY_TYPE[entry["type"]]
    for field in unknown:
        refuse_field(host, field)
    require(body.get("preset") in PRESETS or "/" in body["model"], f"model {seen.model!r} is not supported")
    require(seen.limit or not seen.model.startswith("anthropic/"), "max_output_tokens is required")
    require(body.get("reasoning", {}).get("effort") != "none", "invalid reasoning effort")
    require(not set(RESERVED) & set(seen.tool_names), "That function name is reserved.")
