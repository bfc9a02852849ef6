"""What every wire's encoder shares."""

import base64
import functools
import hashlib
import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import to_json

from nbprovider.messages import Attachment, Json, Reasoning, Text, ToolCall, ToolResult
from nbprovider.request import Request, ToolSpec
from nbprovider.wire.quirks import Quirks


class Access(NamedTuple):
    """How a wire's hosts want to be addressed. Each wire has one, as `ACCESS`."""

    # Blank: the provider's own header, or `Authorization: Bearer`.
    key_header: str = ""
    listing_headers: Callable[[Quirks], dict[str, str]] = lambda quirks: {}


_PROCESS = os.urandom(16)


class Encoded(NamedTuple):
    url: str
    body: Json
    headers: dict[str, str]
    # The user's `params`, if the wire wants them elsewhere than at the root.
    params: Json | None = None


def dump(value: Any) -> str:
    return to_bytes(value).decode()


def to_bytes(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except ValueError:
        # Half of a surrogate pair, which UTF-8 cannot carry.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def base64_text(attachment: Attachment) -> str:
    return base64.b64encode(attachment.data).decode()


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{base64_text(attachment)}"


def pdf_name(attachment: Attachment) -> str:
    return attachment.name if attachment.name.lower().endswith(".pdf") else f"{attachment.name}.pdf"


def described(tool: ToolSpec) -> Json:
    """The name, and the description unless it is blank, which some services refuse."""
    return {"name": tool.name, "description": tool.description} if tool.description else {"name": tool.name}


def result_text(result: ToolResult, *, flagged: bool = False) -> str:
    """Never blank. Unless the wire has a flag for errors, the text says so."""
    text = result.text if result.text.strip() else "(no output)"
    return f"Error: {text}" if result.is_error and not flagged else text


def opaque(part: Text | Reasoning | ToolCall) -> Json:
    return dict(part.opaque or ())


def session_id(chat: str | None) -> str:
    """One value for each conversation of this process."""
    return "nbprovider-" + hashlib.sha256(_PROCESS + to_bytes(chat)).hexdigest()[:32]


def cache_key(request: Request, quirks: Quirks) -> str:
    """The same for a chat in every kernel, unless it must match a session header. Short enough for all."""
    if quirks.session_header:
        return session_id(request.chat)
    return _key_named(f"{request.chat or ''}\n{'repair' if request.purpose == 'repair' else ''}")


@functools.lru_cache(maxsize=64)
def _key_named(name: str) -> str:
    return "nbprovider-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:24]


def cache_control(request: Request) -> Json:
    """Claude's cache marker."""
    return {"cache_control": {"type": "ephemeral", **({"ttl": "1h"} if request.cache == "long" else {})}}


def merged(body: Json, extra: Any) -> Json:
    """`--param` values laid over a body. Tables, tools and system prompts add to ours, and replace none."""
    result = dict(body)
    for key, value in extra.items():
        ours = result.get(key)
        if isinstance(value, dict) and isinstance(ours, dict):
            value = merged(ours, value)
        elif key in ("tools", "include", "parts") and isinstance(ours, list):
            value = [*ours, *(value if isinstance(value, list) else filter(None, [value]))]
        elif key in ("system", "instructions") and ours:
            value = _joined_prompts(ours, value) if value else ours
        result[key] = value
    return result


def _joined_prompts(*prompts: Any) -> Any:
    """Each is a text, or a list of blocks."""
    if all(isinstance(prompt, str) for prompt in prompts):
        return "\n\n".join(prompts)
    lists = (prompt if isinstance(prompt, list) else [{"type": "text", "text": prompt}] for prompt in prompts)
    return [block for blocks in lists for block in blocks]
