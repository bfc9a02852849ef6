"""Gemini's generateContent."""

import base64
import re
from urllib.parse import quote, unquote

from tests.fakes import errors
from tests.fakes.answer import Delta
from tests.fakes.signatures import seal
from tests.fakes.wires import sse

CONTENT_TYPE = "text/event-stream"
FINISH = {
    "incomplete": "OTHER",
    "paused": "CONTINUATION",
    "end": "STOP",
    "tool_calls": "STOP",
    "length": "MAX_TOKENS",
    "refusal": "SAFETY",
}
IMAGE_TOKENS = 1120
FREE_FORM = ("args", "response", "parametersJsonSchema", "responseJsonSchema")


def version(model):
    """An alias, or a name with no digit, is a current model."""
    match = re.match(r"gemini-(\d+)(?:\.(\d+))?-", model)
    return (int(match[1]), int(match[2] or 0)) if match else (3, 8)


def sign(host, seen, kind):
    return base64.b64encode(seal(host, seen.model, kind).encode()).decode()


def _camel(value):
    """The service reads either spelling of a field, and the SDK sends both."""
    if isinstance(value, list):
        return [*map(_camel, value)]
    if not isinstance(value, dict):
        return value
    named = {re.sub("_([a-z])", lambda match: match[1].upper(), key): item for key, item in value.items()}
    return {key: item if key in FREE_FORM else _camel(item) for key, item in named.items()}


def read(seen, host):
    body = seen.json = _camel(seen.json)
    model, _, method = seen.path.rpartition("/")[2].rpartition(":")
    seen.model, seen.stream = unquote(model), method == "streamGenerateContent"
    seen.limit = body.get("generationConfig", {}).get("maxOutputTokens")
    for tool in body.get("tools", []):
        seen.may_search |= "googleSearch" in tool
        for function in tool.get("functionDeclarations", []):
            seen.add_tool(function["name"], function)
    for part in body.get("systemInstruction", {}).get("parts", []):
        seen.add_text("system", part["text"])
    for index, content in enumerate(body["contents"]):
        for part in content["parts"]:
            _read_part(seen, "assistant" if content.get("role") == "model" else "user", part, index)


def _read_part(seen, role, part, index):
    if part.get("thought"):
        seen.add_thinking(part.get("text", ""), part.get("thoughtSignature"), index)
    elif "text" in part:
        seen.add_text(role, part["text"], index)
    elif file := part.get("inlineData"):
        seen.add_attachment(role, file["mimeType"], file["data"], index)
    elif call := part.get("functionCall"):
        seen.add_call(call.get("id"), call["name"], call.get("args", {}), index)
    elif result := part.get("functionResponse"):
        seen.add_result(result.get("id"), "".join(map(str, result["response"].values())), index)


def _signed(server, seen, kind, part):
    return part | {"thoughtSignature": sign(server.host, seen, kind)}


def _before_text(server, seen, answer):
    parts = []
    if seen.json.get("generationConfig", {}).get("thinkingConfig", {}).get("includeThoughts"):
        parts += [{"text": thought, "thought": True} for thought in answer.thoughts]
    if answer.searches and seen.json.get("toolConfig", {}).get("includeServerSideToolInvocations"):
        step = {"id": answer.serial, "toolType": "GOOGLE_SEARCH_WEB"}
        parts += [
            _signed(server, seen, kind, {kind: step | fields})
            for kind, fields in (
                ("toolCall", {"args": {"queries": list(answer.searches)}}),
                ("toolResponse", {"response": {"search_suggestions": _suggestions(answer)}}),
            )
        ]
    return parts


def _after_text(server, seen, answer):
    parts = [
        _signed(server, seen, "inlineData", {"inlineData": {"mimeType": "image/png", "data": image}})
        for image in answer.images
    ]
    for position, call in enumerate(answer.calls):
        function = {"name": call.name, "args": call.parsed}
        part = {"functionCall": function | ({"id": call.serial} if version(seen.model) >= (3, 0) else {})}
        parts.append(part if position else _signed(server, seen, "functionCall", part))
    return parts


def _suggestions(answer):
    chips = (f'<a class="chip" href="https://search.test/?q={quote(q)}">{q}</a>' for q in answer.searches)
    return f'<style>.chip {{ color: grey }}</style><div class="carousel">{"".join(chips)}</div>'


def _ending(answer):
    ending = {"finishReason": FINISH[answer.stop]}
    if answer.stop == "paused":
        ending["continuationToken"] = base64.b64encode(answer.serial.encode()).decode()
    if answer.searches:
        claim = {"endIndex": len(answer.text.encode()), "text": answer.text}
        ending["groundingMetadata"] = {
            "webSearchQueries": list(answer.searches),
            "searchEntryPoint": {"renderedContent": _suggestions(answer)},
            "groundingChunks": [{"web": {"uri": url, "title": title}} for url, title in answer.sources],
            "groundingSupports": [
                {"segment": claim, "groundingChunkIndices": list(range(len(answer.sources)))}
            ],
        }
    return ending


def _usage(seen, answer):
    usage, drawn = answer.usage, IMAGE_TOKENS * len(answer.images)
    counts = {
        "promptTokenCount": usage["input"],
        "cachedContentTokenCount": usage["cached"],
        "candidatesTokenCount": usage["output"] - answer.reasoning_tokens + drawn,
        "candidatesTokensDetails": drawn and [{"modality": "IMAGE", "tokenCount": drawn}],
        "thoughtsTokenCount": answer.reasoning_tokens,
        "totalTokenCount": usage["input"] + usage["output"] + drawn,
        "serviceTier": answer.tier or seen.json.get("serviceTier", "standard"),
    }
    return {name: value for name, value in counts.items() if value}


def reply_id(answer):
    return f"response{answer.serial}"


def _reply(seen, answer, parts, last):
    candidate = {"content": {"role": "model"} | ({"parts": parts} if parts else {}), "index": 0}
    return {
        "candidates": [candidate | (_ending(answer) if last else {})],
        "usageMetadata": _usage(seen, answer) if last else {"promptTokenCount": answer.usage["input"]},
        "modelVersion": seen.model,
        "responseId": reply_id(answer),
    }


def _text(server, seen, answer, text):
    """Text is signed only where no call is."""
    return (
        _signed(server, seen, "text", {"text": text}) if answer.text and not answer.calls else {"text": text}
    )


def whole(server, seen, answer):
    text = [_text(server, seen, answer, answer.text)] if answer.text else []
    parts = [*_before_text(server, seen, answer), *text, *_after_text(server, seen, answer)]
    return _reply(seen, answer, parts, last=True)


def frames(server, seen, answer):
    def frame(part, last=False):
        return b"data: %b\r\n\r\n" % sse.data(_reply(seen, answer, [part], last))

    text = [{"text": piece} for piece in answer.pieces]
    parts = [*_before_text(server, seen, answer), *text, *_after_text(server, seen, answer)]
    return [*(Delta(frame(part)) for part in parts), frame(_text(server, seen, answer, ""), last=True)]


def error_frame(host, code):
    status = code if isinstance(code, int) else 503
    return b"data: %b\r\n\r\n" % sse.data(errors.google(status, errors.STREAM_ERROR, None))
