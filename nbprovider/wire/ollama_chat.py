"""Ollama's native chat API, the only one of its APIs that can refuse a long prompt rather than cut it."""

from collections.abc import Mapping
from typing import Any

from nbprovider.errors import InputError
from nbprovider.messages import Json, Message, Reasoning, Text, ToolResult
from nbprovider.reply import Usage
from nbprovider.request import Request
from nbprovider.spelling import suggest
from nbprovider.wire import decoding, encoding
from nbprovider.wire.chat_completions import function_tools
from nbprovider.wire.decoding import count
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.portable_schemas import for_grammar
from nbprovider.wire.sse import Lines
from nbprovider.wire.target import Target
from nbprovider.wire.tokens import estimate_input

ACCESS = encoding.Access()
_FIELDS = (
    "options",
    "format",
    "think",
    "keep_alive",
    "tools",
    "logprobs",
    "top_logprobs",
    "truncate",
    "shift",
)
_OPTIONS = (
    *(
        "temperature",
        "top_k",
        "top_p",
        "min_p",
        "typical_p",
        "seed",
        "stop",
        "repeat_last_n",
        "repeat_penalty",
    ),
    *("presence_penalty", "frequency_penalty", "num_predict", "num_ctx", "num_keep", "num_batch", "num_gpu"),
    *("main_gpu", "num_thread", "use_mmap"),
)
_LEAST_WINDOW = 8192
_ROOM_FOR_ANSWER = 4096
_ESTIMATE_MARGIN = 1.5


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    messages: list[Json] = [{"role": "system", "content": request.system.text}] if request.system else []
    for message in request.messages:
        messages += [_assistant(message)] if message.role == "assistant" else _user(message)
    options: Json = {"num_ctx": route.provider.context_window or _fitting_window(request)}
    if request.max_tokens:
        options["num_predict"] = request.max_tokens
    if request.temperature is not None:
        options["temperature"] = request.temperature
    body: Json = {"model": route.model, "messages": messages, "stream": stream, "options": options}
    body |= {"truncate": False, "shift": False}
    if request.tools:
        body["tools"] = function_tools(request, route.quirks)
    if request.schema and route.quirks.schema_mode == "json_schema":
        body["format"] = for_grammar(request.schema.schema, route.quirks)
    if request.effort:
        body["think"] = request.effort != "none" and request.effort
    return Encoded(f"{server_root(route.base_url)}/api/chat", body, {}, _placed(request.params))


def _placed(params: Mapping[str, Any]) -> Json:
    """Sampling settings count only under `options`, and a field that Ollama does not know is ignored."""
    if unknown := next((key for key in params if key not in (*_FIELDS, *_OPTIONS)), None):
        remedy = f'{suggest(unknown, (*_OPTIONS, *_FIELDS))} A newer option goes in options={{"name": 1}}.'
        raise InputError(f"Ollama would ignore `{unknown}`.", remedy)
    options = {key: value for key, value in params.items() if key in _OPTIONS}
    return encoding.merged({"options": options}, {k: v for k, v in params.items() if k in _FIELDS})


def server_root(base_url: str) -> str:
    return base_url.removesuffix("/v1").removesuffix("/api")


def _fitting_window(request: Request) -> int:
    """A power of two, because each new size reloads the model. Ollama lowers it to the model's own limit."""
    needed = int(estimate_input(request) * _ESTIMATE_MARGIN) + (request.max_tokens or _ROOM_FOR_ANSWER)
    return max(_LEAST_WINDOW, 1 << needed.bit_length())


def _user(message: Message) -> list[Json]:
    messages: list[Json] = [
        {
            "role": "tool",
            "tool_name": part.name,
            "tool_call_id": part.call_id,
            "content": encoding.result_text(part),
        }
        for part in message.parts
        if isinstance(part, ToolResult)
    ]
    text = "\n\n".join(part.text for part in message.parts if isinstance(part, Text))
    if images := [encoding.base64_text(attachment) for attachment in message.attachments]:
        messages.append({"role": "user", "content": text or "The result is attached.", "images": images})
    elif text:
        messages.append({"role": "user", "content": text})
    return messages


def _assistant(message: Message) -> Json:
    encoded: Json = {"role": "assistant", "content": message.text}
    if calls := message.tool_calls:
        encoded["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls
        ]
        if thinking := "".join(part.text for part in message.parts if isinstance(part, Reasoning)):
            encoded["thinking"] = thinking
    return encoded


class Decoder(decoding.Decoder):
    """A buffered reply is a stream of one line."""

    framing = Lines
    whole_body_starts = b"<"

    def on_event(self, event: Json) -> None:
        message = event.get("message") or {}
        self.add_reasoning("reasoning", message.get("thinking"))
        self.add_text("text", message.get("content"))
        for call in message.get("tool_calls") or ():
            block = self.open_call(len(self.blocks), call.get("id"), call["function"]["name"])
            arguments = call["function"].get("arguments")
            block.pieces.append(arguments if isinstance(arguments, str) else encoding.dump(arguments))
        if event.get("done"):
            # Older servers give no reason.
            self.end_turn(event.get("done_reason") or "stop")
            self.ended = True
            self.served_model = decoding.label(event.get("model"))
            if "eval_count" in event or "prompt_eval_count" in event:
                with decoding.if_readable:
                    self.usage = Usage(count(event.get("prompt_eval_count")), count(event.get("eval_count")))
