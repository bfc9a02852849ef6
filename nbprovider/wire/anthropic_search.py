"""Web search on Anthropic's Messages API."""

from nbprovider.messages import Json, Search
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.sources import sources_in


def search_tool(quirks: Quirks) -> Json:
    return {"type": quirks.search_tool, "name": "web_search", "max_uses": quirks.max_searches}


def step_of(block: Json) -> Search:
    """From a finished block: a call that the provider ran, or its result. Both must go back unchanged."""
    asked, content = block.get("input") or {}, block.get("content")
    subject = asked.get("query") or asked.get("url") or ""
    is_web = block.get("name", "").startswith("web_")
    # A search's result is a list of pages. A fetched page, or a failure, is one object.
    found = sources_in(content if isinstance(content, list) else [content])
    return Search(subject if is_web else "", found, opaque=block)


def failure_in(result: Json) -> str:
    content = result.get("content")
    code = content.get("error_code") if isinstance(content, dict) else None
    return f"a search failed: {str(code)[:40]}" if code else ""


def without_unanswered_calls(messages: list[Json]) -> list[Json]:
    """A call that waited for a pause or a tool to end is refused once the conversation has moved on."""
    answered = {str(block.get("tool_use_id")) for message in messages for block in message["content"]}
    closing = messages[-1]["content"]
    if messages[-1]["role"] == "assistant":
        waiting = 1
    else:
        waiting = 2 if all(block["type"] == "tool_result" for block in closing) else 0
    for message in messages[: len(messages) - waiting]:
        blocks = message["content"]
        kept = [b for b in blocks if b["type"] != "server_tool_use" or str(b.get("id", "")) in answered]
        message["content"] = kept or [{"type": "text", "text": "(The search was interrupted.)"}]
    return messages
