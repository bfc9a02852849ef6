"""Anthropic's Messages API."""

from typing import Any

from nbprovider.events import Emit
from nbprovider.messages import Attachment, Json, Part, Reasoning, Search, Text, ToolCall, ToolResult
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.wire import decoding, encoding
from nbprovider.wire.anthropic_search import failure_in, search_tool, step_of, without_unanswered_calls
from nbprovider.wire.arguments import parse_arguments
from nbprovider.wire.caching import HOUR, CacheRules
from nbprovider.wire.decoding import count
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.failures import readable
from nbprovider.wire.portable_schemas import tool_parameters
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.schemas import closed
from nbprovider.wire.sources import sources_in
from nbprovider.wire.target import Target
from nbprovider.wire.thinking import UNKNOWN_MAX_OUTPUT, output_limit, thinking_fields

DEFAULT_OUTPUT_LIMIT = UNKNOWN_MAX_OUTPUT
ACCESS = encoding.Access("x-api-key", lambda quirks: {"anthropic-version": quirks.messages_version})
BATCH_API = "anthropic_batches"
# Later versions refuse sampling fields, even on the models that take them.
_SAMPLING_VERSION = "2023-06-01"
_SAMPLING_FIELDS = {"temperature", "top_p", "top_k"}
_FAST_MODE_BETA = "fast-mode-2026-02-01"


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    quirks = route.quirks
    limit = output_limit(route, request.max_tokens)
    messages = [
        {"role": message.role, "content": [block for part in message.parts if (block := _block(part))]}
        for message in request.messages
    ]
    messages = without_unanswered_calls(messages)
    body: Json = {"model": route.model, "max_tokens": limit, "messages": messages, "stream": stream}
    marker = encoding.cache_control(request) if quirks.cache_markers and request.cache != "off" else {}
    if request.tools:
        body["tools"] = [
            encoding.described(tool) | {"input_schema": tool_parameters(tool, quirks)}
            for tool in request.tools
        ]
        body["tools"][-1] |= marker
    if request.web:
        body["tools"] = [search_tool(quirks), *body.get("tools", ())]
    if request.system:
        body["system"] = [{"type": "text", "text": request.system.text, **marker}]
    if request.cache != "system":
        body |= marker
    if quirks.cache_diagnostics and request.chat and marker:
        body["diagnostics"] = {"previous_message_id": request.compare_with}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    body |= thinking_fields(route, request.effort, limit)
    if request.schema and quirks.schema_mode == "json_schema" and (schema := closed(request.schema.schema)):
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}

    samples = _SAMPLING_FIELDS & {*body, *request.params}
    headers = {"anthropic-version": _SAMPLING_VERSION if samples else quirks.messages_version}
    if request.fast:
        body["speed"] = "fast"
        headers["anthropic-beta"] = _FAST_MODE_BETA
    return Encoded(f"{route.base_url.removesuffix('/v1')}/v1/messages", body, headers)


def cache_rules(quirks: Quirks) -> CacheRules:
    return CacheRules(marked=True, long_lifetime=HOUR)


def _block(part: Part) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text} | encoding.opaque(part)
    if isinstance(part, Search):
        return dict(part.opaque or ())
    if isinstance(part, Attachment):
        source = {"type": "base64", "media_type": part.media_type, "data": encoding.base64_text(part)}
        return {"type": "image" if part.is_image else "document", "source": source}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if isinstance(part, ToolResult):
        content = [_block(Text(encoding.result_text(part, flagged=True))), *map(_block, part.attachments)]
        return {
            "type": "tool_result",
            "tool_use_id": part.call_id,
            "content": content,
            "is_error": part.is_error,
        }
    if not isinstance(part, Reasoning):
        return None
    kept = encoding.opaque(part)
    if "data" in kept:
        return {"type": "redacted_thinking", "data": kept["data"]}
    return {"type": "thinking", "thinking": part.text, "signature": kept["signature"]} if kept else None


class Decoder(decoding.Decoder):
    def __init__(self, route: Target, emit: Emit) -> None:
        super().__init__(route, emit)
        self._counts: Json = {}
        self._stop_named = False
        # A call that the provider runs itself, and the pieces of its input so far.
        self._hosted_call: tuple[Json, list[str]] | None = None

    def on_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta = event["delta"]
            if (text := delta.get("text")) is not None:
                self.add_text(event["index"], text)
            else:
                self._read_delta(event["index"], delta)
        elif kind == "content_block_start":
            self._start_block(event["index"], event["content_block"])
        elif kind == "content_block_stop":
            self._finish_hosted_call()
        elif kind == "message_start":
            self._read_message(event["message"])
        elif kind == "message_delta":
            self._read_usage(event.get("usage"))
            self._read_stop(event.get("delta") or {})
        elif kind == "message_stop":
            if not self._stop_named:
                self.end_without_reason()
            self.complete = self.ended = True
        elif kind == "error":
            raise self.failure(event)

    def on_whole(self, body: Json) -> None:
        if "content" not in body:
            raise self.empty()
        self._read_message(body)
        self._read_stop(body)
        self.complete = True

    def _read_message(self, message: Json) -> None:
        self.response_id = decoding.label(message.get("id"))
        self.served_model = decoding.label(message.get("model"))
        reason = (message.get("diagnostics") or {}).get("cache_miss_reason") or {}
        self.cache_miss_reason = decoding.label(reason.get("type"))
        self._read_usage(message.get("usage"))
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)
            self._finish_hosted_call()

    def _start_block(self, index: Any, block: Json) -> None:
        kind = block.get("type")
        self.parts_begun += 1
        if kind == "text":
            self.add_text(index, block.get("text"))
            self._cite(index, block.get("citations"))
        elif kind == "server_tool_use":
            self._hosted_call = (block, [])
        elif str(kind).endswith("_tool_result") and kind != "mcp_tool_result":
            self.add_search(step_of(block))
            if not str(kind).startswith("web_"):
                self.cannot_read(kind)
            elif failure := failure_in(block):
                self.notes += [failure] * (failure not in self.notes)
        elif kind == "thinking":
            self._read_delta(index, block)
        elif kind == "redacted_thinking":
            self.open(index, Reasoning).opaque["data"] = block["data"]
        elif kind == "tool_use":
            call = self.open_call(index, block.get("id"), block.get("name"))
            if block.get("input"):
                call.pieces.append(encoding.dump(block["input"]))
        else:
            self.cannot_read(kind)

    def _read_delta(self, index: Any, delta: Json) -> None:
        self.add_reasoning(index, delta.get("thinking"))
        if signature := delta.get("signature"):
            kept = self.open(index, Reasoning).opaque
            kept["signature"] = kept.get("signature", "") + signature
        if "partial_json" in delta:
            if block := self.blocks.get(index):
                block.pieces.append(delta["partial_json"])
            elif self._hosted_call:
                self._hosted_call[1].append(delta["partial_json"])
        elif "citation" in delta:
            self._cite(index, [delta["citation"]])

    def _cite(self, index: Any, citations: list[Json] | None) -> None:
        """Those of web pages point into the search results, and go back with them."""
        if pages := sources_in(citations):
            self.cited += pages
            self.open(index, Text).opaque.setdefault("citations", []).extend(citations)

    def _finish_hosted_call(self) -> None:
        if self._hosted_call:
            (block, pieces), self._hosted_call = self._hosted_call, None
            streamed = next(iter(parse_arguments(pieces)), {})
            self.add_search(step_of(block | {"input": streamed or block.get("input") or {}}))

    def _read_stop(self, ending: Json) -> None:
        if not (reason := ending.get("stop_reason")):
            return
        self._stop_named, self.paused = True, reason == "pause_turn"
        if self.paused:
            self.complete, self.stop = True, "incomplete"
        else:
            self.end_turn(reason)
        with decoding.if_readable:
            self.notes.append(readable(ending["stop_details"]["explanation"]))

    def _read_usage(self, usage: Json | None) -> None:
        if usage:
            with decoding.if_readable:
                self._add_counts(usage)

    def _add_counts(self, usage: Json) -> None:
        """Counts are cumulative, and `input_tokens` leaves out the cache."""
        counts = self._counts
        counts |= {name: value for name, value in usage.items() if value is not None}
        read, written = (
            count(counts.get("cache_read_input_tokens")),
            count(counts.get("cache_creation_input_tokens")),
        )
        self.usage = Usage(
            count(counts.get("input_tokens")) + read + written,
            count(counts.get("output_tokens")),
            read,
            written,
            count(counts.get("cache_creation", {}).get("ephemeral_1h_input_tokens")),
            cache_reported="cache_read_input_tokens" in counts,
            web_searches=count(counts.get("server_tool_use", {}).get("web_search_requests")),
        )
        self.tier = decoding.label(counts.get("speed"))
