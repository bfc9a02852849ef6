"""A reply as JSON, for the replay folder and the bulk store."""

from typing import Any

from nbprovider.messages import Json, Message, Origin, Reasoning, Text, ToolCall
from nbprovider.reply import Reply, Usage

_PARTS: dict[str, type[Text | Reasoning | ToolCall]] = {
    "text": Text,
    "reasoning": Reasoning,
    "call": ToolCall,
}
_PART_FIELDS = ("text", "id", "name", "arguments", "malformed", "opaque")
_USAGE_FIELDS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_creation_input_tokens")


def to_record(reply: Reply) -> Json:
    parts = [
        {"type": name} | {field: getattr(part, field) for field in _PART_FIELDS if hasattr(part, field)}
        for part in reply.message.parts
        for name, kind in _PARTS.items()
        if isinstance(part, kind)
    ]
    return {
        "model": reply.model,
        "stop": reply.stop,
        "parts": parts,
        "origin": reply.message.origin and reply.message.origin._asdict(),
        "lead_in": [message.text for message in reply.lead_in],
        "usage": reply.usage and {name: getattr(reply.usage, name) for name in _USAGE_FIELDS},
        "tier": reply.tier,
    }


def from_record(record: Json) -> Reply:
    """A folder may come from anyone, so a field of the wrong type is a TypeError, not a later surprise."""
    if record["stop"] not in ("end", "tool_calls", "length", "refusal"):
        raise TypeError
    origin = record["origin"]
    counts: Json = {name: int(count) for name, count in (record["usage"] or {}).items()}
    parts = tuple(_part(**fields) for fields in record["parts"])
    return Reply(
        Message(
            "assistant", parts, Origin(*(str(origin[name]) for name in Origin._fields)) if origin else None
        ),
        record["stop"],
        str(record["model"]),
        Usage(**counts) if counts else None,
        cost=0.0,
        tier=record["tier"] and str(record["tier"]),
        replayed=True,
        lead_in=tuple(Message.user(str(text)) for text in record["lead_in"]),
    )


def _part(type: str, **fields: Any) -> Text | Reasoning | ToolCall:
    for name, value in fields.items():
        if not isinstance(value, dict | None if name in ("arguments", "opaque") else str):
            raise TypeError
    return _PARTS[type](**fields)
