"""OpenAI's Chat Completions API, as its many compatible hosts speak it."""

from typing import Any

from nbprovider.events import Emit
from nbprovider.messages import Attachment, Json, Message, Reasoning, Text, ToolResult
from nbprovider.request import Request
from nbprovider.wire import decoding, encoding
from nbprovider.wire.caching import HOUR, MINUTE, CacheRules
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.openai_usage import read_cost, read_usage
from nbprovider.wire.portable_schemas import for_grammar, tool_parameters
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.responses_hosted import allow_search
from nbprovider.wire.schemas import is_strict, output_format
from nbprovider.wire.sources import numbered_sources, sources_in
from nbprovider.wire.stops import FAILURES, NO_REASON, STOPS
from nbprovider.wire.target import Target

ACCESS = encoding.Access()
PATH = "/chat/completions"
BATCH_API = "openai_batches"
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
# The addresses from which a finish reason has come.
_naming_stops: set[str] = set()


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    quirks = route.quirks
    messages: list[Json] = [{"role": "system", "content": request.system.text}] if request.system else []
    for message in request.messages:
        if message.role == "assistant":
            messages.append(_assistant(message, quirks, with_tools=bool(request.tools)))
        else:
            messages += _user(message, quirks)
    if not quirks.user_may_follow_tool:
        messages = _with_tools_acknowledged(messages)
    body: Json = {"model": route.model, "messages": messages, "stream": stream}
    if stream and quirks.usage_opt_in:
        body["stream_options"] = {"include_usage": True}
    if quirks.sends_store:
        body["store"] = False
    if request.tools:
        body["tools"] = function_tools(request, quirks)
    if request.schema and quirks.schema_mode == "json_schema":
        output = output_format(request.schema.name, for_grammar(request.schema.schema, quirks))
        body["response_format"] = {"type": "json_schema", "json_schema": output}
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
    elif request.tier == "flex":
        body["service_tier"] = "flex"
    _add_cache_controls(body, request, quirks)
    if request.web:
        allow_search(body, quirks)
    return Encoded(route.base_url + PATH, body, {})


def function_tools(request: Request, quirks: Quirks) -> list[Json]:
    functions = [
        encoding.described(tool) | {"parameters": tool_parameters(tool, quirks)} for tool in request.tools
    ]
    if quirks.strict_chat_tools:
        functions = [function | {"strict": is_strict(function["parameters"])} for function in functions]
    return [{"type": "function", "function": function} for function in functions]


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
        body["prompt_cache_key"] = encoding.cache_key(request, quirks)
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


def _user(message: Message, quirks: Quirks) -> list[Json]:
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
        said = "\n\n".join(texts) if only_text else [_part(part, quirks) for part in content]
        messages.append({"role": "user", "content": said})
    return messages


def _part(part: Text | Attachment, quirks: Quirks) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.is_image or quirks.chat_document_part == "image_url":
        return {"type": "image_url", "image_url": {"url": encoding.data_url(part)}}
    if quirks.chat_document_part == "document_url":
        name = encoding.pdf_name(part)
        return {"type": "document_url", "document_url": encoding.data_url(part), "document_name": name}
    return {
        "type": "file",
        "file": {"filename": encoding.pdf_name(part), "file_data": encoding.data_url(part)},
    }


def _assistant(message: Message, quirks: Quirks, *, with_tools: bool) -> Json:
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
    # Such a host wants the field on every earlier answer, with calls or not, while tools are offered.
    if quirks.replays_reasoning_content and (calls or with_tools):
        encoded["reasoning_content"] = ""
    for part in message.parts:
        if isinstance(part, Reasoning):
            kept = encoding.opaque(part)
            if "details" in kept:
                encoded["reasoning_details"] = kept["details"]
            if "reasoning_content" in encoded or (calls and kept.get("field") == "reasoning_content"):
                encoded["reasoning_content"] = part.text
    return encoded


class Decoder(decoding.Decoder):
    def __init__(self, route: Target, emit: Emit) -> None:
        super().__init__(route, emit)
        self._first_choice: Json | None = None
        # By index. None stands for the latest.
        self._calls: dict[int | None, decoding.Block] = {}

    def on_event(self, event: Json) -> None:
        if choices := event.get("choices"):
            choice = choices[0] or {}
            if self._first_choice is None:
                self._first_choice, self.served_model = choice, decoding.label(event.get("model"))
            if delta := choice.get("delta"):
                if len(delta) == 1 and type(text := delta.get("content")) is str:
                    self.add_text("text", text)
                else:
                    self._read_delta(delta)
            elif "message" in choice and not self.blocks:
                self._read_messages(choices)
            if choice.get("finish_reason") or "error" in choice:
                self._read_finish(choice)
        elif event.get("object") == "error":
            raise self.failure(event)
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self._read_usage(usage)
        if event.get("citations"):
            with decoding.if_readable:
                self.cited = numbered_sources(event["citations"], event.get("search_results"))
        elif results := event.get("search_results"):
            self.cited = list(sources_in(results))
        if "service_tier" in event:
            self.tier = decoding.label(event["service_tier"]) or self.tier

    def on_whole(self, body: Json) -> None:
        # Some hosts put an empty `delta` beside the message.
        choices = [
            choice | {"delta": None} if choice.get("message") else choice
            for choice in body.get("choices") or ()
        ]
        self.on_event(body | {"choices": choices})
        self.complete = True
        self.on_done_marker()

    def on_done_marker(self) -> None:
        if self._first_choice is None:
            raise self.empty()
        names_stop = self.route.quirks.names_stop or self.route.base_url in _naming_stops
        if not self.complete and (names_stop or "finish_reason" in self._first_choice):
            self.end_without_reason()
        self.complete = self.ended = True

    def _read_messages(self, choices: list[Json]) -> None:
        """A whole answer. Some gateways put its text in the first choice and its calls in the next."""
        messages = [choice.get("message") or {} for choice in choices]
        calls = [call for message in messages for call in message.get("tool_calls") or ()]
        self._read_delta(messages[0] | {"tool_calls": [call | {"index": n} for n, call in enumerate(calls)]})

    def _read_finish(self, choice: Json) -> None:
        if choice.get("error"):
            raise self.failure({"error": choice["error"]})
        if (reason := choice.get("finish_reason")) not in NO_REASON:
            _naming_stops.add(self.route.base_url)
            # A router may report a plain stop, and the upstream's true reason beside it.
            native = str(choice.get("native_finish_reason")).lower()
            if native in FAILURES or STOPS.get(native) in ("length", "refusal"):
                self.end_turn(native)
            self.end_turn(reason)

    def _read_usage(self, reported: Json) -> None:
        with decoding.if_readable:
            usage = read_usage(reported, "prompt_tokens", "completion_tokens")
            # A gateway may follow the true counts with zeros.
            if usage.input_tokens or usage.output_tokens or self.usage is None:
                self.usage, self.cost = usage, read_cost(reported)

    def _read_delta(self, delta: Json) -> None:
        field = None
        for name in _REASONING_FIELDS:
            if (thought := delta.get(name)) and type(thought) is str:
                self.add_reasoning("reasoning", thought)
                self.blocks["reasoning"].opaque["field"] = field = name
                break
        for detail in delta.get("reasoning_details") or ():
            self._keep_detail(detail)
            if not field:
                self.add_reasoning("reasoning", detail.get("text") or detail.get("summary"))
        self._read_content(delta.get("content"))
        if refusal := delta.get("refusal"):
            self.stop = "refusal"
            self.add_text("text", refusal)
        if fragments := delta.get("tool_calls"):
            for fragment in fragments:
                self._read_call(fragment)
        elif function := delta.get("function_call"):
            self._read_call({"function": function})
        if annotations := delta.get("annotations"):
            with decoding.if_readable:
                self.cited += sources_in([note.get("url_citation") or note for note in annotations if note])
        if images := delta.get("images"):
            self._read_content(images)
        if delta.get("audio"):
            self.cannot_read("audio")

    def _read_content(self, content: Any) -> None:
        if not isinstance(content, list):
            self.add_text("text", content)
            return
        for part in content:
            if part.get("type") == "thinking":
                self.add_reasoning("reasoning", "".join(piece.get("text", "") for piece in part["thinking"]))
            elif part.get("type") == "reasoning":
                self.add_reasoning("reasoning", "".join(piece.get("text", "") for piece in part["summary"]))
            elif part.get("type") == "refusal":
                self._read_delta(part)
            elif image := part.get("image_url"):
                self.add_linked_file(image if isinstance(image, str) else image["url"])
            elif "text" in part:
                self.add_text("text", part["text"])
            else:
                self.cannot_read(part.get("type"))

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
        """Hosts leave out `index` or `id`, give every call the same one, or every fragment a new one."""
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else encoding.dump(arguments)
        block = self._calls.get(index)
        if block is None and not name:
            latest = self._calls.get(None)
            block = latest if latest and call_id in (None, "", latest.id) else None
        elif block and name and block.name and arguments.lstrip()[:1] in ("", "{"):
            is_another = name != block.name or (call_id != block.id if call_id else index is None)
            block = None if is_another else block
        if block is None:
            if not (name or call_id or arguments):
                return
            block = self.open_call(len(self.blocks), call_id, name)
        elif name and not block.name:
            block.name = decoding.label(name) or ""
        self._calls[index] = self._calls[None] = block
        if arguments:
            block.pieces.append(arguments)
        if extra := fragment.get("extra_content"):
            block.opaque["extra_content"] = extra
