"""OpenAI's Chat Completions API, as its many compatible hosts speak it."""

from collections.abc import Mapping
from typing import Any, ClassVar

from nbprovider.events import Emit
from nbprovider.messages import Attachment, Json, Message, Reasoning, Text, ToolResult
from nbprovider.reply import Stop
from nbprovider.request import Request
from nbprovider.wire import decoding, encoding
from nbprovider.wire.caching import HOUR, MINUTE, CacheRules
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.openai_usage import read_cost, read_usage
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.schemas import is_strict, output_format
from nbprovider.wire.target import Target

ACCESS = encoding.Access()
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    quirks = route.quirks
    messages: list[Json] = [{"role": "system", "content": request.system.text}] if request.system else []
    for message in request.messages:
        messages += [_assistant(message, quirks)] if message.role == "assistant" else _user(message)
    if not quirks.user_may_follow_tool:
        messages = _with_tools_acknowledged(messages)
    body: Json = {"model": route.model, "messages": messages, "stream": stream}
    if stream and quirks.usage_opt_in:
        body["stream_options"] = {"include_usage": True}
    if quirks.sends_store:
        body["store"] = False
    if request.tools:
        body["tools"] = function_tools(request, strict=quirks.strict_chat_tools)
    if request.schema and quirks.schema_mode == "json_schema":
        body["response_format"] = {"type": "json_schema", "json_schema": output_format(*request.schema)}
    elif request.schema and quirks.schema_mode == "json_object":
        body["response_format"] = {"type": "json_object"}
    if request.max_tokens:
        body[quirks.max_tokens_field] = request.max_tokens
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.effort:
        body |= _effort_fields(request.effort, quirks)
    if request.fast:
        body["service_tier"] = "priority"
    _add_cache_controls(body, request, quirks)
    return Encoded(f"{route.base_url}/chat/completions", body, {})


def function_tools(request: Request, *, strict: bool) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {**encoding.described(tool), "parameters": tool.parameters}
            | ({"strict": is_strict(tool.parameters)} if strict else {}),
        }
        for tool in request.tools
    ]


def _effort_fields(effort: str, quirks: Quirks) -> Json:
    on = effort != "none"
    level = {"reasoning_effort": effort} if on else {}
    match quirks.effort_field:
        case "reasoning":
            return {"reasoning": {"effort": effort}}
        case "thinking":
            return {"thinking": {"type": "enabled" if on else "disabled"}, **level}
        case "enabled":
            return {"reasoning": {"enabled": on}, **level}
    return {"reasoning_effort": effort}


def cache_rules(quirks: Quirks) -> CacheRules:
    if quirks.chat_cache_markers:
        return CacheRules(marked=True, long_lifetime=HOUR)
    return CacheRules(
        lifetime=(30 if quirks.cache_breakpoints else 5) * MINUTE, keyed=quirks.prompt_cache_key
    )


def _add_cache_controls(body: Json, request: Request, quirks: Quirks) -> None:
    if request.cache == "off":
        if quirks.cache_breakpoints:
            body["prompt_cache_options"] = {"mode": "explicit"}
        return
    if quirks.prompt_cache_key:
        body["prompt_cache_key"] = encoding.cache_key(request)
    if quirks.chat_cache_markers:
        marker = encoding.cache_control(request)
        if request.system:
            body["messages"][0]["content"] = [{"type": "text", "text": request.system.text, **marker}]
        elif request.tools:
            body["tools"][-1] |= marker
        if request.cache != "system":
            body |= marker


def _with_tools_acknowledged(messages: list[Json]) -> list[Json]:
    mended: list[Json] = []
    for message in messages:
        if message["role"] == "user" and mended and mended[-1]["role"] == "tool":
            mended.append({"role": "assistant", "content": "I have the results."})
        mended.append(message)
    return mended


def _user(message: Message) -> list[Json]:
    messages: list[Json] = []
    content: list[Text | Attachment] = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            messages.append(
                {"role": "tool", "tool_call_id": part.call_id, "content": encoding.result_text(part)}
            )
            # A tool message holds text only.
            if part.attachments:
                content += [Text(f"Attached by {part.name}:"), *part.attachments]
        elif isinstance(part, Text | Attachment):
            content.append(part)
    texts = [part.text for part in content if isinstance(part, Text)]
    if content:
        # Several hosts take a list of parts only from models that can see.
        only_text = len(texts) == len(content)
        messages.append(
            {"role": "user", "content": "\n\n".join(texts) if only_text else [*map(_part, content)]}
        )
    return messages


def _part(part: Text | Attachment) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": encoding.data_url(part)}}
    return {
        "type": "file",
        "file": {"filename": encoding.pdf_name(part), "file_data": encoding.data_url(part)},
    }


def _assistant(message: Message, quirks: Quirks) -> Json:
    encoded: Json = {"role": "assistant", "content": message.text or None}
    if calls := message.tool_calls:
        encoded["tool_calls"] = [
            {"id": call.id, "type": "function"}
            | {"function": {"name": call.name, "arguments": encoding.dump(call.arguments)}}
            | encoding.opaque(call)
            for call in calls
        ]
        if quirks.call_signature_stand_in and not calls[0].opaque:
            signature = {"thought_signature": quirks.call_signature_stand_in}
            encoded["tool_calls"][0]["extra_content"] = {"google": signature}
        if quirks.replays_reasoning_content:
            encoded["reasoning_content"] = ""
    for part in message.parts:
        if isinstance(part, Reasoning):
            kept = encoding.opaque(part)
            if "details" in kept:
                encoded["reasoning_details"] = kept["details"]
            if calls and (quirks.replays_reasoning_content or kept.get("field") == "reasoning_content"):
                encoded["reasoning_content"] = part.text
    return encoded


class Decoder(decoding.Decoder):
    stops: ClassVar[Mapping[str, Stop]] = {
        "length": "length",
        "model_length": "length",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "content_filter": "refusal",
        "sensitive": "refusal",
    }

    def __init__(self, route: Target, emit: Emit) -> None:
        super().__init__(route, emit)
        self._saw_choice = False
        # By index. None stands for the latest.
        self._calls: dict[int | None, decoding.Block] = {}

    def on_event(self, event: Json) -> None:
        if choices := event.get("choices"):
            if not self._saw_choice:
                self._saw_choice, self.served_model = True, decoding.label(event.get("model"))
            choice = choices[0]
            if delta := choice.get("delta"):
                if len(delta) == 1 and type(text := delta.get("content")) is str:
                    self.add_text("text", text)
                else:
                    self._read_delta(delta)
            if reason := choice.get("finish_reason"):
                if reason in ("error", "network_error", "insufficient_system_resource"):
                    raise self.failure({"error": choice.get("error") or f"the model stopped with `{reason}`"})
                self.end_turn(reason)
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self.usage, self.cost = read_usage(usage, "prompt_tokens", "completion_tokens"), read_cost(usage)
        if "service_tier" in event:
            self.tier = decoding.label(event["service_tier"]) or self.tier

    def on_whole(self, body: Json) -> None:
        choices = [choice | {"delta": choice.get("message")} for choice in body.get("choices") or ()]
        for choice in choices:
            for position, call in enumerate((choice["delta"] or {}).get("tool_calls") or ()):
                call["index"] = position
        self.on_event(body | {"choices": choices})
        self.on_done_marker()

    def on_done_marker(self) -> None:
        if not self._saw_choice:
            raise self.empty()
        self.complete = self.ended = True

    def _read_delta(self, delta: Json) -> None:
        field = next((name for name in _REASONING_FIELDS if delta.get(name)), None)
        if field:
            self.add_reasoning("reasoning", delta[field])
            self.blocks["reasoning"].opaque["field"] = field
        for detail in delta.get("reasoning_details") or ():
            self._keep_detail(detail)
            if not field:
                self.add_reasoning("reasoning", detail.get("text") or detail.get("summary"))
        self._read_content(delta.get("content"))
        if refusal := delta.get("refusal"):
            self.stop = "refusal"
            self.add_text("text", refusal)
        for fragment in delta.get("tool_calls") or ():
            self._read_call(fragment)

    def _read_content(self, content: Any) -> None:
        if not isinstance(content, list):
            self.add_text("text", content)
            return
        for part in content:
            if part.get("type") == "thinking":
                self.add_reasoning("reasoning", "".join(piece.get("text", "") for piece in part["thinking"]))
            elif part.get("type") == "reasoning":
                self.add_reasoning("reasoning", "".join(piece.get("text", "") for piece in part["summary"]))
            else:
                self.add_text("text", part.get("text"))

    def _keep_detail(self, detail: Json) -> None:
        """Fragments of one block are joined, since a signature covers the whole of its text."""
        details: list[Json] = self.open("reasoning", Reasoning).opaque.setdefault("details", [])
        last = details[-1] if details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not same_block or last.get("signature") or "data" in detail:
            details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _read_call(self, fragment: Json) -> None:
        """Hosts leave out `index` or `id`, or give every call the same index."""
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        block = self._calls.get(index)
        if block and name and block.name and (call_id != block.id if call_id else index is None):
            block = None
        if block is None:
            block = self.open_call(len(self.blocks), call_id, name)
        elif name and not block.name:
            block.name = decoding.label(name) or ""
        self._calls[index] = self._calls[None] = block
        if arguments := function.get("arguments"):
            block.pieces.append(arguments if isinstance(arguments, str) else encoding.dump(arguments))
        if extra := fragment.get("extra_content"):
            block.opaque["extra_content"] = extra
