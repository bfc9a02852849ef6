"""Gemini's `generateContent`."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from nbprovider.events import Emit
from nbprovider.messages import Attachment, Json, Message, Part, Reasoning, Search, Text, ToolCall, ToolResult
from nbprovider.reply import Stop, Usage
from nbprovider.request import Request
from nbprovider.wire import decoding, encoding
from nbprovider.wire.decoding import count
from nbprovider.wire.encoding import Encoded
from nbprovider.wire.failures import classify, readable
from nbprovider.wire.gemini_grounding import Grounding
from nbprovider.wire.portable_schemas import tool_parameters
from nbprovider.wire.quirks import Quirks
from nbprovider.wire.target import Target

ACCESS = encoding.Access("x-goog-api-key")
BATCH_API = "gemini_batches"
_SIGNATURE = "thoughtSignature"
_CONTINUATION = "continuationToken"
_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192}
_HIGHEST_BUDGET = 24_576
# A stream that fails ends in plain JSON, with no `data:` before it.
_BARE_ERROR = re.compile(rb'(?<=\n)\{\s*"error"')
_LONGEST_ERROR = 4096
_ROOT_FIELDS = {
    *("contents", "systemInstruction", "tools", "toolConfig", "generationConfig"),
    *("safetySettings", "cachedContent", "serviceTier", "labels", "store"),
}
_OTHER_NAMES = {"stop": "stopSequences", "max_tokens": "maxOutputTokens", "n": "candidateCount"}
_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION"),
    *("MODEL_ARMOR", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "IMAGE_OTHER"),
)
# Failures under HTTP 200, and the code that each is classified by. The model's own slips may pass.
_FAILURES: Mapping[str, str | int] = {
    **dict.fromkeys(
        ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE"), "failed_generation"
    ),
    **dict.fromkeys(("MISSING_THOUGHT_SIGNATURE", "TOO_MANY_TOOL_CALLS", "PUP_LIMITED_DISABLED"), 400),
}


def encode(request: Request, route: Target, stream: bool) -> Encoded:
    quirks = route.quirks
    body: Json = {"contents": _contents(request.messages[: -1 if request.resumes else None], quirks)}
    if request.resumes:
        # The same request again, with the token of the latest pause in place of the turn.
        kept = (encoding.opaque(part) for part in request.messages[-1].parts if isinstance(part, Reasoning))
        body[_CONTINUATION] = [opaque[_CONTINUATION] for opaque in kept if _CONTINUATION in opaque][-1]
    if request.system:
        body["systemInstruction"] = {"parts": [{"text": request.system.text}]}
    if request.tools:
        functions = [
            encoding.described(tool) | {"parametersJsonSchema": tool_parameters(tool, quirks)}
            for tool in request.tools
        ]
        body["tools"] = [{"functionDeclarations": functions}]
    if request.web:
        body["tools"] = [{quirks.search_tool: {}}, *body.get("tools", ())]
        # Beside functions it is required, so it never gives way.
        if quirks.reports_searches or request.tools:
            body["toolConfig"] = {"includeServerSideToolInvocations": True}
    if config := _generation_config(request, quirks):
        body["generationConfig"] = config
    if request.tier == "flex":
        body["serviceTier"] = "flex"
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    url = f"{models_url(route.base_url)}/{quote(route.model.removeprefix('models/'), safe='')}:{method}"
    return Encoded(url, body, {}, _placed(request.params))


def models_url(base_url: str) -> str:
    """Only `v1beta` has the `-latest` aliases, so an address that names no version gets that one."""
    return f"{base_url}/models" if urlsplit(base_url).path else f"{base_url}/v1beta/models"


def _generation_config(request: Request, quirks: Quirks) -> Json:
    config: Json = {}
    if request.max_tokens:
        config["maxOutputTokens"] = request.max_tokens
    if request.temperature is not None:
        config["temperature"] = request.temperature
    if request.schema and quirks.schema_mode == "json_schema":
        config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema.schema}
    if thinking := _thinking_config(request.effort, quirks):
        config["thinkingConfig"] = thinking
    return config


def _thinking_config(effort: str | None, quirks: Quirks) -> Json:
    if effort == "none":
        return {"thinkingBudget": 0}
    config: Json = {}
    if effort and quirks.thinking == "budget":
        config["thinkingBudget"] = _BUDGETS.get(effort, _HIGHEST_BUDGET)
    elif effort:
        config["thinkingLevel"] = effort.upper()
    if (effort or quirks.reasons_by_default) and quirks.reasoning_summary:
        config["includeThoughts"] = True
    return config


def _placed(params: Mapping[str, Any]) -> Json:
    """Sampling settings belong in `generationConfig`. Each may be spelled as on other wires."""
    placed: Json = {}
    for key, value in params.items():
        name = _OTHER_NAMES.get(key) or re.sub(r"_([a-z])", lambda match: match[1].upper(), key)
        if name == "stopSequences" and isinstance(value, str):
            value = [value]
        field = {name: value}
        placed = encoding.merged(placed, field if name in _ROOT_FIELDS else {"generationConfig": field})
    return placed


def _contents(messages: tuple[Message, ...], quirks: Quirks) -> list[Json]:
    # A call with no id of the service's own is paired with its result by order.
    issued = {call.id for message in messages for call in message.tool_calls if "id" in (call.opaque or ())}
    return [
        {"role": "model", "parts": _model_parts(message, issued, quirks)}
        if message.role == "assistant"
        else {"role": "user", "parts": _user_parts(message, issued)}
        for message in messages
    ]


def _user_parts(message: Message, issued: set[str]) -> list[Json]:
    results: list[Json] = []
    said: list[Json] = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            # As text, since a `$ref` key in a structured result would be read as a reference.
            outcome = {"error" if part.is_error else "output": encoding.result_text(part, flagged=True)}
            result = {"name": part.name, "response": outcome}
            results.append({"functionResponse": result | _id(part.call_id, issued)})
            if part.attachments:
                said += [{"text": f"Attached by {part.name}:"}, *map(_inline, part.attachments)]
        elif isinstance(part, Text):
            said.append({"text": part.text})
        elif isinstance(part, Attachment):
            said.append(_inline(part))
    return results + said


def _model_parts(message: Message, issued: set[str], quirks: Quirks) -> list[Json]:
    parts: list[Json] = []
    file_signature: Json = {}
    for part in message.parts:
        if isinstance(part, Text):
            parts.append({"text": part.text} | _signature(part.opaque))
        elif isinstance(part, ToolCall):
            call = {"name": part.name, "args": part.arguments} | _id(part.id, issued)
            parts.append({"functionCall": call} | _signature(part.opaque))
        elif isinstance(part, Attachment):
            parts.append(_inline(part) | file_signature)
            file_signature = {}
        elif isinstance(part, Reasoning | Search) and part.opaque:
            if "part" in part.opaque:
                parts.append(part.opaque["part"])
            elif "of_next_file" in part.opaque:
                file_signature = part.opaque["of_next_file"]
            elif isinstance(part, Reasoning) and _SIGNATURE in part.opaque:
                parts.append({"text": part.text, "thought": True} | _signature(part.opaque))
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call and quirks.call_signature_stand_in:
        first_call.setdefault(_SIGNATURE, quirks.call_signature_stand_in)
    return parts


def _inline(attachment: Attachment) -> Json:
    return {"inlineData": {"mimeType": attachment.media_type, "data": encoding.base64_text(attachment)}}


def _id(call_id: str, issued: set[str]) -> Json:
    return {"id": call_id} if call_id in issued else {}


def _signature(holder: Mapping[str, Any] | None) -> Json:
    return {_SIGNATURE: holder[_SIGNATURE]} if holder and holder.get(_SIGNATURE) else {}


class Decoder(decoding.Decoder):
    """Each event of a stream is a whole reply. Nothing marks the last, and usage may follow the finish."""

    stops: ClassVar[Mapping[str, Stop]] = dict.fromkeys(_FILTERS, "refusal")

    def __init__(self, route: Target, emit: Emit) -> None:
        super().__init__(route, emit)
        self._counts: Json = {}
        self._tail = b""
        self._grounding = Grounding(self)
        # The key of the text or reasoning that the next piece of its kind extends.
        self._run: tuple[bool, int] | None = None

    def feed(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-_LONGEST_ERROR:]
        super().feed(data)

    def finish(self) -> tuple[Part, ...]:
        if not self.complete and (error := _BARE_ERROR.search(self._tail)):
            raise classify(
                self.route.provider, None, {}, self._tail[error.start() :].decode(errors="replace")
            )
        return super().finish()

    def on_event(self, event: Json) -> None:
        reason = None
        if candidates := event.get("candidates"):
            candidate = candidates[0]
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._read_part(part)
            with decoding.if_readable:
                self._grounding.read(candidate)
            reason = candidate.get("finishReason")
        elif blocked := (feedback := event.get("promptFeedback") or {}).get("blockReason"):
            self.complete, self.stop = True, "refusal"
            self.notes.append(
                readable(f"the prompt was blocked: {feedback.get('blockReasonMessage') or blocked}")
            )
        with decoding.if_readable:
            self._counts |= {name: value for name, value in event["usageMetadata"].items() if value}
        # The counts so far matter only to a stream that breaks, for which the first will do.
        if self._counts and (reason or self.complete or self.usage is None):
            with decoding.if_readable:
                self._read_usage(event)
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            self._end(reason, candidate)

    def on_whole(self, body: Json) -> None:
        self.on_event(body)
        if not (self.complete or body.get("candidates")):
            raise self.empty()

    def _read_part(self, part: Json) -> None:
        text, signature = part.get("text"), _signature(part)
        if text is not None or not part.keys() - {_SIGNATURE, "thought"}:
            return self._read_text(text, bool(part.get("thought")), signature)
        self._run, key = None, len(self.blocks)
        if call := part.get("functionCall"):
            block = self.open_call(key, call.get("id"), call.get("name"))
            block.pieces.append(encoding.dump(call.get("args")))
            block.opaque = signature | ({"id": block.id} if call.get("id") else {})
        elif step := part.get("toolCall") or part.get("toolResponse"):
            self._grounding.read_step(step, {"part": part})
        elif file := part.get("inlineData"):
            # An image model's drafts are reasoning, which its final image restates.
            if not part.get("thought"):
                self.open(key, Reasoning).opaque = {"of_next_file": signature} if signature else {}
                self.add_file(file["mimeType"], file["data"])
        elif "executableCode" in part or "codeExecutionResult" in part:
            self.open(key, Reasoning).opaque = {"part": part}
            self.cannot_read("executableCode")
        else:
            self.cannot_read(min(part.keys() - {_SIGNATURE, "thought"}))
        return None

    def _read_text(self, text: Any, thought: bool, signature: Json) -> None:
        """A stream sends the signature of its text on an empty part after it."""
        if text:
            if self._run is None or self._run[0] != thought:
                self._run = (thought, len(self.blocks))
            (self.add_reasoning if thought else self.add_text)(self._run, text)
        if signature and self._run:
            self.blocks[self._run].opaque = signature

    def _end(self, reason: str, candidate: Json) -> None:
        said = candidate.get("finishMessage") or f"the model stopped with `{reason}`"
        if reason in _FAILURES:
            self.void_turn(said, _FAILURES[reason])
            return
        if reason == "CONTINUATION" and (token := candidate.get(_CONTINUATION)):
            self.open(_CONTINUATION, Reasoning).opaque = {_CONTINUATION: token}
            self.complete, self.paused, self.stop = True, True, "incomplete"
            return
        self.end_turn(reason)
        if self.stop == "refusal" or (self.stop == "incomplete" and "finishMessage" in candidate):
            self.notes.append(readable(said))

    def _read_usage(self, event: Json) -> None:
        """Counts are cumulative, but a later event may leave one out."""
        counts = self._counts
        self.usage = Usage(
            count(counts.get("promptTokenCount")) + count(counts.get("toolUsePromptTokenCount")),
            count(counts.get("candidatesTokenCount")) + count(counts.get("thoughtsTokenCount")),
            count(counts.get("cachedContentTokenCount")),
            # A count of zero is left out.
            cache_reported=True,
            web_searches=self._grounding.searches,
            image_output_tokens=_of_kind(counts.get("candidatesTokensDetails"), "IMAGE"),
            audio_input_tokens=_of_kind(counts.get("promptTokensDetails"), "AUDIO")
            - _of_kind(counts.get("cacheTokensDetails"), "AUDIO"),
        )
        self.served_model = decoding.label(event.get("modelVersion"))
        self.tier = decoding.label(counts.get("serviceTier"))
        self.response_id = decoding.label(event.get("responseId"))


def _of_kind(details: list[Json] | None, modality: str) -> int:
    return sum(count(share.get("tokenCount")) for share in details or () if share.get("modality") == modality)
