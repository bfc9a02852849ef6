"""OpenAI's Responses API."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from nbprovider.events import Emit
from nbprovider.messages import Attachment, Json, Message, Reasoning, Search, Text, ToolCall, ToolResult
from nbprovider.request import Request, ToolSpec
from nbprovider.wire import decoding, encoding
from nbprovider.wire.caching import HOUR, MINUTE, CacheRules
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.openai_usage import read_cost, read_usage, stated_searches
from nbprovider.wire.portable_schemas import for_grammar, tool_parameters
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.responses_hosted import HOSTED_ITEMS, HostedTools, allow_search
from nbprovider.wire.schemas import is_strict, output_format
from nbprovider.wire.target import Target
from nbprovider.wire.thinking import output_limit

ACCESS = encoding.Access()
PATH = "/responses"
BATCH_API = "openai_batches"
_LAST_EVENTS = tuple(f"response.{end}" for end in ("completed", "done", "incomplete", "failed", "cancelled"))
_ITEM_KINDS = {"message": Text, "reasoning": Reasoning, "function_call": ToolCall}
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# The subscription backend refuses a request without instructions.
_NEUTRAL_INSTRUCTIONS = "You are a helpful assistant."


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    quirks = route.quirks
    body: Json = {
        "model": quirks.full_id(route.model),
        "input": _input(request, route),
        "stream": stream,
        "store": False,
    }
    if route.model in quirks.presets:
        body["preset"] = route.model
        del body["model"]
    if quirks.system_as_instructions:
        body["instructions"] = request.system.text if request.system else _NEUTRAL_INSTRUCTIONS
    if request.tools:
        body["tools"] = [_function(tool, route) for tool in request.tools]
    if request.schema and quirks.schema_mode == "json_schema":
        output = output_format(request.schema.name, for_grammar(request.schema.schema, quirks))
        body["text"] = {"format": {"type": "json_schema", **output}}
    if quirks.plain_responses and "text" in body:
        output = body.pop("text")["format"]
        body["response_format"] = {"type": output.pop("type"), "json_schema": output}
    if request.max_tokens or quirks.needs_max_tokens:
        body["max_output_tokens"] = output_limit(route, request.max_tokens)
    if request.temperature is not None:
        body["temperature"] = request.temperature
    reasons = request.effort != "none" if request.effort else quirks.reasons_by_default
    if request.effort:
        body["reasoning"] = {"effort": request.effort}
    if reasons and quirks.reasoning_summary:
        body.setdefault("reasoning", {})["summary"] = "auto"
    if (reasons or quirks.system_as_instructions) and quirks.asks_for_sealed_reasoning:
        body["include"] = ["reasoning.encrypted_content"]
    if request.web:
        allow_search(body, quirks)
    if request.fast:
        body["service_tier"] = "priority"
    elif request.tier == "flex":
        body["service_tier"] = "flex"
    if quirks.prompt_cache_key and request.cache != "off":
        body["prompt_cache_key"] = encoding.cache_key(request, quirks)
    if quirks.cache_breakpoints:
        # Always explicit: the implicit mode bills a write of every prompt.
        body["prompt_cache_options"] = options = {"mode": "explicit"}
        if request.cache == "long":
            options["ttl"] = "12h"
        if request.compare_with and quirks.cache_diagnostics and request.cache != "off":
            options["comparison_response_id"] = request.compare_with
    return Encoded(route.base_url + PATH, body, {})


def cache_rules(quirks: Quirks) -> CacheRules:
    if quirks.cache_breakpoints:
        return CacheRules(True, 30 * MINUTE, 12 * HOUR, keyed=True, marks_first_turn=False, turns_searched=1)
    return CacheRules(keyed=quirks.prompt_cache_key)


def _function(tool: ToolSpec, route: Target) -> Json:
    parameters = tool_parameters(tool, route.quirks)
    strict = {"strict": is_strict(parameters)} if route.quirks.strict_response_tools else {}
    return {"type": "function", **encoding.described(tool), "parameters": parameters, **strict}


def _input(request: Request, route: Target) -> list[Json]:
    marks = route.quirks.cache_breakpoints and request.cache != "off"
    items: list[Json] = []
    if request.system and not route.quirks.system_as_instructions:
        content = [_content(request.system) | (_BREAKPOINT if marks else {})]
        items.append({"type": "message", "role": "developer", "content": content})
    # A cache entry is found only at a breakpoint, so the previous turn's stays beside the new one.
    last = len(request.messages) - 1
    moving = {last, last - 2} - {0} if marks and request.cache != "system" else ()
    for position, message in enumerate(request.messages):
        if message.role == "assistant":
            items += _assistant_items(message, route)
        elif route.quirks.plain_responses:
            items += _plain_user_items(message)
        else:
            items += _user_items(message, marked=position in moving)
    return items


def _user_items(message: Message, *, marked: bool) -> list[Json]:
    items: list[Json] = []
    content: list[Json] = []
    for result in (part for part in message.parts if isinstance(part, ToolResult)):
        text = encoding.result_text(result)
        content = [_content(Text(text)), *map(_content, result.attachments)]
        output = content if marked or result.attachments else text
        items.append({"type": "function_call_output", "call_id": result.call_id, "output": output})
    if said := [_content(part) for part in message.parts if isinstance(part, Text | Attachment)]:
        items.append({"type": "message", "role": "user", "content": (content := said)})
    if marked:
        content[-1] |= _BREAKPOINT
    return items


def _plain_user_items(message: Message) -> list[Json]:
    """A result holds text only, and an image has no `detail`."""
    results = [replace(part, attachments=()) for part in message.parts if isinstance(part, ToolResult)]
    texts = [part for part in message.parts if isinstance(part, Text)]
    items = _user_items(Message.user(*results, *texts, *message.attachments), marked=False)
    for part in items[-1].get("content", ()):
        part.pop("detail", None)
    return items


def _content(part: Text | Attachment) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.is_image:
        return {"type": "input_image", "image_url": encoding.data_url(part), "detail": "auto"}
    return {"type": "input_file", "filename": encoding.pdf_name(part), "file_data": encoding.data_url(part)}


def _assistant_items(message: Message, route: Target) -> list[Json]:
    items: list[Json] = []
    # An item's id ties it to the reasoning before it, so ids go only while all of that goes too.
    whole = not route.quirks.plain_responses
    for part in message.parts:
        if isinstance(part, Search) and part.opaque and whole:
            items.append(dict(part.opaque))
        if not isinstance(part, Text | Reasoning | ToolCall):
            continue
        item = encoding.opaque(part)
        if route.quirks.plain_responses:
            item = _fields(item, "thought_signature")
        if isinstance(part, Reasoning):
            if item.get("encrypted_content") or (
                item.get("content") and route.quirks.replays_reasoning_content
            ):
                items.append(item)
            else:
                whole = False
            continue
        if not whole:
            item.pop("id", None)
        if isinstance(part, ToolCall):
            call = {"call_id": part.id, "name": part.name, "arguments": encoding.dump(part.arguments)}
            items.append({"type": "function_call", **call, **item})
        elif "id" in item:
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            items.append(
                {"type": "message", "role": "assistant", "status": "completed", "content": content, **item}
            )
        else:
            items.append({"type": "message", "role": "assistant", "content": part.text, **item})
    return items


class Decoder(decoding.Decoder):
    def __init__(self, route: Target, emit: Emit) -> None:
        super().__init__(route, emit)
        self._hosted = HostedTools(self)

    def on_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.add_text(_key(event), event["delta"])
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self.add_reasoning(_key(event), event["delta"])
        elif kind == "response.reasoning_summary_part.added":
            if self.open(_key(event), Reasoning).pieces:
                self.add_reasoning(_key(event), "\n\n")
        elif kind == "response.refusal.delta":
            self.stop = "refusal"
            self.add_text(_key(event), event["delta"])
        elif kind == "response.function_call_arguments.delta":
            if block := self.blocks.get(_key(event)):
                block.pieces.append(event["delta"])
        elif kind == "response.function_call_arguments.done":
            if (block := self.blocks.get(_key(event))) and event.get("arguments"):
                block.pieces = [event["arguments"]]
        elif kind == "response.output_item.added":
            self.parts_begun += 1
            self._block_for(_key(event), event["item"])
        elif kind == "response.output_item.done":
            self._finish_item(_key(event), event["item"])
        elif kind == "response.output_text.annotation.added":
            self._hosted.cite([event.get("annotation")])
        elif kind == "response.reasoning.search_queries":
            self._hosted.announce(event.get("queries"))
        elif kind in _LAST_EVENTS:
            self._finish_response(event.get("response") or {}, kind.removeprefix("response."))
        elif kind in ("error", "response.error"):
            raise self.failure(event)

    def on_whole(self, body: Json) -> None:
        if "output" not in body:
            raise self.empty()
        self._finish_response(body, body.get("status"))

    def _block_for(self, key: Hashable, item: Json) -> decoding.Block | None:
        kind = item.get("type")
        if kind == "function_call":
            return self.blocks.get(key) or self.open_call(key, item.get("call_id"), item.get("name"))
        if kind in ("message", "reasoning"):
            return self.open(key, Text if kind == "message" else Reasoning)
        if kind not in HOSTED_ITEMS:
            self.cannot_read(kind)
        return None

    def _finish_item(self, key: Hashable, item: Json) -> None:
        """Deltas may be missing, as in a buffered reply, but nothing is shown twice."""
        self._hosted.read_item(item)
        if (block := self._block_for(key, item)) is None:
            return
        content = item.get("content") or ()
        if block.kind is Reasoning:
            if not block.pieces:
                self.add_reasoning(key, "\n\n".join(part["text"] for part in item.get("summary") or content))
            block.opaque = {"summary": []} | _fields(
                item, "type", "id", "summary", "content", "encrypted_content"
            )
        elif block.kind is ToolCall:
            block.pieces = [item["arguments"]] if item.get("arguments") else block.pieces
            block.opaque = _fields(item, "id", "namespace", "thought_signature")
        else:
            if any(part.get("type") == "refusal" for part in content):
                self.stop = "refusal"
            if not block.pieces:
                self.add_text(key, "".join(part.get("text") or part.get("refusal") or "" for part in content))
            for part in content:
                if "text" not in part and "refusal" not in part:
                    self.cannot_read(part.get("type"))
            block.opaque = _fields(item, "id", "phase")

    def _finish_response(self, response: Json, status: Any) -> None:
        self._read_usage(response)
        searches = self._hosted.searches
        # Gateways name the last event `completed`, whatever the status.
        if status in ("completed", "done", None):
            status = response.get("status") or "completed"
        if status == "failed" or response.get("error"):
            raise self.failure({"error": response.get("error") or "the response failed"})
        if status in ("queued", "in_progress"):
            return
        # Some hosts send a kind of item only here, and others only as events.
        streamed = {block.kind for block in self.blocks.values() if block.pieces or block.opaque}
        for position, item in enumerate(response.get("output") or ()):
            if _ITEM_KINDS.get(item.get("type")) not in streamed:
                self._finish_item(("last", position), item)
            else:
                self._hosted.read_item(item)
        if self._hosted.searches != searches:
            self._read_usage(response)
        self.end_turn((response.get("incomplete_details") or {}).get("reason") or status)
        # Local servers call a response completed when it has run into the limit.
        if self.usage and self.usage.output_tokens == self.output_limit:
            self.end_turn("length")
        self.tier = decoding.label(response.get("service_tier"))
        self.response_id = decoding.label(response.get("id"))
        self.served_model = decoding.label(response.get("model"))
        self.cache_miss_reason = decoding.label(
            (response.get("prompt_cache_diagnostics") or {}).get("reason")
        )
        self.complete = self.ended = True

    def _read_usage(self, response: Json) -> None:
        if not (usage := response.get("usage")):
            return
        with decoding.if_readable:
            self.usage, self.cost = read_usage(usage, "input_tokens", "output_tokens"), read_cost(usage)
            stated = (response.get("tool_usage") or {}).get("web_search") or {}
            searches = decoding.count(stated.get("num_requests", self._hosted.searches))
            if searches and stated_searches(usage) is None:
                self.usage = replace(self.usage, web_searches=searches)


def _key(event: Json) -> Any:
    """Some servers send no `output_index`, and others change an item's id from event to event."""
    index = event.get("output_index")
    return index if index is not None else event.get("item_id") or event.get("item", {}).get("id")


def _fields(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if item.get(name) is not None}
