"""Amazon Bedrock's Converse and ConverseStream."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import count as numbers
from typing import Any
from urllib.parse import quote

from botocore.eventstream import EventStreamBuffer, ParserError

from nbprovider.messages import Attachment, Json, Part, Reasoning, Text, ToolCall, ToolResult
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.wire import decoding, encoding
from nbprovider.wire.caching import HOUR, CacheRules
from nbprovider.wire.decoding import count
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.portable_schemas import tool_parameters
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.schemas import closed
from nbprovider.wire.sse import Lines
from nbprovider.wire.target import Target
from nbprovider.wire.thinking import output_limit, thinking_fields

ACCESS = encoding.Access()


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    quirks, documents = route.quirks, numbers(1)
    messages = []
    for message in request.messages:
        content = [block for part in message.parts for block in _blocks(part, route, documents)]
        # Results come first, and a document needs a text block beside it.
        content.sort(key=lambda block: "toolResult" not in block)
        if any("document" in block for block in content) and not any("text" in block for block in content):
            content.append({"text": "See the attached document."})
        messages.append({"role": message.role, "content": content})
    body: Json = {"messages": messages}
    if request.system:
        body["system"] = [{"text": request.system.text}]
    if request.tools:
        specs = [
            encoding.described(tool) | {"inputSchema": {"json": tool_parameters(tool, quirks)}}
            for tool in request.tools
        ]
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
    body |= _reasoning_fields(request, route)
    # Thinking needs a limit that leaves room for it. Otherwise the service chooses.
    thinks = "thinking" in body.get("additionalModelRequestFields", ())
    limit = output_limit(route, request.max_tokens) if thinks else request.max_tokens
    limits = {"maxTokens": limit, "temperature": request.temperature}
    if limits := {name: value for name, value in limits.items() if value is not None}:
        body["inferenceConfig"] = limits
    if request.schema and quirks.schema_mode == "json_schema" and (schema := closed(request.schema.schema)):
        structure = {"jsonSchema": {"name": request.schema.name, "schema": encoding.dump(schema)}}
        body.setdefault("outputConfig", {})["textFormat"] = {"type": "json_schema", "structure": structure}
    if request.cache != "off" and quirks.cache_points != "none":
        _add_cache_points(body, request, route)
    action = "converse-stream" if stream else "converse"
    return Encoded(f"{route.base_url}/model/{quote(route.model, safe='')}/{action}", body, {})


def _reasoning_fields(request: Request, route: Target) -> Json:
    effort, field = request.effort, route.quirks.effort_field
    if route.quirks.thinking:
        fields = thinking_fields(route, effort, output_limit(route, request.max_tokens))
    elif effort is None:
        return {}
    elif field == "output":
        return {"outputConfig": {"effort": effort}}
    else:
        fields = {"reasoning": {"effort": effort}} if field == "reasoning" else {"reasoning_effort": effort}
    return {"additionalModelRequestFields": fields} if fields else {}


def cache_rules(quirks: Quirks) -> CacheRules:
    marked = quirks.cache_points != "none"
    return CacheRules(marked, long_lifetime=HOUR if marked and quirks.long_cache_points else None)


def _add_cache_points(body: Json, request: Request, route: Target) -> None:
    quirks = route.quirks
    long = request.cache == "long" and quirks.long_cache_points
    point = {"cachePoint": {"type": "default", **({"ttl": "1h"} if long else {})}}
    if request.tools and quirks.cache_points == "tools":
        body["toolConfig"]["tools"].append(point)
    if request.system:
        body["system"].append(point)
    if request.cache != "system" and quirks.cache_points != "system":
        body["messages"][-1]["content"].append(point)


def _blocks(part: Part, route: Target, documents: Iterator[int]) -> list[Json]:
    if isinstance(part, Text):
        return [{"text": part.text}]
    if isinstance(part, Attachment):
        return [_attachment(part, documents)]
    if isinstance(part, ToolCall):
        return [{"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}]
    if isinstance(part, ToolResult):
        flagged = route.quirks.tool_result_status
        content = [{"text": encoding.result_text(part, flagged=flagged)}]
        content += [_attachment(attachment, documents) for attachment in part.attachments]
        status = {"status": "error"} if part.is_error and flagged else {}
        return [{"toolResult": {"toolUseId": part.call_id, "content": content, **status}}]
    if not isinstance(part, Reasoning):
        return []
    kept = encoding.opaque(part)
    if "redactedContent" in kept:
        return [{"reasoningContent": kept}]
    # Unsigned reasoning comes from models that refuse to have it back.
    return [{"reasoningContent": {"reasoningText": {"text": part.text, **kept}}}] if kept else []


def _attachment(attachment: Attachment, documents: Iterator[int]) -> Json:
    source = {"bytes": encoding.base64_text(attachment)}
    if attachment.is_image:
        return {"image": {"format": attachment.media_type.removeprefix("image/"), "source": source}}
    # Names must differ, and hold little but letters, digits and single spaces.
    words = re.findall("[A-Za-z0-9-]+", attachment.name[:100])
    return {
        "document": {"format": "pdf", "name": " ".join([*words, f"({next(documents)})"]), "source": source}
    }


class _Frames(Lines):
    """Restates each binary frame as `{name: payload}`, the shape of an event in AWS's documents."""

    def __init__(self) -> None:
        self._buffer = EventStreamBuffer()

    def feed(self, data: bytes) -> list[bytes]:
        self._buffer.add_data(data)
        try:
            return [self._restated(frame.headers, frame.payload) for frame in self._buffer]
        except ParserError:
            raise ValueError("damaged frame") from None

    @staticmethod
    def _restated(headers: Mapping[str, Any], payload: bytes) -> bytes:
        if headers.get(":message-type") == "event":
            return b"{%b:%b}" % (json.dumps(headers[":event-type"]).encode(), payload or b"{}")
        name = headers.get(":exception-type") or headers.get(":error-code")
        body = json.loads(payload) if payload else {"message": headers.get(":error-message")}
        return json.dumps({"exception": name, "body": body}).encode()


class Decoder(decoding.Decoder):
    framing = _Frames

    def on_event(self, event: Json) -> None:
        if block := event.get("contentBlockDelta"):
            self._read_delta(block.get("contentBlockIndex"), block["delta"])
        elif block := event.get("contentBlockStart"):
            self.parts_begun += 1
            self._start_call(block.get("contentBlockIndex"), (block.get("start") or {}).get("toolUse"))
        elif "messageStop" in event:
            if reason := event["messageStop"].get("stopReason"):
                self.end_turn(reason)
            else:
                self.end_without_reason()
        elif "metadata" in event:
            with decoding.if_readable:
                self._read_metadata(event["metadata"])
        elif "exception" in event:
            raise self.failure(event["body"], event["exception"] or "")

    def on_whole(self, body: Json) -> None:
        if "output" not in body:
            raise self.empty()
        for index, block in enumerate(body["output"].get("message", {}).get("content") or ()):
            if call := block.get("toolUse"):
                self._start_call(index, call)
                block = {"toolUse": {"input": encoding.dump(call.get("input"))}}
            elif reasoning := block.get("reasoningContent"):
                block = {"reasoningContent": reasoning.get("reasoningText") or reasoning}
            elif cited := block.get("citationsContent"):
                block = {"text": "".join(piece.get("text", "") for piece in cited.get("content") or ())}
            self._read_delta(index, block)
        self.on_event({"metadata": body})
        self.on_event({"messageStop": body})

    def _start_call(self, index: Any, call: Json | None) -> None:
        if call and call.get("type") != "server_tool_use":
            self.open_call(index, call.get("toolUseId"), call.get("name"))

    def _read_delta(self, index: Any, delta: Json) -> None:
        if text := delta.get("text"):
            self.add_text(("text", index), text)
        else:
            for kind in delta.keys() - {"text", "toolUse", "reasoningContent"}:
                self.cannot_read(kind)
        if "toolUse" in delta and (block := self.blocks.get(index)):
            block.pieces.append(delta["toolUse"].get("input") or "")
        if reasoning := delta.get("reasoningContent"):
            key = ("reasoning", index)
            self.add_reasoning(key, reasoning.get("text"))
            for name in ("signature", "redactedContent"):
                if reasoning.get(name):
                    kept = self.open(key, Reasoning).opaque
                    kept[name] = kept.get(name, "") + reasoning[name]

    def _read_metadata(self, metadata: Json) -> None:
        self.tier = decoding.label((metadata.get("serviceTier") or {}).get("type"))
        if usage := metadata.get("usage"):
            read, written = (
                count(usage.get("cacheReadInputTokens")),
                count(usage.get("cacheWriteInputTokens")),
            )
            long = [
                count(entry.get("inputTokens"))
                for entry in usage.get("cacheDetails") or ()
                if entry["ttl"] == "1h"
            ]
            self.usage = Usage(
                count(usage.get("inputTokens")) + read + written,
                count(usage.get("outputTokens")),
                read,
                written,
                sum(long),
                cache_reported="cacheReadInputTokens" in usage,
            )
