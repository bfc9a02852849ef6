"""Messages and replies as JSON, and the digest that a request's answer is filed under."""

import base64
import hashlib
import json
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, get_args

from nbprovider.messages import (
    Attachment,
    Citation,
    Json,
    Message,
    Origin,
    Part,
    Reasoning,
    Search,
    Span,
    Text,
    ToolCall,
    ToolResult,
    content_of_parts,
)
from nbprovider.redaction import mask
from nbprovider.reply import Reply, Stop, Usage
from nbprovider.request import Request

# What reading a record of the wrong shape raises. A folder may come from anyone.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, OverflowError)

_PARTS: dict[str, type[Part]] = {
    "text": Text,
    "reasoning": Reasoning,
    "call": ToolCall,
    "attachment": Attachment,
    "result": ToolResult,
    "search": Search,
    "citation": Citation,
}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}
# The fields that are stored, and their types in JSON.
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("text", "id", "call_id", "name", "malformed", "media_type", "data"), str),
    "arguments": dict | None,
    "opaque": dict | None,
    **dict.fromkeys(("query", "url", "title"), str),
    "number": int | None,
    **dict.fromkeys(("attachments", "sources", "suggestions"), list),
    "is_error": bool,
    "source": list | None,
}
_quoted = json.JSONEncoder().encode
# The fields that hold parts, and the type of those.
_LISTS = {"attachments": "attachment", "sources": "citation", "suggestions": "citation"}
_USAGE_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_creation_input_tokens",
    "web_searches",
)


def request_key(request: Request, salt: str = "") -> str:
    """Of the request as the user made it. `salt` keeps apart answers to identical requests.

    Stored answers are found by it, so it must never change for a request that a release could make.
    """
    return hashlib.sha256(_identity(request, salt).encode()).hexdigest()[:32]


class RequestKeys:
    """`request_key` for many requests that differ in one text. What they share is digested once."""

    def __init__(self, request_with: Callable[[str], Request]) -> None:
        mark = uuid.uuid4().hex
        head, self._middle, self._tail = _identity(request_with(mark), mark).split(json.dumps(mark))
        self._head = hashlib.sha256(head.encode())

    def key(self, text: str, salt: str) -> str:
        digest = self._head.copy()
        digest.update(f"{_quoted(text)}{self._middle}{_quoted(salt)}{self._tail}".encode())
        return digest.hexdigest()[:32]


def content_of(message: Message) -> list[Any]:
    """For a digest. A reply is stored masked, and what follows it must be found either way."""
    content = [message.role, *content_of_parts(message.parts)]
    if message.role == "assistant" and (masked := mask(said := json.dumps(content))) != said:
        return list(json.loads(masked))
    return content


def _identity(request: Request, salt: str) -> str:
    messages = [content_of(message) for message in request.messages]
    asked = [request.system and request.system.text, messages, request.tools, request.schema]
    options = [request.max_tokens, request.temperature, request.effort, request.fast, request.params, salt]
    options += ["web"] * request.web
    return json.dumps([asked, options], sort_keys=True)


def message_to_json(message: Message) -> Json:
    return {
        "role": message.role,
        "parts": [_part_to_json(part) for part in message.parts],
        "origin": message.origin and message.origin._asdict(),
    }


def message_from_json(record: Json) -> Message:
    role, origin = record.get("role", "assistant"), record.get("origin")
    if role not in ("user", "assistant"):
        raise ValueError(role)
    parts = tuple(_part_from_json(**fields) for fields in record["parts"])
    return Message(role, parts, Origin(*(str(origin[name]) for name in Origin._fields)) if origin else None)


def reply_to_json(reply: Reply) -> Json:
    bought_at: datetime | None = datetime.now(UTC)
    if reply.replayed:
        bought_at = None if reply.bought_at is None else datetime.fromtimestamp(reply.bought_at, UTC)
    return {
        "model": reply.model,
        "served_model": reply.served_model,
        "stop": reply.stop,
        **message_to_json(reply.message),
        "lead_in": [message.text for message in reply.lead_in],
        "usage": reply.usage and {name: getattr(reply.usage, name) for name in _USAGE_FIELDS},
        "tier": reply.tier,
        "cost": reply.bought_for if reply.replayed else reply.cost,
        "bought_at": bought_at and bought_at.isoformat(timespec="seconds"),
    }


def reply_from_json(record: Json) -> Reply:
    """As it is replayed: at no cost."""
    if record["stop"] not in get_args(Stop):
        raise ValueError(record["stop"])
    counts: Json = {name: int(count) for name, count in (record["usage"] or {}).items()}
    served_model, bought_at = record.get("served_model"), record.get("bought_at")
    return Reply(
        message_from_json(record),
        record["stop"],
        str(record["model"]),
        Usage(**counts) if counts else None,
        cost=0.0,
        tier=record["tier"] and str(record["tier"]),
        replayed=True,
        lead_in=tuple(Message.user(str(text)) for text in record["lead_in"]),
        served_model=served_model and str(served_model),
        bought_for=None if record.get("cost") is None else float(record["cost"]),
        bought_at=None if bought_at is None else datetime.fromisoformat(bought_at).timestamp(),
    )


def _part_to_json(part: Part) -> Json:
    fields = {name: getattr(part, name) for name in _FIELDS if hasattr(part, name)}
    if isinstance(part, Attachment):
        fields["data"] = base64.b64encode(part.data).decode()
        fields["source"] = part.source and list(part.source)
    elif isinstance(part, Text) and part.spans:
        fields["spans"] = [list(span) for span in part.spans]
    for name in _LISTS.keys() & fields.keys():
        fields[name] = [_part_to_json(member) for member in fields[name]]
    return {"type": _PART_NAMES[type(part)], **fields}


def _part_from_json(type: str, **fields: Any) -> Part:
    spans = tuple(Span(int(start), int(end), str(source)) for start, end, source in fields.pop("spans", ()))
    if not all(isinstance(value, _FIELDS[name]) for name, value in fields.items()):
        raise TypeError(type)
    if "data" in fields:
        fields["data"] = base64.b64decode(fields["data"], validate=True)
    if fields.get("source") is not None:
        media_type, digest, piece = fields["source"]
        fields["source"] = str(media_type), str(digest), int(piece)
    for name in _LISTS.keys() & fields.keys():
        fields[name] = tuple(_part_from_json(**member | {"type": _LISTS[name]}) for member in fields[name])
    if spans:
        fields["spans"] = spans
    return _PARTS[type](**fields)
